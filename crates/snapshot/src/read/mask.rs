//! Which rows of a row group are still wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;

/// Positions in a file that are either the only ones wanted, or the only ones not wanted.
#[derive(Debug)]
pub(super) struct ListedRows {
    pub(super) positions: Arc<RoaringTreemap>,
    pub(super) wanted: bool,
}

impl ListedRows {
    pub(super) fn count_wanted(&self, span: &Range<u64>) -> u64 {
        let before = |end: u64| end.checked_sub(1).map_or(0, |last| self.positions.rank(last));
        let listed = before(span.end) - before(span.start);
        if self.wanted { listed } else { span.end - span.start - listed }
    }

    /// A bit for each position in `span`.
    pub(super) fn mask(&self, span: &Range<u64>) -> BooleanBuffer {
        let rows = (span.end - span.start) as usize;
        let mut mask = BooleanBufferBuilder::new(rows);
        mask.append_n(rows, !self.wanted);
        let mut positions = self.positions.iter();
        positions.advance_to(span.start);
        for position in positions.take_while(|position| *position < span.end) {
            mask.set_bit((position - span.start) as usize, self.wanted);
        }
        mask.finish()
    }
}

/// The rows of `mask` outside all `skipped` ranges, which may overlap.
pub(super) fn without(mask: &BooleanBuffer, mut skipped: Vec<Range<usize>>) -> BooleanBuffer {
    skipped.sort_unstable_by_key(|rows| rows.start);
    let mut kept = BooleanBufferBuilder::new(mask.len());
    for rows in skipped {
        kept.append_n(rows.start.saturating_sub(kept.len()), true);
        kept.append_n(rows.end.saturating_sub(kept.len()), false);
    }
    kept.append_n(mask.len() - kept.len(), true);
    mask & &kept.finish()
}

/// The rows of `mask` that `passed`, which has one bit for each of them.
pub(super) fn narrowed(mask: &BooleanBuffer, passed: &BooleanBuffer) -> BooleanBuffer {
    let mut narrow = BooleanBufferBuilder::new(mask.len());
    let mut taken = 0;
    for (start, end) in mask.set_slices() {
        narrow.append_n(start - narrow.len(), false);
        narrow.append_buffer(&passed.slice(taken, end - start));
        taken += end - start;
    }
    narrow.append_n(mask.len() - narrow.len(), false);
    narrow.finish()
}
