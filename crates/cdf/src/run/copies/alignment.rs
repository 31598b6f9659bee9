//! Finding the row ranges of old files from which each new row group was copied.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::sample::{Anchor, FileSample};
use crate::plan::{PlannedFile, Slice};

/// A chain survives a gap of this many old anchors, whose rows were deleted or changed.
const MAX_SKIPPED: usize = 8;
/// A shorter chain is ignored, unless it covers half of its file. Seeking into a file costs about
/// as much as consolidating the rows of this many anchors.
const MIN_ANCHORS: usize = 16;

/// The work of all merge passes. Every row of both sides is in exactly one part of it.
pub(super) struct Alignment {
    pub(super) row_groups: Vec<RowGroupAlignment>,
    /// Old files in which no row range was found.
    pub(super) unmatched: Vec<Slice>,
    /// Whether the sides have many rows in common, and most of those lie in no range.
    pub(super) is_shuffled: bool,
}

/// One row group of a new file, and the old rows to read beside it.
pub(super) struct RowGroupAlignment {
    pub(super) planned: PlannedFile,
    /// An index into the row groups that the reader gives.
    pub(super) row_group: usize,
    pub(super) ranges: Vec<RowRange>,
    /// The anchors that both sides have, in the order of the new rows.
    pub(super) pairs: Vec<AnchorPair>,
}

/// Consecutive rows of an old file.
#[derive(Clone)]
pub(super) struct RowRange {
    pub(super) planned: PlannedFile,
    pub(super) positions: Range<u64>,
    pub(super) deleted: Arc<RoaringTreemap>,
}

/// An old and a new anchor with the same hash: probably one row, copied.
#[derive(Debug, Clone, Copy)]
pub(super) struct AnchorPair {
    pub(super) new_position: u64,
    /// An index into [`RowGroupAlignment::ranges`].
    pub(super) range: usize,
    pub(super) old_position: u64,
}

/// Where an anchor of the old side is.
#[derive(Clone, Copy)]
struct OldAnchor {
    file: usize,
    /// Its index among the anchors of its file.
    nth: usize,
    position: u64,
}

/// Anchors that follow each other both in a new row group and in one old file, each as its new
/// position and its old anchor.
type Chain = Vec<(u64, OldAnchor)>;

/// Aligns each row group of the `new` files with the `old` files.
pub(super) fn align(old: Vec<FileSample>, new: Vec<FileSample>) -> Alignment {
    let by_hash = unique_anchors(&old);
    let count =
        |side: &[FileSample]| side.iter().flat_map(|it| &it.anchors).map(Vec::len).sum::<usize>();
    let all = count(&old) + count(&new);
    let new_anchors = new.iter().flat_map(|file| file.anchors.iter().flatten());
    let shared = new_anchors.filter(|anchor| by_hash.contains_key(&anchor.hash)).count();
    let mut row_groups = Vec::new();
    // For each old file, where its ranges start: (position, index in `row_groups`, index in that
    // group's `ranges`).
    let mut starts = vec![Vec::new(); old.len()];
    for file in new {
        for (row_group, anchors) in file.anchors.iter().enumerate() {
            let (mut ranges, mut pairs) = (Vec::new(), Vec::new());
            for chain in chains(anchors, &by_hash) {
                let first = chain[0].1;
                let FileSample { slice, rows, deleted, anchors } = &old[first.file];
                let in_file: usize = anchors.iter().map(Vec::len).sum();
                if chain.len() < MIN_ANCHORS.min(in_file.div_ceil(2)) {
                    continue;
                }
                let range = ranges.len();
                starts[first.file].push((first.position, row_groups.len(), range));
                let (planned, deleted) = (slice.planned.clone(), deleted.clone());
                ranges.push(RowRange { planned, positions: 0..*rows, deleted });
                pairs.extend(chain.into_iter().map(|(new_position, old_anchor)| AnchorPair {
                    new_position,
                    range,
                    old_position: old_anchor.position,
                }));
            }
            pairs.sort_unstable_by_key(|pair| pair.new_position);
            row_groups.push(RowGroupAlignment {
                planned: file.slice.planned.clone(),
                row_group,
                ranges,
                pairs,
            });
        }
    }
    // Each range ends where the next begins, so that together they cover their file exactly once.
    let mut unmatched = Vec::new();
    for (file, mut starts) in old.into_iter().zip(starts) {
        starts.sort_unstable();
        for adjacent in starts.windows(2) {
            let ((_, group, range), (border, next_group, next)) = (adjacent[0], adjacent[1]);
            row_groups[group].ranges[range].positions.end = border;
            row_groups[next_group].ranges[next].positions.start = border;
        }
        unmatched.extend(starts.is_empty().then_some(file.slice));
    }
    let paired: usize = row_groups.iter().map(|group| group.pairs.len()).sum();
    Alignment { row_groups, unmatched, is_shuffled: 2 * paired < shared && 4 * shared >= all }
}

