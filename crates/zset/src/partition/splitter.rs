//! Holding rows while they fit the budget, and spilling them by hash when they do not.

use std::mem;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use prodelta_core::{Error, MemoryBudget, Reservation, Result};

use super::scatter::{Digit, Hashes, Scatter};
use crate::memory::{SpillFile, SpilledBatch, compact, retained_bytes};

/// The memory budget for each bucket. With less, spill writes would be too small to be efficient.
const BUCKET_BYTES: usize = 256 << 10;
/// With more buckets, each gets too few rows of a batch.
pub(super) const MAX_BUCKETS: usize = 256;
/// Working memory for each row: its hash, its hash table slot and its row numbers.
const SCRATCH_BYTES_PER_ROW: usize = 48;
/// The overhead of an array beyond its buffers, which matters when batches are tiny.
const ARRAY_BYTES: usize = 256;

/// Shrinks a batch to an equivalent one before it is spilled, such as by cancelling weights.
pub(super) type Reduce = fn(&RecordBatch) -> Result<RecordBatch>;

/// The settings that a splitter shares with those that split its buckets further.
#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub schema: SchemaRef,
    pub key: Vec<usize>,
    pub budget: MemoryBudget,
    /// How many splitters fill that budget side by side.
    pub shards: usize,
    pub max_buckets: usize,
    pub reduce: Option<Reduce>,
}

impl Settings {
    fn limit_bytes(&self) -> usize {
        self.budget.limit_bytes() / self.shards
    }

    /// A *share*: the most memory that one bucket may need, so that four can be processed at once.
    pub(super) fn share_bytes(&self) -> usize {
        self.limit_bytes() / 4
    }

    /// The memory needed to work on rows: themselves, one copy, and scratch space.
    fn cost(&self, bytes: usize, rows: usize) -> usize {
        2 * (bytes + ARRAY_BYTES * self.schema.fields().len()) + SCRATCH_BYTES_PER_ROW * rows
    }

    fn batch_cost(&self, batch: &RecordBatch) -> usize {
        self.cost(retained_bytes(batch), batch.num_rows())
    }

    pub(super) fn stored_cost(&self, batches: &[SpilledBatch]) -> usize {
        batches.iter().map(|stored| self.cost(stored.bytes, stored.rows)).sum()
    }
}

/// A unit of a splitter's output. All rows of one key are in the same piece.
#[derive(Debug)]
pub(super) enum Piece {
    Held(Held),
    /// Needs at most [`Settings::share_bytes`], unless all its keys have the same hash.
    Spilled(Bucket),
}

#[derive(Debug)]
pub(super) struct Held {
    pub batches: Vec<RecordBatch>,
    pub reservation: Reservation,
    /// The first digit in which the hashes of these rows may differ.
    pub digit: Digit,
}

#[derive(Debug, Clone)]
pub(super) struct Bucket {
    pub file: Arc<SpillFile>,
    pub batches: Vec<SpilledBatch>,
    hashes: Hashes,
    /// The first digit in which the hashes of these rows may differ.
    digit: Digit,
}

impl Bucket {
    pub(super) fn read(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.batches.iter().map(|&stored| self.file.read(stored))
    }
}

/// Splits batches by key hash into [`Piece`]s that fit the memory budget.
#[derive(Debug)]
pub(super) struct Splitter {
    pub settings: Arc<Settings>,
    held: Held,
    /// Empty until the first spill.
    buckets: Vec<Bucket>,
    /// Whether a failed spill has dropped rows, which would make any result wrong.
    lost_rows: bool,
}

impl Splitter {
    pub(super) fn new(settings: Settings) -> Self {
        let digit = Digit::first(settings.limit_bytes(), BUCKET_BYTES, settings.max_buckets);
        Self::at(Arc::new(settings), digit)
    }

    fn at(settings: Arc<Settings>, digit: Digit) -> Self {
        let held = Held { batches: Vec::new(), reservation: settings.budget.reserve(0), digit };
        Self { settings, held, buckets: Vec::new(), lost_rows: false }
    }

