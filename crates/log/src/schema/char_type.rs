//! Spark's `char(n)`: a string whose field's metadata names that type.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray, StructArray};

use super::{DataType, Field, keys};
use crate::Result;

#[doc(hidden)]
impl Field {
    /// The `n` of a `char(n)`.
    pub fn char_length(&self) -> Option<usize> {
        let declared = self.metadata_text(keys::CHAR_VARCHAR)?;
        declared.strip_prefix("char(")?.strip_suffix(')')?.parse().ok().filter(|n| *n <= MAX_LENGTH)
    }

    /// Canonical `values` with each `char(n)` padded to its length, as Spark reads and writes them.
    /// Equal values are then equal bytes, whoever wrote them.
    pub fn padded(&self, values: ArrayRef) -> Result<ArrayRef> {
        if let (Some(length), Some(texts)) = (self.char_length(), values.as_string_view_opt()) {
            let missing = |text: &str| length.saturating_sub(text.chars().count());
            if texts.iter().flatten().all(|text| missing(text) == 0) {
                return Ok(values);
            }
            let pad = |text: &str| text.to_owned() + &" ".repeat(missing(text));
            return Ok(Arc::new(StringViewArray::from_iter(
                texts.iter().map(|text| text.map(pad)),
            )));
        }
        let has_char = |field: &&Field| field.char_length().is_some();
        match (&self.data_type, values.as_struct_opt()) {
            (DataType::Struct(inner), Some(parent)) if inner.all_fields().iter().any(has_char) => {
                let (fields, children, nulls) = parent.clone().into_parts();
                let children = inner.fields.iter().zip(children).map(|(f, child)| f.padded(child));
                Ok(Arc::new(StructArray::try_new(fields, children.collect::<Result<_>>()?, nulls)?))
            }
            _ => Ok(values),
        }
    }
}

/// A longer one is taken for plain text, so that a schema cannot make each value take gigabytes.
const MAX_LENGTH: usize = 1 << 16;
