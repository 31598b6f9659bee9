//! The difference of two sets of files.

use std::collections::HashMap;

use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage};
use prodelta_refs::original_of;

use super::Sides;
use super::step::{FileDelta, PlannedFile};
use crate::columns::Origin;

/// Whether a file is subtracted (`Old`) or added (`New`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Old,
    New,
}

/// Cancels removed files against added ones.
///
/// Files are matched by resolved location, since two logs can spell one path differently. A file
/// that was kept for a branch or tag matches its original.
pub(super) struct FileSetDiff<'a> {
    origins: &'a [Origin],
    /// Whether a file that got other row IDs counts as another file.
    by_row_ids: bool,
    /// A position in `entries`, by the file's location and base row ID.
    index: HashMap<(Location, Option<i64>), usize>,
    /// For each file, the entries that have not cancelled. They differ in their deletion vectors.
    entries: Vec<Sides<Vec<PlannedFile>>>,
}

impl<'a> FileSetDiff<'a> {
    pub(super) fn new(origins: &'a [Origin], by_row_ids: bool) -> Self {
        Self { origins, by_row_ids, index: HashMap::new(), entries: Vec::new() }
    }

    /// Cancels `planned` against an opposite entry with the same deletion vector, or else records
    /// it.
    pub(super) fn insert(&mut self, side: Side, planned: PlannedFile) -> Result<()> {
        let first_id = planned.file.base_row_id.filter(|_| self.by_row_ids);
        let table = self.origins[planned.origin].storage();
        let key = (original_of(table, planned.location(self.origins)?), first_id);
        let at = *self.index.entry(key).or_insert(self.entries.len());
        if at == self.entries.len() {
            self.entries.push(Sides { old: Vec::new(), new: Vec::new() });
        }
        let Sides { old, new } = &mut self.entries[at];
        let (same, opposite) = match side {
            Side::Old => (old, new),
            Side::New => (new, old),
        };
        for (position, other) in opposite.iter().enumerate() {
            if same_vector(self.origins, table, &planned, other)? {
                opposite.swap_remove(position);
                return Ok(());
            }
        }
        same.push(planned);
        Ok(())
    }

    /// The entries that did not cancel. Their rows are summed later, so it does not matter which
    /// old entry of a file is paired with which new one.
    pub(super) fn finish(self) -> Vec<FileDelta> {
        let mut deltas = Vec::new();
        for Sides { mut old, mut new } in self.entries {
            loop {
                deltas.push(match (old.pop(), new.pop()) {
                    (Some(old), Some(new)) => FileDelta::Masked { old, new },
                    (Some(old), None) => FileDelta::Removed(old),
                    (None, Some(new)) => FileDelta::Added(new),
                    (None, None) => break,
                });
            }
        }
        deltas
    }
}

fn same_vector(
    origins: &[Origin],
    table: &Storage,
    a: &PlannedFile,
    b: &PlannedFile,
) -> Result<bool> {
    let (Some(ours), Some(theirs)) = (&a.file.deletion_vector, &b.file.deletion_vector) else {
        return Ok(a.file.deletion_vector == b.file.deletion_vector);
    };
    let original = |vector: Option<Location>| vector.map(|file| original_of(table, file));
    Ok(match (original(a.vector_location(origins)?), original(b.vector_location(origins)?)) {
        (None, None) => ours == theirs,
        (here, there) => here == there && ours.offset == theirs.offset,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{describe, file, origins};

    #[test]
    fn a_file_cancels_only_with_the_same_location_and_deletion_vector() {
        let cases = [
            ("-a +b", "-a +b"),
            ("-a +a", ""),
            ("+a -a +a", "+a"),
            ("-a#1 +a#1", ""),
            ("-a +a#1", "~a"),
            ("-a +a#1 -a#1 +a#2", "~a"),
            ("-a +a#1 -a#1", "-a"),
            ("-a +a#1 -a#1 +a", ""),
            ("-a +%61", ""),
            ("-a +/table/a", ""),
        ];
        let origins = origins();
        for (entries, expected) in cases {
            let mut diff = FileSetDiff::new(&origins, false);
            for entry in entries.split(' ') {
                let side = if entry.starts_with('-') { Side::Old } else { Side::New };
                diff.insert(side, file(&entry[1..])).unwrap();
            }
            assert_eq!(describe(&diff.finish()), expected, "{entries}");
        }
    }

    #[test]
    fn a_renumbered_file_is_another_file_only_if_row_ids_are_read() {
        let origins = origins();
        for (by_row_ids, expected) in [(false, ""), (true, "-a +a")] {
            let mut diff = FileSetDiff::new(&origins, by_row_ids);
            for (side, base_row_id) in [(Side::Old, 0), (Side::New, 100)] {
                let mut planned = file("a");
                planned.file.base_row_id = Some(base_row_id);
                diff.insert(side, planned).unwrap();
            }
            assert_eq!(describe(&diff.finish()), expected);
        }
    }
}
