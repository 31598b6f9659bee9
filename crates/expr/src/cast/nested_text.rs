//! Structs, arrays and maps as text. Each part is printed as a column, and the columns are joined.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::Result;
use prodelta_core::schema::is_variant;

use super::nested::visible;
use super::{CastMode, cast};
use crate::eval::{Args, Lists, Value, check_elements, field_of, weight};
use crate::variant;

pub(crate) trait Notation {
    /// What stands between two items, and between a key and its value.
    const SEPARATORS: [&'static str; 2];

    /// Prints values that are not nested.
    fn scalars(&self, values: &ArrayRef) -> Result<ArrayRef>;

    /// Prints the keys of maps.
    fn keys(&self, keys: &ArrayRef) -> Result<ArrayRef>;

    /// What stands before the value of a field.
    fn label(&self, name: &str) -> String;

    fn omits_null_fields(&self) -> bool;
}

/// `[1, null]`, `{a -> 1}` and `{1, x}`
pub(super) struct Cast;

impl Notation for Cast {
    const SEPARATORS: [&'static str; 2] = [", ", " -> "];

    fn scalars(&self, values: &ArrayRef) -> Result<ArrayRef> {
        cast(values, &ArrowType::Utf8View, CastMode::Strict)
    }

    fn keys(&self, keys: &ArrayRef) -> Result<ArrayRef> {
        print(keys, self)
    }

    fn label(&self, _: &str) -> String {
        String::new()
    }

    fn omits_null_fields(&self) -> bool {
        false
    }
}

pub(crate) fn print<N: Notation>(array: &ArrayRef, notation: &N) -> Result<ArrayRef> {
    let [separator, arrow] = N::SEPARATORS;
    match array.data_type() {
        data_type if is_variant(data_type) => {
            let variants = variant::read(array)?;
            let texts =
                variants.iter().map(|value| value.as_ref().map(variant::to_json).transpose());
            Ok(Arc::new(texts.collect::<Result<StringViewArray>>()?))
        }
        ArrowType::Struct(fields) => {
            let labels = Vec::from_iter(fields.iter().map(|field| notation.label(field.name())));
            let columns = (0..fields.len())
                .map(|index| print(&field_of(array.as_struct(), index)?, notation));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            join(array, ["{", separator, "}"], |row| {
                let shown = labels.iter().zip(&columns).filter(move |(_, column)| {
                    column.is_valid(row) || !notation.omits_null_fields()
                });
                shown.map(move |(label, column)| [label, "", text(column, row)])
            })
        }
        ArrowType::List(_) => {
            let lists = Lists::new(&Value::Rows(visible(array)?))?;
            let elements = print(&lists.elements, notation)?;
            join(array, ["[", separator, "]"], |row| {
                lists.at(row).map(|at| ["", "", text(&elements, at)])
            })
        }
        ArrowType::Map(..) => {
            let maps = Lists::new(&Value::Rows(visible(array)?))?;
            let (keys, values) = maps.keys_and_values()?;
            let (keys, values) = (notation.keys(&keys)?, print(&values, notation)?);
            join(array, ["{", separator, "}"], |row| {
                maps.at(row).map(|at| [text(&keys, at), arrow, text(&values, at)])
            })
        }
        _ => check_elements(weight(array, 0..array.len())).and_then(|()| notation.scalars(array)),
    }
}

fn text(texts: &ArrayRef, at: usize) -> &str {
    if texts.is_valid(at) { texts.as_string_view().value(at) } else { "null" }
}

fn join<'a, I: Iterator<Item = [&'a str; 3]>>(
    array: &dyn Array,
    [open, separator, close]: [&str; 3],
    items: impl Fn(usize) -> I,
) -> Result<ArrayRef> {
    let (mut texts, mut total_bytes) = (StringViewBuilder::with_capacity(array.len()), 0);
    for row in 0..array.len() {
        if array.is_null(row) {
            texts.append_null();
            continue;
        }
        let mut out = open.to_owned();
        for (index, item) in items(row).enumerate() {
            out.push_str(if index > 0 { separator } else { "" });
            out.extend(item);
            Args::check_text_size(total_bytes + out.len())?;
        }
        total_bytes += out.len();
        texts.try_append_value(out + close)?;
    }
    Ok(Arc::new(texts.finish()))
}
