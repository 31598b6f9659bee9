//! Schema evolution: fitting a table's schema to the incoming rows.

use prodelta_core::schema::keys;
use prodelta_core::{DataType, Field, Schema};
use prodelta_log::configuration::TableConfiguration;
use serde_json::{Value, json};

use super::dependents::check_widening;

/// Appends the columns and struct fields of `incoming` that `ours` lacks.
///
/// If `ours` is the schema of a `table`, types are also widened to the incoming ones, where
/// [`widens_implicitly`] and [`check_widening`] allow it. Any other difference in type is dealt with
/// when the values are converted.
pub(crate) fn merge_schemas(
    ours: &mut Schema,
    incoming: &Schema,
    table: Option<&TableConfiguration>,
) {
    merge_fields(ours, incoming, table, &[]);
}

fn merge_fields(
    ours: &mut Schema,
    incoming: &Schema,
    table: Option<&TableConfiguration>,
    parent: &[String],
) {
    let mut names = ours.name_index();
    for new in &incoming.fields {
        let Some(index) = names.find(&new.name) else {
            if new.data_type != DataType::Void {
                names.push(&new.name);
                ours.fields.push(new.clone());
            }
            continue;
        };
        let field = &mut ours.fields[index];
        let path = [parent, std::slice::from_ref(&field.name)].concat();
        let mut merge = TypeMerge { table, field_depth: path.len(), changes: Vec::new() };
        merge.types(&mut field.data_type, &new.data_type, &path);
        if !merge.changes.is_empty() {
            let recorded = field.metadata.entry(keys::TYPE_CHANGES).or_insert_with(|| json!([]));
            recorded.as_array_mut().into_iter().for_each(|all| all.append(&mut merge.changes));
        }
    }
}

/// The merge of one field's type.
struct TypeMerge<'a> {
    table: Option<&'a TableConfiguration>,
    /// The length of the field's own path. Any further steps, such as `element.key`, form the
    /// `fieldPath` of a type change.
    field_depth: usize,
    changes: Vec<Value>,
}

impl TypeMerge<'_> {
    fn types(&mut self, ours: &mut DataType, incoming: &DataType, path: &[String]) {
        use DataType::{Array, Map, Struct, Void};
        let below = |step: &str| [path, &[step.to_owned()]].concat();
        match (ours, incoming) {
            (Struct(ours), Struct(incoming)) => merge_fields(ours, incoming, self.table, path),
            (Array { element, .. }, Array { element: new, .. }) => {
                self.types(element, new, &below("element"));
            }
            (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
                self.types(key, new_key, &below("key"));
                self.types(value, new_value, &below("value"));
            }
            (ours @ Void, _) => *ours = incoming.clone(),
            (ours, _)
                if widens_implicitly(ours, incoming)
                    && self
                        .table
                        .is_some_and(|table| check_widening(table, path, incoming).is_ok()) =>
            {
                let mut change = json!({"fromType": ours.to_json(), "toType": incoming.to_json()});
                if path.len() > self.field_depth {
                    change["fieldPath"] = path[self.field_depth..].join(".").into();
                }
                self.changes.push(change);
                *ours = incoming.clone();
            }
            _ => {}
        }
    }
}

/// Whether schema evolution may widen `from` to `to`. As in Spark, an integer becomes a double or a
/// decimal only by an explicit `alter`.
fn widens_implicitly(from: &DataType, to: &DataType) -> bool {
    from.widens_to(to) && from.to_arrow().is_integer() == to.to_arrow().is_integer()
}

/// The schema that results from overwriting the schema `table` with `incoming`. A column with the
/// same name and Arrow type in both keeps its column mapping and its type as logged.
pub fn replace_schema(table: &Schema, incoming: Schema) -> Schema {
    let names = table.name_index();
    Schema::new(incoming.fields.into_iter().map(|new| {
        let same_type = |old: &&Field| old.data_type.to_arrow() == new.data_type.to_arrow();
        let Some(old) = names.find(&new.name).map(|at| &table.fields[at]).filter(same_type) else {
            return new;
        };
        let mut kept = old.clone();
        (kept.name, kept.nullable) = (new.name, true);
        kept.metadata.retain(|key, _| key == keys::COLUMN_ID || key == keys::PHYSICAL_NAME);
        kept
    }))
}
