//! A stable sort of any number of rows by keys of any length.
//!
//! Rows that fit in memory are sorted there. Others need the [`Sorter`], which orders by a number.
//! So they wait on disk while their keys are sampled, and each is then given its key's *rank* in
//! the sample. The rows of one rank are few or equal, which leaves only small sorts in memory.

use std::hash::BuildHasher;
use std::mem::{replace, take};
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt64Array};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::UInt64Type;
use arrow::row::Rows;
use foldhash::quality::FixedState;
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::{Reservation, Result, Runtime};
use prodelta_zset::{Sorter, Spill, compact, retained_bytes};

use super::keys::SortKeys;

const MAX_BATCH_ROWS: usize = 8192;
/// What a key costs beyond its bytes, in the order of a sort or in the sample.
const BYTES_PER_ENTRY: usize = 32;
/// The sample may take this part of a budget.
const SAMPLES_PER_BUDGET: usize = 8;
/// A sample of fewer keys is never thinned, or one rank could have most of the rows.
const MIN_SAMPLED: usize = 256;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(super) struct RowSorter {
    keys: SortKeys,
    runtime: Runtime,
    held: Held,
    /// Has all the rows, once they have outgrown memory.
    overflow: Option<(Spill, Sample)>,
}

impl RowSorter {
    pub(super) fn new(keys: SortKeys, runtime: &Runtime) -> Self {
        Self { keys, runtime: runtime.clone(), held: Held::new(runtime), overflow: None }
    }

    /// Adds rows. It may block on a temporary file.
    pub(super) fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        let fits = self.held.push(rows, &self.keys)?;
        let (spill, sample) = match &mut self.overflow {
            Some(overflow) => overflow,
            None if fits => return Ok(()),
            none => none.insert((Spill::new(rows.schema())?, Sample::new(&self.runtime))),
        };
        let held = replace(&mut self.held, Held::new(&self.runtime));
        held.keys.iter().for_each(|keys| sample.add(keys));
        held.batches.iter().try_for_each(|rows| spill.push(rows))
    }

    /// The rows in the order of their keys.
    pub(super) fn finish(self) -> Result<Batches> {
        let Self { keys, runtime, held, overflow } = self;
        let Some((spill, sample)) = overflow else { return Ok(held.sorted(&runtime)) };
        let (sample, mut sorter) = (sample.sorted(), Sorter::new(runtime.budget()));
        for rows in spill.into_reader() {
            let rows = rows?;
            let ranks = sample.ranks(&keys.of(&rows)?);
            sorter.push(&with_columns_appended(&rows, [Arc::new(ranks.clone()) as _])?, ranks)?;
        }
        let mut last = LastRank { rank: 0, rows: Held::new(&runtime) };
        let by_rank = sorter.finish()?.map(Some).chain([None]);
        Ok(Box::new(by_rank.flat_map(move |rows| {
            let complete = match rows {
                Some(rows) => rows.and_then(|rows| last.advance(rows, &keys, &runtime)),
                None => Ok(replace(&mut last.rows, Held::new(&runtime))),
            };
            match complete {
                Ok(held) => held.sorted(&runtime),
                Err(error) => Box::new(std::iter::once(Err(error))),
            }
        })))
    }
}

/// Rows in memory, with their keys.
struct Held {
    batches: Vec<RecordBatch>,
    keys: Vec<Rows>,
    memory: Reservation,
}

impl Held {
    fn new(runtime: &Runtime) -> Self {
        Self { batches: Vec::new(), keys: Vec::new(), memory: runtime.budget().reserve(0) }
    }

    /// Adds `rows`, and returns whether the budget had room for them.
    fn push(&mut self, rows: &RecordBatch, keys: &SortKeys) -> Result<bool> {
        let (rows, keys) = (compact(rows)?, keys.of(rows)?);
        let bytes = retained_bytes(&rows) + keys.size() + BYTES_PER_ENTRY * rows.num_rows();
        let fits = self.memory.try_grow(bytes);
        if !fits {
            self.memory.grow(bytes);
        }
        self.batches.push(rows);
        self.keys.push(keys);
        Ok(fits)
    }

