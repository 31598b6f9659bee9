//! Deleting the files that no recent version needs.

mod listed;
mod needed;

use std::time::Duration;

use prodelta_log::definition::property;
use prodelta_log::{Error, Result, Version};
use prodelta_snapshot::{HeldTable, Snapshot};

use self::needed::Needed;
use super::{deleted_file_retention_ms, folder};

const HOUR_MS: f64 = 3_600_000.0;

/// Deletes the files in the table's folder that no version within the retention needs. It commits
/// nothing. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Vacuum {
    table: HeldTable,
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

impl Vacuum {
    #[doc(hidden)]
    pub fn new(table: &HeldTable) -> Self {
        Self { table: table.clone(), retention: None, force: false, dry_run: false }
    }

    /// Keeps the versions of this long a time, in place of `delta.deletedFileRetentionDuration`.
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

    async fn run(self) -> Result<Vacuumed> {
        let snapshot = self.table.latest().await?;
        self.vacuum(&snapshot).await.map_err(snapshot.blame())
    }

    async fn vacuum(&self, snapshot: &Snapshot) -> Result<Vacuumed> {
        let storage = snapshot.storage();
        let horizon_ms = storage.context().now_ms().saturating_sub(self.retention_ms(snapshot)?);
        let mut needed = Needed::new(storage);
        self.keep(snapshot, horizon_ms, &mut needed).await?;
        let mut unneeded = listed::list(snapshot, |(path, file)| {
            file.modified_ms <= horizon_ms && !needed.contains(path)
        })
        .await?;
        // Listing takes long, and a restore may have brought files back meanwhile.
        let latest = self.table.latest().await?;
        if latest.version() != snapshot.version() && !unneeded.is_empty() {
            self.keep(&latest, horizon_ms, &mut needed).await?;
            unneeded.retain(|(path, _)| !needed.contains(path));
        }
        let size = unneeded.iter().map(|(_, file)| file.size).sum();
        let files: Vec<_> = unneeded.into_iter().map(|(path, _)| path).collect();
        if !self.dry_run {
            folder::delete(storage, files.clone()).await?;
        }
        Ok(Vacuumed { version: latest.version(), files, size })
    }

    async fn keep(&self, state: &Snapshot, horizon_ms: i64, needed: &mut Needed) -> Result<()> {
        // An unknown feature may need files in ways that we cannot see.
        state.definition().protocol().check_writable()?;
        needed.keep_state(state, horizon_ms).await?;
        if self.retention_ms(state)? > deleted_file_retention_ms(state.definition())? {
            needed.keep_removed(state, horizon_ms).await?;
        }
        Ok(())
    }

    fn retention_ms(&self, state: &Snapshot) -> Result<i64> {
        let tables_ms = deleted_file_retention_ms(state.definition())?;
        let Some(asked) = self.retention else { return Ok(tables_ms) };
        let asked_ms = i64::try_from(asked.as_millis()).unwrap_or(i64::MAX);
        if asked_ms < tables_ms && !self.force {
            let (asked, tables) = (asked_ms as f64 / HOUR_MS, tables_ms as f64 / HOUR_MS);
            return Err(Error::invalid(format!(
                "a retention of {asked} hours is shorter than the table's {tables} hours"
            ))
            .with_hint(format!(
                "Running readers and writers could lose their files. If there are none, use \
                 --force, or lower {}.",
                property::DELETED_FILE_RETENTION
            )));
        }
        Ok(asked_ms)
    }
}

runnable!(Vacuum => Vacuumed);
