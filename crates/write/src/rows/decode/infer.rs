//! The columns that JSON documents have: the table's, and new ones with the types of their values.

use prodelta_core::{DataType, Field, Schema};
use serde_json::value::RawValue;

use super::NewFields;
use super::json::{Object, Text};
use crate::rows::NEEDS_MAPPING;

/// How deep a table's types may nest. A deeper value gets no type, and its document is refused.
const MAX_LEVELS: usize = 40;

/// Those of the `known` columns that any of `documents` has, then the new ones if they are wanted.
///
/// A new field takes the type of its first value, and a whole number gives way to a fraction. A
/// document that does not fit is left for the decoder to refuse.
pub(super) fn columns<'a>(
    documents: impl Iterator<Item = &'a [u8]>,
    known: &Schema,
    new_fields: NewFields,
) -> Schema {
    let (mut all, mut is_given) = (known.clone(), vec![false; known.fields.len()]);
    for object in documents.filter_map(|it| serde_json::from_slice::<Object<'_>>(it).ok()) {
        for at in object.0.iter().filter_map(|(Text(name), _)| known.index_of(name)) {
            is_given[at] = true;
        }
        if new_fields != NewFields::None {
            observe_fields(&mut all, Some(known), object, 0);
        }
    }
    // Without any of its columns, the input still has to be one for this table.
    let keeps_all = !is_given.contains(&true) && all.fields.len() == known.fields.len();
    let mut is_given = is_given.into_iter();
    all.fields.retain(|_| is_given.next().unwrap_or(true) || keeps_all);
    drop_unusable(&mut all, Some(known), new_fields);
    all
}

fn observe_fields(seen: &mut Schema, known: Option<&Schema>, object: Object<'_>, depth: usize) {
    for (Text(name), value) in object.0.into_iter().filter(|(Text(name), _)| !name.is_empty()) {
        let at = seen.index_of(&name).unwrap_or_else(|| {
            seen.fields.push(Field::new(&*name, DataType::Void));
            seen.fields.len() - 1
        });
        let known = known.and_then(|known| known.field(&name)).map(|field| &field.data_type);
        observe(&mut seen.fields[at].data_type, known, value, depth);
    }
}

fn observe(seen: &mut DataType, known: Option<&DataType>, value: &RawValue, depth: usize) {
    let (raw, known) = (value.get(), known.filter(|known| **known != DataType::Void));
    let found = match raw.as_bytes().first() {
        None | Some(b'n') => return,
        Some(b'[' | b'{') if depth >= MAX_LEVELS => return,
        Some(b'{') => DataType::Struct(Schema::default()),
        Some(b'[') => DataType::Array { element: Box::new(DataType::Void), contains_null: true },
        Some(b'"') => DataType::String,
        Some(b't' | b'f') => DataType::Boolean,
        Some(_) if raw.parse::<i64>().is_ok() => DataType::Long,
        Some(_) => DataType::Double,
    };
    let widens = known.is_none() && *seen == DataType::Long && found == DataType::Double;
    if *seen == DataType::Void || widens {
        *seen = found;
    }
    match seen {
        DataType::Struct(fields) if let Ok(object) = serde_json::from_str(raw) => {
            observe_fields(fields, known.and_then(fields_of), object, depth + 1);
        }
        DataType::Array { element, .. } => {
            let known = known.and_then(|known| known.parts().first().copied());
            let items = serde_json::from_str::<Vec<&RawValue>>(raw).unwrap_or_default();
            items.into_iter().for_each(|item| observe(element, known, item, depth + 1));
        }
        _ => {}
    }
}

/// Removes the new fields whose names the table cannot take, and those in which only nulls, empty
/// lists and empty objects were seen.
fn drop_unusable(seen: &mut Schema, known: Option<&Schema>, new_fields: NewFields) {
    seen.fields.retain_mut(|field| {
        let known = known.and_then(|known| known.field(&field.name)).map(|it| &it.data_type);
        if !has_type(&mut field.data_type, known, new_fields) {
            field.data_type = DataType::Void;
        }
        let is_nameable = new_fields == NewFields::Any || !field.name.contains(NEEDS_MAPPING);
        known.is_some() || (is_nameable && field.data_type != DataType::Void)
    });
}

fn has_type(seen: &mut DataType, known: Option<&DataType>, new_fields: NewFields) -> bool {
    match seen {
        DataType::Struct(fields) => {
            drop_unusable(fields, known.and_then(fields_of), new_fields);
            !fields.fields.is_empty()
        }
        DataType::Array { element, .. } => {
            has_type(element, known.and_then(|known| known.parts().first().copied()), new_fields)
        }
        other => *other != DataType::Void,
    }
}

fn fields_of(data_type: &DataType) -> Option<&Schema> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use prodelta_expr::parse_schema;

    use super::*;

    #[test]
    fn known_columns_keep_their_types_and_new_ones_follow_their_values() {
        let known = parse_schema("id bigint, day date, s struct<a: int>").unwrap();
        for (documents, new_fields, expected) in [
            (r#"{"ID":1.5,"new":1}"#, NewFields::None, "id bigint"),
            (r#"{"day":"x","n":1} {"n":0.5} broken"#, NewFields::Any, "day date, n double"),
            (r#"{"s":{"b":[null,true]}}"#, NewFields::Any, "s struct<a: int, b: array<boolean>>"),
            (r#"{"id":1,"x":null,"y":[],"z":{"q":[{}]}}"#, NewFields::Any, "id bigint"),
            (r#"{"id":1,"a=b":1}"#, NewFields::Unmapped, "id bigint"),
            ("", NewFields::Any, "id bigint, day date, s struct<a: int>"),
        ] {
            let found = columns(documents.split(' ').map(str::as_bytes), &known, new_fields);
            assert_eq!(found, parse_schema(expected).unwrap(), "{documents}");
        }
    }
}
