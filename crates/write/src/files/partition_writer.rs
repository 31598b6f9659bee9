//! The files of one partition: row groups are encoded side by side, and stored in order.

use std::mem::take;
use std::sync::Arc;

use arrow::array::RecordBatch;
use prodelta_core::Result;
use prodelta_core::arrays::spelled_out_bytes;
use prodelta_core::tasks::{Task, spawn};
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_parquet::ColumnJob;
use prodelta_zset::{compact, retained_bytes};

use super::rolling_writer::RollingWriter;
use super::shared::WriterState;

/// Writes the rows of one partition.
pub(super) struct PartitionWriter {
    shared: Arc<WriterState>,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    last_used: u64,
    partition: StringPairs,
    /// The files, once the row groups so far are in them.
    files: Option<Task<RollingWriter>>,
}

impl PartitionWriter {
    pub(super) fn new(shared: &Arc<WriterState>, partition: StringPairs) -> Self {
        Self {
            shared: shared.clone(),
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            last_used: 0,
            partition,
            files: None,
        }
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    pub(super) fn last_used(&self) -> u64 {
        self.last_used
    }

    pub(super) async fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.last_used = self.shared.next_push();
        let max_bytes = self.shared.row_group_bytes();
        let rows = compact(&rows)?;
        let row_bytes = retained_bytes(&rows)
            .max(spelled_out_bytes(&rows))
            .div_ceil(rows.num_rows().max(1))
            .max(1);
        let mut start = 0;
        while start < rows.num_rows() {
            let room = (max_bytes.saturating_sub(self.pending_bytes).div_ceil(row_bytes))
                .min(self.shared.row_group_rows() - self.pending_rows);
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
        let jobs = self.shared.column_jobs(&take(&mut self.pending));
        let bytes = take(&mut self.pending_bytes);
        self.start_row_group(jobs, bytes).await
    }

    /// Starts to write the row group that `jobs` give, after the rows so far.
    pub(super) async fn push_row_group(
        &mut self,
        jobs: Vec<ColumnJob>,
        bytes: usize,
    ) -> Result<()> {
        self.last_used = self.shared.next_push();
        self.flush().await?;
        self.start_row_group(jobs, bytes).await
    }

    async fn start_row_group(&mut self, jobs: Vec<ColumnJob>, bytes: usize) -> Result<()> {
        let in_flight = self.shared.admit(bytes).await?;
        let encoded = spawn(self.shared.clone().encode(jobs, bytes));
        let (shared, files) = (self.shared.clone(), self.take_files());
        self.files = Some(spawn(async move {
            let stored = async { files.await?.append(encoded.await?).await }.await;
            drop(in_flight);
            shared.watch(stored)
        }));
        Ok(())
    }

    /// Starts to finish the files.
    pub(super) async fn close(mut self) -> Result<Task<Vec<DataFile>>> {
        self.flush().await?;
        let in_flight = self.shared.admit(0).await?;
        let (files, shared) = (self.take_files(), self.shared);
        Ok(spawn(async move {
            let files = async { files.await?.finish().await }.await;
            drop(in_flight);
            shared.watch(files)
        }))
    }

    fn take_files(&mut self) -> Task<RollingWriter> {
        self.files.take().unwrap_or_else(|| {
            let empty = RollingWriter::new(&self.shared, self.partition.clone());
            spawn(async { Ok(empty) })
        })
    }
}
