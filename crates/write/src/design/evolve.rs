//! Fitting a table's schema to the rows that come in.

use prodelta_log::schema::keys;
use prodelta_log::{DataType, Field, Schema};
use serde_json::{Value, json};

/// Adds the columns and struct fields of `incoming` that `table` lacks, at the end.
///
/// With `widen`, a type also grows to an incoming one of its own family. Any other difference is
/// left for the conversion of the values to settle.
pub(crate) fn merge_schemas(table: &mut Schema, incoming: &Schema, widen: bool) {
    for new in &incoming.fields {
        let Some(index) = table.index_of(&new.name) else {
            table.fields.push(new.clone());
            continue;
        };
        let field = &mut table.fields[index];
        let mut changes = Vec::new();
        merge_types(&mut field.data_type, &new.data_type, widen, "", &mut changes);
        if !changes.is_empty() {
            let recorded = field.metadata.entry(keys::TYPE_CHANGES).or_insert_with(|| json!([]));
            recorded.as_array_mut().into_iter().for_each(|all| all.append(&mut changes));
        }
    }
}

/// `path` leads from the nearest struct field to the type, as in `element.key`.
fn merge_types(
    table: &mut DataType,
    incoming: &DataType,
    widen: bool,
    path: &str,
    changes: &mut Vec<Value>,
) {
    use DataType::{Array, Map, Struct, Void};
    let below =
        |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") };
    match (table, incoming) {
        (Struct(table), Struct(incoming)) => merge_schemas(table, incoming, widen),
        (Array { element, .. }, Array { element: new, .. }) => {
            merge_types(element, new, widen, &below("element"), changes);
        }
        (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
            merge_types(key, new_key, widen, &below("key"), changes);
            merge_types(value, new_value, widen, &below("value"), changes);
        }
        (table @ Void, _) => *table = incoming.clone(),
        (table, _) if widen && widens_unasked(table, incoming) => {
            let mut change = json!({"fromType": table.to_json(), "toType": incoming.to_json()});
            if !path.is_empty() {
                change["fieldPath"] = path.into();
            }
            changes.push(change);
            *table = incoming.clone();
        }
        _ => {}
    }
}

/// As in Spark, an integer does not become a double or a decimal unless someone asks for it.
fn widens_unasked(from: &DataType, to: &DataType) -> bool {
    from.widens_to(to) && from.to_arrow().is_integer() == to.to_arrow().is_integer()
}

/// `incoming`, in which each column that stays as it was keeps its column mapping.
pub fn replace_schema(table: &Schema, incoming: Schema) -> Schema {
    Schema::new(incoming.fields.into_iter().map(|new| {
        let same_type = |old: &&Field| old.data_type.to_arrow() == new.data_type.to_arrow();
        let Some(old) = table.field(&new.name).filter(same_type) else { return new };
        let mut kept = Field::new(new.name, old.data_type.clone());
        kept.metadata.clone_from(&old.metadata);
        kept.metadata.retain(|key, _| key == keys::COLUMN_ID || key == keys::PHYSICAL_NAME);
        kept
    }))
}
