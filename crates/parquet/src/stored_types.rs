//! How files store Delta's types: field IDs, shredded variants, and the types of other writers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, make_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType as ArrowType, Field, Fields, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit as StoredUnit};
use parquet::schema::types::ColumnDescriptor;
use parquet::variant::{VariantArray, unshred_variant};
use prodelta_core::{DataType, Error, Result};

/// A Parquet type that Delta does not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ForeignType {
    /// A timestamp in nanoseconds.
    Nanoseconds,
    /// An unsigned integer of up to 32 bits.
    Unsigned,
    /// An unsigned integer of 64 bits.
    Unsigned64,
    /// A float of 16 bits.
    Float16,
}

impl ForeignType {
    /// The type of `leaf`, if it is foreign.
    pub fn of(leaf: &ColumnDescriptor) -> Option<Self> {
        use ConvertedType::{UINT_8, UINT_16, UINT_32, UINT_64};
        Some(match (leaf.logical_type_ref(), leaf.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) if time.unit == StoredUnit::NANOS => {
                Self::Nanoseconds
            }
            (Some(LogicalType::Float16), _) => Self::Float16,
            (_, UINT_8 | UINT_16 | UINT_32) => Self::Unsigned,
            (_, UINT_64) => Self::Unsigned64,
            _ => return None,
        })
    }
}

/// The Parquet field ID of a field that was read from a file.
pub fn field_id(field: &Field) -> Option<i64> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// `field`, to be stored under the Parquet field ID `id`.
pub fn with_field_id(field: Field, id: i64) -> Field {
    field.with_metadata(std::collections::HashMap::from([(
        PARQUET_FIELD_ID_META_KEY.to_owned(),
        id.to_string(),
    )]))
}

/// Converts stored values to the table's type, where that loses nothing but nanoseconds.
pub fn convert_primitive(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use ArrowType::*;
    let (from, target) = (array.data_type(), to.to_arrow());
    let is_bytes = |data_type: &ArrowType| {
        matches!(data_type, Utf8 | Utf8View | Binary | BinaryView | FixedSizeBinary(_))
    };
    let exact = |array: &dyn Array, to| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
    };
    let scaled = |factor: i64| {
        let too_far = || Error::corrupt("a time is out of range");
        let counts = exact(array, &Int64)?;
        let micros = |count: i64| count.checked_mul(factor).ok_or_else(too_far);
        counts.as_primitive::<Int64Type>().try_unary::<_, TimestampMicrosecondType, _>(micros)
    };
    let micros = match (from, &target) {
        _ if *from == target => return Ok(array.clone()),
        (Timestamp(TimeUnit::Microsecond, _), Timestamp(..)) => array.as_primitive().clone(),
        (Timestamp(TimeUnit::Nanosecond, _), Timestamp(..)) => {
            exact(array, &Int64)?.as_primitive::<Int64Type>().unary(|nanos| nanos.div_euclid(1000))
        }
        (Timestamp(TimeUnit::Millisecond, _), Timestamp(..)) => scaled(1000)?,
        (Timestamp(TimeUnit::Second, _), Timestamp(..)) => scaled(1_000_000)?,
        (Date32, Timestamp(_, None)) => scaled(86_400_000_000)?,
        (Int32, Date32) => return Ok(exact(array, &target)?),
        (Int32, Interval(_)) | (Int64, Duration(_)) => return relabelled(array, target),
        (
            Decimal32(_, old) | Decimal64(_, old) | Decimal128(_, old) | Decimal256(_, old),
            Decimal128(_, new),
        ) if old <= new => {
            return Ok(exact(array, &target)?);
        }
        (Int8 | Int16 | Int32 | Float32, Float64) | (Float16, Float32) => {
            return Ok(exact(array, &target)?);
        }
        (FixedSizeBinary(_), BinaryView) => return Ok(exact(&exact(array, &Binary)?, &target)?),
        _ if is_bytes(from) && is_bytes(&target) => return Ok(exact(array, &target)?),
        _ if from.is_integer() && (target.is_integer() || matches!(target, Decimal128(..))) => {
            return Ok(exact(array, &target)?);
        }
        _ => {
            let stored = DataType::from_arrow(from).map_or(from.to_string(), |t| t.to_string());
            return Err(Error::corrupt(format!("the file has {stored} where the table has {to}")));
        }
    };
    Ok(Arc::new(micros.with_data_type(target)))
}

/// The same numbers under another type of their width. Files store an interval as a bare count.
pub(crate) fn relabelled(array: &ArrayRef, to: ArrowType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to).build()?))
}

/// A variant as its `metadata` and `value`, with any shredded fields put back into the value.
pub fn unshredded(stored: &StructArray, fields: &Fields) -> Result<ArrayRef> {
    let whole = match stored.column_by_name("typed_value") {
        Some(_) => unshred_variant(&VariantArray::try_new(stored)?)?.into_inner(),
        None => stored.clone(),
    };
    let parts = fields.iter().map(|field| {
        let missing = || Error::corrupt(format!("a variant has no `{}`", field.name()));
        let part = whole.column_by_name(field.name()).ok_or_else(missing)?;
        Ok(arrow::compute::cast(part, field.data_type())?)
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), parts, whole.nulls().cloned())?))
}
