//! Creating a table, and the layout that a new table is given.

use prodelta_core::{Error, ErrorKind, Result, Schema};
use prodelta_log::protocol::Feature;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use serde_json::json;

use crate::configuration::{ConfigurationBuilder, clustering_columns, clustering_domain};
use crate::transaction::{Operation, Request, TransactionState};

/// How the caller wants a table partitioned or clustered, and its properties.
#[derive(Debug, Clone, Default)]
pub(crate) struct TableLayout {
    pub(crate) partition_by: Option<Vec<String>>,
    pub(crate) cluster_by: Option<Vec<String>>,
    pub(crate) properties: Vec<(String, String)>,
}

impl TableLayout {
    /// Applies this layout to `builder`, and makes the result the transaction's configuration.
    pub(crate) fn apply(
        &self,
        mut builder: ConfigurationBuilder,
        transaction: &mut TransactionState,
    ) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| builder.set_property(key, value))?;
        if let Some(columns) = &self.partition_by {
            builder.partition_columns.clone_from(columns);
        }
        let clustered = self.cluster_by.as_ref().is_some_and(|columns| !columns.is_empty());
        builder.features.extend(clustered.then_some(Feature::CLUSTERING));
        transaction.reconfigure(builder)?;
        let config = transaction.config()?;
        if config.protocol().has(Feature::CLUSTERING) {
            let columns = self.cluster_by.as_deref().unwrap_or_default();
            transaction.set_domain(clustering_domain(config, columns)?);
        }
        Ok(())
    }

    /// Fails unless `table` has this layout. A job can thus pass the same layout with every write.
    pub(crate) async fn check(&self, table: &Snapshot) -> Result<()> {
        let config = table.config();
        let actual = table.partition_columns();
        if let Some(wanted) = &self.partition_by
            && !wanted.iter().map(|c| c.to_lowercase()).eq(actual.iter().map(|c| c.to_lowercase()))
        {
            let message = format!("the table is partitioned by {actual:?}, not by {wanted:?}");
            return Err(Error::invalid(message)
                .with_hint("To change that, overwrite the table together with its schema."));
        }
        if let Some(wanted) = &self.cluster_by {
            let same = json!({"clusteringColumns": clustering_columns(table).await?}).to_string();
            if clustering_domain(config, wanted)?.configuration != same {
                return Err(Error::invalid(format!("the table is not clustered by {wanted:?}"))
                    .with_hint("Alter the table to change its clustering columns."));
            }
        }
        for (key, value) in &self.properties {
            let mut builder = ConfigurationBuilder::of(config);
            builder.set_property(key, value)?;
            let has_features = builder.features.iter().all(|f| config.protocol().has(*f));
            let (reader, writer) = table.protocol_versions();
            let has_versions = builder.min_versions.0 <= reader && builder.min_versions.1 <= writer;
            if *builder.properties != *table.properties() || !has_features || !has_versions {
                return Err(Error::invalid(format!("the table exists without {key}={value}"))
                    .with_hint("A write sets properties only on a new table. Alter the table."));
            }
        }
        Ok(())
    }
}

/// Defines `partition_by`, `cluster_by` and `property` for a builder with a field `layout`.
macro_rules! layout_methods {
    () => {
        /// Partitions a new table by these columns.
        pub fn partition_by(
            mut self,
            columns: impl IntoIterator<Item = impl Into<String>>,
        ) -> Self {
            self.layout.partition_by = Some(columns.into_iter().map(Into::into).collect());
            self
        }

        /// Clusters a new table by these columns, which `optimize` then sorts its files by.
        pub fn cluster_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
            self.layout.cluster_by = Some(columns.into_iter().map(Into::into).collect());
            self
        }

        /// Sets a property of a new table, such as `delta.enableDeletionVectors`. The table gets
        /// the lowest protocol that its properties and types need.
        pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.layout.properties.push((key.into(), value.into()));
            self
        }
    };
}
pub(crate) use layout_methods;

pub(crate) fn already_exists() -> Error {
    Error::new(ErrorKind::AlreadyExists, "the table exists already")
        .with_hint("Append to it or overwrite it, or choose another location.")
}

/// The creation of an empty table. Await it.
#[derive(Debug)]
#[must_use = "nothing is created until this is awaited"]
pub struct Create {
    request: Request,
    schema: Schema,
    layout: TableLayout,
}

/// The work of `Table::create`.
pub fn create(table: &TableHandle, schema: Schema) -> Create {
    Create { request: Request::new(table), schema, layout: TableLayout::default() }
}

impl Create {
    layout_methods!();
}

crate::awaitable!(Create);

impl Operation for Create {
    fn may_create(&self) -> bool {
        true
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        if transaction.table_exists() {
            return Err(already_exists());
        }
        transaction.require_own_folder().await?;
        self.layout.apply(ConfigurationBuilder::new(self.schema), transaction)?;
        let metadata = transaction.config()?.metadata().clone();
        transaction.name("CREATE TABLE");
        transaction.parameter("partitionBy", json!(metadata.partition_columns));
        transaction.parameter("clusterBy", json!(self.layout.cluster_by.unwrap_or_default()));
        transaction.parameter("properties", json!(metadata.configuration));
        Ok(())
    }
}
