//! Cancelling equal rows between an old batch and a new one.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use prodelta_core::Result;
use prodelta_zset::{compact, equal_rows, hash_rows};

/// One row in this many is a starting point for finding runs. Shorter runs are not worth a
/// comparison call for each column.
const SPACING: u64 = 32;

/// A batch, and which of its rows have not cancelled yet.
pub(super) struct Window {
    rows: RecordBatch,
    /// From the first row's position in its file to after the last's.
    pub(super) positions: Range<u64>,
    /// The hash of each row's identity. Empty until [`Self::prepare`].
    hashes: Vec<u64>,
    /// The sampled rows, by hash.
    samples: HashMap<u64, usize, foldhash::fast::FixedState>,
    /// The rows that have been compared, whether or not they were equal.
    visited: Vec<bool>,
    /// Set for each row that has not cancelled.
    remaining: BooleanBufferBuilder,
}

impl Window {
    /// `rows` must not be empty, and has their positions as its last column.
    pub(super) fn new(mut rows: RecordBatch) -> Self {
        let (count, positions) = (rows.num_rows(), rows.remove_column(rows.num_columns() - 1));
        let at = |row| positions.as_primitive::<Int64Type>().value(row).cast_unsigned();
        let mut remaining = BooleanBufferBuilder::new(count);
        remaining.append_n(count, true);
        let (hashes, samples) = Default::default();
        Self {
            rows,
            positions: at(0)..at(count - 1) + 1,
            hashes,
            samples,
            visited: vec![false; count],
            remaining,
        }
    }

    /// Hashes and samples the rows. Both windows need this before [`Self::cancel_with`].
    pub(super) fn prepare(&mut self, identity: &[usize]) -> Result<()> {
        if self.hashes.is_empty() {
            self.hashes = hash_rows(self.rows.project(identity)?.columns(), self.rows.num_rows())?;
            let rows = self.hashes.iter().copied().zip(0..);
            self.samples.reserve(self.hashes.len() / SPACING as usize);
            self.samples.extend(rows.filter(|(hash, _)| hash.is_multiple_of(SPACING)));
        }
        Ok(())
    }

    /// Extends each sampled row that both windows have into a run of equal identities, and cancels
    /// the rows of the run whose values are equal too.
    pub(super) fn cancel_with(&mut self, other: &mut Self) -> Result<()> {
        let shared = self.samples.iter().filter(|(_, ours)| !self.visited[**ours]);
        let shared = shared.filter_map(|(hash, &ours)| Some((ours, *other.samples.get(hash)?)));
        for (ours, theirs) in shared.collect::<Vec<_>>() {
            let agree = |a: usize, b: usize| {
                self.hashes[a] == other.hashes[b] && !self.visited[a] && !other.visited[b]
            };
            let reach = (self.hashes.len() - ours).min(other.hashes.len() - theirs);
            let ahead = (0..reach).take_while(|step| agree(ours + step, theirs + step)).count();
            if ahead == 0 {
                continue;
            }
            let back = (1..=ours.min(theirs)).take_while(|step| agree(ours - step, theirs - step));
            let back = back.count();
            let (ours, theirs, len) = (ours - back, theirs - back, back + ahead);
            let equal = equal_rows(&self.columns(ours, len), &other.columns(theirs, len), len)?;
            for (window, start) in [(&mut *self, ours), (&mut *other, theirs)] {
                window.visited[start..start + len].fill(true);
                let bits = window.remaining.as_slice_mut();
                let (source, offset) = (equal.values(), equal.offset());
                arrow::util::bit_util::apply_bitwise_binary_op(
                    bits,
                    start,
                    source,
                    offset,
                    len,
                    |remaining, equal| remaining & !equal,
                );
            }
        }
        Ok(())
    }

    fn columns(&self, start: usize, len: usize) -> Vec<ArrayRef> {
        self.rows.columns().iter().map(|column| column.slice(start, len)).collect()
    }

    /// The rows that did not cancel, if any. They are copied, so that the batch's buffers can be
    /// freed.
    pub(super) fn into_rest(mut self) -> Result<Option<RecordBatch>> {
        let remaining = self.remaining.finish();
        if remaining.count_set_bits() == 0 {
            return Ok(None);
        }
        compact(&filter_record_batch(&self.rows, &BooleanArray::from(remaining))?).map(Some)
    }
}
