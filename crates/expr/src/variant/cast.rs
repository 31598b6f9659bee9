//! Casts from variants. Each value is cast as a value of its own type would be.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StringViewArray, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType::{self as ArrowType, Utf8View};
use parquet::variant::Variant;
use prodelta_core::schema::{DataType, is_variant, utc_timestamp};
use prodelta_core::{Error, Result};

use super::{detach, entries, to_json};
use crate::cast::{CastMode, cast, check};
use crate::cell::{Cell, column};
use crate::types::{Digits, MAX_PRECISION, map_parts, struct_fields, type_name};

pub(crate) fn can_cast_to(to: &ArrowType) -> bool {
    match (to, map_parts(to), struct_fields(to)) {
        (ArrowType::List(element), ..) => can_cast_to(element.data_type()),
        (_, Some((key, value)), _) => *key == Utf8View && can_cast_to(value),
        (_, _, Some(fields)) => fields.iter().all(|field| can_cast_to(field.data_type())),
        _ => !to.is_null(),
    }
}

/// A variant's own null becomes null, unless the result is a variant too.
pub(crate) fn cast_variants(
    values: &[Option<Variant>],
    to: &ArrowType,
    mode: CastMode,
) -> Result<ArrayRef> {
    match to {
        _ if is_variant(to) => {
            let cells = values.iter().map(|value| value.as_ref().map_or(Ok(Cell::Null), detach));
            column(cells.collect::<Result<_>>()?, to)
        }
        ArrowType::List(field) => {
            let (lists, nulls) = containers(values, to, mode, |value| {
                let Variant::List(list) = value else { return None };
                Some(Vec::from_iter(list.iter().map(Some)))
            })?;
            let elements = cast_variants(&lists.concat(), field.data_type(), mode)?;
            Ok(Arc::new(ListArray::try_new(
                field.clone(),
                OffsetBuffer::from_lengths(lists.iter().map(Vec::len)),
                elements,
                nulls,
            )?))
        }
        ArrowType::Map(field, _) if let ArrowType::Struct(pair) = field.data_type() => {
            let (objects, nulls) = containers(values, to, mode, |value| {
                let Variant::Object(object) = value else { return None };
                Some(entries(object))
            })?;
            let (keys, items): (Vec<_>, Vec<_>) =
                objects.iter().flatten().map(|(key, item)| (*key, Some(item.clone()))).unzip();
            let parts = vec![
                Arc::new(StringViewArray::from(keys)),
                cast_variants(&items, pair[1].data_type(), mode)?,
            ];
            let offsets = OffsetBuffer::from_lengths(objects.iter().map(Vec::len));
            Ok(Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                StructArray::try_new(pair.clone(), parts, None)?,
                nulls,
                false,
            )?))
        }
        ArrowType::Struct(fields) => {
            let (objects, nulls) = containers(values, to, mode, |value| {
                let Variant::Object(object) = value else { return None };
                Some(Some(object.clone()))
            })?;
            let columns = fields.iter().map(|field| {
                let items =
                    Vec::from_iter(objects.iter().map(|object| object.as_ref()?.get(field.name())));
                cast_variants(&items, field.data_type(), mode)
            });
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns.collect::<Result<_>>()?,
                nulls,
                values.len(),
            )?))
        }
        _ => cast_scalars(values, to, mode),
    }
}

fn refuse(value: &Variant, to: &ArrowType, mode: CastMode) -> Result<()> {
    if mode == CastMode::Try {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "cannot cast the variant {:.100} to {}",
        to_json(value)?,
        type_name(to)
    ))
    .with_hint("Use try_variant_get or TRY_CAST to get null instead."))
}

/// The contents that `open` finds in each value, and the rows that have none.
fn containers<'m, 'v, T: Default>(
    values: &[Option<Variant<'m, 'v>>],
    to: &ArrowType,
    mode: CastMode,
    open: impl Fn(&Variant<'m, 'v>) -> Option<T>,
) -> Result<(Vec<T>, Option<NullBuffer>)> {
    let (mut contents, mut valid) = (Vec::new(), Vec::new());
    for value in values {
        let content = value.as_ref().and_then(&open);
        if let Some(value) = value
            && content.is_none()
            && !matches!(value, Variant::Null)
        {
            refuse(value, to, mode)?;
        }
        valid.push(content.is_some());
        contents.push(content.unwrap_or_default());
    }
    Ok((contents, Some(valid.into())))
}

