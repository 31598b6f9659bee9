//! Some rows of a text file, whose cells have no type yet.

use std::ops::Range;

use prodelta::Error;

use super::cell::{Cell, CellKind};
use crate::rejects::Content;

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Chunk {
    text: String,
    /// Row by row, where each cell ends in `text`.
    cells: Vec<(usize, CellKind)>,
    /// The line in which each row starts.
    pub(super) lines: Vec<u64>,
    /// The rows that could not be split into cells.
    pub(super) bad_rows: Vec<BadRow>,
    bad_bytes: usize,
}

/// A row that is set aside.
pub(super) struct BadRow {
    /// How many rows of the chunk come before it.
    pub(super) index: usize,
    pub(super) line: u64,
    pub(super) reason: String,
    pub(super) content: Content,
}

impl BadRow {
    pub(super) fn new(index: usize, line: u64, error: &Error, content: Content) -> Self {
        // The line has a field of its own.
        let problem = error.message().strip_prefix(&format!("line {line}"));
        let reason =
            problem.map_or(error.message(), |rest| rest.trim_start_matches([':', ',', ' ']));
        Self { index, line, reason: reason.to_owned(), content }
    }
}

impl Chunk {
    /// Adds a cell to the last row of [`lines`](Self::lines).
    pub(super) fn push(&mut self, text: &str, kind: CellKind) {
        self.text.push_str(text);
        self.cells.push((self.text.len(), kind));
    }

    pub(super) fn push_bad_row(&mut self, line: u64, text: &str, error: &Error) {
        let content = Content::Text(text.trim_end_matches(['\n', '\r']).to_owned());
        self.bad_rows.push(BadRow::new(self.len(), line, error, content));
        self.bad_bytes += text.len();
    }

    /// The number of rows that have cells.
    pub(super) fn len(&self) -> usize {
        self.lines.len()
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes = self.text.len() + size_of_val(self.cells.as_slice()) + self.bad_bytes;
        self.len() + self.bad_rows.len() >= CHUNK_ROWS || bytes >= CHUNK_BYTES
    }

    pub(super) fn column(&self, index: usize) -> Vec<Cell<'_>> {
        self.cells(index, 0..self.len())
    }

    pub(super) fn cells(&self, column: usize, rows: Range<usize>) -> Vec<Cell<'_>> {
        let width = self.width();
        rows.map(|row| self.cell_at(row * width + column, row)).collect()
    }

    pub(super) fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        self.cell_at(row * self.width() + column, row)
    }

    /// The rows with cells, other than the ascending `rows`.
    pub(super) fn without(self, rows: impl Iterator<Item = usize>) -> Self {
        let (mut rows, mut rest) = (rows.peekable(), Self::default());
        if rows.peek().is_none() {
            return Self { bad_rows: Vec::new(), bad_bytes: 0, ..self };
        }
        for row in (0..self.len()).filter(|row| rows.next_if_eq(row).is_none()) {
            rest.lines.push(self.lines[row]);
            for cell in (0..self.width()).map(|column| self.cell(column, row)) {
                rest.push(cell.raw, cell.kind);
            }
        }
        rest
    }

    fn width(&self) -> usize {
        self.cells.len() / self.len().max(1)
    }

    fn cell_at(&self, position: usize, row: usize) -> Cell<'_> {
        let start = position.checked_sub(1).map_or(0, |before| self.cells[before].0);
        let (end, kind) = self.cells[position];
        Cell { kind, raw: &self.text[start..end], line: self.lines[row] }
    }
}
