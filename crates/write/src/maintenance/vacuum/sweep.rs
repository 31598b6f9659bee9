//! Deleting those of some files that nothing in the family needs.

use futures::future::OptionFuture;
use prodelta_core::{Result, Version};
use prodelta_refs::{FileIntent, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

use super::Vacuumed;
use super::needed::Needed;
use crate::folder::{self, Entry};

pub(super) struct Sweep {
    table: TableHandle,
    needed: Needed,
    now_ms: i64,
    /// What ended before this time has expired.
    horizon_ms: i64,
    /// Whether the horizon holds also for a branch whose own retention is longer.
    is_forced: bool,
    dry_run: bool,
    /// Recent commits are read only once there is a file to delete.
    reads_history: bool,
}

impl Sweep {
    pub(super) fn new(
        table: &TableHandle,
        retention_ms: i64,
        is_forced: bool,
        dry_run: bool,
    ) -> Result<Self> {
        let (needed, now_ms) = (Needed::new(table.storage())?, table.storage().context().now_ms());
        let (table, horizon_ms) = (table.clone(), now_ms.saturating_sub(retention_ms));
        Ok(Self { table, needed, now_ms, horizon_ms, is_forced, dry_run, reads_history: false })
    }

    pub(super) fn has_expired(&self, (path, file): &Entry) -> bool {
        file.modified_ms <= self.horizon_ms && !self.needed.contains(path)
    }

    /// Deletes those of `files` that turn out not to be needed.
    pub(super) async fn delete(
        mut self,
        state: &Snapshot,
        mut files: Vec<Entry>,
    ) -> Result<Vacuumed> {
        let storage = state.storage();
        self.reads_history = true;
        self.spare_the_needed(state, &mut files).await?;
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let paths = |files: &[Entry]| files.iter().map(|(path, _)| path.clone()).collect();
        let intent = match self.dry_run || files.is_empty() {
            true => None,
            false => Some(FileIntent::post(state.log(), paths(&files)).await?),
        };
        let mut version = self.spare_the_claimed(&mut files).await;
        if version.is_ok() && !self.dry_run {
            match folder::delete(storage, paths(&files)).await {
                // A deletion may still be on its way to the server, so the intent stays.
                Err(error) if !storage.is_local() => return Err(error),
                deleted => version = deleted.and(version),
            }
        }
        let withdrawn = OptionFuture::from(intent.map(FileIntent::withdraw)).await.transpose();
        let version = version.and_then(|version| withdrawn.map(|_| version))?;
        let size = files.iter().map(|(_, file)| file.size).sum();
        Ok(Vacuumed { version, files: paths(&files), size })
    }

    /// Listing takes long, and a restore or a new pin may have claimed files meanwhile. Gives the
    /// latest version.
    async fn spare_the_claimed(&mut self, files: &mut Vec<Entry>) -> Result<Version> {
        // In this order, a restore is seen by its intent or by its commit.
        let returning = RefStore::of(self.table.log()).returning().await?;
        let latest = self.table.latest().await?;
        returning.into_iter().for_each(|file| self.needed.keep_file(file));
        self.spare_the_needed(&latest, files).await?;
        Ok(latest.version())
    }

    async fn spare_the_needed(&mut self, state: &Snapshot, files: &mut Vec<Entry>) -> Result<()> {
        files.retain(|(path, _)| !self.needed.contains(path));
        if !files.is_empty() {
            self.keep_refs(state).await?;
            files.retain(|(path, _)| !self.needed.contains(path));
        }
        Ok(())
    }

    /// Keeps what `state` needs, and every branch, tag and merge base that may share its files.
    pub(super) async fn keep_refs(&mut self, state: &Snapshot) -> Result<()> {
        self.keep_log(state).await?;
        let refs = RefStore::of(state.log());
        let roots = refs.roots().await?;
        for head in &roots.heads {
            let kept = self.keep_log(&head.state).await;
            refs.unless_deleted(&head.name, kept).await?;
        }
        for pin in roots.needed() {
            if self.needed.is_new(&pin.id, pin.state.version)
                && let Some(pinned) = refs.still_pinned(pin).await?
            {
                self.needed.keep_state(&pinned, self.horizon_ms).await?;
            }
        }
        Ok(())
    }

    /// Keeps what the versions up to `state` need that lie within the retention.
    async fn keep_log(&mut self, state: &Snapshot) -> Result<()> {
        // An unknown feature may need files in ways that we cannot see.
        state.config().protocol().check_writable()?;
        let own_ms = self.now_ms.saturating_sub(state.config().file_retention_ms()?);
        let horizon_ms = if self.is_forced { self.horizon_ms } else { self.horizon_ms.min(own_ms) };
        let (log, version) = (format!("{} {}", state.storage(), state.table_id()), state.version());
        if self.needed.is_new(&log, version) {
            self.needed.keep_state(state, horizon_ms).await?;
        }
        if self.reads_history && self.needed.is_new(&format!("history of {log}"), version) {
            self.needed.keep_history(state, horizon_ms).await?;
        }
        Ok(())
    }
}
