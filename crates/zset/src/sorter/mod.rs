//! The external sort: sorted runs go to disk, and are merged.

mod merge;
mod store;

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{concat, take};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::tasks::{TryStream, pump};
use prodelta_core::{MemoryBudget, Reservation, Result, Runtime};

use self::merge::{MIN_STRETCH_ROWS, Merge, Picks, Run, positions_of};
use self::store::{held, spilled};
use crate::memory::compact_array;
use crate::{compact, retained_bytes};

/// This many runs of one level are merged into one run of the next.
const FAN_IN: usize = 64;
/// The last merge holds a batch of each run, and may have runs of two levels.
const BATCHES_PER_BUDGET: usize = 2 * FAN_IN;
const MAX_BATCH_ROWS: usize = 4096;
/// Sorted runs stay in memory while the budget is this many times what is held. Large input goes
/// to disk either way, and the rest of the budget would spare it little.
const BUDGET_PER_HELD: usize = 6;
/// A row's entry in the order while a run is sorted.
const SORT_BYTES_PER_ROW: usize = 16;

/// Sorts any number of rows by a position that the caller gives each, within a memory budget.
pub struct Sorter {
    unsorted: Unsorted,
    runs: Runs,
}

/// Rows that will make one run.
struct Unsorted {
    budget: MemoryBudget,
    batches: Vec<RecordBatch>,
    memory: Reservation,
}

/// Oldest first, each with its level: how often its rows have been merged.
struct Runs {
    runs: Vec<(usize, Run)>,
    batch_rows: usize,
}

impl Sorter {
    /// A sorter without rows.
    pub fn new(budget: MemoryBudget) -> Self {
        Self { unsorted: Unsorted::new(budget), runs: Runs::new() }
    }

    /// Adds `rows`, with a position for each.
    pub fn push(&mut self, rows: &RecordBatch, positions: UInt64Array) -> Result<()> {
        // Sorting holds a column twice, and that may be nearly all.
        let max_bytes = self.unsorted.budget.limit_bytes() / 2;
        match self.unsorted.push(positioned(rows, positions)?, max_bytes) {
            Some(full) => self.runs.push(full.sort(true)?),
            None => Ok(()),
        }
    }

    /// The rows in the order of their positions, in columns without names. Rows at one position
    /// keep the order in which they came.
    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        // On disk, the last run leaves the budget to the merge and to its consumer.
        let last = self.unsorted.sort(!self.runs.runs.is_empty())?;
        self.runs.push(last)?;
        Ok(self.runs.merged()?.map(|picks| picks?.without_positions()))
    }

    /// Like [`Self::finish`] after pushing all of `rows`, on the threads of `runtime`. `place` gives
    /// a batch's positions. Runs have at most `run_bytes`: large ones are fewer to merge, and small ones
    /// stay in the caches while their rows are gathered. `finish` gets each sorted batch, on the thread
    /// that gathered it.
    pub async fn sort<T: Send + 'static>(
        runtime: &Runtime,
        rows: TryStream<RecordBatch>,
        run_bytes: usize,
        place: impl Fn(&RecordBatch) -> Result<UInt64Array> + Send + Sync + 'static,
        finish: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
    ) -> Result<TryStream<T>> {
        let budget = runtime.budget();
        // A run fills while each thread sorts one, and one more waits for a thread.
        let max_bytes = (budget.limit_bytes() / (runtime.threads() + 2)).min(run_bytes);
        let rows = runtime.map(rows, move |rows| positioned(&rows, place(&rows)?));
        let next = move |(mut rows, unsorted): (TryStream<RecordBatch>, Option<Unsorted>)| async move {
            let Some(mut unsorted) = unsorted else { return Ok(None) };
            while let Some(batch) = rows.try_next().await? {
                if let Some(full) = unsorted.push(batch, max_bytes) {
                    return Ok(Some((full, (rows, Some(unsorted)))));
                }
            }
            Ok(Some((unsorted, (rows, None))))
        };
        let unsorted = stream::try_unfold((rows, Some(Unsorted::new(budget))), next);
        let (mut sorted, mut runs) = (runtime.map(unsorted, |rows| rows.sort(true)), Runs::new());
        while let Some(run) = sorted.try_next().await? {
            runs = runtime.compute(move || runs.push(run).map(|()| runs)).await?;
        }
        let picks = runtime.compute(|| runs.merged()).await?;
        Ok(runtime
            .map(pump(picks, runtime.threads()), move |picks: Picks| {
                finish(picks.without_positions()?)
            })
            .boxed())
    }
}

