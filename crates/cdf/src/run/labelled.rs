//! Rows labelled with their change type.

use std::iter::repeat_n;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, interleave_record_batch};
use prodelta_core::{Error, Result};
use prodelta_zset::{Paired, ZSet};

use crate::columns::Shape;

pub(super) const CHANGE_TYPE: &str = "_change_type";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Delete,
    Insert,
    Preimage,
    Postimage,
}

impl Change {
    pub(super) const ALL: [Self; 4] = [Self::Delete, Self::Insert, Self::Preimage, Self::Postimage];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Insert => "insert",
            Self::Preimage => "update_preimage",
            Self::Postimage => "update_postimage",
        }
    }

    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Delete => Self::Insert,
            Self::Insert => Self::Delete,
            Self::Preimage => Self::Postimage,
            Self::Postimage => Self::Preimage,
        }
    }

    fn weight(self) -> i64 {
        if matches!(self, Self::Delete | Self::Preimage) { -1 } else { 1 }
    }
}

/// A batch as it was read.
#[derive(Debug)]
pub(super) enum Read {
    /// From data files, so that all its rows have the same change type.
    Data(RecordBatch, Change),
    /// From change data files, with their `_change_type` last.
    ChangeData { rows: RecordBatch, backwards: bool },
}

impl Read {
    pub(super) fn label(self) -> Result<Labelled> {
        let (mut rows, backwards) = match self {
            Self::Data(rows, change) => return Ok(Labelled::all(rows, change)),
            Self::ChangeData { rows, backwards } => (rows, backwards),
        };
        let names = rows.remove_column(rows.num_columns() - 1);
        let changes = names.as_string_view().iter().map(|name| {
            let change = Change::ALL.into_iter().find(|change| Some(change.name()) == name);
            change.map(|change| if backwards { change.opposite() } else { change }).ok_or(name)
        });
        let changes = changes.collect::<Result<_, _>>().map_err(|name| {
            let name = name.unwrap_or("null").escape_debug();
            Error::corrupt(format!("a change data file has the unknown change type `{name}`"))
        })?;
        Ok(Labelled { rows, changes })
    }
}

#[derive(Debug)]
pub(super) struct Labelled {
    pub(super) rows: RecordBatch,
    /// One for each row.
    pub(super) changes: Vec<Change>,
}

impl Labelled {
    fn all(rows: RecordBatch, change: Change) -> Self {
        Self { changes: vec![change; rows.num_rows()], rows }
    }

    /// Three batches: the deletes, the updates with each preimage before its postimage, and the
    /// inserts.
    pub(super) fn of_pairs(
        Paired { deleted, inserted, before, after }: Paired,
    ) -> Result<[Self; 3]> {
        let order: Vec<_> = (0..before.num_rows()).flat_map(|row| [(0, row), (1, row)]).collect();
        let changes = repeat_n([Change::Preimage, Change::Postimage], before.num_rows());
        let changes = changes.flatten().collect();
        let rows = if order.is_empty() {
            before
        } else {
            interleave_record_batch(&[&before, &after], &order)?
        };
        let updates = Self { rows, changes };
        Ok([Self::all(deleted, Change::Delete), updates, Self::all(inserted, Change::Insert)])
    }

    /// The rows that pass the filter on their own.
    pub(super) fn filtered(self, shape: &Shape) -> Result<Self> {
        match &shape.filter {
            Some(filter) => filter.matches(&self.rows).and_then(|passed| self.only(passed)),
            None => Ok(self),
        }
    }

    pub(super) fn without(self, change: Change) -> Result<Self> {
        let kept = BooleanBuffer::collect_bool(self.changes.len(), |at| self.changes[at] != change);
        self.only(kept)
    }

    fn only(self, kept: BooleanBuffer) -> Result<Self> {
        let changes = kept.set_indices().map(|row| self.changes[row]).collect();
        Ok(Self { rows: filter_record_batch(&self.rows, &BooleanArray::from(kept))?, changes })
    }

    pub(super) fn into_zset(self) -> Result<ZSet> {
        ZSet::new(self.rows, self.changes.into_iter().map(Change::weight).collect())
    }
}
