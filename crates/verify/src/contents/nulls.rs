//! Nulls where the schema allows none.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{filter, is_not_null};
use prodelta_core::{DataType, Result};

/// Whether a value within `data_type` may not be null.
pub(super) fn forbids_nulls_within(data_type: &DataType) -> bool {
    data_type.contains(&|part| match part {
        DataType::Struct(inner) => inner.fields.iter().any(|field| !field.nullable),
        DataType::Array { contains_null, .. } => !contains_null,
        DataType::Map { value_contains_null, .. } => !value_contains_null,
        _ => false,
    })
}

/// The path, starting with `path`, of a value that is null and may not be. What lies under a null
/// parent does not count.
pub(super) fn forbidden_null(
    path: &str,
    data_type: &DataType,
    nullable: bool,
    values: &ArrayRef,
) -> Result<Option<String>> {
    if !nullable && values.logical_null_count() > 0 {
        return Ok(Some(path.to_owned()));
    }
    if !forbids_nulls_within(data_type) {
        return Ok(None);
    }
    let present = filter(values, &is_not_null(values)?)?;
    let parts: Vec<(&str, &DataType, bool, ArrayRef)> = match data_type {
        DataType::Struct(inner) => (inner.fields.iter().zip(present.as_struct().columns()))
            .map(|(field, values)| (&*field.name, &field.data_type, field.nullable, values.clone()))
            .collect(),
        DataType::Array { element, contains_null } => {
            let lists = present.as_list::<i32>();
            vec![("element", element, *contains_null, spanned(lists.values(), lists.offsets()))]
        }
        DataType::Map { key, value, value_contains_null } => {
            let maps = present.as_map();
            vec![
                ("key", key, false, spanned(maps.keys(), maps.offsets())),
                ("value", value, *value_contains_null, spanned(maps.values(), maps.offsets())),
            ]
        }
        _ => Vec::new(),
    };
    let mut found = parts.iter().map(|(step, data_type, nullable, values)| {
        forbidden_null(&format!("{path}.{step}"), data_type, *nullable, values).transpose()
    });
    found.find_map(|outcome| outcome).transpose()
}

/// The `elements` that some lists have. A slice of lists keeps those of its neighbours too.
fn spanned(elements: &ArrayRef, offsets: &OffsetBuffer<i32>) -> ArrayRef {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    elements.slice(start, end - start)
}
