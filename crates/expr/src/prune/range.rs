//! The values that an expression may take in each container.

use arrow::array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::Bounds;
use crate::cast::{CastMode, cast};
use crate::eval::{Value, nan_rows, uniform};
use crate::padding::Pad;
use crate::types::{is_datetime, is_lossless};

/// The values that an expression may take, for each container. NaN is tracked apart from the
/// bounds, so that a container which may hold one still has a useful maximum.
pub(super) struct Range {
    /// Null where unknown, and never NaN.
    pub(super) min: Value,
    /// Null where unknown, and never NaN.
    pub(super) max: Value,
    /// A value between `min` and `max` may occur.
    pub(super) value: BooleanBuffer,
    pub(super) nan: BooleanBuffer,
    pub(super) null: BooleanBuffer,
    /// Evaluation may raise an error.
    pub(super) error: BooleanBuffer,
}

impl Range {
    pub(super) fn unknown(data_type: &ArrowType, len: usize) -> Self {
        let no_bound = Value::Scalar(new_null_array(data_type, 1));
        Self {
            min: no_bound.clone(),
            max: no_bound,
            value: uniform(true, len),
            nan: uniform(data_type.is_floating(), len),
            null: uniform(true, len),
            error: uniform(false, len),
        }
    }

    pub(super) fn of_value(value: Value, len: usize) -> Result<Self> {
        let (valid, nan) = (value.valid_rows(len), value.stretch(nan_rows(value.array()), len));
        let bound = value.map(without_nan)?;
        let (value, null) = (&valid & &!&nan, !&valid);
        Ok(Self { min: bound.clone(), max: bound, value, nan, null, error: uniform(false, len) })
    }

    pub(super) fn of_bounds(bounds: &Bounds, data_type: &ArrowType) -> Result<Self> {
        let unknown = Self::unknown(data_type, bounds.may_have_value.len());
        let bound = |array: &ArrayRef| match array.data_type() {
            _ if array.logical_null_count() == array.len() => Ok(unknown.min.clone()),
            found if found == data_type => without_nan(array).map(Value::Rows),
            found => {
                Err(Error::internal(format!("statistics of {data_type} are given as {found}")))
            }
        };
        let nan = &(&bounds.may_have_nan | &nan_rows(&bounds.min)) | &nan_rows(&bounds.max);
        Ok(Self {
            min: bound(&bounds.min)?,
            max: bound(&bounds.max)?,
            value: bounds.may_have_value.clone(),
            nan: &(&nan & &unknown.nan) & &bounds.may_have_value,
            null: bounds.may_have_null.clone(),
            error: unknown.error,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.value.len()
    }

    pub(super) fn not_null(&self) -> BooleanBuffer {
        &self.value | &self.nan
    }

    pub(super) fn failing_anywhere(self) -> Self {
        Self { error: uniform(true, self.len()), ..self }
    }

    /// Allows an error, and any value, in containers whose bounds are unknown.
    pub(super) fn failing_at(self, containers: &BooleanBuffer) -> Self {
        let is_float = self.min.array().data_type().is_floating();
        Self {
            value: &self.value | containers,
            nan: if is_float { &self.nan | containers } else { self.nan },
            null: &self.null | containers,
            error: &self.error | containers,
            ..self
        }
    }

    /// The range of text after it is padded.
    pub(super) fn padded(self, pad: Pad) -> Result<Self> {
        let min = self.min.map(|bounds| pad.lower_bounds(bounds))?;
        let max = self.max.map(|bounds| pad.upper_bounds(bounds))?;
        Ok(Self { min, max, ..self })
    }

    /// The range after a cast that keeps order.
    pub(super) fn cast(self, to: &ArrowType, mode: CastMode) -> Result<Self> {
        let (from, len) = (self.min.array().data_type(), self.len());
        let min = self.min.map(|bound| cast(bound, to, CastMode::Try))?;
        let max = self.max.map(|bound| cast(bound, to, CastMode::Try))?;
        // A date can be too far out for a timestamp.
        let never_fails = to.is_floating()
            || (is_datetime(from) && *from != ArrowType::Date32)
            || (from.is_numeric() && is_lossless(from, to));
        if never_fails {
            return Ok(Self { min, max, ..self });
        }
        // If both bounds convert, so does every value between them. Otherwise the cast may fail.
        let unproven = &self.value & &!&(&min.valid_rows(len) & &max.valid_rows(len));
        let may_fail = &unproven | &self.nan;
        let error = if mode == CastMode::Try { self.error } else { &self.error | &may_fail };
        let null = &self.null | &may_fail;
        Ok(Self { min, max, value: self.value, nan: uniform(false, len), null, error })
    }
}

fn without_nan(array: &ArrayRef) -> Result<ArrayRef> {
    let nans = nan_rows(array);
    if !nans.has_true() {
        return Ok(array.clone());
    }
    Ok(nullif(array, &BooleanArray::new(nans, None))?)
}
