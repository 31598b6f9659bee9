//! Whether pairs of strings or binary values are equal.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::iter::zip;
use std::ops::Range;

use arrow::array::{Array, BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::BooleanBuffer;
use foldhash::fast::FixedState;

use super::equality::{Pairs, by_words, equal_bits};

/// How many pairs of views are remembered as equal.
const REMEMBERED: usize = 256;

/// One bit per pair. That of a null is arbitrary.
pub(super) fn equal_bytes(
    left: &BinaryViewArray,
    right: &BinaryViewArray,
    pairs: Pairs,
) -> BooleanBuffer {
    let (left_views, right_views) = (left.views().as_ref(), right.views().as_ref());
    if left.data_buffers().is_empty() && right.data_buffers().is_empty() {
        return equal_bits(left_views, right_views, pairs);
    }
    let equal = |l: usize, r: usize| {
        // A view starts with the length and the first four bytes, and holds a short value whole.
        let (a, b) = (left_views[l], right_views[r]);
        if !is_long(a) {
            return a == b;
        }
        a as u64 == b as u64
            && left.is_valid(l)
            && right.is_valid(r)
            && left.value(l) == right.value(r)
    };
    let Pairs::Aligned(len) = pairs else { return pairs.test(equal) };
    // Columns that were decoded from dictionaries repeat a few pairs of views.
    let mut known_equal = [(0, 0); REMEMBERED];
    let test = |row: usize| {
        let views = (left_views[row], right_views[row]);
        let known = &mut known_equal[FixedState::default().hash_one(views.0) as usize % REMEMBERED];
        if *known != views && equal(row, row) {
            *known = views;
        }
        *known == views
    };
    by_words(len, |rows| prove_equal(left, right, rows).is_some(), test)
}

fn is_long(view: u128) -> bool {
    view as u32 > MAX_INLINE_VIEW_LEN
}

/// A fast path: `Some` proves that all `rows` are equal, and `None` proves nothing.
///
/// If the long values have the same relative offsets in one buffer on each side, one comparison of
/// the two byte ranges covers them all. That is typical of values decoded from equal pages.
fn prove_equal(left: &BinaryViewArray, right: &BinaryViewArray, rows: Range<usize>) -> Option<()> {
    /// The most bytes between the values that are worth comparing along with them.
    const MAX_WASTE: usize = 1024;
    let (left_views, right_views) = (&left.views()[rows.clone()], &right.views()[rows]);
    let Some((&first, &other)) = zip(left_views, right_views).find(|(a, _)| is_long(**a)) else {
        return (left_views == right_views).then_some(());
    };
    let [ours, theirs] = [first, other].map(ByteView::from);
    let (mut start, mut end, mut used) = (u32::MAX, 0, 0);
    for (&a, &b) in zip(left_views, right_views) {
        let (long, view) = (is_long(a), ByteView::from(a));
        let offset = view.offset.wrapping_add(theirs.offset.wrapping_sub(ours.offset));
        let moved = ByteView { buffer_index: theirs.buffer_index, offset, ..view }.as_u128();
        let is_elsewhere = long & (view.buffer_index != ours.buffer_index);
        if (select_unpredictable(long, moved, a) != b) | is_elsewhere {
            return None;
        }
        start = start.min(select_unpredictable(long, view.offset, u32::MAX));
        end = end.max(select_unpredictable(long, view.offset as usize + view.length as usize, 0));
        used += view.length as usize;
    }
    let bytes = left.data_buffers().get(ours.buffer_index as usize)?.get(start as usize..end)?;
    let start = (start as usize + theirs.offset as usize).checked_sub(ours.offset as usize)?;
    let copy = right.data_buffers().get(theirs.buffer_index as usize)?.get(start..)?;
    (bytes.len() <= used + MAX_WASTE && copy.starts_with(bytes)).then_some(())
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, UInt32Array};
    use arrow::compute::take;

    use super::*;

    #[test]
    fn values_from_two_dictionaries_are_equal_only_if_their_bytes_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in [1, 5, 4 * REMEMBERED as u32] {
            // The long entries differ only in bytes that no view holds.
            let entry = |n: u32| if n % 3 == 2 { n.to_string() } else { format!("{n:020}") };
            let column = |entries: Vec<u32>, keys: Vec<u32>| {
                let entries = BinaryViewArray::from_iter_values(entries.into_iter().map(entry));
                take(&entries, &UInt32Array::from(keys), None).unwrap().as_binary_view().clone()
            };
            let ours = Vec::from_iter((0..5000).map(|_| rng.u32(..count)));
            let change = |&n: &u32| if rng.u8(..50) == 0 { rng.u32(..count) } else { n };
            let theirs = Vec::from_iter(ours.iter().map(change));
            let expected = BooleanBuffer::from_iter(zip(&ours, &theirs).map(|(a, b)| a == b));

            let left = column((0..count).collect(), ours);
            let reversed = theirs.iter().map(|n| count - 1 - n).collect();
            for right in
                [column((0..count).rev().collect(), reversed), column((0..count).collect(), theirs)]
            {
                assert_eq!(equal_bytes(&left, &right, Pairs::Aligned(5000)), expected, "{count}");
            }
        }
    }
}