    /// `batch` must have the schema of the settings.
    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.hold(batch)?;
        let budget = &self.settings.budget;
        if budget.reserved_bytes() > budget.limit_bytes() { self.make_room() } else { Ok(()) }
    }

    /// Like [`Self::push`], even beyond the budget.
    pub(super) fn hold(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let batch = compact(batch)?;
            self.held.reservation.grow(self.settings.batch_cost(&batch));
            self.held.batches.push(batch);
        }
        Ok(())
    }

    pub(super) fn make_room(&mut self) -> Result<()> {
        // If other operators hold the budget, exceed it a little rather than spill tiny batches.
        if self.held.reservation.bytes() <= self.settings.share_bytes() / 2 {
            return Ok(());
        }
        let room = self.held.reservation.bytes().min(self.settings.limit_bytes());
        self.shrink_to(room / 2).inspect_err(|_| self.lost_rows = true)
    }

    /// Reduces the held rows, and spills them unless they then cost at most `bytes`.
    fn shrink_to(&mut self, bytes: usize) -> Result<()> {
        let batches = mem::take(&mut self.held.batches);
        let scatter = Scatter::new(batches, &self.settings.key, self.held.digit)?;
        let (mut remaining, mut cost) = (Vec::new(), 0);
        for (bucket, hashes) in scatter.buckets() {
            let mut rows = scatter.gather(bucket)?;
            if let Some(reduce) = self.settings.reduce {
                rows = reduce(&rows)?;
            }
            if rows.num_rows() > 0 {
                let rows = compact(&rows)?;
                cost += self.settings.batch_cost(&rows);
                remaining.push((bucket, hashes, rows));
            }
            // Spill inside the loop: rows that shared string buffers grow when they are
            // partitioned, so holding all buckets could far exceed the budget.
            if cost > bytes {
                for (bucket, hashes, rows) in remaining.drain(..) {
                    self.spill(bucket, hashes, &rows)?;
                }
            }
        }
        self.held.batches.extend(remaining.into_iter().map(|(.., rows)| rows));
        self.held.reservation = self.settings.budget.reserve(if cost > bytes { 0 } else { cost });
        Ok(())
    }

    fn spill(&mut self, bucket: usize, hashes: Hashes, rows: &RecordBatch) -> Result<()> {
        if self.buckets.is_empty() {
            let file = Arc::new(SpillFile::new(Some(self.settings.schema.clone()))?);
            let digit = self.held.digit.next();
            let empty = Bucket { file, batches: Vec::new(), hashes: Hashes::None, digit };
            self.buckets = vec![empty; self.held.digit.buckets()];
        }
        let bucket = &mut self.buckets[bucket];
        bucket.hashes = bucket.hashes.union(hashes);
        // A batch is read back whole, so write a large bucket in slices of about one share.
        let share = self.settings.share_bytes().max(BUCKET_BYTES / 16);
        let len = rows.num_rows();
        let step = len.div_ceil(self.settings.batch_cost(rows).div_ceil(share));
        for start in (0..len).step_by(step) {
            bucket.batches.push(bucket.file.append(&rows.slice(start, step.min(len - start)))?);
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Pieces {
        Pieces { settings: self.settings.clone(), last: Some(self), buckets: Vec::new() }
    }
}

/// The pieces of a [`Splitter`], none of them empty. Ends after an error.
#[derive(Debug)]
pub(super) struct Pieces {
    pub settings: Arc<Settings>,
    /// A splitter whose input is complete, and whose pieces have not been taken yet.
    last: Option<Splitter>,
    buckets: Vec<Bucket>,
}

impl Pieces {
    fn advance(&mut self) -> Result<Option<Piece>> {
        loop {
            if let Some(mut splitter) = self.last.take() {
                if splitter.lost_rows {
                    return Err(Error::invalid("rows were lost to an earlier error"));
                }
                if !splitter.buckets.is_empty() {
                    splitter.shrink_to(0)?;
                    let used = splitter.buckets.into_iter().filter(|b| !b.batches.is_empty());
                    self.buckets.extend(used);
                } else if !splitter.held.batches.is_empty() {
                    return Ok(Some(Piece::Held(splitter.held)));
                }
            }
            let Some(bucket) = self.buckets.pop() else {
                return Ok(None);
            };
            let fits = self.settings.stored_cost(&bucket.batches) <= self.settings.share_bytes();
            if fits || bucket.hashes != Hashes::Many {
                return Ok(Some(Piece::Spilled(bucket)));
            }
            let mut splitter = Splitter::at(self.settings.clone(), bucket.digit);
            bucket.read().try_for_each(|batch| splitter.push(&batch?))?;
            self.last = Some(splitter);
        }
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().inspect_err(|_| self.buckets.clear()).transpose()
    }
}
