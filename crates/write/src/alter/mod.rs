//! Changing an existing table's columns, properties and constraints.

mod change;
mod columns;
mod retype;
mod rows;

use prodelta_core::{DataType, Error, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use prodelta_refs::TableHandle;
use serde_json::{Value, json};

use self::change::Change;
use self::columns::ColumnChange;
use crate::configuration::clustering_columns;
use crate::files::StatisticsPlan;
use crate::transaction::{Operation, Request, TransactionState};

/// Changes to a table's configuration, applied in order and committed as one. Await it to run it.
///
/// A column is a name, or a path such as `address.city`, `orders.element.price` or `tags.value`.
/// The protocol is raised as far as the changes need.
#[derive(Debug, Clone)]
#[must_use = "nothing is changed until this is awaited"]
pub struct Alter {
    request: Request,
    changes: Vec<Change>,
}

/// The work of `Table::alter`.
pub fn alter(table: &TableHandle) -> Alter {
    Alter { request: Request::new(table), changes: Vec::new() }
}

impl Alter {
    /// Adds a column, or a field to a struct, at the end. It is null in the existing rows.
    pub fn add_column(self, column: impl Into<String>, data_type: DataType) -> Self {
        self.column(column, ColumnChange::Add(data_type))
    }

    /// Renames a column or a field. `new_name` is not a path. The table needs column mapping.
    pub fn rename_column(self, column: impl Into<String>, new_name: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Rename(new_name.into()))
    }

    /// Takes a column out of the schema. Its values stay in the files until those are rewritten.
    /// The table needs column mapping.
    pub fn drop_column(self, column: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Drop)
    }

    /// Widens a column's type, such as `int` to `bigint`. The table needs type widening.
    pub fn widen_column(self, column: impl Into<String>, data_type: DataType) -> Self {
        self.column(column, ColumnChange::Widen(data_type))
    }

    /// Gives a column any other type, and writes all rows anew. Text is parsed, and a value that
    /// would be cut or rounded is an error. Only other retypings can share its commit.
    pub fn retype_column(self, column: impl Into<String>, data_type: DataType) -> Self {
        self.then(Change::Retype(column.into(), data_type))
    }

    /// Refuses nulls in a column from now on. The existing rows must have none.
    pub fn set_not_null(self, column: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Nullable(false))
    }

    /// Allows nulls in a column.
    pub fn drop_not_null(self, column: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Nullable(true))
    }

    /// Fills a column with the Spark SQL expression `sql` in new rows that leave it out.
    pub fn set_default(self, column: impl Into<String>, sql: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Default(Some(sql.into())))
    }

    /// Leaves a column null in new rows that leave it out.
    pub fn drop_default(self, column: impl Into<String>) -> Self {
        self.column(column, ColumnChange::Default(None))
    }

    /// Sets a column's comment. An empty text removes it.
    pub fn set_comment(self, column: impl Into<String>, text: impl Into<String>) -> Self {
        self.column(
            column,
            ColumnChange::Comment(Some(text.into()).filter(|text| !text.is_empty())),
        )
    }

    /// Sets a table property. One that turns a feature on also prepares the table for it.
    pub fn set_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let pair = (key.into(), value.into());
        match self.changes.last_mut() {
            Some(Change::Set(pairs)) => pairs.push(pair),
            _ => self.changes.push(Change::Set(vec![pair])),
        }
        self
    }

    /// Removes a table property. A feature that it turned on stays in the protocol.
    pub fn unset_property(self, key: impl Into<String>) -> Self {
        self.then(Change::Unset(key.into()))
    }

    /// Requires the Spark SQL predicate `sql` to be true of every row, the existing ones included.
    pub fn add_constraint(self, name: impl Into<String>, sql: impl Into<String>) -> Self {
        self.then(Change::AddConstraint(name.into(), sql.into()))
    }

    /// Removes a constraint.
    pub fn drop_constraint(self, name: impl Into<String>) -> Self {
        self.then(Change::DropConstraint(name.into()))
    }

    /// Sets the columns by which optimize sorts the table. An empty list turns clustering off.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.then(Change::ClusterBy(columns.into_iter().map(Into::into).collect()))
    }

    fn column(self, column: impl Into<String>, change: ColumnChange) -> Self {
        self.then(Change::Column(column.into(), change))
    }

    fn then(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }

    fn describe(&self, transaction: &mut TransactionState) {
        let (name, parameters) = match self.changes.as_slice() {
            [only] => only.description(),
            several => {
                let steps = several.iter().map(Change::description);
                let steps: Value =
                    steps.map(|(name, parameters)| json!({name: parameters})).collect();
                ("ALTER TABLE", json!({"changes": steps}))
            }
        };
        transaction.name(name);
        for (key, value) in parameters.as_object().into_iter().flatten() {
            transaction.parameter(key, value.clone());
        }
    }
}

crate::awaitable!(Alter);

impl Operation for Alter {
    fn duplicate(&mut self) -> Option<Self> {
        Some(self.clone())
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let retyped = self.changes.iter().map(|change| match change {
            Change::Retype(column, data_type) => Some((column, data_type)),
            _ => None,
        });
        if let Some(types) = retyped.collect::<Option<Vec<_>>>() {
            self.describe(transaction);
            return retype::stage(&types, transaction).await;
        }
        let base = transaction.base()?.clone();
        let mut clustering = clustering_columns(&base).await?;
        for change in &self.changes {
            change.apply(transaction, &mut clustering).await?;
        }
        check_clustering(transaction.config()?, &clustering)?;
        let drops = |change: &Change| matches!(change, Change::Column(_, ColumnChange::Drop));
        if self.changes.iter().any(drops) && base.config().protocol().has(Feature::CLUSTERING) {
            // A concurrent commit may cluster by the dropped column. That changes only domain
            // metadata, so the usual check for a changed `metaData` action would miss it.
            transaction.forbid_rebase();
        }
        if transaction.config()?.tracks_rows() && !base.config().tracks_rows() {
            rows::backfill_row_ids(transaction).await?;
        }
        self.describe(transaction);
        Ok(())
    }
}

fn check_clustering(config: &TableConfiguration, clustering: &[Vec<String>]) -> Result<()> {
    let statistics = StatisticsPlan::new(config)?;
    match clustering.iter().all(|column| statistics.has_bounds(column)) {
        true => Ok(()),
        false => Err(Error::invalid("a clustering column would be left without statistics")
            .with_hint("Name it in delta.dataSkippingStatsColumns, or cluster by other columns.")),
    }
}
