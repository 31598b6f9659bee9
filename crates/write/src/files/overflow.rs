//! The rows of the partitions for which no file may be open. They wait, on disk if need be.

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use prodelta_core::Result;
use prodelta_log::actions::StringPairs;
use prodelta_zset::{KeyIndex, Partitioner, Partitions};

use super::partition::{Part, pick};
use super::shared::WriterState;

pub(super) struct Overflow {
    /// The values of the partitions that are open, so that the others need not be spelled.
    open: KeyIndex,
    rows: Partitioner,
}

impl Overflow {
    /// Starts with `rows`, which are of none of the `open` partitions.
    pub(super) fn new(
        shared: &WriterState,
        open: &[StringPairs],
        rows: RecordBatch,
    ) -> Result<Self> {
        let (partitioning, runtime) = (&shared.format.partitioning, shared.storage.runtime());
        // Reading and encoding go on meanwhile, and more memory would seldom spare the rows a pass.
        let budget = runtime.budget().at_most(runtime.memory_limit() / 4);
        let mut waiting = Partitioner::new(rows.schema(), partitioning.columns(), budget)?;
        waiting.push(rows)?;
        Ok(Self { open: KeyIndex::new(partitioning.values_of(open)?)?, rows: waiting })
    }

    /// Returns those of `rows` that are of the `open` partitions, and keeps the others.
    pub(super) fn sift(
        &mut self,
        shared: &WriterState,
        open: &[StringPairs],
        rows: &RecordBatch,
    ) -> Result<Vec<Part>> {
        let partitioning = &shared.format.partitioning;
        let found = self.open.equal_rows(&partitioning.keys(rows))?;
        let found = Vec::from_iter(found.into_iter().map(|(row, _)| row));
        let mut waits = BooleanBufferBuilder::new(rows.num_rows());
        waits.append_n(rows.num_rows(), true);
        found.iter().for_each(|&row| waits.set_bit(row as usize, false));
        self.rows.push(filter_record_batch(rows, &BooleanArray::from(waits.finish()))?)?;
        let (parts, closed_since) = partitioning.split(&pick(rows, found)?, open, 0)?;
        self.rows.push(closed_since).map(|()| parts)
    }

    pub(super) fn finish(self) -> Partitions {
        self.rows.finish_cutting_large_keys()
    }
}
