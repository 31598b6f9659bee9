//! Writing rows as Parquet files, split by partition and rolled at the table's target size.

mod copy;
mod format;
mod overflow;
mod partition;
mod partition_writer;
mod rewrite;
mod rolling_writer;
mod settings;
mod shared;
mod sorting;
mod statistics;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::{Task, compute};
use prodelta_core::{Error, Reservation, Result, progress};
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_log::configuration::TableConfiguration;

pub(crate) use self::copy::Reuse;
use self::format::WriteFormat;
pub use self::format::{Content, target_file_size};
pub(crate) use self::format::{DEFAULT_TARGET_SIZE, page_rows, parse_byte_size};
use self::overflow::Overflow;
use self::partition::Part;
pub(crate) use self::partition::{
    NULL_FOLDER, is_on_partitions, pairs_in, partition_rows, partition_text, partition_values_in,
};
use self::partition_writer::PartitionWriter;
pub(crate) use self::rewrite::{in_order, kept_columns};
pub(crate) use self::settings::{
    COMPRESSIONS, ColumnList, MAX_ROW_GROUP_ROWS, parse_codec, parse_compression,
};
use self::shared::{MAX_ROW_GROUP_BYTES, WriterState};
use self::sorting::SortBuffer;
pub use self::statistics::StatisticsPlan;
pub(crate) use self::statistics::split_columns;

/// The files written for one commit.
#[derive(Debug, Clone, Default)]
pub(crate) struct NewFiles(Arc<Mutex<Vec<Location>>>);

impl NewFiles {
    pub(crate) fn note(&self, file: &Location) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(file.clone());
    }

    /// Deletes what it can. Vacuum finds the rest.
    pub(crate) async fn delete(&self, concurrency: usize) {
        let files = take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let delete = |file: Location| async move { drop(file.delete().await) };
        stream::iter(files).for_each_concurrent(concurrency, delete).await;
    }
}

/// Writes rows to as many files as they need. The rows of one partition keep their order, unless
/// the table has sort columns.
///
/// Only a few partitions have a file open. The rows of the others wait, on disk if need
/// be, and written one partition after another at the end.
pub struct FileWriter {
    shared: Arc<WriterState>,
    writers: BTreeMap<StringPairs, PartitionWriter>,
    max_open: usize,
    /// The rows that wait for their row group.
    pending_memory: Reservation,
    /// Whether a partition is done with once the rows of another come.
    grouped: bool,
    overflow: Option<Overflow>,
    /// With sort columns, the rows that wait for the others of their partition.
    unsorted: Option<SortBuffer>,
    closing: Vec<Task<Vec<DataFile>>>,
}

impl FileWriter {
    pub(crate) fn new(
        storage: &Storage,
        config: &TableConfiguration,
        content: Content,
        new_files: &NewFiles,
    ) -> Result<Self> {
        let shared = WriterState::new(storage, WriteFormat::new(config, content)?, new_files);
        Ok(Self {
            // Each open partition may gather a whole row group.
            max_open: (shared.budget.limit_bytes() / MAX_ROW_GROUP_BYTES).clamp(2, 64),
            pending_memory: shared.budget.reserve(0),
            shared: Arc::new(shared),
            writers: BTreeMap::new(),
            grouped: false,
            overflow: None,
            unsorted: None,
            closing: Vec::new(),
        })
    }

    /// Rolls files at `bytes`, and not at the table's target size. Call it before any push.
    #[must_use]
    pub fn with_target_size(mut self, bytes: u64) -> Self {
        if let Some(shared) = Arc::get_mut(&mut self.shared) {
            shared.format.target_size = bytes;
        }
        self
    }

    /// Writes rows in the order in which they come, whatever the table's sort columns. Call it
    /// before any push.
    pub(crate) fn keep_order(&mut self) -> Result<()> {
        let too_late = || Error::internal("rows were written before their order was chosen");
        let format = &mut Arc::get_mut(&mut self.shared).ok_or_else(too_late)?.format;
        format.sort_columns.clear();
        format.parquet.declare_order([])
    }

    /// Promises that from now on the rows of a partition come together, so none is spilled.
    pub fn expect_grouped(&mut self) {
        self.grouped = true;
    }

