//! Merging sorted runs. Rows at one position keep the order of their runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow::array::{AsArray, RecordBatch};
use arrow::buffer::ScalarBuffer;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::UInt64Type;
use prodelta_core::Result;

use crate::compact;

/// So many rows that follow each other in one run are worth a batch of their own, which is no copy.
pub(super) const MIN_STRETCH_ROWS: usize = 512;

/// Sorted rows, whose last column is their position.
pub(super) type Run = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The next batch of a merge.
pub(super) enum Picks {
    /// Rows of one run, which no row of another comes between.
    Whole(RecordBatch),
    /// Rows to be copied, each as a position in `batches` and a row there.
    Mixed { batches: Vec<RecordBatch>, rows: Vec<(usize, usize)> },
}

impl Picks {
    fn gather(self) -> Result<RecordBatch> {
        match self {
            Self::Whole(batch) => Ok(batch),
            Self::Mixed { batches, rows } => {
                compact(&interleave_record_batch(&Vec::from_iter(&batches), &rows)?)
            }
        }
    }

    pub(super) fn without_positions(self) -> Result<RecordBatch> {
        let mut batch = self.gather()?;
        batch.remove_column(batch.num_columns() - 1);
        Ok(batch)
    }
}

pub(super) fn positions_of(batch: &RecordBatch) -> ScalarBuffer<u64> {
    batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>().values().clone()
}

pub(super) struct Merge {
    runs: Vec<Run>,
    /// Each run's current batch, with its positions alongside.
    batches: Vec<RecordBatch>,
    positions: Vec<ScalarBuffer<u64>>,
    /// Each run's next row, as (position, run, row).
    next: BinaryHeap<Reverse<(u64, usize, usize)>>,
    batch_rows: usize,
}

impl Merge {
    pub(super) fn of(runs: impl IntoIterator<Item = Run>, batch_rows: usize) -> Result<Self> {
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
        Ok(merge)
    }

    pub(super) fn into_run(self) -> Run {
        Box::new(self.map(|picks| picks?.gather()))
    }

    fn next_picks(&mut self) -> Result<Option<Picks>> {
        let Some(Reverse((position, run, row))) = self.next.pop() else { return Ok(None) };
        let (rest, rival) = (&self.positions[run][row..], self.next.peek());
        let leading = rest.partition_point(|&at| rival.is_none_or(|it| (at, run, 0) < it.0));
        let (picks, drained) = if leading >= rest.len().min(MIN_STRETCH_ROWS) {
            self.next.extend(rest.get(leading).map(|&at| Reverse((at, run, row + leading))));
            (
                Picks::Whole(self.batches[run].slice(row, leading)),
                (leading == rest.len()).then_some(run),
            )
        } else {
            self.next.push(Reverse((position, run, row)));
            self.mixed()
        };
        if let Some(run) = drained
            && let Some(batch) = self.runs[run].next().transpose()?
        {
            self.positions[run] = positions_of(&batch);
            self.batches[run] = batch;
            self.next.push(Reverse((self.positions[run][0], run, 0)));
        }
        Ok(Some(picks))
    }

    /// Picks row by row. It ends early where a run's batch does, and then also returns that run.
    fn mixed(&mut self) -> (Picks, Option<usize>) {
        let (mut rows, mut drained) = (Vec::new(), None);
        while rows.len() < self.batch_rows && drained.is_none() {
            let Some(mut lowest) = self.next.peek_mut() else { break };
            let Reverse((_, run, row)) = *lowest;
            rows.push((run, row));
            match self.positions[run].get(row + 1) {
                Some(position) => *lowest = Reverse((*position, run, row + 1)),
                None => drained = Some(PeekMut::pop(lowest).0.1),
            }
        }
        (Picks::Mixed { batches: self.batches.clone(), rows }, drained)
    }
}

impl Iterator for Merge {
    type Item = Result<Picks>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_picks().transpose()
    }
}
