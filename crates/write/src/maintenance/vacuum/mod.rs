//! Deleting the files that no recent version needs.

mod listed;
mod needed;
mod sweep;

use std::time::Duration;

use prodelta_core::{Error, Result, Version};
use prodelta_log::Maintenance;
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_refs::{MAIN, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

use self::sweep::Sweep;
use crate::deleted_keys;

const HOUR_MS: f64 = 3_600_000.0;

/// Deletes the files in the table's folder that no version within the retention needs. It commits
/// nothing. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Vacuum {
    table: TableHandle,
    retention: Option<Duration>,
    force: bool,
    dry_run: bool,
}

/// What a [`Vacuum`] deleted or, in a dry run, would delete.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacuumed {
    /// The table's latest version.
    pub version: Version,
    /// Paths within the table's folder, sorted.
    pub files: Vec<String>,
    /// Their size in bytes.
    pub size: u64,
}

/// The work of `Table::vacuum`.
pub fn vacuum(table: &TableHandle) -> Vacuum {
    Vacuum { table: table.clone(), retention: None, force: false, dry_run: false }
}

impl Vacuum {
    /// Keeps the versions of this period, in place of `delta.deletedFileRetentionDuration`.
    pub fn retain(mut self, retention: Duration) -> Self {
        self.retention = Some(retention);
        self
    }

    /// Allows a retention shorter than the table's. A write that has been running for longer than
    /// the retention then loses its files.
    pub fn force(mut self) -> Self {
        self.force = true;
        self
    }

    /// Only lists the files.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    #[tracing::instrument(name = "vacuum", skip_all, fields(table = %self.table.storage()))]
    async fn run(self) -> Result<Vacuumed> {
        let snapshot = self.table.latest().await?;
        self.vacuum(&snapshot).await.map_err(snapshot.with_context())
    }

    async fn vacuum(&self, snapshot: &Snapshot) -> Result<Vacuumed> {
        snapshot.log().require(Maintenance::Vacuum)?;
        let storage = snapshot.storage();
        if snapshot.config().protocol().has(Feature::BRANCH) && RefStore::name_of(storage) == MAIN {
            return Err(Error::invalid("this branch was not opened below its main table")
                .with_hint(
                    "Vacuum must see what else needs its files. Give the main table, and `branch`.",
                )
                .with_option("branch"));
        }
        let mut sweep = self.sweep(snapshot)?;
        sweep.keep_refs(snapshot).await?;
        let mut unneeded = listed::list(snapshot, |entry| sweep.has_expired(entry)).await?;
        unneeded.extend(listed::list_kept(snapshot.log()).await?);
        let horizon_ms = storage.context().now_ms().saturating_sub(self.retention_ms(snapshot)?);
        unneeded.extend(deleted_keys::list_expired(snapshot.log(), horizon_ms).await?);
        let done = sweep.delete(snapshot, unneeded).await?;
        if !self.dry_run {
            RefStore::of(snapshot.log()).tidy().await?;
        }
        Ok(done)
    }

    fn sweep(&self, state: &Snapshot) -> Result<Sweep> {
        let is_forced = self.force && self.retention.is_some();
        Sweep::new(&self.table, self.retention_ms(state)?, is_forced, self.dry_run)
    }

    fn retention_ms(&self, state: &Snapshot) -> Result<i64> {
        let tables_ms = state.config().file_retention_ms()?;
        let Some(asked) = self.retention else { return Ok(tables_ms) };
        let asked_ms = i64::try_from(asked.as_millis()).unwrap_or(i64::MAX);
        if asked_ms < tables_ms && !self.force {
            let (asked, tables) = (asked_ms as f64 / HOUR_MS, tables_ms as f64 / HOUR_MS);
            return Err(Error::invalid(format!(
                "a retention of {asked} hours is shorter than the table's {tables} hours"
            ))
            .with_hint(format!(
                "Running readers and writers could lose their files. If there are none, use \
                 `force`, or lower {}.",
                property::DELETED_FILE_RETENTION
            ))
            .with_option("force"));
        }
        Ok(asked_ms)
    }
}

crate::runnable!(Vacuum => Vacuumed);

/// Deletes the files under `_kept/` that no branch, tag or merge base needs, and no others.
pub async fn free_kept_files(refs: &RefStore) -> Result<()> {
    let main = refs.log(MAIN)?;
    let kept = listed::list_kept(&main).await?;
    if kept.is_empty() {
        return Ok(());
    }
    let vacuum = vacuum(&TableHandle::new(main));
    let latest = vacuum.table.latest().await?;
    vacuum.sweep(&latest)?.delete(&latest, kept).await.map(drop)
}