fn positioned(rows: &RecordBatch, positions: UInt64Array) -> Result<RecordBatch> {
    compact(&with_columns_appended(rows, [Arc::new(positions) as _])?)
}

impl Unsorted {
    fn new(budget: MemoryBudget) -> Self {
        Self { memory: budget.reserve(0), batches: Vec::new(), budget }
    }

    /// Adds `batch`, and hands over all the rows if they then take `max_bytes`.
    fn push(&mut self, batch: RecordBatch, max_bytes: usize) -> Option<Self> {
        self.memory.grow(retained_bytes(&batch) + batch.num_rows() * SORT_BYTES_PER_ROW);
        self.batches.push(batch);
        let is_full = self.memory.bytes() >= max_bytes;
        is_full.then(|| std::mem::replace(self, Self::new(self.budget.clone())))
    }

    /// The rows as a run, and the rows that suit one of its batches. Unless it `may_spill`, it stays
    /// in memory.
    fn sort(self, may_spill: bool) -> Result<(Run, usize)> {
        let Self { budget, batches, memory } = self;
        let stays = !may_spill || budget.reserved_bytes() <= budget.limit_bytes() / BUDGET_PER_HELD;
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let row_bytes = memory.bytes() / rows.max(1);
        let fitting = budget.limit_bytes() / BATCHES_PER_BUDGET / row_bytes.max(1);
        let batch_rows = fitting.clamp(1, MAX_BATCH_ROWS);
        let fits = batches.iter().all(|batch| batch.num_rows() <= fitting);
        let sorted: Run =
            match ascending_stretches(&batches, rows / MIN_STRETCH_ROWS).filter(|_| fits) {
                Some(stretches) => Merge::of(stretches, batch_rows)?.into_run(),
                None => {
                    let order = order_of(&batches);
                    Box::new(reordered(batches, &order, batch_rows)?.into_iter().map(Ok))
                }
            };
        Ok((if stays { held(sorted, memory)? } else { spilled(sorted)? }, batch_rows))
    }
}

/// `batches` cut wherever a position is below the one before, unless that gives more than `most`.
/// Tables are often written in long sorted stretches, which cost less to merge than to sort.
fn ascending_stretches(batches: &[RecordBatch], most: usize) -> Option<Vec<Run>> {
    let mut stretches = Vec::<Run>::new();
    for batch in batches {
        let mut start = 0;
        for stretch in positions_of(batch).chunk_by(|position, next| position <= next) {
            if stretches.len() == most {
                return None;
            }
            stretches.push(Box::new(std::iter::once(Ok(batch.slice(start, stretch.len())))));
            start += stretch.len();
        }
    }
    Some(stretches)
}

/// The row numbers, sorted by the rows' positions.
fn order_of(batches: &[RecordBatch]) -> UInt64Array {
    let positions = Vec::from_iter(batches.iter().map(positions_of));
    let entries = positions.iter().flatten().zip(0_u64..);
    let mut order =
        Vec::from_iter(entries.map(|(&at, row)| u128::from(at) << 64 | u128::from(row)));
    order.sort_unstable();
    UInt64Array::from_iter_values(order.into_iter().map(|entry| entry as u64))
}

