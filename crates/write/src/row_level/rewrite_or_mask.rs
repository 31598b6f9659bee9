//! Taking deleted and updated rows out of their files, by a rewrite or with a deletion vector.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::deletion_vector::DeletionVectorFile;
use prodelta_snapshot::read::{FileRead, Rows};
use roaring::RoaringTreemap;
use serde_json::value::{RawValue, to_raw_value};

use super::{RowLevelWriter, Target};
use crate::files::{kept_columns, read_in_order};
use crate::transaction::TransactionState;

/// Deletion vectors share a file up to this size.
pub(crate) const VECTOR_FILE_BYTES: usize = 16 << 20;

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
                masked.push((target, deleted));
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
        let feed =
            async { if let Some(feed) = feed { feed.finish().await } else { Ok(Vec::new()) } };
        let (data, feed, masked) =
            futures::try_join!(data.finish(), feed, mask(transaction, masked))?;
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
        let mut batches = read_in_order(&self.reader(kept_columns(&self.config)), reads);
        while let Some((origin, rows)) = batches.try_next().await? {
            self.counts.copied += rows.num_rows() as u64;
            self.data.push_from(&origin, rows).await?;
        }
        Ok(())
    }
}

/// Writes the deletion vectors, and returns the `add` actions that refer to them.
async fn mask(
    transaction: &TransactionState,
    files: Vec<(Arc<Target>, RoaringTreemap)>,
) -> Result<Vec<DataFile>> {
    let start = || DeletionVectorFile::new(transaction.context().new_id());
    let (count, mut vectors, mut masked) = (files.len(), start(), Vec::new());
    for (target, deleted) in files {
        let deletion_vector = Some(vectors.push(deleted)?);
        let stats = Some(wide_bounds_stats(&target)?);
        masked.push(DataFile { deletion_vector, stats, ..target.file.clone() });
        if vectors.size() >= VECTOR_FILE_BYTES || masked.len() == count {
            let (path, bytes) = replace(&mut vectors, start()).finish();
            transaction.new_file(&path)?.write(bytes).await?;
        }
    }
    Ok(masked)
}

/// The statistics of a file that gets a deletion vector. `numRecords` includes the deleted rows,
/// and `tightBounds` is false because a bound may come from one of them.
fn wide_bounds_stats(target: &Target) -> Result<String> {
    let logged = target.file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
    // Raw values keep every digit of a decimal.
    let mut stats: BTreeMap<String, Box<RawValue>> = logged.unwrap_or_default();
    let rewritten = to_raw_value(&target.num_rows).and_then(|rows| {
        stats.insert("numRecords".to_owned(), rows);
        stats.insert("tightBounds".to_owned(), to_raw_value(&false)?);
        serde_json::to_string(&stats)
    });
    rewritten.map_err(|error| Error::wrap(ErrorKind::Internal, error))
}
