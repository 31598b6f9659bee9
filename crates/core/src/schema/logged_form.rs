//! What the log says of a field beyond our types, kept so that a schema change writes it back.

use serde_json::Value;

use super::{DataType, Field};
use crate::{Error, Result};

const FIELD_KEYS: [&str; 4] = ["name", "type", "nullable", "metadata"];
/// The keys under which an array's or a map's JSON has other types.
const INNER_TYPES: [&str; 3] = ["elementType", "keyType", "valueType"];

/// The parts of a field's JSON that [`Field`] and [`DataType`] do not hold.
#[derive(Debug, Clone, PartialEq, Default)]
pub(super) struct LoggedForm {
    unknown: Vec<(String, Value)>,
    /// The type's JSON, if we would write it otherwise: a user-defined type, `varchar(5)`, or one
    /// with keys that we do not know.
    data_type: Option<Box<Value>>,
}

impl LoggedForm {
    pub(super) fn of(field: &Value) -> Self {
        let data_type =
            Some(&field["type"]).filter(|logged| !is_plain(logged)).cloned().map(Box::new);
        Self { unknown: keys_besides(field, &FIELD_KEYS), data_type }
    }

    /// Completes `field`, which is the JSON of what we hold.
    pub(super) fn restore(&self, field: &mut Value) {
        if let Some(logged) = &self.data_type {
            restore_type(&mut field["type"], logged);
        }
        field.as_object_mut().into_iter().for_each(|field| field.extend(self.unknown.clone()));
    }
}

impl Field {
    /// Fails if a user-defined type in this field was changed. Spark would go by its class.
    pub fn check_user_defined_types(&self) -> Result<()> {
        match &self.logged.data_type {
            Some(logged) if !keeps_user_defined_types(&self.data_type.to_json(), logged) => {
                let message =
                    format!("column `{}` has a user-defined type, which cannot change", self.name);
                Err(Error::invalid(message).with_column(&self.name))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn keys_besides(object: &Value, known: &[&str]) -> Vec<(String, Value)> {
    let entries = object.as_object().into_iter().flatten();
    let unknown = entries.filter(|(key, _)| !known.contains(&key.as_str()));
    unknown.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Whether we write the type as it is `logged`. A struct keeps what is particular to it itself.
fn is_plain(logged: &Value) -> bool {
    let known: &[&str] = match logged["type"].as_str() {
        Some("struct") => return true,
        Some("array") => &["type", "elementType", "containsNull"],
        Some("map") => &["type", "keyType", "valueType", "valueContainsNull"],
        _ => return is_same_type(logged, logged),
    };
    keys_besides(logged, known).is_empty()
        && INNER_TYPES.iter().filter_map(|key| logged.get(key)).all(is_plain)
}

/// Whether `ours` is what we make of the `logged` type.
fn is_same_type(ours: &Value, logged: &Value) -> bool {
    DataType::from_json(logged).is_ok_and(|parsed| parsed.to_json() == *ours)
}

/// Gives `ours` the `logged` spelling, in each part that has not changed.
fn restore_type(ours: &mut Value, logged: &Value) {
    if is_same_type(ours, logged) {
        ours.clone_from(logged);
    } else if ours["type"] == logged["type"]
        && let (Some(ours), Some(logged)) = (ours.as_object_mut(), logged.as_object())
    {
        for (key, logged) in logged {
            let ours = ours.entry(key).or_insert_with(|| logged.clone());
            if INNER_TYPES.contains(&key.as_str()) {
                restore_type(ours, logged);
            }
        }
    }
}

fn keeps_user_defined_types(ours: &Value, logged: &Value) -> bool {
    match logged["type"].as_str() {
        Some("udt") => is_same_type(ours, logged),
        _ => (INNER_TYPES.iter().filter_map(|key| Some((&ours[key], logged.get(key)?))))
            .all(|(ours, logged)| keeps_user_defined_types(ours, logged)),
    }
}
