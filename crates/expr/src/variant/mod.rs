//! Variants: reading a column of them, and making them from other values.

mod cast;
mod print;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use chrono::{DateTime, NaiveDate};
use foldhash::HashSet;
use parquet::variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4,
    VariantDecimal8, VariantDecimal16, VariantObject,
};
use prodelta_core::schema::{is_variant, variant_type};
use prodelta_core::{Error, Result};

pub(crate) use self::cast::{can_cast_to, cast_variants};
pub(crate) use self::print::to_json;
use crate::cast::{describe, parse_decimal};
use crate::cell::{Cell, column};
use crate::eval::{check_elements, weight};
use crate::json::{Json, unpaired};

/// The variant in each row.
pub(crate) fn read(array: &dyn Array) -> Result<Vec<Option<Variant<'_, '_>>>> {
    (0..array.len())
        .map(|row| array.is_valid(row).then(|| read_one(array, row)).transpose())
        .collect()
}

fn read_one(array: &dyn Array, row: usize) -> Result<Variant<'_, '_>> {
    let part = |index| array.as_struct().column(index).as_binary::<i32>().value(row);
    Variant::try_new(part(0), part(1))
        .map_err(|error| Error::corrupt("a variant is malformed").with_source(error))
}

/// In Spark's order, which is that of the keys in UTF-16.
fn entries<'m, 'v>(object: &VariantObject<'m, 'v>) -> Vec<(&'m str, Variant<'m, 'v>)> {
    let mut entries = Vec::from_iter(object.iter());
    entries.sort_by(|(left, _), (right, _)| left.encode_utf16().cmp(right.encode_utf16()));
    entries
}

fn finish(builder: VariantBuilder) -> Result<Cell> {
    let (metadata, value) = builder.try_finish()?;
    Ok(Cell::Parts(vec![Cell::Bytes(metadata), Cell::Bytes(value)]))
}

/// A variant of its own, for one that may be a part of another.
fn detach(variant: &Variant) -> Result<Cell> {
    finish(VariantBuilder::new().try_with_value(variant.clone())?)
}

/// Gives nothing for an object with a repeated key.
pub(crate) fn from_json(json: &Json) -> Result<Option<Cell>> {
    let mut builder = VariantBuilder::new();
    append_json(json, &mut builder)?.then(|| finish(builder)).transpose()
}

fn append_json(json: &Json, builder: &mut impl VariantBuilderExt) -> Result<bool> {
    match json {
        Json::Null => builder.append_value(Variant::Null),
        Json::Boolean(flag) => builder.append_value(*flag),
        Json::Integer(text) | Json::Real(text) => builder.append_value(number(text)),
        Json::Text(text) => builder.append_value(&**text),
        Json::Unpaired => return Err(unpaired()),
        Json::Array(items) => {
            let mut list = builder.try_new_list()?;
            for item in items {
                if !append_json(item, &mut list)? {
                    return Ok(false);
                }
            }
            list.finish();
        }
        Json::Object(entries) => {
            let (mut object, mut seen) = (builder.try_new_object()?, HashSet::default());
            for (key, value) in entries {
                if !seen.insert(key)
                    || !append_json(value, &mut ObjectFieldBuilder::new(key, &mut object))?
                {
                    return Ok(false);
                }
            }
            object.finish();
        }
    }
    Ok(true)
}

/// A number without an exponent is exact, if it has at most 38 digits.
fn number(text: &str) -> Variant<'static, 'static> {
    let exact = || {
        let scale =
            text.split_once('.').map_or(0, |(_, fraction)| fraction.len()).try_into().ok()?;
        decimal(parse_decimal(text, scale).filter(|_| !text.contains(['e', 'E']))?, scale)
    };
    text.parse()
        .ok()
        .map(integer)
        .or_else(exact)
        .unwrap_or_else(|| Variant::Double(text.parse().unwrap_or(f64::NAN)))
}

fn integer(n: i64) -> Variant<'static, 'static> {
    (n.try_into().map(Variant::Int8))
        .or_else(|_| n.try_into().map(Variant::Int16))
        .or_else(|_| n.try_into().map(Variant::Int32))
        .unwrap_or(Variant::Int64(n))
}

fn decimal(unscaled: i128, scale: u8) -> Option<Variant<'static, 'static>> {
    let short = || Some(VariantDecimal4::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    let long = || Some(VariantDecimal8::try_new(unscaled.try_into().ok()?, scale).ok()?.into());
    short().or_else(long).or_else(|| Some(VariantDecimal16::try_new(unscaled, scale).ok()?.into()))
}

/// Spark casts no struct or map to a variant, since that would lose the order of their parts.
pub(crate) fn can_cast_from(from: &ArrowType) -> bool {
    match from {
        ArrowType::List(element) => can_cast_from(element.data_type()),
        other => !other.is_nested() || is_variant(other),
    }
}

pub(crate) fn cast_to_variants(array: &ArrayRef) -> Result<ArrayRef> {
    check_elements(weight(array, 0..array.len()))?;
    let cell = |row| {
        let mut builder = VariantBuilder::new();
        append_value(array, row, &mut builder).and_then(|()| finish(builder))
    };
    let cells =
        (0..array.len()).map(|row| if array.is_valid(row) { cell(row) } else { Ok(Cell::Null) });
    column(cells.collect::<Result<_>>()?, &variant_type())
}

fn append_value(array: &dyn Array, row: usize, builder: &mut impl VariantBuilderExt) -> Result<()> {
    let variant = match array.data_type() {
        data_type if data_type.is_null() || array.is_null(row) => Some(Variant::Null),
        ArrowType::Boolean => Some(array.as_boolean().value(row).into()),
        ArrowType::Int8 => Some(integer(array.as_primitive::<Int8Type>().value(row).into())),
        ArrowType::Int16 => Some(integer(array.as_primitive::<Int16Type>().value(row).into())),
        ArrowType::Int32 => Some(integer(array.as_primitive::<Int32Type>().value(row).into())),
        ArrowType::Int64 => Some(integer(array.as_primitive::<Int64Type>().value(row))),
        ArrowType::Float32 => Some(array.as_primitive::<Float32Type>().value(row).into()),
        ArrowType::Float64 => Some(array.as_primitive::<Float64Type>().value(row).into()),
        ArrowType::Decimal128(_, scale) => {
            decimal(array.as_primitive::<Decimal128Type>().value(row), scale.cast_unsigned())
        }
        ArrowType::Utf8View => Some(array.as_string_view().value(row).into()),
        ArrowType::BinaryView => Some(array.as_binary_view().value(row).into()),
        ArrowType::Date32 => {
            NaiveDate::from_epoch_days(array.as_primitive::<Date32Type>().value(row))
                .map(Variant::Date)
        }
        ArrowType::Timestamp(_, zone) => {
            let time = DateTime::from_timestamp_micros(
                array.as_primitive::<TimestampMicrosecondType>().value(row),
            );
            time.map(|time| {
                if zone.is_some() {
                    Variant::TimestampMicros(time)
                } else {
                    Variant::TimestampNtzMicros(time.naive_utc())
                }
            })
        }
        ArrowType::List(_) => {
            let (elements, mut list) = (array.as_list::<i32>().value(row), builder.try_new_list()?);
            (0..elements.len()).try_for_each(|at| append_value(&elements, at, &mut list))?;
            list.finish();
            return Ok(());
        }
        _ => Some(read_one(array, row)?),
    };
    builder.append_value(variant.ok_or_else(|| {
        Error::unsupported(format!("{} is out of range for a variant", describe(array, row)))
    })?);
    Ok(())
}
