//! Casts of structs, arrays and maps, part by part.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Fields};
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::find_name;
use prodelta_core::{Error, Result};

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
    if let (ArrowType::Struct(from), ArrowType::Struct(fields)) = (array.data_type(), to) {
        let mismatch = || Error::internal(format!("cannot cast {} to {to}", array.data_type()));
        let sources = source_fields(from, fields, mode).ok_or_else(mismatch)?;
        return map_nested(array, to, |at, field, _| {
            cast(&field_of(array.as_struct(), sources[at])?, field.data_type(), mode)
        });
    }
    map_nested(&visible(array)?, to, |at, field, parts| cast(&parts[at], field.data_type(), mode))
}

/// Drops the items under a null or outside a slice, which must not raise errors.
pub(super) fn visible(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = UInt32Array::new((0..array.len() as u32).collect(), array.nulls().cloned());
    Ok(take(array, &rows, None)?)
}
