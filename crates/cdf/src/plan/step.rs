//! A step: the files to read for one commit, or for one net change.

use std::sync::Arc;

use prodelta_core::storage::{Location, Storage};
use prodelta_core::{Result, Version};
use prodelta_log::actions::DataFile;
use prodelta_snapshot::read::Rows;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{Prepared, Sides};
use crate::columns::{Origin, Pairing};

/// A file action, and the origin with which to read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PlannedFile {
    /// A position among the plan's origins.
    pub(crate) origin: usize,
    /// The action without its statistics and tags, which can be larger than all the rest.
    pub(crate) file: DataFile,
    /// The rows in the file, deleted ones included, if the log says.
    pub(crate) rows: Option<u64>,
}

impl PlannedFile {
    pub(crate) fn new(origin: usize, file: DataFile) -> Self {
        let rows = file.num_records();
        Self { origin, rows, file: DataFile { stats: None, tags: Vec::new(), ..file } }
    }

    pub(crate) fn storage<'a>(&self, origins: &'a [Origin]) -> &'a Storage {
        origins[self.origin].storage()
    }

    pub(crate) fn location(&self, origins: &[Origin]) -> Result<Location> {
        self.storage(origins).resolve(&self.file.path)
    }

    pub(crate) fn vector_location(&self, origins: &[Origin]) -> Result<Option<Location>> {
        let vector = self.file.deletion_vector.as_ref();
        vector.map_or(Ok(None), |vector| vector.location(self.storage(origins)))
    }

    pub(crate) async fn deleted_rows(&self, prepared: &Prepared) -> Result<RoaringTreemap> {
        match &self.file.deletion_vector {
            Some(vector) => prepared.vectors.read(vector, self.storage(&prepared.origins)).await,
            None => Ok(RoaringTreemap::new()),
        }
    }
}

/// A data file whose live rows differ between the two states.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "boxing would add an allocation for each file")]
pub(crate) enum FileDelta {
    Removed(PlannedFile),
    Added(PlannedFile),
    /// Both states have the file, with different deletion vectors.
    Masked {
        old: PlannedFile,
        new: PlannedFile,
    },
}

/// Some rows of a file.
#[derive(Debug, Clone)]
pub(crate) struct Slice {
    pub(crate) planned: PlannedFile,
    pub(crate) rows: Rows,
}

impl FileDelta {
    /// The file before and after.
    pub(crate) fn sides(&self) -> Sides<Option<&PlannedFile>> {
        match self {
            Self::Removed(old) => Sides { old: Some(old), new: None },
            Self::Added(new) => Sides { old: None, new: Some(new) },
            Self::Masked { old, new } => Sides { old: Some(old), new: Some(new) },
        }
    }

    /// The file, as the new state has it if it does.
    pub(crate) fn planned(&self) -> &PlannedFile {
        match self {
            Self::Removed(planned) | Self::Added(planned) | Self::Masked { new: planned, .. } => {
                planned
            }
        }
    }

    /// The rows that only the old state has, and those that only the new one has. Reads the
    /// deletion vectors of a file that both have.
    pub(crate) async fn slices(self, prepared: &Prepared) -> Result<Sides<Option<Slice>>> {
        let live = |planned| Some(Slice { planned, rows: Rows::Live });
        let only = |planned, rows: RoaringTreemap| {
            (!rows.is_empty()).then(|| Slice { planned, rows: Rows::Only(Arc::new(rows)) })
        };
        Ok(match self {
            Self::Removed(old) => Sides { old: live(old), new: None },
            Self::Added(new) => Sides { old: None, new: live(new) },
            Self::Masked { old, new } => {
                let (before, after) =
                    futures::try_join!(old.deleted_rows(prepared), new.deleted_rows(prepared))?;
                Sides { old: only(old, &after - &before), new: only(new, before - after) }
            }
        })
    }
}

/// How the files of a step were found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Basis {
    /// Every file of both states.
    Full,
    /// The difference of two file lists. No row occurs twice on one side.
    Files,
    /// Folded commits. A row may be removed and added several times.
    Log,
}

/// The details of a commit that a per-commit feed adds to each row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) version: Version,
    pub(crate) time_ms: i64,
    pub(crate) operation: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) message: Option<String>,
}

/// The files to read for one change of state. It is serialised in work items.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) pairing: Pairing,
    pub(crate) basis: Basis,
    pub(crate) files: Vec<FileDelta>,
    /// Change data files. Each of their rows has its own `_change_type`.
    #[serde(rename = "recorded")]
    pub(crate) change_data: Vec<PlannedFile>,
    /// Whether removed and added rows swap, as the old state is the later one.
    pub(crate) backwards: bool,
    /// `None` in a net feed.
    pub(crate) stamp: Option<Stamp>,
}

impl Step {
    pub(crate) fn new(pairing: Pairing, basis: Basis, files: Vec<FileDelta>) -> Self {
        Self { pairing, basis, files, change_data: Vec::new(), backwards: false, stamp: None }
    }

