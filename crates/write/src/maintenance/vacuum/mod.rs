//! Deleting the files that no recent version needs.

mod listed;
mod needed;

use std::collections::HashSet;
use std::time::Duration;

use futures::future::OptionFuture;
use prodelta_log::definition::property;
use prodelta_log::{Error, Result, Version};
use prodelta_snapshot::family::{Family, Notice};
use prodelta_snapshot::{HeldTable, Snapshot};

use self::needed::Needed;
use super::folder::{self, Entry};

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

    #[tracing::instrument(name = "vacuum", skip_all, fields(table = %self.table.storage()))]
    async fn run(self) -> Result<Vacuumed> {
        let snapshot = self.table.latest().await?;
        self.vacuum(&snapshot).await.map_err(snapshot.blame())
    }

    async fn vacuum(&self, snapshot: &Snapshot) -> Result<Vacuumed> {
        let storage = snapshot.storage();
        let retention_ms = self.retention_ms(snapshot)?;
        let horizon_ms = storage.context().now_ms().saturating_sub(retention_ms);
        let mut needed = Needed::new(storage, retention_ms);
        self.keep_family(snapshot, horizon_ms, &mut needed).await?;
        let mut unneeded = listed::list(snapshot, |(path, file)| {
            file.modified_ms <= horizon_ms && !needed.contains(path)
        })
        .await?;
        let paths = |files: &[Entry]| files.iter().map(|(path, _)| path.clone()).collect();
        let notice = match self.dry_run || unneeded.is_empty() {
            true => None,
            false => Some(Notice::post(storage, paths(&unneeded)).await?),
        };
        let mut version = self.spare_the_claimed(&mut unneeded, horizon_ms, &mut needed).await;
        if version.is_ok() && !self.dry_run {
            match folder::delete(storage, paths(&unneeded)).await {
                // A deletion may still be on its way to the server, so the notice stays.
                Err(error) if !storage.is_local() => return Err(error),
                deleted => version = deleted.and(version),
            }
        }
        let withdrawn = OptionFuture::from(notice.map(Notice::withdraw)).await.transpose();
        let version = version.and_then(|version| withdrawn.map(|_| version))?;
        if !self.dry_run {
            Family::of(storage).tidy().await?;
        }
        let size = unneeded.iter().map(|(_, file)| file.size).sum();
        Ok(Vacuumed { version, files: paths(&unneeded), size })
    }

    /// Listing takes long, and a restore or a new pin may have claimed files meanwhile. Gives the
    /// latest version.
    async fn spare_the_claimed(
        &self,
        unneeded: &mut Vec<Entry>,
        horizon_ms: i64,
        needed: &mut Needed,
    ) -> Result<Version> {
        let storage = self.table.storage();
        // In this order, a restore is seen by its notice or by its commit.
        let returning = Family::of(storage).returning().await?;
        let latest = self.table.latest().await?;
        if !unneeded.is_empty() {
            self.keep_family(&latest, horizon_ms, needed).await?;
            let returning: HashSet<_> =
                returning.iter().filter_map(|f| storage.relative(f)).collect();
            unneeded.retain(|(path, _)| !needed.contains(path) && !returning.contains(&**path));
        }
        Ok(latest.version())
    }

    /// Keeps what `state` needs, and every branch, tag and merge base that may share its files.
    async fn keep_family(
        &self,
        state: &Snapshot,
        horizon_ms: i64,
        needed: &mut Needed,
    ) -> Result<()> {
        self.keep(state, horizon_ms, needed).await?;
        let family = Family::of(state.storage());
        let census = family.census().await?;
        for head in &census.heads {
            let kept = self.keep(&head.state, horizon_ms, needed).await;
            family.unless_deleted(&head.name, kept).await?;
        }
        for pin in census.needed() {
            if needed.is_new(&pin.id, pin.state.version)
                && let Some(pinned) = family.still_pinned(pin).await?
            {
                needed.keep_state(&pinned, horizon_ms).await?;
            }
        }
        Ok(())
    }

    async fn keep(&self, state: &Snapshot, horizon_ms: i64, needed: &mut Needed) -> Result<()> {
        if !needed.is_new(&format!("{} {}", state.storage(), state.table_id()), state.version()) {
            return Ok(());
        }
        // An unknown feature may need files in ways that we cannot see.
        state.definition().protocol().check_writable()?;
        needed.keep_state(state, horizon_ms).await?;
        if needed.retention_ms > state.definition().file_retention_ms()? {
            needed.keep_removed(state, horizon_ms).await?;
        }
        Ok(())
    }

    fn retention_ms(&self, state: &Snapshot) -> Result<i64> {
        let tables_ms = state.definition().file_retention_ms()?;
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
