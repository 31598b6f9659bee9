//! Dropping a table of a lake. It is an ordinary commit, so that it can be merged and undone, and
//! so that the table's history and its other branches stay.

use futures::future::OptionFuture;
use prodelta_core::{Error, Result};
use prodelta_log::actions::DomainMetadata;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_refs::lake::{LakeStore, MARKER_PREFIX};
use prodelta_refs::{LINEAGE_PREFIX, TableHandle, VIEW_DOMAIN};
use prodelta_snapshot::Snapshot;

use crate::configuration::ConfigurationBuilder;
use crate::transaction::{Operation, Request, TransactionState};

/// Removes a table from its lake. Await it to run it.
///
/// The table's folder keeps its history, and other engines see an empty table there.
#[derive(Debug, Clone)]
#[must_use = "nothing is dropped until this is awaited"]
pub struct DropTable {
    request: Request,
}

/// The work of `Lake::drop_table`.
pub fn drop_table(table: &TableHandle) -> DropTable {
    DropTable { request: Request::new(table) }
}

crate::awaitable!(DropTable);

impl Operation for DropTable {
    fn duplicate(&mut self) -> Option<Self> {
        Some(self.clone())
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        if !transaction.table_exists() {
            return Err(Error::not_found("there is no such table to drop"));
        }
        // Outside a lake, a dropped table would only look empty.
        let lake = OptionFuture::from(
            LakeStore::around(transaction.storage())
                .map(|(lake, _)| async move { lake.last_record().await }),
        );
        if lake.await.transpose()?.flatten().is_none() {
            return Err(Error::not_found("the table is in no lake"));
        }
        transaction.name("DROP TABLE");
        transaction.drop_table().await
    }
}

/// Whether `state` is of a dropped table. Rows that another engine has added since bring it back.
pub async fn is_dropped(state: &Snapshot) -> Result<bool> {
    Ok(state.config().property(property::DROPPED).is_some()
        && state.summary().await?.num_files == 0)
}

impl TransactionState {
    /// Removes the table's rows, and all that a new table of its name must not inherit.
    pub async fn drop_table(&mut self) -> Result<()> {
        for file in self.read_files(None).await? {
            self.remove(file, true)?;
        }
        self.mark_dropped().await
    }

    /// [`Self::drop_table`], for a transaction that removes every file already.
    pub async fn mark_dropped(&mut self) -> Result<()> {
        let base = self.base()?.clone();
        let mut metadata = base.config().metadata().clone();
        metadata.configuration.retain(|key, _| {
            key.starts_with("delta.")
                && !key.starts_with(property::CONSTRAINT_PREFIX)
                && ![property::APPEND_ONLY, property::STATS_COLUMNS].contains(&key.as_str())
        });
        metadata.configuration.insert(property::DROPPED.to_owned(), "true".to_owned());
        self.update_metadata(TableConfiguration::new(base.config().protocol().clone(), metadata)?);
        // Otherwise a job that fills the new table would take its first batches for replays.
        for app_id in base.transactions().await?.into_keys() {
            if !app_id.starts_with(LINEAGE_PREFIX) && !app_id.starts_with(MARKER_PREFIX) {
                self.forget_transaction(app_id);
            }
        }
        if let Some(view) = base.domains().await?.remove(VIEW_DOMAIN) {
            self.set_domain(DomainMetadata { removed: true, ..view });
        }
        Ok(())
    }

    /// Makes `builder`, which describes a new table, continue the log of the dropped one.
    pub(crate) fn continue_dropped(
        &self,
        builder: ConfigurationBuilder,
    ) -> Result<ConfigurationBuilder> {
        let mut continued = ConfigurationBuilder::of(self.base()?.config());
        continued.properties.remove(property::DROPPED);
        continued.properties.extend(builder.properties.iter().map(|(k, v)| (k.clone(), v.clone())));
        Ok(ConfigurationBuilder { old: continued.old, properties: continued.properties, ..builder })
    }
}
