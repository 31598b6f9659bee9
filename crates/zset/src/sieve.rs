//! Finding which rows of two sides have no equal on the other, whatever their order.
//!
//! Unlike a [`Consolidator`](crate::Consolidator), a sieve never gives rows back. It can so keep
//! each as a few dense bytes, which are far cheaper to move and to compare than columns are. A hash
//! only brings rows together: two cancel if all their bytes are equal.

use std::hash::BuildHasher;
use std::mem::{replace, take};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::ArrayRef;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prodelta_core::{MemoryBudget, Reservation, Result};

use crate::compare::for_each_encoded;
use crate::memory::{SpillFile, SpilledBytes};

/// A bucket of this size is matched within a core's cache.
const BUCKET_BYTES: usize = 2 << 20;
const MAX_BUCKETS: usize = 4096;
/// The unit in which a bucket grows and spills.
const MIN_SEGMENT_BYTES: usize = 8 << 10;
const MAX_SEGMENT_BYTES: usize = 64 << 10;
/// Only one thread at a time can use a file.
const SPILL_FILES: usize = 8;
/// A record has the row's ID, its hash and its length, and then the row.
const HEADER_BYTES: usize = 16;
const LENGTH_BITS: u32 = 40;

/// Rows that are pushed from any number of threads, and then drained a bucket at a time.
#[derive(Debug)]
pub struct Sieve {
    buckets: Vec<Mutex<Bucket>>,
    segment_bytes: usize,
    /// Rows with a lower ID are of one side, and all others of the other.
    border: u64,
    /// The rows of a larger bucket are not matched.
    max_bucket_bytes: usize,
    files: [OnceLock<Result<SpillFile>>; SPILL_FILES],
}

#[derive(Debug)]
struct Bucket {
    open: Vec<u8>,
    held: Vec<Vec<u8>>,
    spilled: Vec<SpilledBytes>,
    bytes: usize,
    memory: Reservation,
}

#[derive(Clone, Copy)]
struct Record<'a> {
    id: u64,
    hash: u64,
    row: &'a [u8],
}

impl Sieve {
    /// A sieve for rows of about `bytes` in all, which `threads` will drain. `None` if the budget
    /// is too small for that.
    pub fn new(bytes: usize, border: u64, threads: usize, budget: &MemoryBudget) -> Option<Self> {
        // A quarter of the budget goes to the open segments, and as much to the matching.
        let quarter = budget.limit_bytes() / 4;
        let count =
            (bytes / BUCKET_BYTES).max(threads).min(MAX_BUCKETS).min(quarter / MIN_SEGMENT_BYTES);
        let segment_bytes = quarter.checked_div(count)?.min(MAX_SEGMENT_BYTES);
        let bucket = |_| {
            let (open, held, spilled) = Default::default();
            Mutex::new(Bucket {
                open,
                held,
                spilled,
                bytes: 0,
                memory: budget.reserve(segment_bytes),
            })
        };
        let max_bucket_bytes = quarter / threads;
        (bytes / count <= max_bucket_bytes / 2).then(|| Self {
            buckets: (0..count).map(bucket).collect(),
            segment_bytes,
            border,
            max_bucket_bytes,
            files: Default::default(),
        })
    }

    /// Adds the rows of `columns`, which have these `ids`. All columns pushed must have equal types.
    pub fn push(&self, columns: &[ArrayRef], ids: &[u64]) -> Result<()> {
        // The rows of one bucket are chained, so that it is locked only once.
        let (mut rows, mut lasts) = (Vec::with_capacity(ids.len()), vec![None; self.buckets.len()]);
        let mut encoded = Vec::new();
        for_each_encoded(columns, ids.len(), |bytes| {
            let (row, start) = (rows.len(), encoded.len());
            if row == 0 {
                encoded.reserve((2 * (HEADER_BYTES + bytes.len()) * ids.len()).min(BUCKET_BYTES));
            }
            let hash = FixedState::default().hash_one(bytes);
            encoded.extend_from_slice(&ids[row].to_le_bytes());
            encoded.extend_from_slice(&(hash << LENGTH_BITS | bytes.len() as u64).to_le_bytes());
            encoded.extend_from_slice(bytes);
            let bucket = ((hash >> 32) * self.buckets.len() as u64) >> 32;
            rows.push((start..encoded.len(), lasts[bucket as usize].replace(row)));
        })?;
        for (number, mut next) in lasts.into_iter().enumerate().filter(|(_, last)| last.is_some()) {
            let mut bucket = self.bucket(number);
            while let Some((place, previous)) = next.map(|row| rows[row].clone()) {
                if bucket.open.len() + place.len() > bucket.open.capacity() {
                    self.start_segment(number, &mut bucket)?;
                }
                bucket.bytes += place.len();
                bucket.open.extend_from_slice(&encoded[place]);
                next = previous;
            }
        }
        Ok(())
    }