/// A value that is no container, with its type. A decimal loses its trailing zeros, as in Spark.
pub(super) fn scalar(value: &Variant) -> Result<Option<(ArrowType, Cell)>> {
    let whole = |n: i64| (ArrowType::Int64, Cell::Whole(n.into()));
    let decimal = |mut unscaled: i128, mut scale: u8| {
        while scale > 0 && unscaled % 10 == 0 {
            (unscaled, scale) = (unscaled / 10, scale - 1);
        }
        (Digits { precision: MAX_PRECISION, scale }.to_arrow(), Cell::Whole(unscaled))
    };
    Ok(Some(match value {
        Variant::Null => (ArrowType::Null, Cell::Null),
        Variant::BooleanTrue => (ArrowType::Boolean, Cell::Boolean(true)),
        Variant::BooleanFalse => (ArrowType::Boolean, Cell::Boolean(false)),
        Variant::Int8(n) => whole((*n).into()),
        Variant::Int16(n) => whole((*n).into()),
        Variant::Int32(n) => whole((*n).into()),
        Variant::Int64(n) => whole(*n),
        Variant::Decimal4(n) => decimal(n.integer().into(), n.scale()),
        Variant::Decimal8(n) => decimal(n.integer().into(), n.scale()),
        Variant::Decimal16(n) => decimal(n.integer(), n.scale()),
        Variant::Float(x) => (ArrowType::Float32, Cell::Real((*x).into())),
        Variant::Double(x) => (ArrowType::Float64, Cell::Real(*x)),
        Variant::Date(date) => (ArrowType::Date32, Cell::Whole(date.to_epoch_days().into())),
        Variant::TimestampMicros(time) => {
            (utc_timestamp(), Cell::Whole(time.timestamp_micros().into()))
        }
        Variant::TimestampNtzMicros(time) => (
            DataType::TimestampNtz.to_arrow(),
            Cell::Whole(time.and_utc().timestamp_micros().into()),
        ),
        Variant::Binary(bytes) => (ArrowType::BinaryView, Cell::Bytes(bytes.to_vec())),
        Variant::String(text) => (Utf8View, Cell::Text((*text).to_owned())),
        Variant::ShortString(text) => (Utf8View, Cell::Text(text.as_str().to_owned())),
        Variant::Uuid(id) => (Utf8View, Cell::Text(id.to_string())),
        Variant::Time(_) | Variant::TimestampNanos(_) | Variant::TimestampNtzNanos(_) => {
            return Err(Error::unsupported(
                "a variant with a time of day or with nanoseconds is not supported",
            ));
        }
        Variant::Object(_) | Variant::List(_) => return Ok(None),
    }))
}

/// Makes a column of the values of each type, casts those, and merges the results.
fn cast_scalars(values: &[Option<Variant>], to: &ArrowType, mode: CastMode) -> Result<ArrayRef> {
    // Whether each type can be cast, and its values.
    let mut groups: Vec<(ArrowType, bool, Vec<Cell>)> = Vec::new();
    let mut sources = vec![(0, 0); values.len()];
    for (source, value) in sources.iter_mut().zip(values) {
        let Some(value) = value else { continue };
        let (from, cell) = match scalar(value)? {
            Some(scalar) => scalar,
            None if *to == Utf8View => (Utf8View, Cell::Text(to_json(value)?)),
            None => {
                refuse(value, to, mode)?;
                continue;
            }
        };
        let group = groups.iter().position(|(known, ..)| *known == from).unwrap_or_else(|| {
            groups.push((from.clone(), check(&from, to, mode).is_ok(), Vec::new()));
            groups.len() - 1
        });
        let (_, can_cast, cells) = &mut groups[group];
        if *can_cast {
            *source = (group + 1, cells.len());
            cells.push(cell);
        } else {
            refuse(value, to, mode)?;
        }
    }
    let mut columns = vec![new_null_array(to, 1)];
    for (from, can_cast, cells) in groups {
        columns.push(if can_cast {
            cast(&column(cells, &from)?, to, mode)?
        } else {
            new_null_array(to, 0)
        });
    }
    Ok(interleave(&Vec::from_iter(columns.iter().map(AsRef::as_ref)), &sources)?)
}
