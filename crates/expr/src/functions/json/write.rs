//! `to_json`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{BinaryView, Int64, Utf8View};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prodelta_core::{Error, Result};

use crate::BoundExpr;
use crate::cast::{Notation, print, to_java_text};
use crate::functions::Call;
use crate::functions::call::expected;
use crate::functions::options::{Options, TimeWriter};
use crate::json::{Surrogates, non_finite, write_string};
use crate::types::{is_datetime, type_name};

struct JsonNotation {
    times: TimeWriter,
    keeps_null_fields: bool,
}

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    let mut options = Options::of(&mut call, 1)?;
    let keeps_null_fields = options.choose("ignoreNullFields", "true", "false")?;
    let notation = JsonNotation { times: TimeWriter::new(&mut options)?, keeps_null_fields };
    options.finish()?;
    if !call.type_of(0).is_nested() && !call.type_of(0).is_null() {
        return Err(expected("a struct, an array, a map or a variant", call.type_of(0)));
    }
    Ok(BoundExpr::call(call.args, Utf8View, move |args| print(&args.array(0)?, &notation)))
}

fn quoted(text: &str) -> String {
    let mut out = String::new();
    write_string(&mut out, text, Surrogates::Kept);
    out
}

fn each(texts: &ArrayRef, rewrite: impl Fn(&str) -> String) -> ArrayRef {
    Arc::new(StringViewArray::from_iter(
        texts.as_string_view().iter().map(|text| text.map(&rewrite)),
    ))
}

impl Notation for JsonNotation {
    const SEPARATORS: [&'static str; 2] = [",", ":"];

    fn scalars(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match values.data_type() {
            Utf8View => each(values, quoted),
            BinaryView => {
                let texts = values
                    .as_binary_view()
                    .iter()
                    .map(|bytes| Some(quoted(&STANDARD.encode(bytes?))));
                Arc::new(StringViewArray::from_iter(texts))
            }
            time if is_datetime(time) => each(&self.times.write(values)?, quoted),
            float if float.is_floating() => each(&to_java_text(values)?, |text| {
                if non_finite(text).is_some() { quoted(text) } else { text.to_owned() }
            }),
            _ => to_java_text(values)?,
        })
    }

    /// Spark prints a key as it stores it, so a date is its number of days.
    fn keys(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        let keys = match keys.data_type() {
            time if is_datetime(time) => cast(keys, &Int64)?,
            other if other.is_nested() || *other == BinaryView => {
                return Err(Error::unsupported(format!(
                    "to_json(): keys of type {} are not supported",
                    type_name(other)
                )));
            }
            _ => keys.clone(),
        };
        Ok(each(&to_java_text(&keys)?, quoted))
    }

    fn label(&self, name: &str) -> String {
        quoted(name) + ":"
    }

    fn omits_null_fields(&self) -> bool {
        !self.keeps_null_fields
    }
}
