//! One sampled value as text. Only the part of a long value that is shown is spelled out.

use std::borrow::Cow;
use std::fmt::Write;

use arrow::array::{Array, AsArray, StructArray};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use parquet::variant::Variant;
use parquet_variant_json::VariantToJson;
use prodelta_core::Result;
use prodelta_core::schema::is_variant;

use super::sample::Cell;
use crate::terminal::{cut, excerpt, printable};

/// A report keeps at most this many terminal cells of a value.
const MAX_CELL_WIDTH: usize = 160;
/// More than any text that fits those cells has.
const MAX_SHOWN_BYTES: usize = 64 * MAX_CELL_WIDTH;

pub(super) enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    /// Shown in hexadecimal.
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub(super) fn of(values: &'a dyn Array, row: usize) -> Result<Self> {
        if values.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Self::Null);
        }
        let options =
            FormatOptions::new().with_null("NULL").with_formatter_factory(Some(&Variants));
        let formatter = match values.data_type() {
            DataType::Utf8View => return Ok(Self::Text(values.as_string_view().value(row).into())),
            DataType::BinaryView => return Ok(Self::Bytes(values.as_binary_view().value(row))),
            _ => match Variants.create_array_formatter(values, &options, None)? {
                Some(formatter) => formatter,
                None => ArrayFormatter::try_new(values, &options)?,
            },
        };
        Ok(Self::Text(formatter.value(row).to_string().into()))
    }

    pub(super) fn to_cell(&self) -> Cell {
        let text = cut(&self.shown_around(0), MAX_CELL_WIDTH);
        Cell { text, is_null: matches!(self, Self::Null), other: None }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Null => b"NULL",
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    /// Whether it would otherwise look like null, or hide its spaces.
    fn needs_quotes(&self) -> bool {
        let is_padded = matches!(self, Self::Text(text) if text.trim().len() < text.len());
        is_padded || self.bytes().is_empty() || matches!(self, Self::Text(text) if text == "NULL")
    }

    /// The printable text of the bytes on both sides of `offset`.
    fn shown_around(&self, offset: usize) -> String {
        let end = self.bytes().len().min(offset + MAX_SHOWN_BYTES);
        let start = offset.saturating_sub(MAX_SHOWN_BYTES);
        let text = match self {
            Self::Null => "NULL".into(),
            Self::Text(text) => {
                printable(&text[text.floor_char_boundary(start)..text.floor_char_boundary(end)])
            }
            Self::Bytes(bytes) => {
                bytes[start..end].iter().map(|byte| format!("{byte:02x}")).collect()
            }
        };
        if self.needs_quotes() { format!("\"{text}\"") } else { text.into_owned() }
    }
}

/// The cells of a value that has changed, cut so that their first difference shows.
pub(super) fn contrast(old: &Value<'_>, new: &Value<'_>) -> [Cell; 2] {
    let blocks = old.bytes().chunks(MAX_CELL_WIDTH).zip(new.bytes().chunks(MAX_CELL_WIDTH));
    let common = blocks.take_while(|(a, b)| a == b).map(|(block, _)| block.len()).sum();
    let offset = if old.needs_quotes() == new.needs_quotes() { common } else { 0 };
    let (was, is) = (old.shown_around(offset), new.shown_around(offset));
    let (was, is) = (excerpt(&was, &is, MAX_CELL_WIDTH), excerpt(&is, &was, MAX_CELL_WIDTH));
    [(old, &was, &is), (new, &is, &was)].map(|(value, text, other)| Cell {
        text: text.clone(),
        is_null: matches!(value, Value::Null),
        other: Some(other.clone()),
    })
}

/// Shows variants as JSON, at any depth.
#[derive(Debug)]
struct Variants;

impl ArrayFormatterFactory for Variants {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let json = || ArrayFormatter::new(Box::new(Json(array.as_struct())), options.safe());
        Ok(is_variant(array.data_type()).then(json))
    }
}

struct Json<'a>(&'a StructArray);

impl DisplayIndex for Json<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        if self.0.is_null(row) {
            return Ok(out.write_str("NULL")?);
        }
        let [metadata, value] =
            [0, 1].map(|part| self.0.column(part).as_binary::<i32>().value(row));
        let variant = Variant::try_new(metadata, value)?;
        Ok(out.write_str(&variant.to_json_string()?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_deep_within_long_values_shows() {
        let long = |word: &str| format!("{}{word}{}", "é".repeat(100_001), "z".repeat(100_000));
        let [old, new] =
            contrast(&Value::Text(long("cats").into()), &Value::Text(long("dogs").into()));
        assert!(
            old.text.starts_with("…éé") && old.text.contains("écatsz") && old.text.ends_with("z…")
        );
        assert_eq!(old.other.unwrap().replace("dogs", "cats"), old.text);
        assert!(new.text.contains("édogsz") && new.text.chars().count() == MAX_CELL_WIDTH);
        let bytes = |last: u8| [vec![0; 50_000], vec![last]].concat();
        let [old, new] = contrast(&Value::Bytes(&bytes(1)), &Value::Bytes(&bytes(255)));
        assert!(old.text.ends_with("0001") && new.text.ends_with("00ff"), "{old:?} {new:?}");
    }
}
