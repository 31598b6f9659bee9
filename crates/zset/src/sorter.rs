//! The external sort: sorted runs go to disk, and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::UInt64Type;
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::{MemoryBudget, Reservation, Result};

use crate::{Spill, compact, retained_bytes};

/// This many runs of one level are merged into one run of the next.
const FAN_IN: usize = 32;
/// The last merge holds a batch of each run, and may have runs of two levels.
const BATCHES_PER_BUDGET: usize = 2 * FAN_IN;
const MAX_BATCH_ROWS: usize = 8192;
/// A row's entry in the order while a run is sorted.
const SORT_BYTES_PER_ROW: usize = 16;

/// Sorted rows, whose last column is their position.
type Run = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Sorts any number of rows by a position that the caller gives each, within a memory budget.
pub struct Sorter {
    budget: MemoryBudget,
    held: Vec<RecordBatch>,
    held_memory: Reservation,
    batch_rows: usize,
    /// On disk, oldest first, each with its level: how often its rows have been merged.
    runs: Vec<(usize, Run)>,
}

impl Sorter {
    /// A sorter without rows.
    pub fn new(budget: MemoryBudget) -> Self {
        let (held, held_memory, runs) = (Vec::new(), budget.reserve(0), Vec::new());
        Self { budget, held, held_memory, batch_rows: MAX_BATCH_ROWS, runs }
    }

    /// Adds `rows`, with a position for each.
    pub fn push(&mut self, rows: &RecordBatch, positions: UInt64Array) -> Result<()> {
        let batch = compact(&with_columns_appended(rows, [Arc::new(positions) as _])?)?;
        self.held_memory.grow(retained_bytes(&batch) + batch.num_rows() * SORT_BYTES_PER_ROW);
        self.held.push(batch);
        if self.held_memory.bytes() < self.budget.limit_bytes() {
            return Ok(());
        }
        let (mut run, mut level) = (self.sort_held(), 0);
        loop {
            self.spill(run, level)?;
            let first = self.runs.partition_point(|(other, _)| *other > level);
            if self.runs.len() - first < FAN_IN {
                return Ok(());
            }
            run =
                Merge::of(self.runs.drain(first..).map(|(_, run)| run).collect(), self.batch_rows)?;
            level += 1;
        }
    }

    /// The rows in the order of their positions, in columns without names. Rows at one position
    /// keep the order in which they came.
    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let mut sorted = self.sort_held();
        if !self.runs.is_empty() {
            // On disk, the last run leaves the budget to the merge and to its consumer.
            self.spill(sorted, 0)?;
            sorted =
                Merge::of(self.runs.into_iter().map(|(_, run)| run).collect(), self.batch_rows)?;
        }
        Ok(sorted.map(|batch| {
            let mut batch = batch?;
            batch.remove_column(batch.num_columns() - 1);
            Ok(batch)
        }))
    }

    fn sort_held(&mut self) -> Run {
        let held = take(&mut self.held);
        let memory = std::mem::replace(&mut self.held_memory, self.budget.reserve(0));
        let mut order = Vec::with_capacity(held.iter().map(RecordBatch::num_rows).sum());
        for (number, batch) in (0_u32..).zip(&held) {
            order.extend(
                positions_of(batch).iter().zip(0_u32..).map(|(at, row)| (*at, number, row)),
            );
        }
        order.sort_unstable();
        let row_bytes = memory.bytes() / order.len().max(1);
        let fitting = self.budget.limit_bytes() / BATCHES_PER_BUDGET / row_bytes.max(1);
        self.batch_rows = fitting.clamp(1, self.batch_rows);
        let batch_rows = self.batch_rows;
        Box::new((0..order.len()).step_by(batch_rows).map(move |start| {
            let _held_until_the_end = &memory;
            let picks = order[start..].iter().take(batch_rows);
            let picks: Vec<_> =
                picks.map(|&(_, batch, row)| (batch as usize, row as usize)).collect();
            gather(&held, &picks)
        }))
    }

    fn spill(&mut self, mut run: Run, level: usize) -> Result<()> {
        let Some(first) = run.next().transpose()? else { return Ok(()) };
        let mut spill = Spill::new(first.schema())?;
        spill.push(&first)?;
        run.try_for_each(|batch| spill.push(&batch?))?;
        self.runs.push((level, Box::new(spill.into_reader())));
        Ok(())
    }
}

