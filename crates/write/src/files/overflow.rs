//! The rows of the partitions for which no file may be open. They wait, on disk if need be.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_log::actions::StringPairs;
use prodelta_zset::{KeyIndex, Partitioner, ShardedPartitioner};

use super::partition::{Part, pick};
use super::shared::WriterState;

pub(super) struct Overflow {
    shared: Arc<WriterState>,
    /// The values of the partitions that are open, so that the others need not be spelled.
    open: Arc<KeyIndex>,
    rows: ShardedPartitioner,
}

impl Overflow {
    /// Starts with `rows`, which are of none of the `open` partitions.
    pub(super) async fn new(
        shared: &Arc<WriterState>,
        open: &[StringPairs],
        rows: &RecordBatch,
    ) -> Result<Self> {
        let (partitioning, runtime) = (&shared.format.partitioning, shared.storage.runtime());
        // Reading and encoding go on meanwhile, and more memory would seldom spare the rows a pass.
        let budget = runtime.budget().at_most(runtime.memory_limit() / 4);
        let waiting =
            ShardedPartitioner::new(rows.schema_ref(), &partitioning.columns(), &budget, runtime)?;
        let open = Arc::new(KeyIndex::new(partitioning.values_of(open)?)?);
        Ok(Self { shared: shared.clone(), open, rows: waiting.push(rows).await? })
    }

    /// Returns those of `rows` that are of the `open` partitions, and keeps the others.
    pub(super) async fn sift(
        mut self,
        open: Vec<StringPairs>,
        rows: RecordBatch,
    ) -> Result<(Self, Vec<Part>)> {
        let (shared, index) = (self.shared.clone(), self.open.clone());
        let sifted = compute(move || {
            let partitioning = &shared.format.partitioning;
            let found = index.equal_rows(&partitioning.keys(&rows))?;
            let found = Vec::from_iter(found.into_iter().map(|(row, _)| row));
            let mut waits = BooleanBufferBuilder::new(rows.num_rows());
            waits.append_n(rows.num_rows(), true);
            found.iter().for_each(|&row| waits.set_bit(row as usize, false));
            let others = filter_record_batch(&rows, &BooleanArray::from(waits.finish()))?;
            let (parts, closed_since) = partitioning.split(&pick(&rows, found)?, &open, 0)?;
            Ok((parts, [others, closed_since]))
        });
        let (parts, waiting) = sifted.await?;
        for rows in waiting.iter().filter(|rows| rows.num_rows() > 0) {
            self.rows = self.rows.push(rows).await?;
        }
        Ok((self, parts))
    }

    /// The rows that wait, one partition after another.
    pub(super) fn finish(self) -> TryStream<Part> {
        let shards = self.rows.into_shards().into_iter();
        let parts = shards
            .flat_map(Partitioner::finish_cutting_large_keys)
            .flat_map(move |batches| self.shared.format.partitioning.regroup(batches));
        pump(parts, 2)
    }
}
