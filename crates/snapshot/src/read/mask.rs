//! Which rows of a row group are still wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use roaring::RoaringTreemap;

const WORD_BITS: usize = u64::BITS as usize;

/// Positions in a file that are either the only ones wanted, or the only ones not wanted.
#[derive(Debug, Clone)]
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
        let length = (span.end - span.start) as usize;
        let mut words = vec![0_u64; length.div_ceil(WORD_BITS)];
        for (high, positions) in self.positions.bitmaps() {
            let base = u64::from(high) << u32::BITS;
            let Ok(first) = u32::try_from(span.start.saturating_sub(base)) else { continue };
            let mut runs = positions.range(first..);
            while let Some(run) = runs.next_range()
                && let [start, last] = [run.start(), run.end()].map(|low| base + u64::from(*low))
                && start < span.end
            {
                set_bits(
                    &mut words,
                    (start - span.start) as usize,
                    (last.min(span.end - 1) - span.start) as usize,
                );
            }
        }
        let flip = if self.wanted { 0 } else { u64::MAX };
        words.iter_mut().for_each(|word| *word = (*word ^ flip).to_le());
        BooleanBuffer::new(words.into(), 0, length)
    }
}

/// Sets the bits from `first` to `last`. Scattered rows make many short runs, for which a builder is slow.
fn set_bits(words: &mut [u64], first: usize, last: usize) {
    let (head, tail) =
        (u64::MAX << (first % WORD_BITS), u64::MAX >> (WORD_BITS - 1 - last % WORD_BITS));
    match &mut words[first / WORD_BITS..=last / WORD_BITS] {
        [] => {}
        [only] => *only |= head & tail,
        [start, between @ .., end] => {
            *start |= head;
            between.fill(u64::MAX);
            *end |= tail;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_has_the_listed_runs_within_its_span_also_across_four_billion_rows() {
        let border = 1 << 32;
        let runs = [0..3, 9..10, border - 5..border + 2, border + 7..border + 300];
        let positions = Arc::new(RoaringTreemap::from_iter(runs.into_iter().flatten()));
        for span in [0..20, 1..2, 3..9, border - 9..border + 9, border + 8..border + 400] {
            for wanted in [false, true] {
                let expected = span.clone().map(|row| positions.contains(row) == wanted).collect();
                let listed = ListedRows { positions: positions.clone(), wanted };
                assert_eq!(listed.mask(&span), expected, "{span:?}");
            }
        }
    }
}
