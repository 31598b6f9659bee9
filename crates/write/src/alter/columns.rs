//! Changes to one column of a configuration.

use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::{DataType, Field, Result, Schema};
use prodelta_log::configuration::{TableConfiguration, property};
use serde_json::json;

use crate::column_paths::{field_at, is_column, parent_of, type_below};
use crate::configuration::ConfigurationBuilder;
use crate::configuration::dependents::{
    check_unused, check_widening, edit_column_lists, edit_key, is_computed, refusal,
};

/// What is done to a column.
#[derive(Debug, Clone)]
pub(super) enum ColumnChange {
    Add(DataType),
    Rename(String),
    Drop,
    Widen(DataType),
    Nullable(bool),
    Default(Option<String>),
    Comment(Option<String>),
}

/// A column, and the configuration in which it is changed.
pub(super) struct ColumnEdit<'a> {
    pub(super) old: &'a TableConfiguration,
    pub(super) builder: &'a mut ConfigurationBuilder,
    /// The clustering columns, as paths of physical names.
    pub(super) clustering: &'a [Vec<String>],
    pub(super) path: &'a [String],
}

impl ColumnEdit<'_> {
    pub(super) fn apply(mut self, change: &ColumnChange) -> Result<()> {
        match change {
            ColumnChange::Add(data_type) => self.add(data_type),
            ColumnChange::Rename(name) => self.rename(name),
            ColumnChange::Drop => self.drop(),
            ColumnChange::Widen(data_type) => self.widen(data_type),
            ColumnChange::Nullable(nullable) => {
                self.field().map(|field| field.nullable = *nullable)
            }
            ColumnChange::Default(sql) => self.set_default(sql.as_deref()),
            ColumnChange::Comment(text) => self.annotate(keys::COMMENT, text.as_deref()),
        }
    }

    fn field(&mut self) -> Result<&mut Field> {
        field_at(&mut self.builder.schema, self.path)
    }

    fn add(&mut self, data_type: &DataType) -> Result<()> {
        let (parent, name) = parent_of(&mut self.builder.schema, self.path)?;
        if parent.field(name).is_some() {
            return Err(refusal("add", self.path, "the table has it already"));
        }
        // A type taken from a mapped table must not bring that table's physical names.
        let mut added = Schema::new([Field::new(name, data_type.clone())]);
        added.edit_fields(&mut |inner| {
            inner.metadata.retain(|key, _| key != keys::COLUMN_ID && key != keys::PHYSICAL_NAME);
        });
        parent.fields.extend(added.fields);
        Ok(())
    }

    fn rename(&mut self, new_name: &str) -> Result<()> {
        new_name.clone_into(&mut self.field()?.name);
        check_unused(self.old, self.path, "rename")?;
        self.require_mapping("rename")?;
        if let Some(index) = self.partition_index() {
            new_name.clone_into(&mut self.builder.partition_columns[index]);
        }
        edit_key(self.builder, self.path, new_name);
        edit_column_lists(self.builder, self.path, Some(new_name));
        Ok(())
    }

    fn drop(&mut self) -> Result<()> {
        let (parent, name) = parent_of(&mut self.builder.schema, self.path)?;
        parent.fields.remove(parent.require(name)?);
        check_unused(self.old, self.path, "drop")?;
        let refuse = |why| Err(refusal("drop", self.path, why));
        if self.partition_index().is_some() {
            return refuse("the table is partitioned by it");
        }
        if self.is_clustered_by() {
            return refuse("the table is clustered by it");
        }
        if self.old.key_names().any(|name| is_column(name, self.path)) {
            return refuse("it is part of the property `prodelta.key`");
        }
        if self.old.validity_names().any(|name| is_column(name, self.path)) {
            return refuse("it is part of the property `prodelta.validity`");
        }
        edit_column_lists(self.builder, self.path, None);
        self.require_mapping("drop")
    }

    fn widen(&mut self, wider: &DataType) -> Result<()> {
        let path = self.path;
        // `delta.typeChanges` belongs on the nearest struct field. The rest of the path, such as
        // `element`, becomes the entry's `fieldPath`.
        let schema = &mut self.builder.schema;
        let depth = (1..=path.len()).rfind(|depth| field_at(schema, &path[..*depth]).is_ok());
        let (to_field, steps) = path.split_at(depth.unwrap_or(1));
        let field = field_at(schema, to_field)?;
        let narrow = std::mem::replace(type_below(&mut field.data_type, steps)?, wider.clone());
        if narrow == *wider {
            return Ok(());
        }
        if !narrow.widens_to(wider) {
            return Err(refusal("widen", path, &format!("{narrow} to {wider} is no widening")).with_hint(
                "Integers grow to larger ones, to double (up to int) or to a decimal that holds \
                 them; float to double; decimals to more digits; date to timestamp_ntz. Any other \
                 change takes a rewrite (`retype_column`).",
            ).with_option("retype_column"));
        }
        let mut change = json!({"fromType": narrow.to_json(), "toType": wider.to_json()});
        if !steps.is_empty() {
            change["fieldPath"] = steps.join(".").to_lowercase().into();
        }
        let changes = field.metadata.entry(keys::TYPE_CHANGES).or_insert_with(|| json!([]));
        changes.as_array_mut().into_iter().for_each(|changes| changes.push(change.take()));
        check_widening(self.old, path, wider)
    }

    fn set_default(&mut self, sql: Option<&str>) -> Result<()> {
        let why = match self.path {
            _ if sql.is_none() => None,
            [_] => is_computed(self.field()?).then_some("the table computes its values"),
            _ => Some("only a top-level column can have one"),
        };
        match why {
            Some(why) => Err(refusal("set a default for", self.path, why)),
            None => self.annotate(keys::DEFAULT, sql),
        }
    }

    fn annotate(&mut self, key: &str, text: Option<&str>) -> Result<()> {
        let metadata = &mut self.field()?.metadata;
        match text {
            Some(text) => metadata.insert(key.to_owned(), text.into()),
            None => metadata.shift_remove(key),
        };
        Ok(())
    }

    fn require_mapping(&self, verb: &str) -> Result<()> {
        match self.old.mapping() {
            ColumnMapping::None => Err(refusal(verb, self.path, "column mapping is off")
                .with_hint(format!(
                    "Set the property {}=name first. Older readers then refuse the table.",
                    property::COLUMN_MAPPING_MODE
                ))),
            _ => Ok(()),
        }
    }

    fn partition_index(&self) -> Option<usize> {
        self.builder.partition_columns.iter().position(|name| is_column(name, self.path))
    }

    fn is_clustered_by(&self) -> bool {
        let physical = self.old.physical_path(self.path);
        physical.is_ok_and(|path| self.clustering.iter().any(|column| column.starts_with(&path)))
    }
}
