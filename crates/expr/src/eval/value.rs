//! The result of an expression for a batch of rows.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{nullif, take};
use prodelta_core::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) enum Value {
    /// One value that holds for every row.
    Scalar(ArrayRef),
    Rows(ArrayRef),
}

impl Value {
    pub(crate) fn array(&self) -> &ArrayRef {
        let (Self::Scalar(array) | Self::Rows(array)) = self;
        array
    }

    pub(crate) fn is_scalar(&self) -> bool {
        matches!(self, Self::Scalar(_))
    }

    /// Where the value for `row` is in [`Self::array`].
    pub(crate) fn position(&self, row: usize) -> usize {
        if self.is_scalar() { 0 } else { row }
    }

    /// Applies a function that works on each value by itself.
    pub(crate) fn map(&self, f: impl FnOnce(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        f(self.array()).map(if self.is_scalar() { Self::Scalar } else { Self::Rows })
    }

    pub(crate) fn into_array(self, len: usize) -> Result<ArrayRef> {
        match self {
            Self::Scalar(value) if len != 1 => {
                Ok(take(&value, &UInt32Array::from_value(0, len), None)?)
            }
            Self::Scalar(array) | Self::Rows(array) => Ok(array),
        }
    }

    pub(crate) fn into_booleans(self, len: usize) -> Result<BooleanArray> {
        let booleans = (self.array().as_boolean_opt())
            .ok_or_else(|| Error::internal("a predicate is not boolean"))?;
        let values = self.stretch(booleans.values().clone(), len);
        let nulls = booleans.nulls().map(|nulls| self.stretch(nulls.inner().clone(), len));
        Ok(BooleanArray::new(values, nulls.map(NullBuffer::new)))
    }

    /// The rows that are not null.
    pub(crate) fn valid_rows(&self, len: usize) -> BooleanBuffer {
        self.stretch(valid_rows(self.array()), len)
    }

    /// Turns one bit for each value of [`Self::array`] into one for each row.
    pub(crate) fn stretch(&self, bits: BooleanBuffer, len: usize) -> BooleanBuffer {
        if self.is_scalar() { uniform(bits.has_true(), len) } else { bits }
    }
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array(), self.is_scalar())
    }
}

pub(crate) fn uniform(bit: bool, len: usize) -> BooleanBuffer {
    if bit { BooleanBuffer::new_set(len) } else { BooleanBuffer::new_unset(len) }
}

pub(crate) fn valid_rows(array: &dyn Array) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| uniform(true, array.len()), NullBuffer::into_inner)
}

/// The rows that hold `wanted`, which a null does not.
pub(crate) fn rows_where(booleans: &BooleanArray, wanted: bool) -> BooleanBuffer {
    let bits = if wanted { booleans.values().clone() } else { !booleans.values() };
    booleans.nulls().map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner())
}

/// A field of a struct, null wherever the struct is.
pub(crate) fn field_of(parent: &StructArray, index: usize) -> Result<ArrayRef> {
    let field = parent.column(index);
    match parent.nulls() {
        Some(nulls) if nulls.null_count() > 0 && !field.data_type().is_null() => {
            Ok(nullif(field, &BooleanArray::new(!nulls.inner(), None))?)
        }
        _ => Ok(field.clone()),
    }
}