    /// Adds rows in canonical types: the table's columns, then those that the [`Content`] adds.
    pub async fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.push_from(&Vec::new(), rows).await
    }

    /// Like [`Self::push`], for rows that come from a file with the partition values `origin`.
    pub(crate) async fn push_from(
        &mut self,
        origin: &StringPairs,
        rows: RecordBatch,
    ) -> Result<()> {
        let rows = self.shared.format.labelled(&rows)?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        progress::rows_written(rows.num_rows());
        if !self.shared.format.sort_columns.is_empty() {
            return self.push_unsorted(origin, rows).await;
        }
        if self.shared.format.partitioning.is_empty() {
            return self.push_to_partition(Vec::new(), rows).await;
        }
        let spellings = self.shared.format.partitioning.zoneless_in(origin)?;
        // Rows that overflow would lose their spellings.
        let parts = self.split(rows, self.grouped || !spellings.is_empty()).await?;
        for (mut partition, rows) in parts {
            spellings.apply(&mut partition);
            self.push_to_partition(partition, rows).await?;
        }
        Ok(())
    }

    /// Splits `rows` by partition. Unless it `writes_all`, those without room for a file overflow.
    async fn split(&mut self, rows: RecordBatch, writes_all: bool) -> Result<Vec<Part>> {
        let open: Vec<StringPairs> = self.writers.keys().cloned().collect();
        if let Some(overflow) = self.overflow.take_if(|_| !writes_all) {
            let (overflow, parts) = overflow.sift(open, rows).await?;
            self.overflow = Some(overflow);
            return Ok(parts);
        }
        let room = if writes_all { usize::MAX } else { self.max_open - open.len() };
        let shared = self.shared.clone();
        let split =
            compute(move || Ok((shared.format.partitioning.split(&rows, &open, room)?, open)));
        let ((parts, rest), mut open) = split.await?;
        if rest.num_rows() > 0 {
            open.extend(parts.iter().map(|(partition, _)| partition.clone()));
            self.overflow = Some(Overflow::new(&self.shared, &open, &rest).await?);
        }
        Ok(parts)
    }

    /// The files, once all of them are stored.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.write_sorted().await?;
        if let Some(overflow) = self.overflow.take() {
            let mut parts = overflow.finish();
            while let Some((partition, rows)) = parts.try_next().await? {
                self.push_to_partition(partition, rows).await?;
            }
        }
        self.close_all().await
    }

    async fn push_to_partition(&mut self, partition: StringPairs, rows: RecordBatch) -> Result<()> {
        self.writer_of(partition).await?.push(rows).await?;
        self.limit_pending().await
    }

    /// The writer of `partition`, which is opened if need be.
    async fn writer_of(&mut self, partition: StringPairs) -> Result<&mut PartitionWriter> {
        if self.shared.has_failed() {
            self.close_all().await?;
            return Err(Error::internal("a file failed without an error"));
        }
        if !self.writers.contains_key(&partition) {
            self.make_room().await?;
        }
        let open = |partition: &StringPairs| PartitionWriter::new(&self.shared, partition.clone());
        Ok(self.writers.entry(partition).or_insert_with_key(open))
    }

    /// Closes the partition writer that has waited longest, if no more may be open.
    async fn make_room(&mut self) -> Result<()> {
        let oldest = self.writers.iter().min_by_key(|(_, writer)| writer.last_used());
        let oldest = oldest.filter(|_| self.writers.len() >= self.max_open);
        let oldest = oldest.map(|(partition, _)| partition.clone());
        if let Some(writer) = oldest.and_then(|partition| self.writers.remove(&partition)) {
            self.closing.push(writer.close().await?);
        }
        Ok(())
    }

    async fn limit_pending(&mut self) -> Result<()> {
        let pending: usize = self.writers.values().map(PartitionWriter::pending_bytes).sum();
        self.pending_memory = self.shared.budget.reserve(pending);
        let is_full = self.shared.budget.reserved_bytes() > self.shared.budget.limit_bytes();
        // One row group may always fill up, or a full runtime would get files of tiny ones.
        let must_flush = is_full && pending > self.shared.row_group_bytes();
        match self.writers.values_mut().max_by_key(|writer| writer.pending_bytes()) {
            Some(fullest) if must_flush => fullest.flush().await,
            _ => Ok(()),
        }
    }

    async fn close_writers(&mut self) -> Result<()> {
        for writer in take(&mut self.writers).into_values() {
            self.closing.push(writer.close().await?);
        }
        Ok(())
    }

    async fn close_all(&mut self) -> Result<Vec<DataFile>> {
        self.close_writers().await?;
        let mut files = Vec::new();
        for closing in take(&mut self.closing) {
            files.extend(closing.await?);
        }
        self.shared.file_set.sync().await.map(|()| files)
    }
}

impl std::fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FileWriter").field("open", &self.writers.len()).finish_non_exhaustive()
    }
}