impl fmt::Debug for Sorter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sorter").field("runs", &self.runs.len()).finish_non_exhaustive()
    }
}

fn positions_of(batch: &RecordBatch) -> ScalarBuffer<u64> {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values().clone()
}

fn gather(batches: &[RecordBatch], picks: &[(usize, usize)]) -> Result<RecordBatch> {
    compact(&interleave_record_batch(&batches.iter().collect::<Vec<_>>(), picks)?)
}

struct Merge {
    runs: Vec<Run>,
    /// Each run's current batch, with its positions alongside.
    batches: Vec<RecordBatch>,
    positions: Vec<ScalarBuffer<u64>>,
    /// Each run's next row, as (position, run, row).
    next: BinaryHeap<Reverse<(u64, usize, usize)>>,
    batch_rows: usize,
}

impl Merge {
    fn of(runs: Vec<Run>, batch_rows: usize) -> Result<Run> {
        let (batches, positions, next) = Default::default();
        let mut merge = Self { runs: Vec::new(), batches, positions, next, batch_rows };
        for mut run in runs {
            let Some(batch) = run.next().transpose()? else { continue };
            let positions = positions_of(&batch);
            merge.next.push(Reverse((positions[0], merge.runs.len(), 0)));
            merge.positions.push(positions);
            merge.batches.push(batch);
            merge.runs.push(run);
        }
        Ok(Box::new(std::iter::from_fn(move || merge.next_batch().transpose())))
    }

    /// Ends early where a run's batch does, since its rows must be copied before it is replaced.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let (mut picks, mut drained) = (Vec::new(), None);
        while picks.len() < self.batch_rows && drained.is_none() {
            let Some(Reverse((_, run, row))) = self.next.pop() else { break };
            picks.push((run, row));
            match self.positions[run].get(row + 1) {
                Some(position) => self.next.push(Reverse((*position, run, row + 1))),
                None => drained = Some(run),
            }
        }
        let merged = (!picks.is_empty()).then(|| gather(&self.batches, &picks)).transpose()?;
        if let Some(run) = drained
            && let Some(batch) = self.runs[run].next().transpose()?
        {
            self.positions[run] = positions_of(&batch);
            self.batches[run] = batch;
            self.next.push(Reverse((self.positions[run][0], run, 0)));
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::StringViewArray;

    use super::*;

    #[test]
    fn the_order_is_stable_with_no_run_a_few_and_too_many_for_one_merge() {
        let position = |row: u64| row * 7919 % 101;
        let text = |row: u64| format!("a text too long to be inlined: {row}");
        let mut expected: Vec<u64> = (0..1500).collect();
        expected.sort_by_key(|row| position(*row));
        for memory_limit in [usize::MAX, 30_000, 1] {
            let mut sorter = Sorter::new(MemoryBudget::new(memory_limit));
            for rows in (0..150).map(|batch| batch * 10..batch * 10 + 10) {
                let texts = Arc::new(StringViewArray::from_iter_values(rows.clone().map(text)));
                let batch = RecordBatch::try_from_iter([("text", texts as _)]).unwrap();
                sorter.push(&batch, rows.map(position).collect()).unwrap();
            }
            let mut found = Vec::new();
            for batch in sorter.finish().unwrap().map(Result::unwrap) {
                found.extend(batch.column(0).as_string_view().iter().flatten().map(str::to_owned));
            }
            assert_eq!(found, expected.iter().map(|row| text(*row)).collect::<Vec<_>>());
        }
    }
}
