//! One change from a state to another, as the files to read.

use std::sync::Arc;

use prodelta_core::storage::{Location, Storage};
use prodelta_core::{Result, Version};
use prodelta_log::actions::DataFile;
use prodelta_snapshot::read::Rows;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::columns::{Origin, Pairing};

/// A file as one version has it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Placed {
    /// A position among the plan's origins.
    pub(crate) origin: usize,
    /// Without statistics, which can be larger than all the rest.
    pub(crate) file: DataFile,
    /// The rows in the file, deleted ones included, if the log says.
    pub(crate) rows: Option<u64>,
}

impl Placed {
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

    pub(crate) async fn deleted_rows(&self, origins: &[Origin]) -> Result<RoaringTreemap> {
        match &self.file.deletion_vector {
            Some(vector) => vector.read(self.storage(origins)).await,
            None => Ok(RoaringTreemap::new()),
        }
    }
}

/// One data file, of which a state has more or fewer rows than the other.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "boxing would add an allocation for each file")]
pub(crate) enum FileDelta {
    Removed(Placed),
    Added(Placed),
    /// With another deletion vector.
    Masked {
        old: Placed,
        new: Placed,
    },
}

/// Some rows of a file.
#[derive(Debug, Clone)]
pub(crate) struct Slice {
    pub(crate) placed: Placed,
    pub(crate) rows: Rows,
}

impl FileDelta {
    /// The file before and after.
    pub(crate) fn sides(&self) -> [Option<&Placed>; 2] {
        match self {
            Self::Removed(old) => [Some(old), None],
            Self::Added(new) => [None, Some(new)],
            Self::Masked { old, new } => [Some(old), Some(new)],
        }
    }

    pub(crate) fn placed(&self) -> &Placed {
        match self {
            Self::Removed(placed) | Self::Added(placed) | Self::Masked { new: placed, .. } => {
                placed
            }
        }
    }

    /// The rows that went and the rows that came.
    pub(crate) async fn slices(self, origins: &[Origin]) -> Result<[Option<Slice>; 2]> {
        let live = |placed| Some(Slice { placed, rows: Rows::Live });
        let only = |placed, rows: RoaringTreemap| {
            (!rows.is_empty()).then(|| Slice { placed, rows: Rows::Only(Arc::new(rows)) })
        };
        Ok(match self {
            Self::Removed(old) => [live(old), None],
            Self::Added(new) => [None, live(new)],
            Self::Masked { old, new } => {
                let (before, after) =
                    futures::try_join!(old.deleted_rows(origins), new.deleted_rows(origins))?;
                [only(old, &after - &before), only(new, before - after)]
            }
        })
    }
}

/// How the files of a step were found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Basis {
    /// Every file of both states.
    Full,
    /// The difference of two states, so that no row is twice on one side.
    Files,
    /// A sum over commits, in which a row may come and go several times.
    Log,
}

/// What a feed says of the commit that made a row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) version: Version,
    pub(crate) time_ms: i64,
    pub(crate) operation: Option<String>,
    pub(crate) user: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) pairing: Pairing,
    pub(crate) basis: Basis,
    pub(crate) files: Vec<FileDelta>,
    /// Files of the change data feed, whose rows say themselves whether they went or came.
    pub(crate) recorded: Vec<Placed>,
    /// Whether the step undoes what its files did.
    pub(crate) backwards: bool,
    /// `None` in a net feed.
    pub(crate) stamp: Option<Stamp>,
}

impl Step {
    pub(crate) fn new(pairing: Pairing, basis: Basis, files: Vec<FileDelta>) -> Self {
        Self { pairing, basis, files, recorded: Vec::new(), backwards: false, stamp: None }
    }

    /// Every file as every version in the step has it.
    pub(crate) fn placed(&self) -> impl Iterator<Item = &Placed> {
        self.files.iter().flat_map(FileDelta::sides).flatten().chain(&self.recorded)
    }

    pub(crate) fn placed_mut(&mut self) -> impl Iterator<Item = &mut Placed> {
        let sides = self.files.iter_mut().flat_map(|file| match file {
            FileDelta::Removed(placed) | FileDelta::Added(placed) => [Some(placed), None],
            FileDelta::Masked { old, new } => [Some(old), Some(new)],
        });
        sides.flatten().chain(&mut self.recorded)
    }

    /// The size of the files that are opened.
    pub(crate) fn bytes(&self) -> u64 {
        let opened = self.files.iter().map(FileDelta::placed).chain(&self.recorded);
        opened.fold(0, |sum, placed| sum.saturating_add(placed.file.size))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.recorded.is_empty()
    }

    /// Whether each row can be reported without looking at any other.
    pub(crate) fn rows_stand_alone(&self) -> bool {
        let all_on = |side: usize| self.files.iter().all(|file| file.sides()[1 - side].is_none());
        match self.pairing {
            Pairing::Listed => true,
            // A key that stands twice must be found.
            Pairing::Key => false,
            Pairing::WholeRow | Pairing::RowId => {
                self.recorded.is_empty() && (all_on(0) || all_on(1))
            }
        }
    }

    /// Steps that read the same files between them, each about `size` bytes.
    pub(crate) fn split(&self, size: u64) -> Vec<Self> {
        let Self { pairing, basis, backwards, .. } = *self;
        let part = |files, recorded| Self {
            pairing,
            basis,
            files,
            recorded,
            backwards,
            stamp: self.stamp.clone(),
        };
        let files = packed(self.files.iter().cloned(), size, |file| file.placed().file.size);
        let recorded = packed(self.recorded.iter().cloned(), size, |placed| placed.file.size);
        let files = files.into_iter().map(|files| part(files, Vec::new()));
        files.chain(recorded.into_iter().map(|recorded| part(Vec::new(), recorded))).collect()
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
