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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    /// Rows with these IDs, whose value is 1 in those `changed` and 0 in the others.
    fn window(ids: Range<i64>, changed: &[i64]) -> Window {
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let values = ids.clone().map(|id| changed.contains(&id).into()).collect();
        let ids = column(ids.collect());
        let columns = [("id", ids.clone()), ("value", column(values)), ("position", ids)];
        let mut window = Window::new(RecordBatch::try_from_iter(columns).unwrap());
        window.prepare(&[0]).unwrap();
        window
    }

    fn remaining_ids(window: Window) -> Vec<i64> {
        let Some(rows) = window.into_rest().unwrap() else { return Vec::new() };
        rows.column(0).as_primitive::<Int64Type>().values().to_vec()
    }

    #[test]
    fn only_rows_that_are_equal_on_both_sides_cancel() {
        let cases = [
            (0..1000, vec![], vec![], vec![]),
            (0..1000, vec![0, 500, 999], vec![0, 500, 999], vec![0, 500, 999]),
            (2..1001, vec![7], vec![0, 1, 7], vec![7, 1000]),
        ];
        for (new_ids, changed, old_left, new_left) in cases {
            let (mut old, mut new) = (window(0..1000, &[]), window(new_ids, &changed));
            new.cancel_with(&mut old).unwrap();
            assert_eq!((remaining_ids(old), remaining_ids(new)), (old_left, new_left));
        }
    }

    #[test]
    fn a_row_cancels_only_once() {
        let [mut new, mut first, mut second] = [(); 3].map(|()| window(0..1000, &[]));
        new.cancel_with(&mut first).unwrap();
        new.cancel_with(&mut second).unwrap();
        assert_eq!([new, first, second].map(|it| remaining_ids(it).len()), [0, 0, 1000]);
    }
}
