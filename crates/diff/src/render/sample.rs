//! The sampled changes as text.

use std::fmt::Write;

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use parquet::variant::Variant;
use parquet_variant_json::VariantToJson;
use prodelta_core::Result;
use prodelta_core::schema::is_variant;
use prodelta_zset::Paired;

use super::ChangeKind;
use crate::layout::DiffLayout;
use crate::terminal::{cut, excerpt, printable};

/// A report keeps at most this many terminal cells of a value.
const MAX_CELL_WIDTH: usize = 160;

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
                    false => Cell::of(rows.column(*at), row),
                });
            cells.collect::<Result<_>>().map(|cells| Line { image, cells })
        };

        let (mut lines, differences) = (Vec::new(), layout.differences(pairs)?);
        for row in 0..pairs.after.num_rows() {
            let mut before = line(Image::Before, &pairs.before, row)?;
            let mut after = line(Image::After, &pairs.after, row)?;
            let compared = (layout.key.len()..).zip(&differences);
            for (at, _) in compared.filter(|(_, rows)| rows.value(row)) {
                Cell::contrast(&mut before.cells[at], &mut after.cells[at]);
            }
            lines.extend([before, after]);
        }
        for (image, rows) in [(Image::Added, &pairs.inserted), (Image::Deleted, &pairs.deleted)] {
            for row in 0..rows.num_rows() {
                lines.push(line(image, rows, row)?);
            }
        }
        for cell in lines.iter_mut().flat_map(|line| &mut line.cells) {
            cell.text = cut(&cell.text, MAX_CELL_WIDTH);
        }
        Ok(Self { columns: columns.collect(), lines })
    }

    pub(super) fn changes(&self) -> usize {
        self.lines.iter().filter(|line| line.image != Image::Before).count()
    }
}

impl Cell {
    fn of(values: &dyn Array, row: usize) -> Result<Self> {
        let options =
            FormatOptions::new().with_null("NULL").with_formatter_factory(Some(&Variants));
        let formatter = match Variants.create_array_formatter(values, &options, None)? {
            Some(formatter) => formatter,
            None => ArrayFormatter::try_new(values, &options)?,
        };
        let is_null = values.logical_nulls().is_some_and(|nulls| nulls.is_null(row));
        let text = match formatter.value(row).to_string() {
            // Quote text that would otherwise look like null, or hide its spaces.
            text if !is_null && (text == "NULL" || text.is_empty() || text.trim() != text) => {
                format!("\"{text}\"")
            }
            text => text,
        };
        Ok(Self { text: printable(&text).into_owned(), is_null, other: None })
    }

    /// Marks both cells as changed, and cuts them so that their first difference shows.
    fn contrast(old: &mut Self, new: &mut Self) {
        let was = excerpt(&old.text, &new.text, MAX_CELL_WIDTH);
        let is = excerpt(&new.text, &old.text, MAX_CELL_WIDTH);
        (old.other, new.other) = (Some(is.clone()), Some(was.clone()));
        (old.text, new.text) = (was, is);
    }
}

/// Shows variants as JSON, at any depth.
#[derive(Debug)]
struct Variants;

impl ArrayFormatterFactory for Variants {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let json = || ArrayFormatter::new(Box::new(Json(array.as_struct())), options.safe());
        Ok(is_variant(array.data_type()).then(json))
    }
}

struct Json<'a>(&'a StructArray);

impl DisplayIndex for Json<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        if self.0.is_null(row) {
            return Ok(out.write_str("NULL")?);
        }
        let [metadata, value] =
            [0, 1].map(|part| self.0.column(part).as_binary::<i32>().value(row));
        let variant = Variant::try_new(metadata, value)?;
        Ok(out.write_str(&variant.to_json_string()?)?)
    }
}
