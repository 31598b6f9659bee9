//! Creating a table, and the layout that a new table is given.

use prodelta_log::protocol::Feature;
use prodelta_log::{Error, ErrorKind, Result, Schema};
use prodelta_snapshot::{HeldTable, Snapshot};
use serde_json::json;

use crate::design::{Design, clustering_columns, clustering_domain};
use crate::draft::Draft;
use crate::operation::{Operation, Request};

/// How the caller wants a table partitioned or clustered, and its properties.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    pub(crate) partition_by: Option<Vec<String>>,
    pub(crate) cluster_by: Option<Vec<String>>,
    pub(crate) properties: Vec<(String, String)>,
}

impl Layout {
    /// Makes `design`, with this layout, the table's definition.
    pub(crate) fn apply(&self, mut design: Design, draft: &mut Draft) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| design.set_property(key, value))?;
        if let Some(columns) = &self.partition_by {
            design.partition_columns.clone_from(columns);
        }
        let clustered = self.cluster_by.as_ref().is_some_and(|columns| !columns.is_empty());
        design.features.extend(clustered.then_some(Feature::CLUSTERING));
        draft.redesign(design)?;
        let definition = draft.definition()?;
        if definition.protocol().has(Feature::CLUSTERING) {
            let columns = self.cluster_by.as_deref().unwrap_or_default();
            draft.set_domain(clustering_domain(definition, columns)?);
        }
        Ok(())
    }

    /// Fails unless `table` has this layout, so that a job can state it with every write.
    pub(crate) async fn check(&self, table: &Snapshot) -> Result<()> {
        let definition = table.definition();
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
            if clustering_domain(definition, wanted)?.configuration != same {
                return Err(Error::invalid(format!("the table is not clustered by {wanted:?}"))
                    .with_hint("Alter the table to change its clustering columns."));
            }
        }
        for (key, value) in &self.properties {
            let mut design = Design::of(definition);
            design.set_property(key, value)?;
            let has_features = design.features.iter().all(|f| definition.protocol().has(*f));
            if *design.properties != *table.properties() || !has_features {
                return Err(Error::invalid(format!("the table exists without {key}={value}"))
                    .with_hint("A write sets properties only on a new table. Alter the table."));
            }
        }
        Ok(())
    }
}

/// The methods of a builder with a field `layout`.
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
    layout: Layout,
}

impl Create {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, schema: Schema) -> Self {
        Self { request: Request::new(table), schema, layout: Layout::default() }
    }

    layout_methods!();
}

crate::awaitable!(Create);

impl Operation for Create {
    async fn stage(self, draft: &mut Draft) -> Result<()> {
        if draft.table_exists() {
            return Err(already_exists());
        }
        draft.require_own_folder().await?;
        self.layout.apply(Design::new(self.schema), draft)?;
        let metadata = draft.definition()?.metadata().clone();
        draft.name("CREATE TABLE");
        draft.parameter("partitionBy", json!(metadata.partition_columns));
        draft.parameter("clusterBy", json!(self.layout.cluster_by.unwrap_or_default()));
        draft.parameter("properties", json!(metadata.configuration));
        Ok(())
    }
}
