//! Spark's order of values.
//!
//! It is Arrow's, except for floats: every NaN is one value, the greatest, and -0.0 equals 0.0.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, DynComparator, ListArray,
    StructArray, make_comparator,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use prodelta_core::Result;

use super::{Value, uniform, valid_rows};
use crate::syntax::Comparison;

/// Compares two values of one type. `len` is 1 if both are scalars.
pub(crate) fn compare(
    comparison: Comparison,
    left: &Value,
    right: &Value,
    len: usize,
) -> Result<BooleanArray> {
    if left.array().data_type().is_nested() {
        return compare_nested(comparison, left, right, len);
    }
    if left.is_scalar() && !right.is_scalar() {
        return compare(comparison.mirrored(), right, left, len);
    }
    if let Some(answer) = compare_with_number::<Float64Type>(comparison, left, right)
        .or_else(|| compare_with_number::<Float32Type>(comparison, left, right))
    {
        return Ok(answer);
    }
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
        Comparison::NullSafeEq => cmp::not_distinct,
    };
    Ok(kernel(&left.map(normalise)?, &right.map(normalise)?)?)
}

/// Floats against a constant that is not NaN, for which the processor's own comparison will do.
fn compare_with_number<T: ArrowPrimitiveType>(
    comparison: Comparison,
    left: &Value,
    right: &Value,
) -> Option<BooleanArray> {
    let Value::Scalar(constant) = right else { return None };
    let constant = constant.as_primitive_opt::<T>()?.iter().next()??;
    constant.partial_cmp(&constant)?;
    let floats = left.array().as_primitive_opt::<T>()?;
    let values = floats.values();
    // A NaN fails each of these tests, so that it passes their negations, as the greatest value.
    let bits = match comparison {
        Comparison::Eq | Comparison::NotEq => test_each(values, |x| x == constant),
        Comparison::Lt | Comparison::GtEq => test_each(values, |x| x < constant),
        Comparison::LtEq | Comparison::Gt => test_each(values, |x| x <= constant),
        Comparison::NullSafeEq => return None,
    };
    let bits = if comparison.accepts(Ordering::Greater) { !&bits } else { bits };
    Some(BooleanArray::new(bits, floats.nulls().cloned()))
}

/// Works in whole words, which lets the compiler use vector instructions.
fn test_each<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    let pack = |chunk: &[T]| {
        let bits = chunk.iter().enumerate().map(|(bit, value)| u64::from(test(*value)) << bit);
        bits.fold(0, |word, bit| word | bit).to_le()
    };
    let (words, rest) = values.as_chunks::<64>();
    let words: Vec<u64> = words.iter().map(|word| pack(word)).chain([pack(rest)]).collect();
    BooleanBuffer::new(words.into(), 0, values.len())
}

fn compare_nested(
    comparison: Comparison,
    left: &Value,
    right: &Value,
    len: usize,
) -> Result<BooleanArray> {
    let order = comparator(left.array(), right.array())?;
    let bits = BooleanBuffer::collect_bool(len, |row| {
        comparison.accepts(order(left.position(row), right.position(row)))
    });
    let nulls = (comparison != Comparison::NullSafeEq)
        .then(|| NullBuffer::new(&left.valid_rows(len) & &right.valid_rows(len)));
    Ok(BooleanArray::new(bits, nulls))
}

/// Orders a value of `left` against one of `right`. Null is the least value, at any depth.
pub(crate) fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    let options = SortOptions { descending: false, nulls_first: true };
    Ok(make_comparator(&normalise(left)?, &normalise(right)?, options)?)
}

/// Gives floats that Spark holds equal the same bits.
pub(crate) fn normalise(array: &ArrayRef) -> Result<ArrayRef> {
    // Adding zero turns -0.0 into 0.0.
    Ok(match array.data_type() {
        ArrowType::Float32 => Arc::new(
            (array.as_primitive::<Float32Type>())
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN.abs() } else { x + 0.0 }),
        ),
        ArrowType::Float64 => Arc::new(
            (array.as_primitive::<Float64Type>())
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }),
        ),
        ArrowType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(field, offsets, normalise(&values)?, nulls)?)
        }
        ArrowType::Struct(_) => {
            let (fields, columns, nulls) = array.as_struct().clone().into_parts();
            let columns = columns.iter().map(normalise).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls, array.len())?)
        }
        _ => array.clone(),
    })
}

/// The rows that hold a NaN.
pub(crate) fn nan_rows(array: &dyn Array) -> BooleanBuffer {
    let nans = match array.data_type() {
        ArrowType::Float32 => test_each(array.as_primitive::<Float32Type>().values(), f32::is_nan),
        ArrowType::Float64 => test_each(array.as_primitive::<Float64Type>().values(), f64::is_nan),
        _ => return uniform(false, array.len()),
    };
    &nans & &valid_rows(array)
}