    /// Every file of the step. One whose deletion vector changed comes twice.
    pub(crate) fn planned_files(&self) -> impl Iterator<Item = &PlannedFile> {
        let sides = self.files.iter().map(FileDelta::sides);
        sides.flat_map(|Sides { old, new }| old.into_iter().chain(new)).chain(&self.change_data)
    }

    pub(crate) fn planned_files_mut(&mut self) -> impl Iterator<Item = &mut PlannedFile> {
        let sides = self.files.iter_mut().flat_map(|file| match file {
            FileDelta::Removed(planned) | FileDelta::Added(planned) => [Some(planned), None],
            FileDelta::Masked { old, new } => [Some(old), Some(new)],
        });
        sides.flatten().chain(&mut self.change_data)
    }

    /// The size of the files that are opened.
    pub(crate) fn bytes(&self) -> u64 {
        let opened = self.files.iter().map(FileDelta::planned).chain(&self.change_data);
        opened.fold(0, |sum, planned| sum.saturating_add(planned.file.size))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.change_data.is_empty()
    }

    /// Whether each row can be reported without looking at any other.
    pub(crate) fn rows_stand_alone(&self) -> bool {
        let only_removes = || self.files.iter().all(|file| matches!(file, FileDelta::Removed(_)));
        let only_adds = || self.files.iter().all(|file| matches!(file, FileDelta::Added(_)));
        match self.pairing {
            Pairing::Listed => true,
            // Even one-sided rows must be grouped, to detect a duplicate key.
            Pairing::Key => false,
            Pairing::WholeRow | Pairing::RowId => {
                self.change_data.is_empty() && (only_removes() || only_adds())
            }
        }
    }

    /// Divides the files among steps of about `size` bytes each.
    pub(crate) fn split(&self, size: u64) -> Vec<Self> {
        let Self { pairing, basis, backwards, .. } = *self;
        let part = |files, change_data| Self {
            pairing,
            basis,
            files,
            change_data,
            backwards,
            stamp: self.stamp.clone(),
        };
        let files = packed(self.files.iter().cloned(), size, |file| file.planned().file.size);
        let change_data =
            packed(self.change_data.iter().cloned(), size, |planned| planned.file.size);
        let files = files.into_iter().map(|files| part(files, Vec::new()));
        files
            .chain(change_data.into_iter().map(|change_data| part(Vec::new(), change_data)))
            .collect()
    }
}

/// `files` in groups of at most `size` bytes, or of one file.
pub(crate) fn packed<T>(
    files: impl IntoIterator<Item = T>,
    size: u64,
    size_of: impl Fn(&T) -> u64,
) -> Vec<Vec<T>> {
    /// Opening a file on a remote store takes about as long as reading this much.
    const MIN_COST: u64 = 1 << 20;
    let (mut groups, mut room) = (Vec::<Vec<T>>::new(), 0_u64);
    for file in files {
        let cost = size_of(&file).max(MIN_COST);
        match groups.last_mut() {
            Some(group) if cost <= room => group.push(file),
            _ => {
                groups.push(vec![file]);
                room = size;
            }
        }
        room = room.saturating_sub(cost);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::file;

    #[test]
    fn files_are_packed_in_order_and_a_small_one_costs_a_megabyte() {
        let cases: [(&[u64], &[usize]); 4] =
            [(&[], &[]), (&[2, 2, 2], &[2, 1]), (&[1, 9, 1], &[1, 1, 1]), (&[0; 5], &[4, 1])];
        for (megabytes, expected) in cases {
            let groups = packed(megabytes, 4 << 20, |size| **size << 20);
            assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), expected, "{megabytes:?}");
        }
    }

    #[test]
    fn rows_stand_alone_if_none_can_cancel_or_repeat_a_key() {
        let (removed, added) = (|| FileDelta::Removed(file("a")), || FileDelta::Added(file("b")));
        let masked = FileDelta::Masked { old: file("a"), new: file("a#1") };
        let cases = [
            (Pairing::WholeRow, vec![added(), added()], true),
            (Pairing::RowId, vec![removed()], true),
            (Pairing::WholeRow, vec![removed(), added()], false),
            (Pairing::WholeRow, vec![masked], false),
            (Pairing::Key, vec![added()], false),
            (Pairing::Listed, vec![removed(), added()], true),
        ];
        for (pairing, files, expected) in cases {
            let step = Step::new(pairing, Basis::Files, files);
            assert_eq!(step.rows_stand_alone(), expected, "{step:?}");
        }
    }

    #[test]
    fn a_step_keeps_the_field_names_of_the_work_item_format() {
        let json = serde_json::to_string(&Step::new(Pairing::Key, Basis::Log, Vec::new())).unwrap();
        let expected = r#"{"pairing":"Key","basis":"Log","files":[],"recorded":[],"backwards":false,"stamp":null}"#;
        assert_eq!(json, expected);
    }
}
