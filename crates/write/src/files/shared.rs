//! What the partitions of one writer share: their format, their memory and their failure.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use arrow::array::RecordBatch;
use futures::future::try_join_all;
use prodelta_core::storage::{NewFileSet, Storage};
use prodelta_core::{Error, ErrorKind, MemoryBudget, Reservation, Result};
use prodelta_parquet::{Chunk, ColumnJob};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::NewFiles;
use super::format::WriteFormat;

/// The size of a row group as Arrow holds it, unless the table asks for a number of rows.
pub(super) const MAX_ROW_GROUP_BYTES: usize = 32 << 20;
const DEFAULT_ROW_GROUP_ROWS: usize = 1 << 20;
/// One row group fills while two are in flight, each of which is there as rows and as pages.
const MIN_ROW_GROUPS_IN_BUDGET: usize = 5;
/// The row groups in flight hold these, in proportion to their size.
const PERMITS: usize = 128;
/// With less to encode, handing columns to another thread costs more than it gives.
const MIN_BYTES_PER_TASK: usize = 512 << 10;

#[derive(Debug)]
pub(super) struct WriterState {
    pub(super) storage: Storage,
    pub(super) format: WriteFormat,
    pub(super) new_files: NewFiles,
    pub(super) file_set: NewFileSet,
    /// For the rows that wait for their row group, and the row groups in flight.
    pub(super) budget: MemoryBudget,
    /// Fixed at the start, so that a file's row groups are alike.
    max_row_group_bytes: usize,
    max_bytes_in_flight: usize,
    permits: Arc<Semaphore>,
    pushes: AtomicU64,
    failed: AtomicBool,
}

/// The memory of a row group on its way to storage.
pub(super) struct InFlight {
    _permits: OwnedSemaphorePermit,
    _memory: Reservation,
}

impl WriterState {
    pub(super) fn new(storage: &Storage, format: WriteFormat, new_files: &NewFiles) -> Self {
        let budget = storage.runtime().budget();
        let affordable = budget.limit_bytes() / MIN_ROW_GROUPS_IN_BUDGET;
        let groups_in_flight = 2 + storage.runtime().threads() / 8;
        let wanted = if format.row_group_rows.is_some() { usize::MAX } else { MAX_ROW_GROUP_BYTES };
        Self {
            storage: storage.clone(),
            format,
            new_files: new_files.clone(),
            file_set: NewFileSet::new(storage),
            budget,
            max_row_group_bytes: affordable.min(wanted),
            max_bytes_in_flight: (groups_in_flight * MAX_ROW_GROUP_BYTES)
                .min(2 * affordable)
                .max(1),
            permits: Arc::new(Semaphore::new(PERMITS)),
            pushes: AtomicU64::new(0),
            failed: AtomicBool::new(false),
        }
    }

    pub(super) fn row_group_rows(&self) -> usize {
        self.format.row_group_rows.unwrap_or(DEFAULT_ROW_GROUP_ROWS)
    }

    /// Only memory, and not the size of files, cuts a row group whose rows the table asks for.
    pub(super) fn row_group_bytes(&self) -> usize {
        let file_bytes = match self.format.row_group_rows {
            Some(_) => usize::MAX,
            None => usize::try_from(self.format.target_size).unwrap_or(usize::MAX),
        };
        self.max_row_group_bytes.min(file_bytes).max(1)
    }

    /// A number that rises with every push, by which the longest idle partition is found.
    pub(super) fn next_push(&self) -> u64 {
        self.pushes.fetch_add(1, Relaxed)
    }

    /// Waits until there is room in flight for a row group of `bytes`. Two always have room.
    pub(super) async fn admit(&self, bytes: usize) -> Result<InFlight> {
        let share = bytes.saturating_mul(PERMITS) / self.max_bytes_in_flight;
        // Storing a row group waits behind all that are to be encoded. With many of those, the disk
        // would get most of its work at the end, when the cores have none.
        let is_large = bytes > MIN_BYTES_PER_TASK;
        let least = if is_large { PERMITS / (self.storage.runtime().threads() + 2) } else { 0 };
        let count = share.max(least).clamp(1, PERMITS / 2);
        let permits = self.permits.clone().acquire_many_owned(count as u32).await;
        let permits = permits.map_err(|error| Error::wrap(ErrorKind::Internal, error))?;
        Ok(InFlight { _permits: permits, _memory: self.budget.reserve(bytes) })
    }

    /// The jobs that encode `batches` of incoming rows as one row group.
    pub(super) fn column_jobs(&self, batches: &[RecordBatch]) -> Vec<ColumnJob> {
        let jobs = self.format.stored.iter().enumerate().map(|(column, &incoming)| {
            ColumnJob::encoding(
                column,
                batches.iter().map(|it| it.column(incoming).clone()).collect(),
            )
        });
        jobs.collect()
    }

    /// Runs the `jobs` of a row group, which takes about `bytes` in memory, on several threads.
    pub(super) async fn encode(
        self: Arc<Self>,
        jobs: Vec<ColumnJob>,
        bytes: usize,
    ) -> Result<Vec<Chunk>> {
        let (jobs_per_task, mut jobs) =
            (jobs.len().div_ceil(bytes.div_ceil(MIN_BYTES_PER_TASK).max(1)), jobs.into_iter());
        let mut running = Vec::new();
        while jobs.len() > 0 {
            let (share, shared) = (Vec::from_iter(jobs.by_ref().take(jobs_per_task)), self.clone());
            let run = move |job: ColumnJob| job.run(&shared.format.parquet);
            let chunks = || share.into_iter().map(run).collect::<Result<Vec<_>>>();
            running.push(self.storage.runtime().compute(chunks));
        }
        Ok(try_join_all(running).await?.into_iter().flatten().flatten().collect())
    }

    /// The most memory that a copied row group may take on its way to storage.
    pub(super) fn max_copied_bytes(&self) -> usize {
        self.budget.limit_bytes() / MIN_ROW_GROUPS_IN_BUDGET
    }

    /// Whether a partition has an error, which closing its writer gives.
    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Hands `result` back, and notes a failure.
    pub(super) fn watch<T>(&self, result: Result<T>) -> Result<T> {
        self.failed.fetch_or(result.is_err(), Relaxed);
        result
    }
}
