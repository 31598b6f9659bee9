//! Regrouping more rows than fit in memory by key.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use prodelta_core::{MemoryBudget, Reservation, Result};

use super::splitter::{Bucket, MAX_BUCKETS, Piece, Pieces, Settings, Splitter};
use crate::batch::{check_key, conform};

/// Regroups rows into partitions that fit the budget, with all rows of one key in one partition.
///
/// While everything fits there is one partition, and the disk is not touched. A partition may hold
/// many keys, in any order; the rows of one key stay in the order in which they were pushed. A key
/// is never split, even if it alone exceeds the budget.
#[derive(Debug)]
pub struct Partitioner(pub(super) Splitter);

impl Partitioner {
    /// A partitioner for batches of `schema`.
    pub fn new(schema: SchemaRef, key_columns: Vec<usize>, budget: MemoryBudget) -> Result<Self> {
        Self::one_of(1, schema, key_columns, budget)
    }

    /// One of so many `shards` that fill `budget` together.
    pub(super) fn one_of(
        shards: usize,
        schema: SchemaRef,
        key_columns: Vec<usize>,
        budget: MemoryBudget,
    ) -> Result<Self> {
        check_key(&schema, &key_columns)?;
        let (key, max_buckets) = (key_columns, MAX_BUCKETS / shards);
        Ok(Self(Splitter::new(Settings { schema, key, budget, shards, max_buckets, reduce: None })))
    }

    /// Adds rows.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.0.push(&conform(&batch, &self.0.settings.schema)?)
    }

    /// The partitions, none of them empty.
    pub fn finish(self) -> Partitions {
        Partitions { pieces: self.0.finish(), cuts_keys: false, unread: None, reservation: None }
    }

    /// Like [`Self::finish`], but a key too large for the budget comes as several consecutive
    /// partitions. It is for callers that do not need all rows of a key at once.
    pub fn finish_cutting_large_keys(self) -> Partitions {
        Partitions { cuts_keys: true, ..self.finish() }
    }
}

/// The result of a [`Partitioner`]. A partition counts against the budget until the next is read.
#[derive(Debug)]
pub struct Partitions {
    pieces: Pieces,
    cuts_keys: bool,
    /// The rest of a key that is too large for the budget.
    unread: Option<Bucket>,
    reservation: Option<Reservation>,
}

impl Partitions {
    /// Reads `bucket`, or as much of it as the budget allows if keys may be cut.
    fn read(&mut self, mut bucket: Bucket) -> Result<Vec<RecordBatch>> {
        let settings = &self.pieces.settings;
        let mut reservation = settings.budget.reserve(0);
        let mut batches = Vec::new();
        for &stored in &bucket.batches {
            let cost = settings.stored_cost(&[stored]);
            let is_full = reservation.bytes() + cost > settings.budget.limit_bytes();
            if self.cuts_keys && is_full && !batches.is_empty() {
                break;
            }
            reservation.grow(cost);
            batches.push(bucket.file.read(stored)?);
        }
        bucket.batches.drain(..batches.len());
        self.unread = Some(bucket).filter(|bucket| !bucket.batches.is_empty());
        self.reservation = Some(reservation);
        Ok(batches)
    }
}

impl Iterator for Partitions {
    type Item = Result<Vec<RecordBatch>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reservation = None;
        if let Some(bucket) = self.unread.take() {
            return Some(self.read(bucket));
        }
        Some(self.pieces.next()?.and_then(|piece| match piece {
            Piece::Held(held) => {
                self.reservation = Some(held.reservation);
                Ok(held.batches)
            }
            Piece::Spilled(bucket) => self.read(bucket),
        }))
    }
}
