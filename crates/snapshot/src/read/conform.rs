//! From the types in which a file stores a column to the table's.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType as ArrowType, Fields, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::variant::{VariantArray, unshred_variant};
use prodelta_log::schema::{ColumnMapping, find_name};
use prodelta_log::{DataType, Error, Field, Result};

use super::calendar::Calendar;

/// Converts the columns of one file.
#[derive(Debug, Clone)]
pub(super) struct Conformer {
    pub(super) mapping: ColumnMapping,
    pub(super) calendar: Calendar,
}

impl Conformer {
    /// The position among a file's `stored` fields of the one that holds `field`.
    pub(super) fn find(&self, field: &Field, stored: &Fields) -> Option<usize> {
        let mut ids = stored.iter().map(|stored| {
            stored.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse::<i64>().ok())
        });
        match field.column_id().filter(|_| self.mapping == ColumnMapping::Id) {
            Some(id) if ids.clone().any(|id| id.is_some()) => {
                ids.position(|found| found == Some(id))
            }
            _ => find_name(
                stored.iter().map(|f| f.name().as_str()),
                field.physical_name(self.mapping),
            ),
        }
    }

    pub(super) fn conform(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let target = to.to_arrow();
        Ok(match (array.data_type(), to, &target) {
            (ArrowType::Null, ..) | (_, DataType::Void, _) => new_null_array(&target, array.len()),
            (ArrowType::Struct(_), DataType::Variant, ArrowType::Struct(fields)) => {
                unshredded(array.as_struct(), fields)?
            }
            (ArrowType::Struct(stored), DataType::Struct(schema), ArrowType::Struct(fields)) => {
                let children = schema.fields.iter().map(|field| match self.find(field, stored) {
                    Some(at) => self.conform(array.as_struct().column(at), &field.data_type),
                    None => Ok(new_null_array(&field.data_type.to_arrow(), array.len())),
                });
                let (children, nulls) = (children.collect::<Result<_>>()?, array.nulls().cloned());
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    children,
                    nulls,
                    array.len(),
                )?)
            }
            (ArrowType::List(_), DataType::Array { element, .. }, ArrowType::List(item)) => {
                let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
                let values = self.conform(&values, element)?;
                Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls)?)
            }
            (ArrowType::Map(..), DataType::Map { key, value, .. }, ArrowType::Map(entry, _)) => {
                let ArrowType::Struct(pair) = entry.data_type() else {
                    return Err(Error::internal("a map's entries are not a struct"));
                };
                let map = array.as_map();
                let columns =
                    vec![self.conform(map.keys(), key)?, self.conform(map.values(), value)?];
                let entries = StructArray::try_new(pair.clone(), columns, None)?;
                let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            (ArrowType::Date32, ..) => {
                convert_primitive(&self.calendar.rebase_dates(array.clone()), to)?
            }
            (_, DataType::Timestamp, _) => {
                self.calendar.rebase_timestamps(convert_primitive(array, to)?)?
            }
            _ => convert_primitive(array, to)?,
        })
    }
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

/// The field `name` of a struct, null where the struct is.
pub fn struct_child(parent: &ArrayRef, name: &str) -> Option<ArrayRef> {
    let child = parent.as_struct_opt()?.column_by_name(name)?;
    if parent.null_count() == 0 || child.data_type().is_null() {
        return Some(child.clone());
    }
    let nulls = NullBuffer::union(parent.nulls(), child.nulls());
    child.to_data().into_builder().nulls(nulls).build().ok().map(make_array)
}

/// A variant as its `metadata` and `value`, with any shredded fields put back into the value.
fn unshredded(stored: &StructArray, fields: &Fields) -> Result<ArrayRef> {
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