/// The rows of `batches` in `order`. One column is done after another, as all of it then stays in
/// the cache, and only one is ever held twice.
fn reordered(
    batches: Vec<RecordBatch>,
    order: &UInt64Array,
    batch_rows: usize,
) -> Result<Vec<RecordBatch>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(batches) };
    let mut inputs =
        Vec::from_iter(batches.into_iter().map(|batch| batch.into_parts().1.into_iter()));
    let mut outputs = vec![Vec::new(); order.len().div_ceil(batch_rows)];
    for _ in schema.fields() {
        let parts = Vec::from_iter(inputs.iter_mut().filter_map(Iterator::next));
        let whole = concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?;
        drop(parts);
        for (start, columns) in (0..).step_by(batch_rows).zip(&mut outputs) {
            let rows = order.slice(start, batch_rows.min(order.len() - start));
            columns.push(compact_array(&take(&whole, &rows, None)?)?);
        }
    }
    outputs.into_iter().map(|columns| Ok(RecordBatch::try_new(schema.clone(), columns)?)).collect()
}

impl Runs {
    fn new() -> Self {
        Self { runs: Vec::new(), batch_rows: MAX_BATCH_ROWS }
    }

    fn push(&mut self, (mut run, batch_rows): (Run, usize)) -> Result<()> {
        self.batch_rows = self.batch_rows.min(batch_rows);
        for level in 0.. {
            self.runs.push((level, run));
            let first = self.runs.partition_point(|(other, _)| *other > level);
            if self.runs.len() - first < FAN_IN {
                break;
            }
            let merge = Merge::of(self.runs.drain(first..).map(|(_, run)| run), self.batch_rows)?;
            run = spilled(merge.into_run())?;
        }
        Ok(())
    }

    fn merged(self) -> Result<Merge> {
        Merge::of(self.runs.into_iter().map(|(_, run)| run), self.batch_rows)
    }
}

impl fmt::Debug for Sorter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sorter").field("runs", &self.runs.runs.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, StringViewArray};
    use arrow::datatypes::UInt64Type;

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

    #[test]
    fn stretches_that_overlap_and_tie_keep_the_order_stable() {
        let starts = [3000, 0, 1000, 900, 3000, 9000];
        let position = |row: u64| starts[(row / 3000) as usize] + row % 3000 / 3;
        let mut expected: Vec<u64> = (0..18_000).collect();
        expected.sort_by_key(|row| position(*row));
        let mut sorter = Sorter::new(MemoryBudget::new(usize::MAX));
        for rows in (0..9).map(|batch| batch * 2000..batch * 2000 + 2000) {
            let numbers = Arc::new(UInt64Array::from_iter_values(rows.clone()));
            let batch = RecordBatch::try_from_iter([("n", numbers as _)]).unwrap();
            sorter.push(&batch, rows.map(position).collect()).unwrap();
        }
        let sorted = sorter.finish().unwrap().flat_map(|it| positions_of(&it.unwrap()).to_vec());
        assert_eq!(Vec::from_iter(sorted), expected);
    }

    #[tokio::test]
    async fn runs_that_threads_sort_keep_the_order_stable() {
        let place = |rows: &RecordBatch| {
            Ok(rows.column(0).as_primitive::<UInt64Type>().unary(|n| n * 7919 % 101))
        };
        let mut expected: Vec<u64> = (0..1500).collect();
        expected.sort_by_key(|row| row * 7919 % 101);
        for memory_limit in [1 << 30, 30_000, 1] {
            let batch = |at: u64| {
                let numbers = Arc::new(UInt64Array::from_iter_values(at * 10..at * 10 + 10));
                Ok(RecordBatch::try_from_iter([("n", numbers as _)])?)
            };
            let runtime = Runtime::new().with_threads(3).with_memory_limit(memory_limit);
            let sorted = Sorter::sort(
                &runtime,
                stream::iter(0..150).map(batch).boxed(),
                usize::MAX,
                place,
                Ok,
            )
            .await;
            let sorted: Vec<_> = sorted.unwrap().try_collect().await.unwrap();
            let numbers = sorted
                .iter()
                .flat_map(|it| it.column(0).as_primitive::<UInt64Type>().values().to_vec());
            assert_eq!(Vec::from_iter(numbers), expected);
        }
    }
}
