//! How two schemas differ. Columns match as they do in a feed, at any depth.

use prodelta_cdf::Counterparts;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Schema};
use prodelta_snapshot::Snapshot;
use serde_json::{Value, json};

/// A difference between two schemas.
///
/// A nested field is named by its path, such as `address.city`, `tags.element` or `prices.value`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum SchemaChange {
    /// Only the new state has the column. It is null in old rows.
    Added {
        /// Its name.
        column: String,
        /// Its type.
        data_type: DataType,
    },
    /// Only the old state has the column.
    Dropped {
        /// The name that it had.
        column: String,
        /// The type that it had.
        data_type: DataType,
    },
    /// The column has another name.
    Renamed {
        /// Its new name.
        column: String,
        /// Its old name.
        from: String,
    },
    /// The column has another type.
    Retyped {
        /// Its name in the new state.
        column: String,
        /// Its old type.
        from: DataType,
        /// Its new type.
        to: DataType,
    },
}

impl SchemaChange {
    pub(crate) fn json(&self) -> Value {
        match self {
            Self::Added { column, data_type } => {
                json!({"change": "added", "column": column, "type": data_type.to_string()})
            }
            Self::Dropped { column, data_type } => {
                json!({"change": "dropped", "column": column, "type": data_type.to_string()})
            }
            Self::Renamed { column, from } => {
                json!({"change": "renamed", "column": column, "from": from, "to": column})
            }
            Self::Retyped { column, from, to } => {
                let (from, to) = (from.to_string(), to.to_string());
                json!({"change": "retyped", "column": column, "from": from, "to": to})
            }
        }
    }
}

/// The function from the name of a column of `state` to what `other` calls that column.
pub(crate) fn renaming<'a>(
    state: &'a Snapshot,
    other: &'a Snapshot,
) -> impl Fn(&str) -> Option<&'a str> {
    let (names, theirs) = (state.schema().name_index(), Counterparts::of(other.config()));
    move |name| {
        let field = &state.schema().fields[names.find(name)?];
        Some(&theirs.field(field, state.config().mapping())?.name)
    }
}

/// The changes to the columns of `new` that are `compared`, and the loss of those `dropped`.
pub(crate) fn schema_changes(
    old: &Snapshot,
    new: &Snapshot,
    compared: impl Fn(&str) -> bool,
    dropped: &[String],
) -> Vec<SchemaChange> {
    let ours = new.schema().fields.iter().filter(|field| compared(&field.name));
    let name_now = renaming(old, new);
    let theirs = old.schema().fields.iter().filter(|field| {
        name_now(&field.name).map_or_else(|| dropped.contains(&field.name), &compared)
    });
    let (old_mapping, new_mapping) = (old.config().mapping(), new.config().mapping());
    let mut walk = Walk { old_mapping, new_mapping, found: Vec::new() };
    walk.fields(("", &Schema::new(theirs.cloned())), ("", &Schema::new(ours.cloned())));
    walk.found
}

struct Walk {
    old_mapping: ColumnMapping,
    new_mapping: ColumnMapping,
    found: Vec<SchemaChange>,
}

impl Walk {
    /// Each side comes with the start of its fields' paths.
    fn fields(&mut self, (old_path, old): (&str, &Schema), (new_path, new): (&str, &Schema)) {
        let (in_old, in_new) =
            (Counterparts::new(old, self.old_mapping), Counterparts::new(new, self.new_mapping));
        for field in &new.fields {
            let column = format!("{new_path}{}", field.name);
            let Some(was) = in_old.field(field, self.new_mapping) else {
                self.found.push(SchemaChange::Added { column, data_type: field.data_type.clone() });
                continue;
            };
            let from = format!("{old_path}{}", was.name);
            if was.name != field.name {
                self.found
                    .push(SchemaChange::Renamed { column: column.clone(), from: from.clone() });
            }
            self.types((&from, &was.data_type), (&column, &field.data_type));
        }
        for was in &old.fields {
            if in_new.field(was, self.old_mapping).is_none() {
                let column = format!("{old_path}{}", was.name);
                self.found.push(SchemaChange::Dropped { column, data_type: was.data_type.clone() });
            }
        }
    }

    fn types(&mut self, (old_path, old): (&str, &DataType), (new_path, new): (&str, &DataType)) {
        use DataType::{Array, Map, Struct};
        let mut inner = |part, old, new| {
            self.types((&format!("{old_path}.{part}"), old), (&format!("{new_path}.{part}"), new));
        };
        match (old, new) {
            (Array { element: old, .. }, Array { element: new, .. }) => inner("element", old, new),
            (Map { key: old_key, value: old_value, .. }, Map { key, value, .. }) => {
                inner("key", old_key, key);
                inner("value", old_value, value);
            }
            (Struct(old), Struct(new)) => {
                self.fields((&format!("{old_path}."), old), (&format!("{new_path}."), new));
            }
            _ if old == new => {}
            _ => {
                let (column, from, to) = (new_path.to_owned(), old.clone(), new.clone());
                self.found.push(SchemaChange::Retyped { column, from, to });
            }
        }
    }
}
