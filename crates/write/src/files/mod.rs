//! Writing rows as Parquet files, split by partition and rolled at the table's target size.

mod encode;
mod flat;
mod format;
mod lane;
mod output;
mod parquet_file;
mod partition;
mod rewrite;
mod statistics;
mod upload;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_log::definition::Definition;
use prodelta_log::storage::{Location, Storage};
use prodelta_log::tasks::{Task, compute, pump};
use prodelta_log::{Error, Result, progress};
use prodelta_zset::{MemoryBudget, Partitioner};

use self::format::Format;
pub use self::format::{Content, target_file_size};
pub(crate) use self::format::{DEFAULT_TARGET_SIZE, page_rows, parse_byte_size, parse_codec};
use self::lane::{Lane, Workshop};
pub use self::parquet_file::BatchEncoder;
pub(crate) use self::partition::{
    NULL_FOLDER, is_on_partitions, pairs_in, partition_rows, partition_text, partition_values_in,
};
pub(crate) use self::rewrite::{FileRows, kept_columns, read_in_order};
pub use self::statistics::StatisticsPlan;
pub(crate) use self::statistics::{is_ordered, split_columns};
pub use self::upload::Upload;

/// What an open file may hold in memory, for its next row group and its upload.
const BYTES_PER_OPEN_FILE: usize = 64 << 20;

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

/// Writes rows to as many files as they need. The rows of one partition keep their order.
///
/// Only a few partitions have a file open. The rows of the others are set aside, on disk if need
/// be, and written one partition after another at the end.
pub struct FileWriter {
    workshop: Arc<Workshop>,
    lanes: BTreeMap<StringPairs, Lane>,
    most_lanes: usize,
    /// Whether a partition is done with once the rows of another come.
    grouped: bool,
    set_aside: Option<Partitioner>,
    closing: Vec<Task<Vec<DataFile>>>,
}

impl FileWriter {
    pub(crate) fn new(
        storage: &Storage,
        definition: &Definition,
        content: Content,
        new_files: &NewFiles,
    ) -> Result<Self> {
        let format = Format::new(definition, content)?;
        Ok(Self {
            workshop: Arc::new(Workshop::new(storage, format, new_files)),
            lanes: BTreeMap::new(),
            most_lanes: (storage.context().memory_limit / BYTES_PER_OPEN_FILE).clamp(2, 64),
            grouped: false,
            set_aside: None,
            closing: Vec::new(),
        })
    }

    /// Rolls files at `bytes`, and not at the table's target size. Call it before any push.
    #[must_use]
    pub fn with_target_size(mut self, bytes: u64) -> Self {
        if let Some(workshop) = Arc::get_mut(&mut self.workshop) {
            workshop.format.target_size = bytes;
        }
        self
    }

    /// Promises that from now on the rows of a partition come together, so none is set aside.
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
        let rows = self.workshop.format.labelled(&rows)?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        progress::rows_written(rows.num_rows());
        if self.workshop.format.partitioning.is_empty() {
            return self.push_to_lane(Vec::new(), rows).await;
        }
        let open: Vec<StringPairs> = self.lanes.keys().cloned().collect();
        let spellings = self.workshop.format.partitioning.zoneless_in(origin)?;
        // Rows that are set aside would lose their spellings.
        let writes_all = self.grouped || !spellings.is_empty();
        let room = if writes_all { usize::MAX } else { self.most_lanes - open.len() };
        let (workshop, set_aside) = (self.workshop.clone(), self.set_aside.take());
        let sorted = compute(move || {
            let (parts, rest) = workshop.format.partitioning.split(&rows, &open, room)?;
            Ok((parts, put_aside(&workshop, set_aside, rest)?))
        });
        let (parts, set_aside) = sorted.await?;
        self.set_aside = set_aside;
        for (mut partition, rows) in parts {
            spellings.apply(&mut partition);
            self.push_to_lane(partition, rows).await?;
        }
        Ok(())
    }

    /// The files, once all of them are stored.
    pub async fn finish(mut self) -> Result<Vec<DataFile>> {
        if let Some(set_aside) = self.set_aside.take() {
            let workshop = self.workshop.clone();
            let parts = set_aside
                .finish_cutting_large_keys()
                .flat_map(move |batches| workshop.format.partitioning.regroup(batches));
            let mut parts = pump(parts, 2);
            while let Some((partition, rows)) = parts.try_next().await? {
                self.push_to_lane(partition, rows).await?;
            }
        }
        self.close_all().await
    }

    async fn push_to_lane(&mut self, partition: StringPairs, rows: RecordBatch) -> Result<()> {
        if self.workshop.has_failed() {
            self.close_all().await?;
            return Err(Error::internal("a file failed without an error"));
        }
        let mut lane = match self.lanes.remove(&partition) {
            Some(lane) => lane,
            None => {
                self.make_room().await?;
                Lane::new(&self.workshop, partition.clone())
            }
        };
        lane.push(rows).await?;
        self.lanes.insert(partition, lane);
        self.limit_pending().await
    }

    /// Closes the lane that has waited longest, if no more may be open.
    async fn make_room(&mut self) -> Result<()> {
        let oldest = self.lanes.iter().min_by_key(|(_, lane)| lane.last_used());
        let oldest = oldest.filter(|_| self.lanes.len() >= self.most_lanes);
        let oldest = oldest.map(|(partition, _)| partition.clone());
        if let Some(lane) = oldest.and_then(|partition| self.lanes.remove(&partition)) {
            self.closing.push(lane.close().await?);
        }
        Ok(())
    }

    async fn limit_pending(&mut self) -> Result<()> {
        let pending: usize = self.lanes.values().map(Lane::pending_bytes).sum();
        let fullest = self.lanes.values_mut().max_by_key(|lane| lane.pending_bytes());
        match fullest.filter(|_| pending > self.workshop.memory_share()) {
            Some(lane) => lane.flush().await,
            None => Ok(()),
        }
    }

    async fn close_all(&mut self) -> Result<Vec<DataFile>> {
        for lane in take(&mut self.lanes).into_values() {
            self.closing.push(lane.close().await?);
        }
        let mut files = Vec::new();
        for closing in take(&mut self.closing) {
            files.extend(closing.await?);
        }
        Ok(files)
    }
}

fn put_aside(
    workshop: &Workshop,
    set_aside: Option<Partitioner>,
    rows: RecordBatch,
) -> Result<Option<Partitioner>> {
    if rows.num_rows() == 0 {
        return Ok(set_aside);
    }
    let key = workshop.format.partitioning.columns();
    let start = || Partitioner::new(rows.schema(), key, MemoryBudget::new(workshop.memory_share()));
    let mut set_aside = set_aside.map_or_else(start, Ok)?;
    set_aside.push(rows)?;
    Ok(Some(set_aside))
}

impl std::fmt::Debug for FileWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FileWriter").field("open", &self.lanes.len()).finish_non_exhaustive()
    }
}
