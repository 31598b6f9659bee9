//! One change of an `Alter`: how it is applied, and how `commitInfo` names it, as Spark does.

use prodelta_core::{DataType, Error, ErrorKind, Result};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use serde_json::{Map, Value, json};

use super::columns::{ColumnChange, ColumnEdit};
use super::rows::{check_new_constraints, check_no_nulls};
use crate::column_paths::column_path;
use crate::configuration::{ConfigurationBuilder, clustering_domain, parse_clustering};
use crate::transaction::TransactionState;

#[derive(Debug, Clone)]
pub(super) enum Change {
    Column(String, ColumnChange),
    Retype(String, DataType),
    Set(Vec<(String, String)>),
    Unset(String),
    AddConstraint(String, String),
    DropConstraint(String),
    ClusterBy(Vec<String>),
}

impl Change {
    /// Applies and validates this change, so that the next one sees its result.
    pub(super) async fn apply(
        &self,
        transaction: &mut TransactionState,
        clustering: &mut Vec<Vec<String>>,
    ) -> Result<()> {
        let old = transaction.config()?.clone();
        let mut builder = ConfigurationBuilder::of(&old);
        let mut not_null = None;
        match self {
            Self::Column(column, change) => {
                let path = column_path(old.schema(), column)?;
                ColumnEdit { old: &old, builder: &mut builder, clustering, path: &path }
                    .apply(change)?;
                not_null = matches!(change, ColumnChange::Nullable(false)).then_some(path);
            }
            Self::Retype(column, _) => {
                let message = format!("column `{column}` cannot be retyped beside other changes");
                return Err(
                    Error::invalid(message).with_hint("Make those in a commit of their own.")
                );
            }
            Self::Set(properties) => {
                properties.iter().try_for_each(|(key, value)| builder.set_property(key, value))?;
            }
            Self::Unset(key) => {
                if !builder.unset_property(key)? {
                    transaction.warn(format!("the table has no property `{key}`"));
                }
            }
            Self::AddConstraint(name, sql) => {
                builder.set_property(&new_constraint(&old, name)?, sql)?
            }
            Self::DropConstraint(name) => {
                if !builder.unset_property(&constraint_key(name))? {
                    return Err(unknown_constraint(&old, name));
                }
            }
            Self::ClusterBy(columns) => {
                let domain = clustering_domain(&old, columns)?;
                let new = parse_clustering(&domain)?;
                if std::mem::replace(clustering, new) != *clustering {
                    builder.features.push(Feature::CLUSTERING);
                    transaction.set_domain(domain);
                }
            }
        }
        transaction.reconfigure(builder)?;
        if let Some(path) = not_null {
            check_no_nulls(transaction, &path).await?;
        }
        check_new_constraints(transaction, &old).await
    }

    /// The `operation` and `operationParameters` of this change, for `commitInfo`.
    pub(super) fn description(&self) -> (&'static str, Value) {
        match self {
            Self::Column(name, ColumnChange::Add(data_type)) => {
                let column = json!({"name": name, "type": data_type.to_json()});
                ("ADD COLUMNS", json!({"columns": [{"column": column}]}))
            }
            Self::Column(old, ColumnChange::Rename(new)) => {
                ("RENAME COLUMN", json!({"oldColumnPath": old, "newColumnPath": new}))
            }
            Self::Column(name, ColumnChange::Drop) => ("DROP COLUMNS", json!({"columns": [name]})),
            Self::Retype(name, data_type) => {
                ("CHANGE COLUMN", json!({"column": {"name": name, "type": data_type.to_json()}}))
            }
            Self::Column(name, _) => ("CHANGE COLUMN", json!({"column": {"name": name}})),
            Self::Set(properties) => {
                let pairs = properties.iter().map(|(key, value)| (key.clone(), json!(value)));
                ("SET TBLPROPERTIES", json!({"properties": pairs.collect::<Map<_, _>>()}))
            }
            Self::Unset(key) => ("UNSET TBLPROPERTIES", json!({"properties": [key]})),
            Self::AddConstraint(name, sql) => {
                ("ADD CONSTRAINT", json!({"name": name, "expr": sql}))
            }
            Self::DropConstraint(name) => ("DROP CONSTRAINT", json!({"name": name})),
            Self::ClusterBy(columns) => {
                ("CLUSTER BY", json!({"newClusteringColumns": columns.join(",")}))
            }
        }
    }
}

fn constraint_key(name: &str) -> String {
    format!("{}{}", property::CONSTRAINT_PREFIX, name.to_lowercase())
}

fn new_constraint(config: &TableConfiguration, name: &str) -> Result<String> {
    let key = constraint_key(name);
    match config.property(&key) {
        _ if name.trim().is_empty() => Err(Error::invalid("a constraint needs a name")),
        Some(sql) => {
            let message = format!("the table has a constraint `{name}` already: {sql}");
            Err(Error::new(ErrorKind::AlreadyExists, message).with_hint("Drop it first."))
        }
        None => Ok(key),
    }
}

fn unknown_constraint(config: &TableConfiguration, name: &str) -> Error {
    let keys = config.metadata().configuration.keys();
    let names: Vec<_> =
        keys.filter_map(|key| key.strip_prefix(property::CONSTRAINT_PREFIX)).collect();
    Error::not_found(format!("there is no constraint `{name}`")).with_hint(match names.as_slice() {
        [] => "The table has none.".to_owned(),
        names => format!("The constraints are {}.", names.join(", ")),
    })
}
