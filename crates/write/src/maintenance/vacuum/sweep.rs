//! Vacuum's mark and sweep: deleting the candidate files that no version, branch or tag needs.

use futures::future::OptionFuture;
use prodelta_core::{Result, Version};
use prodelta_refs::lake::LakeStore;
use prodelta_refs::{FileIntent, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

use super::Vacuumed;
use super::needed::Needed;
use crate::folder::{self, Entry};

pub(super) struct Sweep {
    table: TableHandle,
    needed: Needed,
    now_ms: i64,
    /// The start of the retention period. A file that was removed before it has expired.
    horizon_ms: i64,
    /// Whether `horizon_ms` also overrides a branch's own, longer retention.
    is_forced: bool,
    dry_run: bool,
    /// Whether to read recent commits too. That is put off until there are candidates to delete.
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

    /// Deletes the `files` that nothing needs.
    ///
    /// It posts a delete intent before its last check. A concurrent restore or new pin then either
    /// sees the intent, or is seen by that check.
    pub(super) async fn delete(
        mut self,
        state: &Snapshot,
        mut files: Vec<Entry>,
    ) -> Result<Vacuumed> {
        let storage = state.storage();
        self.reads_history = true;
        self.exclude_needed(state, &mut files).await?;
        // An unfinished lake commit needs the files that it has staged, and those of the version that
        // readers of the lake still see. Not even an intent may name them, as that would stop an undo.
        if let Some((lake, name)) = LakeStore::around(storage)
            && !files.is_empty()
            && lake.is_committing(&name).await?
        {
            files.clear();
        }
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let paths = |files: &[Entry]| files.iter().map(|(path, _)| path.clone()).collect();
        let intent = match self.dry_run || files.is_empty() {
            true => None,
            false => Some(FileIntent::post(state.log(), paths(&files)).await?),
        };
        let mut version = self.exclude_claimed(&mut files).await;
        if version.is_ok() && !self.dry_run {
            match folder::delete(storage, paths(&files)).await {
                // A failed request may still reach the server and delete its file, so the intent
                // must stay posted.
                Err(error) if !storage.is_local() => return Err(error),
                deleted => version = deleted.and(version),
            }
        }
        let withdrawn = OptionFuture::from(intent.map(FileIntent::withdraw)).await.transpose();
        let version = version.and_then(|version| withdrawn.map(|_| version))?;
        let size = files.iter().map(|(_, file)| file.size).sum();
        Ok(Vacuumed { version, files: paths(&files), size })
    }

    /// Drops from `files` those that a restore or a new pin has claimed since the listing began.
    /// Returns the latest version.
    async fn exclude_claimed(&mut self, files: &mut Vec<Entry>) -> Result<Version> {
        // Read the restore intents before the log. A restore withdraws its intent only after its
        // commit, so one of the two reads sees it. In the other order it could commit and withdraw
        // between the reads, and we would delete files that it has just made live.
        let returning = RefStore::of(self.table.log()).returning().await?;
        let latest = self.table.latest().await?;
        returning.into_iter().for_each(|file| self.needed.keep_file(file));
        self.exclude_needed(&latest, files).await?;
        Ok(latest.version())
    }

    async fn exclude_needed(&mut self, state: &Snapshot, files: &mut Vec<Entry>) -> Result<()> {
        files.retain(|(path, _)| !self.needed.contains(path));
        if !files.is_empty() {
            self.keep_refs(state).await?;
            files.retain(|(path, _)| !self.needed.contains(path));
        }
        Ok(())
    }

    /// Marks as needed the files of `state`, and of the GC roots: every branch, tag and merge base.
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

    /// Marks as needed the files of `state`, and of the earlier versions within the retention.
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
