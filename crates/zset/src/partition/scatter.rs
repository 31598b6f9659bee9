//! Partitioning in-memory rows into buckets by the hash of their key.

use std::hash::BuildHasher;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use foldhash::quality::FixedState;
use prodelta_core::Result;

use crate::batch::{key_columns, take_rows};
use crate::compare::hash_rows;
use crate::{Bucketed, counting_sort};

/// The bits of a hash that choose the bucket, like a digit in a radix sort.
#[derive(Debug, Clone, Copy)]
pub(super) struct Digit {
    shift: u32,
    bits: u32,
}

impl Digit {
    /// The first digit, for about `bytes / bucket_bytes` buckets: a power of two from 4 to `most`.
    pub(super) fn first(bytes: usize, bucket_bytes: usize, most: usize) -> Self {
        Self { shift: 0, bits: (bytes / bucket_bytes).min(most).max(4).ilog2() }
    }

    /// The next bits, which split one bucket further. Different hashes differ in some digit.
    pub(super) fn next(self) -> Self {
        Self { shift: self.shift + self.bits, ..self }
    }

    /// A digit that starts at the same bit, but is as wide as `other`.
    pub(super) fn sized_like(self, other: Self) -> Self {
        Self { bits: other.bits, ..self }
    }

    pub(super) fn buckets(self) -> usize {
        1 << self.bits
    }

    fn of(self, hash: u64) -> usize {
        hash.rotate_right(self.shift) as usize & (self.buckets() - 1)
    }
}

/// How many different hashes a bucket has seen. With only one, no digit can split it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Hashes {
    #[default]
    None,
    One(u64),
    Many,
}

impl Hashes {
    pub(super) fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, any) | (any, Self::None) => any,
            _ if self == other => self,
            _ => Self::Many,
        }
    }
}

/// Rows that have been assigned to buckets. Within a bucket they keep their order.
#[derive(Debug)]
pub(super) struct Scatter {
    /// Each batch is sorted by bucket, so that gathering reads runs rather than single rows.
    batches: Vec<RecordBatch>,
    /// For each batch, where each bucket starts and the last one ends.
    bounds: Vec<Vec<u32>>,
    hashes: Vec<Hashes>,
}

impl Scatter {
    pub(super) fn new(batches: Vec<RecordBatch>, key: &[usize], digit: Digit) -> Result<Self> {
        let hashes = vec![Hashes::None; digit.buckets()];
        let mut scatter = Self { batches: Vec::new(), bounds: Vec::new(), hashes };
        batches.into_iter().try_for_each(|batch| scatter.add(&batch, key, digit))?;
        Ok(scatter)
    }

    fn add(&mut self, batch: &RecordBatch, key: &[usize], digit: Digit) -> Result<()> {
        let hashes = hash_rows(&key_columns(batch, key)?, batch.num_rows())?;
        let bucket_of = Vec::from_iter(hashes.into_iter().map(|hash| {
            // Rehash. Otherwise a bucket's rows would share bits of the hash that hash tables use
            // later, and crowd into the same slots.
            let hash = FixedState::default().hash_one(hash);
            let bucket = digit.of(hash);
            self.hashes[bucket] = self.hashes[bucket].union(Hashes::One(hash));
            bucket as u32
        }));
        let Bucketed { rows, starts } = counting_sort(&bucket_of, digit.buckets());
        self.batches.push(take_rows(batch, rows)?);
        self.bounds.push(starts);
        Ok(())
    }

    /// The buckets that have rows.
    pub(super) fn buckets(&self) -> impl Iterator<Item = (usize, Hashes)> {
        self.hashes.iter().copied().enumerate().filter(|&(_, hashes)| hashes != Hashes::None)
    }

    /// The rows of one of the [`Self::buckets`].
    pub(super) fn gather(&self, bucket: usize) -> Result<RecordBatch> {
        let (mut sources, mut rows) = (Vec::new(), Vec::new());
        for (batch, bounds) in self.batches.iter().zip(&self.bounds) {
            let run = bounds[bucket]..bounds[bucket + 1];
            if !run.is_empty() {
                rows.extend(run.map(|row| (sources.len(), row as usize)));
                sources.push(batch);
            }
        }
        Ok(interleave_record_batch(&sources, &rows)?)
    }
}
