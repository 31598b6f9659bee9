//! The constants of an `IN` list.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use foldhash::HashSet;
use prodelta_core::Result;

use super::compare::normalise;
use super::{Value, comparator, compare, uniform};
use crate::syntax::Comparison;

/// Up to this many values, one vectorised comparison for each beats hashing every row.
const MAX_SCANNED: usize = 8;

pub(crate) struct ValueSet {
    /// In ascending order, without nulls.
    sorted: ArrayRef,
    index: Index,
}

enum Index {
    None,
    Numbers(HashSet<i128>),
    Bytes(HashSet<Box<[u8]>>),
}

impl ValueSet {
    pub(crate) fn new(values: &ArrayRef) -> Result<Self> {
        let order = comparator(values, values)?;
        let mut positions: Vec<usize> = (0..values.len()).collect();
        positions.sort_unstable_by(|a, b| order(*a, *b));
        positions.dedup_by(|a, b| order(*a, *b).is_eq());
        let positions = UInt64Array::from_iter_values(positions.into_iter().map(|p| p as u64));
        let sorted = normalise(&take(values, &positions, None)?)?;

        let (mut numbers, mut bytes) = (HashSet::default(), HashSet::default());
        let index = if sorted.len() <= MAX_SCANNED {
            Index::None
        } else if test_numbers(&sorted, |number| numbers.insert(number)).is_some() {
            Index::Numbers(numbers)
        } else if test_bytes(&sorted, |value| bytes.insert(value.into())).is_some() {
            Index::Bytes(bytes)
        } else {
            Index::None
        };
        Ok(Self { sorted, index })
    }

    pub(crate) fn sorted(&self) -> &ArrayRef {
        &self.sorted
    }

    pub(crate) fn contains(&self, array: &ArrayRef) -> Result<BooleanArray> {
        let found = match &self.index {
            Index::None => None,
            Index::Numbers(set) => test_numbers(&normalise(array)?, |number| set.contains(&number)),
            Index::Bytes(set) => test_bytes(array, |value| set.contains(value)),
        };
        Ok(BooleanArray::new(found.map_or_else(|| self.scan(array), Ok)?, array.logical_nulls()))
    }

    fn scan(&self, array: &ArrayRef) -> Result<BooleanBuffer> {
        let rows = Value::Rows(array.clone());
        (0..self.sorted.len()).try_fold(uniform(false, array.len()), |found, position| {
            let value = Value::Scalar(self.sorted.slice(position, 1));
            Ok(&found | compare(Comparison::Eq, &rows, &value, array.len())?.values())
        })
    }
}

impl fmt::Debug for ValueSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.sorted.len())
    }
}

/// Calls `test` on the bits of each value, if the type has a fixed width.
fn test_numbers(array: &dyn Array, mut test: impl FnMut(i128) -> bool) -> Option<BooleanBuffer> {
    macro_rules! each {
        ($type:ty, $bits:expr) => {{
            let values = array.as_primitive::<$type>().values();
            Some(BooleanBuffer::collect_bool(values.len(), |row| test($bits(values[row]))))
        }};
    }
    match array.data_type() {
        ArrowType::Int8 => each!(Int8Type, i128::from),
        ArrowType::Int16 => each!(Int16Type, i128::from),
        ArrowType::Int32 => each!(Int32Type, i128::from),
        ArrowType::Int64 => each!(Int64Type, i128::from),
        ArrowType::Date32 => each!(Date32Type, i128::from),
        ArrowType::Timestamp(..) => each!(TimestampMicrosecondType, i128::from),
        ArrowType::Decimal128(..) => each!(Decimal128Type, i128::from),
        ArrowType::Float32 => each!(Float32Type, |x: f32| i128::from(x.to_bits())),
        ArrowType::Float64 => each!(Float64Type, |x: f64| i128::from(x.to_bits())),
        _ => None,
    }
}

/// Calls `test` on each value, if the type is text or binary.
fn test_bytes(array: &dyn Array, mut test: impl FnMut(&[u8]) -> bool) -> Option<BooleanBuffer> {
    let bytes = match array.as_string_view_opt() {
        Some(text) => text.clone().to_binary_view(),
        None => array.as_binary_view_opt()?.clone(),
    };
    Some(BooleanBuffer::collect_bool(bytes.len(), |row| test(bytes.value(row))))
}
