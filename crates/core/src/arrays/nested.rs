//! Converting a struct, list or map part by part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::{DataType, FieldRef};

use crate::{Error, Result};

/// `array` as the nested type `to`, with the same nulls and the same items in each row.
///
/// The parts of an array are a struct's columns, a list's items, or a map's keys and values.
/// `convert` makes each part of the result. It gets the part's position and field in `to`, and all
/// the parts of `array`, so that it can match the fields of a struct in its own way.
pub fn map_nested(
    array: &ArrayRef,
    to: &DataType,
    mut convert: impl FnMut(usize, &FieldRef, &[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let mut parts = |fields: &[FieldRef], old: &[ArrayRef]| -> Result<Vec<ArrayRef>> {
        fields.iter().enumerate().map(|(at, field)| convert(at, field, old)).collect()
    };
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let columns = parts(fields, array.as_struct().columns())?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let items = convert(0, item, std::slice::from_ref(list.values()))?;
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), items, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let map = array.as_map();
            let columns = parts(pair, map.entries().columns())?;
            let entries = StructArray::try_new(pair.clone(), columns, None)?;
            let offsets = map.offsets().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)?)
        }
        (from, _) => return Err(Error::internal(format!("{from} is not nested as {to} is"))),
    })
}