    fn start_segment(&self, number: usize, bucket: &mut Bucket) -> Result<()> {
        if bucket.open.is_empty() || bucket.memory.try_grow(bucket.open.capacity()) {
            let full = replace(&mut bucket.open, Vec::with_capacity(self.segment_bytes));
            bucket.held.push(full);
            return Ok(());
        }
        bucket.spilled.push(self.file(number)?.append_bytes(&bucket.open)?);
        bucket.open.clear();
        bucket.open.shrink_to(self.segment_bytes);
        Ok(())
    }

    /// How many buckets there are to [drain](Self::drain).
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    /// Calls `keep` with the IDs of the rows in one bucket that have not cancelled. A row cancels
    /// at most once, and a few that could have may be left.
    pub fn drain(&self, number: usize, mut keep: impl FnMut(&[u64])) -> Result<()> {
        let mut bucket = self.bucket(number);
        let (mut held, spilled) = (take(&mut bucket.held), take(&mut bucket.spilled));
        held.push(take(&mut bucket.open));
        let read = spilled.into_iter().map(|place| self.file(number)?.read_bytes(place));
        let mut segments = held.into_iter().map(Ok).chain(read);
        if bucket.bytes > self.max_bucket_bytes {
            segments.try_for_each(|bytes| {
                bytes.map(|it| keep(&Vec::from_iter(records(&it).map(|it| it.id))))
            })?;
        } else {
            let segments = segments.collect::<Result<Vec<_>>>()?;
            keep(&self.unmatched(&Vec::from_iter(segments.iter().flat_map(|it| records(it)))));
        }
        bucket.memory.shrink(usize::MAX);
        Ok(())
    }

    fn unmatched(&self, records: &[Record<'_>]) -> Vec<u64> {
        // Equal rows that wait for a partner are all of one side. The table has the last of them.
        let (mut waiting, mut before) =
            (HashTable::with_capacity(records.len()), vec![None; records.len()]);
        let hash_of = |index: &u32| records[*index as usize].hash;
        for (index, record) in (0_u32..).zip(records) {
            let is_equal = |other: &u32| {
                hash_of(other) == record.hash && records[*other as usize].row == record.row
            };
            match waiting.entry(record.hash, is_equal, hash_of) {
                Entry::Vacant(slot) => _ = slot.insert(index),
                Entry::Occupied(mut slot) => {
                    let last = *slot.get() as usize;
                    match before[last] {
                        _ if (records[last].id < self.border) == (record.id < self.border) => {
                            before[index as usize] = Some(replace(slot.get_mut(), index));
                        }
                        Some(earlier) => *slot.get_mut() = earlier,
                        None => _ = slot.remove(),
                    }
                }
            }
        }
        let chain = |last: u32| std::iter::successors(Some(last), |index| before[*index as usize]);
        waiting.into_iter().flat_map(chain).map(|index| records[index as usize].id).collect()
    }

    fn file(&self, bucket: usize) -> Result<&SpillFile> {
        let file = self.files[bucket % SPILL_FILES].get_or_init(|| SpillFile::new(None));
        file.as_ref().map_err(Clone::clone)
    }

    fn bucket(&self, number: usize) -> MutexGuard<'_, Bucket> {
        self.buckets[number].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn records(mut segment: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let (id, rest) = segment.split_first_chunk()?;
        let (mixed, rest) = rest.split_first_chunk()?;
        let (id, mixed) = (u64::from_le_bytes(*id), u64::from_le_bytes(*mixed));
        let row;
        (row, segment) = rest.split_at((mixed & ((1 << LENGTH_BITS) - 1)) as usize);
        // A hash table takes bits from both ends.
        let hash = mixed >> LENGTH_BITS;
        Some(Record { id, hash: hash << LENGTH_BITS | hash, row })
    })
}
