//! What a column's type asks of its values beyond their Arrow type, at any depth: the length of a
//! `varchar(n)` or a `char(n)`, and the form of a shape.

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use prodelta_core::schema::keys;
use prodelta_core::{DataType, Error, Field, Result};

use super::checks::elements_of;
use super::wkb::is_wkb;

/// The limits on one column.
#[derive(Debug)]
pub(super) struct ValueLimits {
    /// For each string among the column's [leaves](DataType::leaves), its most characters.
    lengths: Vec<Option<usize>>,
}

impl ValueLimits {
    /// `None` if `field` has no limits.
    pub(super) fn of(field: &Field) -> Result<Option<Self>> {
        let lengths = lengths_in(field)?;
        let has_shapes = field.data_type.contains(&DataType::is_spatial);
        Ok((has_shapes || lengths.iter().any(Option::is_some)).then_some(Self { lengths }))
    }

    pub(super) fn check(&self, field: &Field, values: &dyn Array) -> Result<()> {
        let present = BooleanBuffer::new_set(values.len());
        let fault = fault_in(&field.data_type, values, &present, &mut self.lengths.iter().copied());
        let Some(fault) = fault else { return Ok(()) };
        let (name, plain) = (&field.name, field.data_type.to_string());
        let declared = field.metadata_text(keys::CHAR_VARCHAR).unwrap_or(&plain);
        Err(Error::invalid(format!("a row breaks type {declared} of column `{name}`: {fault}"))
            .with_column(name))
    }
}

/// Spark stores these types as strings, with the column's declared type as metadata.
fn lengths_in(field: &Field) -> Result<Vec<Option<usize>>> {
    let Some(declared) = field.metadata_text(keys::CHAR_VARCHAR) else {
        return lengths_below(&field.data_type);
    };
    // A word before a colon is a field's name.
    let types = declared.split_inclusive(['<', '>', ',', ':']).filter(|it| !it.ends_with(':'));
    let lengths = Vec::from_iter(types.map(str::trim).filter_map(|word| {
        match word.trim_start_matches("var").strip_prefix("char(") {
            Some(rest) => rest.split_once(')')?.0.parse().ok().map(Some),
            None => word.starts_with("string").then_some(None),
        }
    }));
    let strings = field.data_type.leaves().into_iter().filter(|leaf| **leaf == DataType::String);
    if lengths.len() != strings.count() {
        let message = format!("type {declared} of column `{}` cannot be written", field.name);
        return Err(Error::unsupported(message).with_column(&field.name));
    }
    Ok(lengths)
}

fn lengths_below(data_type: &DataType) -> Result<Vec<Option<usize>>> {
    let parts: Result<Vec<_>> = match data_type {
        DataType::String => return Ok(vec![None]),
        DataType::Struct(inner) => inner.fields.iter().map(lengths_in).collect(),
        other => other.parts().into_iter().map(lengths_below).collect(),
    };
    Ok(parts?.concat())
}

/// What is wrong with the first bad one of the `present` values.
fn fault_in(
    data_type: &DataType,
    values: &dyn Array,
    present: &BooleanBuffer,
    lengths: &mut dyn Iterator<Item = Option<usize>>,
) -> Option<String> {
    let valid = values.logical_nulls().map_or(present.clone(), |nulls| present & nulls.inner());
    let (parts, present) = match data_type {
        DataType::String => {
            let (limit, texts) = (lengths.next()??, values.as_string_view());
            let is_long = |text: &&str| text.len() > limit && text.chars().count() > limit;
            let long = valid.set_indices().map(|row| texts.value(row)).find(is_long)?;
            return Some(format!("'{long:.100}' has {} characters", long.chars().count()));
        }
        spatial if spatial.is_spatial() => {
            let shapes = values.as_binary_view();
            let is_sound = valid.set_indices().all(|row| is_wkb(shapes.value(row)));
            return (!is_sound).then(|| "a value is not well-known binary (WKB)".to_owned());
        }
        DataType::Struct(_) => (values.as_struct().columns(), valid),
        DataType::Array { .. } => {
            let list = values.as_list::<i32>();
            let present = elements_of(&valid, list.offsets(), list.values().len());
            (std::slice::from_ref(list.values()), present)
        }
        DataType::Map { .. } => {
            let map = values.as_map();
            (map.entries().columns(), elements_of(&valid, map.offsets(), map.entries().len()))
        }
        _ => return None,
    };
    let mut parts = data_type.parts().into_iter().zip(parts);
    parts.find_map(|(data_type, values)| fault_in(data_type, values, &present, lengths))
}
