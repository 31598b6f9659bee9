//! The sampled changes as text.

use arrow::array::RecordBatch;
use prodelta_core::Result;
use prodelta_zset::Paired;

use super::ChangeKind;
use super::value::{Value, contrast};
use crate::layout::DiffLayout;
use crate::terminal::printable;

#[derive(Debug, Clone, PartialEq, Default)]
pub(crate) struct Sample {
    /// The key comes first.
    pub(super) columns: Vec<SampleColumn>,
    pub(super) lines: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct SampleColumn {
    pub(super) name: String,
    pub(super) is_key: bool,
    pub(super) is_number: bool,
    pub(super) is_dropped: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Line {
    pub(super) image: Image,
    pub(super) cells: Vec<Cell>,
}

/// Which row of a change a line shows. A modified row takes two lines, `Before` and `After`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Image {
    Before,
    After,
    Added,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Default)]
pub(super) struct Cell {
    /// Without control characters.
    pub(super) text: String,
    pub(super) is_null: bool,
    /// If the cell changed, its text in the other image.
    pub(super) other: Option<String>,
}

impl Image {
    pub(super) fn sign(self) -> char {
        match self {
            Self::Before => '<',
            Self::After => '>',
            Self::Added => '+',
            Self::Deleted => '-',
        }
    }

    pub(super) fn kind(self) -> ChangeKind {
        match self {
            Self::Before | Self::After => ChangeKind::Modified,
            Self::Added => ChangeKind::Added,
            Self::Deleted => ChangeKind::Deleted,
        }
    }

    pub(super) fn is_old(self) -> bool {
        matches!(self, Self::Before | Self::Deleted)
    }
}

impl Sample {
    pub(crate) fn new(layout: &DiffLayout, pairs: &Paired) -> Result<Self> {
        let order = [&layout.key[..], &layout.compared, &layout.dropped].concat();
        let columns = order.iter().map(|at| SampleColumn {
            name: printable(layout.name(*at)).into_owned(),
            is_key: layout.key.contains(at),
            is_number: layout.fields[*at].data_type().is_numeric(),
            is_dropped: layout.dropped.contains(at),
        });
        let line = |image: Image, rows: &RecordBatch, row| {
            let cells =
                order.iter().map(|at| match layout.dropped.contains(at) && !image.is_old() {
                    true => Ok(Cell::default()),
                    false => Ok(Value::of(rows.column(*at), row)?.to_cell()),
                });
            cells.collect::<Result<_>>().map(|cells| Line { image, cells })
        };

        let (mut lines, differences) = (Vec::new(), layout.differences(pairs)?);
        for row in 0..pairs.after.num_rows() {
            let mut before = line(Image::Before, &pairs.before, row)?;
            let mut after = line(Image::After, &pairs.after, row)?;
            let compared = (layout.key.len()..).zip(&differences);
            for (at, _) in compared.filter(|(_, rows)| rows.value(row)) {
                let [old, new] = [&pairs.before, &pairs.after].map(|rows| rows.column(order[at]));
                [before.cells[at], after.cells[at]] =
                    contrast(&Value::of(old, row)?, &Value::of(new, row)?);
            }
            lines.extend([before, after]);
        }
        for (image, rows) in [(Image::Added, &pairs.inserted), (Image::Deleted, &pairs.deleted)] {
            for row in 0..rows.num_rows() {
                lines.push(line(image, rows, row)?);
            }
        }
        Ok(Self { columns: columns.collect(), lines })
    }

    pub(super) fn changes(&self) -> usize {
        self.lines.iter().filter(|line| line.image != Image::Before).count()
    }
}
