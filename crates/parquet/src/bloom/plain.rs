//! The bytes that a bloom filter hashes for a value: its plain encoding, without any length.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
};
use parquet::basic::Type as Stored;
use parquet::schema::types::ColumnDescriptor;

/// Calls `visit` with each non-null value as `column` stores it. `None` for a type in which one
/// value of a table has many encodings, such as nanoseconds.
///
/// Floats are hashed by their bits, but SQL holds both zeros equal, and all NaNs. So a zero is also
/// visited with the other sign, and a NaN also as the usual one.
pub(crate) fn for_each_plain(
    values: &dyn Array,
    column: &ColumnDescriptor,
    mut visit: impl FnMut(&[u8]),
) -> Option<()> {
    macro_rules! integers {
        ($type:ty, $stored:ty) => {
            for value in values.as_primitive::<$type>().iter().flatten() {
                visit(&(value as $stored).to_le_bytes());
            }
        };
    }
    macro_rules! floats {
        ($type:ty, $stored:ty) => {
            for value in values.as_primitive::<$type>().iter().flatten() {
                visit(&value.to_le_bytes());
                if value == 0.0 {
                    visit(&(-value).to_le_bytes());
                } else if value.is_nan() {
                    visit(&<$stored>::NAN.to_le_bytes());
                }
            }
        };
    }
    match (column.physical_type(), values.data_type()) {
        (Stored::INT32, DataType::Int8) => integers!(Int8Type, i32),
        (Stored::INT32, DataType::Int16) => integers!(Int16Type, i32),
        (Stored::INT32, DataType::Int32) => integers!(Int32Type, i32),
        (Stored::INT32, DataType::Date32) => integers!(Date32Type, i32),
        (Stored::INT32, DataType::Decimal128(..)) => integers!(Decimal128Type, i32),
        (Stored::INT64, DataType::Int64) => integers!(Int64Type, i64),
        (Stored::INT64, DataType::Decimal128(..)) => integers!(Decimal128Type, i64),
        (Stored::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            integers!(TimestampMicrosecondType, i64)
        }
        (Stored::INT64, DataType::Timestamp(TimeUnit::Millisecond, _)) => {
            integers!(TimestampMillisecondType, i64)
        }
        (Stored::FLOAT, DataType::Float32) => floats!(Float32Type, f32),
        (Stored::DOUBLE, DataType::Float64) => floats!(Float64Type, f64),
        (Stored::BYTE_ARRAY, DataType::Utf8View) => {
            values.as_string_view().iter().flatten().for_each(|text| visit(text.as_bytes()));
        }
        (Stored::BYTE_ARRAY, DataType::BinaryView) => {
            values.as_binary_view().iter().flatten().for_each(visit);
        }
        (Stored::FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
            let width = usize::try_from(column.type_length()).ok()?;
            let unused = size_of::<i128>().checked_sub(width)?;
            for value in values.as_primitive::<Decimal128Type>().iter().flatten() {
                visit(&value.to_be_bytes()[unused..]);
            }
        }
        _ => return None,
    }
    Some(())
}
