//! Casts of structs, arrays and maps, part by part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Fields};
use prodelta_log::schema::find_name;
use prodelta_log::{Error, Result};

use super::{CastMode, cast};
use crate::eval::field_of;
use crate::types::map_parts;

/// The casts that a cast between containers consists of, if their shapes agree.
pub(super) fn paired_types<'a>(
    from: &'a ArrowType,
    to: &'a ArrowType,
    mode: CastMode,
) -> Option<Vec<(&'a ArrowType, &'a ArrowType)>> {
    match (from, to) {
        (ArrowType::List(from), ArrowType::List(to)) => {
            Some(vec![(from.data_type(), to.data_type())])
        }
        (ArrowType::Struct(from), ArrowType::Struct(to)) => {
            let sources = source_fields(from, to, mode)?.into_iter();
            Some(
                sources
                    .zip(to)
                    .map(|(source, to)| (from[source].data_type(), to.data_type()))
                    .collect(),
            )
        }
        _ => {
            let (from, to) = (map_parts(from)?, map_parts(to)?);
            Some(vec![(from.0, to.0), (from.1, to.1)])
        }
    }
}

/// For each field of `to`, the position of the field that fills it.
fn source_fields(from: &Fields, to: &Fields, mode: CastMode) -> Option<Vec<usize>> {
    let names = from.iter().map(|field| field.name().as_str());
    match mode {
        _ if from.len() != to.len() => None,
        _ if mode.stores() => {
            to.iter().map(|field| find_name(names.clone(), field.name())).collect()
        }
        _ => Some((0..to.len()).collect()),
    }
}

pub(super) fn cast_nested(array: &ArrayRef, to: &ArrowType, mode: CastMode) -> Result<ArrayRef> {
    let mismatch = || Error::internal(format!("cannot cast {} to {to}", array.data_type()));
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (ArrowType::Struct(from), ArrowType::Struct(to)) => {
            let sources = source_fields(from, to, mode).ok_or_else(mismatch)?;
            let columns = sources.into_iter().zip(to).map(|(source, to)| {
                cast(&field_of(array.as_struct(), source)?, to.data_type(), mode)
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(to.clone(), columns, nulls, array.len())?)
        }
        (ArrowType::List(_), ArrowType::List(element)) => {
            let lists = array.as_list::<i32>();
            let (offsets, values) = visible_items(array, lists.offsets(), lists.values())?;
            let values = cast(&values, element.data_type(), mode)?;
            Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
        }
        (ArrowType::Map(..), ArrowType::Map(entry, sorted)) => {
            let maps = array.as_map();
            let (offsets, entries) = visible_items(array, maps.offsets(), maps.entries())?;
            let entries = cast(&entries, entry.data_type(), mode)?.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *sorted)?)
        }
        _ => return Err(mismatch()),
    })
}

/// Drops the items that lie under a null or outside a slice, as they must not raise errors.
fn visible_items(
    lists: &dyn Array,
    offsets: &OffsetBuffer<i32>,
    items: &dyn Array,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let ranges = (0..lists.len()).map(|row| match lists.is_valid(row) {
        true => offsets[row].cast_unsigned()..offsets[row + 1].cast_unsigned(),
        false => 0..0,
    });
    let positions = UInt32Array::from_iter_values(ranges.clone().flatten());
    Ok((
        OffsetBuffer::from_lengths(ranges.map(|range| range.len())),
        take(items, &positions, None)?,
    ))
}
