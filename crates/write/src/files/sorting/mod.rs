//! Writing the files of a table that has sort columns.
//!
//! Rows are sorted by their partition and then by those columns, so one sort serves any number of
//! partitions, and each file continues where the one before it ends.

mod keys;
mod row_sorter;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::UInt32Type;
use futures::TryStreamExt;
use prodelta_core::Result;
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::tasks::{compute, pump};
use prodelta_log::actions::StringPairs;

use self::keys::SortKeys;
use self::row_sorter::RowSorter;
use super::FileWriter;
use super::partition::Part;
use super::shared::WriterState;

const BATCHES_AHEAD: usize = 2;

/// Each partition of a batch, with the positions of its rows.
type Groups = Vec<(StringPairs, Vec<u32>)>;

/// Rows that wait to be sorted. Each has its partition's number as a last column.
pub(super) struct SortBuffer {
    numbers: HashMap<StringPairs, u32>,
    rows: RowSorter,
    /// Whether its partitions are complete once the rows of another come.
    grouped: bool,
}

impl FileWriter {
    pub(super) async fn push_unsorted(
        &mut self,
        origin: &StringPairs,
        rows: RecordBatch,
    ) -> Result<()> {
        let spellings = self.shared.format.partitioning.zoneless_in(origin)?;
        let (shared, batch) = (self.shared.clone(), rows.clone());
        let mut groups = match shared.format.partitioning.is_empty() {
            true => vec![(StringPairs::new(), Vec::from_iter(0..rows.num_rows() as u32))],
            false => compute(move || shared.format.partitioning.groups(&batch)).await?,
        };
        groups.iter_mut().for_each(|(partition, _)| spellings.apply(partition));
        if self.unsorted.as_ref().is_some_and(|buffer| buffer.is_complete_before(&groups)) {
            self.write_sorted().await?;
        }
        let start = || SortBuffer::new(&self.shared, self.grouped);
        let mut buffer = self.unsorted.take().map_or_else(start, Ok)?;
        self.unsorted = Some(compute(move || buffer.push(&rows, groups).map(|()| buffer)).await?);
        Ok(())
    }

    /// Sorts and writes the rows that wait. It closes their files, which later rows would put out
    /// of order.
    pub(super) async fn write_sorted(&mut self) -> Result<()> {
        let Some(buffer) = self.unsorted.take() else { return Ok(()) };
        let mut batches = pump(compute(|| buffer.finish()).await?, BATCHES_AHEAD);
        while let Some(parts) = batches.try_next().await? {
            for (partition, rows) in parts {
                if !self.writers.contains_key(&partition) {
                    self.close_writers().await?;
                }
                let rows = self.shared.format.labelled(&rows)?;
                self.push_to_partition(partition, rows).await?;
            }
        }
        self.close_writers().await
    }
}

impl SortBuffer {
    fn new(shared: &WriterState, grouped: bool) -> Result<Self> {
        let keys = SortKeys::new(&shared.format.sort_columns)?;
        let rows = RowSorter::new(keys, shared.storage.runtime());
        Ok(Self { numbers: HashMap::new(), rows, grouped })
    }

    fn is_complete_before(&self, next: &Groups) -> bool {
        self.grouped && !next.iter().any(|(partition, _)| self.numbers.contains_key(partition))
    }

    fn push(&mut self, rows: &RecordBatch, groups: Groups) -> Result<()> {
        let mut numbers = vec![0; rows.num_rows()];
        for (partition, members) in groups {
            let unused = self.numbers.len() as u32;
            let number = *self.numbers.entry(partition).or_insert(unused);
            members.into_iter().for_each(|row| numbers[row as usize] = number);
        }
        self.rows.push(&with_columns_appended(rows, [Arc::new(UInt32Array::from(numbers)) as _])?)
    }

    /// The sorted batches, each cut where its partition changes.
    fn finish(self) -> Result<impl Iterator<Item = Result<Vec<Part>>> + Send> {
        let mut partitions = vec![StringPairs::new(); self.numbers.len()];
        for (partition, number) in self.numbers {
            partitions[number as usize] = partition;
        }
        Ok(self.rows.finish()?.map(move |rows| {
            let (mut rows, mut start) = (rows?, 0);
            let numbers = rows.remove_column(rows.num_columns() - 1);
            let runs = numbers.as_primitive::<UInt32Type>().values().chunk_by(|a, b| a == b);
            let parts = runs.map(|run| {
                start += run.len();
                (partitions[run[0] as usize].clone(), rows.slice(start - run.len(), run.len()))
            });
            Ok(parts.collect())
        }))
    }
}