/// The old anchors by hash. A hash that occurs twice locates nothing, and maps to `None`.
fn unique_anchors(old: &[FileSample]) -> HashMap<u64, Option<OldAnchor>> {
    let mut by_hash = HashMap::new();
    for (file, sample) in old.iter().enumerate() {
        for (nth, &Anchor { hash, position }) in sample.anchors.iter().flatten().enumerate() {
            let old_anchor = Some(OldAnchor { file, nth, position });
            by_hash.entry(hash).and_modify(|known| *known = None).or_insert(old_anchor);
        }
    }
    by_hash
}

/// Groups the `anchors` of a new row group into chains. Chains may interleave, as the files that a
/// rewrite merged do.
fn chains(anchors: &[Anchor], by_hash: &HashMap<u64, Option<OldAnchor>>) -> Vec<Chain> {
    let mut chains: Vec<Chain> = Vec::new();
    let mut by_last_anchor = HashMap::new();
    for anchor in anchors {
        let Some(&Some(old_anchor)) = by_hash.get(&anchor.hash) else { continue };
        let mut before = (old_anchor.nth.saturating_sub(MAX_SKIPPED + 1)..old_anchor.nth).rev();
        let chain = before.find_map(|nth| by_last_anchor.remove(&(old_anchor.file, nth)));
        let chain = chain.unwrap_or_else(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[chain].push((anchor.position, old_anchor));
        by_last_anchor.insert((old_anchor.file, old_anchor.nth), chain);
    }
    chains
}

#[cfg(test)]
mod tests {
    use prodelta_snapshot::read::Rows;

    use super::*;
    use crate::testing::file;

    /// A file in which every row is an anchor. Each row group is given as its rows' hashes.
    fn sample(path: &str, row_groups: &[Vec<u64>]) -> FileSample {
        let mut rows = 0;
        let mut next = |&hash: &u64| {
            rows += 1;
            Anchor { hash, position: rows - 1 }
        };
        let anchors =
            row_groups.iter().map(|hashes| hashes.iter().map(&mut next).collect()).collect();
        let slice = Slice { planned: file(path), rows: Rows::Live };
        FileSample { slice, rows, deleted: Arc::default(), anchors }
    }

    #[test]
    fn each_row_group_gets_the_ranges_that_it_was_copied_from() {
        let rows = |hashes: Range<u64>| Vec::from_iter(hashes);
        let joined = |a, b| [rows(a), rows(b)].concat();
        let interleaved = (0..100).flat_map(|row| [row, row + 100]).collect();
        // The old file `a` has the hashes 0..100, and `b` has 100..200.
        let cases = [
            ("copied", vec![rows(0..100)], "a 0..100; unmatched b"),
            ("joined", vec![rows(0..200)], "a 0..100, b 0..100"),
            ("interleaved", vec![interleaved], "a 0..100, b 0..100"),
            ("split", vec![rows(0..40), rows(40..100)], "a 0..40; a 40..100; unmatched b"),
            ("swapped", vec![joined(50..100, 0..50)], "a 50..100, a 0..50; unmatched b"),
            ("short gap", vec![joined(0..40, 48..100)], "a 0..100; unmatched b"),
            ("long gap", vec![joined(0..40, 49..100)], "a 0..49, a 49..100; unmatched b"),
            ("short run", vec![rows(0..115)], "a 0..100; unmatched b"),
            ("reversed", vec![(0..200).rev().collect()], "; unmatched a; unmatched b"),
        ];
        for (name, new, expected) in cases {
            let old = vec![sample("a", &[rows(0..100)]), sample("b", &[rows(100..200)])];
            let Alignment { row_groups, unmatched, is_shuffled } =
                align(old, vec![sample("new", &new)]);
            assert_eq!(is_shuffled, name == "reversed");
            let describe = |it: &RowRange| format!("{} {:?}", it.planned.file.path, it.positions);
            let mut parts: Vec<_> = row_groups
                .iter()
                .map(|group| Vec::from_iter(group.ranges.iter().map(describe)).join(", "))
                .collect();
            parts.extend(unmatched.iter().map(|it| format!("unmatched {}", it.planned.file.path)));
            assert_eq!(parts.join("; "), expected, "{name}");
        }
    }

    #[test]
    fn an_anchor_that_occurs_twice_locates_nothing() {
        let hashes = [Vec::from_iter(0..100)];
        let old = vec![sample("a", &hashes), sample("b", &hashes)];
        assert_eq!(align(old, vec![sample("new", &hashes)]).unmatched.len(), 2);
    }
}
