//! The files of one partition: row groups are encoded side by side, and stored in order.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_log::storage::Storage;
use prodelta_log::tasks::{Task, spawn};
use prodelta_log::{Error, Result};
use prodelta_zset::{compact, retained_bytes};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::NewFiles;
use super::encode::encode;
use super::format::Format;
use super::output::Series;

/// The limits of a row group, with its bytes as Arrow holds them.
const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The rows on their way to storage hold these, in proportion to their size.
const TICKETS: u32 = 64;

/// What the lanes of one writer share.
#[derive(Debug)]
pub(super) struct Workshop {
    pub(super) storage: Storage,
    pub(super) format: Format,
    pub(super) new_files: NewFiles,
    pub(super) cores: Semaphore,
    tickets: Arc<Semaphore>,
    pushes: AtomicU64,
    failed: AtomicBool,
}

impl Workshop {
    pub(super) fn new(storage: &Storage, format: Format, new_files: &NewFiles) -> Self {
        Self {
            storage: storage.clone(),
            format,
            new_files: new_files.clone(),
            cores: Semaphore::new(storage.context().threads),
            tickets: Arc::new(Semaphore::new(TICKETS as usize)),
            pushes: AtomicU64::new(0),
            failed: AtomicBool::new(false),
        }
    }

    /// What each of the waiting rows, the rows set aside and the rows in flight may take.
    pub(super) fn memory_share(&self) -> usize {
        self.storage.context().memory_limit / 5
    }

    /// Whether a lane has an error, which closing it gives.
    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    fn row_group_bytes(&self) -> usize {
        let target = usize::try_from(self.format.target_size).unwrap_or(usize::MAX);
        ROW_GROUP_BYTES.min(self.memory_share() / 2).min(target).max(1)
    }

    /// Waits until there is room in flight for `bytes` more.
    async fn admit(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let groups = 2 + self.storage.context().threads / 8;
        let capacity = (groups * ROW_GROUP_BYTES).min(self.memory_share()).max(1);
        let share =
            (bytes.saturating_mul(TICKETS as usize) / capacity).clamp(1, TICKETS as usize / 2);
        let tickets = self.tickets.clone().acquire_many_owned(share as u32).await;
        tickets.map_err(|error| Error::internal(error.to_string()))
    }

    fn watch<T>(&self, result: Result<T>) -> Result<T> {
        self.failed.fetch_or(result.is_err(), Relaxed);
        result
    }
}

pub(super) struct Lane {
    workshop: Arc<Workshop>,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    last_used: u64,
    partition: StringPairs,
    /// The files, once the row groups so far are in them.
    series: Option<Task<Series>>,
}

impl Lane {
    pub(super) fn new(workshop: &Arc<Workshop>, partition: StringPairs) -> Self {
        Self {
            workshop: workshop.clone(),
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            last_used: 0,
            partition,
            series: None,
        }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    pub(super) fn last_used(&self) -> u64 {
        self.last_used
    }

    pub(super) async fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.last_used = self.workshop.pushes.fetch_add(1, Relaxed);
        let most_bytes = self.workshop.row_group_bytes();
        let rows = compact(&rows)?;
        let row_bytes = retained_bytes(&rows).div_ceil(rows.num_rows().max(1)).max(1);
        let mut start = 0;
        while start < rows.num_rows() {
            let room = (most_bytes.saturating_sub(self.pending_bytes).div_ceil(row_bytes))
                .min(ROW_GROUP_ROWS - self.pending_rows);
            let count = room.min(rows.num_rows() - start);
            self.pending.push(rows.slice(start, count));
            self.pending_rows += count;
            self.pending_bytes += count * row_bytes;
            start += count;
            if count == room {
                self.flush().await?;
            }
        }
        Ok(())
    }

    /// Starts to write the waiting rows as a row group.
    pub(super) async fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        self.pending_rows = 0;
        let bytes = take(&mut self.pending_bytes);
        let tickets = self.workshop.admit(bytes).await?;
        let encoded = spawn(encode(self.workshop.clone(), take(&mut self.pending), bytes));
        let (workshop, series) = (self.workshop.clone(), self.take_series());
        self.series = Some(spawn(async move {
            let stored = async { series.await?.append(encoded.await?).await }.await;
            drop(tickets);
            workshop.watch(stored)
        }));
        Ok(())
    }

    /// Starts to finish the files.
    pub(super) async fn close(mut self) -> Result<Task<Vec<DataFile>>> {
        self.flush().await?;
        let ticket = self.workshop.admit(0).await?;
        let (series, workshop) = (self.take_series(), self.workshop);
        Ok(spawn(async move {
            let files = async { series.await?.finish().await }.await;
            drop(ticket);
            workshop.watch(files)
        }))
    }

    fn take_series(&mut self) -> Task<Series> {
        self.series.take().unwrap_or_else(|| {
            let empty = Series::new(&self.workshop, self.partition.clone());
            spawn(async { Ok(empty) })
        })
    }
}