    fn sorted(self, runtime: &Runtime) -> Batches {
        let Self { batches, keys, memory } = self;
        let mut order = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
        for (batch, keys) in (0_u32..).zip(&keys) {
            order.extend(keys.iter().zip(0_u32..).map(|(key, row)| (key.data(), batch, row)));
        }
        order.sort_unstable();
        let order = Vec::from_iter(order.into_iter().map(|(_, batch, row)| (batch, row)));
        let row_bytes = (memory.bytes() / order.len().max(1)).max(1);
        let batch_rows = (runtime.batch_bytes() / row_bytes).clamp(1, MAX_BATCH_ROWS);
        Box::new((0..order.len()).step_by(batch_rows).map(move |start| {
            let _held_until_the_end = &memory;
            let picks = order[start..].iter().take(batch_rows);
            let picks = Vec::from_iter(picks.map(|&(batch, row)| (batch as usize, row as usize)));
            compact(&interleave_record_batch(&Vec::from_iter(&batches), &picks)?)
        }))
    }
}

/// The rows of the highest rank so far, of which more may follow.
struct LastRank {
    rank: u64,
    rows: Held,
}

impl LastRank {
    /// Takes the next `rows`, whose last column is their rank, and gives those that no later row
    /// can precede.
    fn advance(
        &mut self,
        mut rows: RecordBatch,
        keys: &SortKeys,
        runtime: &Runtime,
    ) -> Result<Held> {
        let ranks = rows.remove_column(rows.num_columns() - 1);
        let ranks = ranks.as_primitive::<UInt64Type>().values();
        let rank = ranks.last().copied().unwrap_or(self.rank);
        let are_equal = rank % 2 == 1;
        let cut = if are_equal { ranks.len() } else { ranks.partition_point(|it| *it < rank) };
        let mut complete = Held::new(runtime);
        if are_equal || rank > self.rank {
            std::mem::swap(&mut complete, &mut self.rows);
            complete.push(&rows.slice(0, cut), keys)?;
        }
        self.rank = rank;
        self.rows.push(&rows.slice(cut, ranks.len() - cut), keys)?;
        Ok(complete)
    }
}

/// A uniform sample of keys. A key is in it if its *lot*, the hash of its row number, is at most
/// `highest_lot`. That limit halves whenever the sample grows too large.
struct Sample {
    keys: Vec<(Box<[u8]>, u64)>,
    highest_lot: u64,
    seen: u64,
    max_bytes: usize,
    memory: Reservation,
}

impl Sample {
    fn new(runtime: &Runtime) -> Self {
        let budget = runtime.budget();
        let (max_bytes, memory) = (budget.limit_bytes() / SAMPLES_PER_BUDGET, budget.reserve(0));
        Self { keys: Vec::new(), highest_lot: u64::MAX, seen: 0, max_bytes, memory }
    }

    fn add(&mut self, keys: &Rows) {
        for key in keys {
            let lot = FixedState::default().hash_one(self.seen);
            self.seen += 1;
            if lot <= self.highest_lot {
                self.keys.push((key.data().into(), lot));
                self.memory.grow(key.data().len() + BYTES_PER_ENTRY);
            }
            if self.memory.bytes() > self.max_bytes && self.keys.len() > MIN_SAMPLED {
                self.thin();
            }
        }
    }

    fn thin(&mut self) {
        self.highest_lot /= 2;
        for (key, lot) in take(&mut self.keys) {
            match lot <= self.highest_lot {
                true => self.keys.push((key, lot)),
                false => self.memory.shrink(key.len() + BYTES_PER_ENTRY),
            }
        }
    }

    fn sorted(mut self) -> Self {
        self.keys.sort_unstable();
        self.keys.dedup_by(|a, b| a.0 == b.0);
        self
    }

    /// Each key's rank in the sorted sample: odd if it is a sampled key, and even between two.
    fn ranks(&self, keys: &Rows) -> UInt64Array {
        UInt64Array::from_iter_values(keys.iter().map(|key| {
            match self.keys.binary_search_by(|(sampled, _)| (**sampled).cmp(key.data())) {
                Ok(at) => 2 * at as u64 + 1,
                Err(at) => 2 * at as u64,
            }
        }))
    }
}
