//! Taking deleted and updated rows out of their files, by a rewrite or with a deletion vector.

use std::mem::take;
use std::sync::Arc;

use prodelta_core::Result;
use prodelta_snapshot::read::{FileRead, Rows};

use super::{FeedSink, RowLevelWriter};
use crate::files::{Reuse, kept_columns};
use crate::transaction::{Mask, TransactionState};

/// What a [`RowLevelWriter`] did, for the commit's metrics.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) inserted: u64,
    pub(crate) updated: u64,
    pub(crate) deleted: u64,
    pub(crate) copied: u64,
    pub(crate) files_added: u64,
    pub(crate) bytes_added: u64,
    pub(crate) files_removed: u64,
    pub(crate) bytes_removed: u64,
    pub(crate) change_files: u64,
    pub(crate) vectors_added: u64,
    pub(crate) vectors_removed: u64,
    pub(crate) vectors_updated: u64,
}

impl Counts {
    /// The metrics that delete, update and replace-where have in common.
    pub(crate) fn record(&self, transaction: &mut TransactionState) {
        transaction.metric("numCopiedRows", self.copied);
        transaction.metric("numAddedFiles", self.files_added);
        transaction.metric("numAddedBytes", self.bytes_added);
        transaction.metric("numRemovedFiles", self.files_removed);
        transaction.metric("numRemovedBytes", self.bytes_removed);
        transaction.metric("numAddedChangeFiles", self.change_files);
        transaction.metric("numDeletionVectorsAdded", self.vectors_added);
        transaction.metric("numDeletionVectorsRemoved", self.vectors_removed);
        transaction.metric("numDeletionVectorsUpdated", self.vectors_updated);
    }
}

impl RowLevelWriter {
    /// Rewrites or masks each touched file, and adds all resulting actions to `transaction`.
    pub(crate) async fn finish(mut self, transaction: &mut TransactionState) -> Result<Counts> {
        if self.is_dry_run {
            return Ok(self.counts);
        }
        let (mut masked, mut copied) = (Vec::new(), Vec::new());
        for (target, removed) in take(&mut self.touched).into_values() {
            transaction.remove(target.file.clone(), true)?;
            let had_vector = u64::from(target.file.deletion_vector.is_some());
            self.counts.vectors_removed += had_vector;
            let deleted = removed | &*target.deleted;
            let has_rows_left = deleted.len() < target.num_rows;
            if has_rows_left && self.config.writes_deletion_vectors() {
                self.counts.vectors_added += 1;
                self.counts.vectors_updated += had_vector;
                masked.push(Mask { file: target.file.clone(), num_rows: target.num_rows, deleted });
                continue;
            }
            self.counts.files_removed += 1;
            self.counts.bytes_removed += target.file.size;
            if has_rows_left {
                let rows = Rows::Except(Arc::new(deleted));
                copied.push(FileRead { file: target.file.clone(), rows });
            }
        }
        self.copy(copied).await?;
        let Self { data, feed, mut counts, .. } = self;
        let feed = match feed {
            Some(FeedSink::Files(writer)) => Some(writer),
            Some(FeedSink::Spool(rows)) => {
                transaction.keep_feed_rows(rows);
                None
            }
            None => None,
        };
        let feed =
            async { if let Some(feed) = feed { feed.finish().await } else { Ok(Vec::new()) } };
        let (data, feed, masked) =
            futures::try_join!(data.finish(), feed, transaction.write_vectors(masked))?;
        counts.files_added = data.len() as u64;
        counts.bytes_added = data.iter().map(|file| file.size).sum();
        counts.change_files = feed.len() as u64;
        masked.into_iter().chain(data).for_each(|file| transaction.add(file, true));
        feed.into_iter().for_each(|file| transaction.add_change_file(file));
        Ok(counts)
    }

    /// Writes the rows that stay to new files, in their order and with their row IDs.
    async fn copy(&mut self, mut reads: Vec<FileRead>) -> Result<()> {
        let order = |read: &FileRead| (read.file.partition_values.clone(), read.file.time_ms);
        reads.sort_by_cached_key(order);
        self.data.expect_grouped();
        let reader = self.reader(kept_columns(&self.config));
        self.counts.copied += self.data.copy(&reader, reads, Reuse::Pages).await?;
        Ok(())
    }
}
