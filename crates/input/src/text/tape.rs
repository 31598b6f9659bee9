//! Text with the place of every value in it, so that nothing is split twice.

use std::ops::Range;

use prodelta::Result;

use super::cell::{Cell, Path, is_null_word};
use super::tokens::tokenize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    Null,
    /// A CSV field, or a key without its quotes. If its column is nested, it holds JSON.
    Field,
    /// Valid JSON, as it was written.
    Json,
    /// A JSON string that has escapes, as it was written.
    Escaped,
}

/// A value. An array is followed by its items, and an object by its keys and values in turn.
#[derive(Debug, Clone, Copy)]
pub(super) struct Node {
    pub(super) start: u32,
    pub(super) end: u32,
    /// How many of the following nodes lie within it.
    pub(super) inner: u32,
    pub(super) kind: CellKind,
}

impl Node {
    pub(super) fn new(place: Range<usize>, kind: CellKind) -> Self {
        Self { start: place.start as u32, end: place.end as u32, inner: 0, kind }
    }

    pub(super) fn place(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Rows of values. The first node is a null, which stands for every missing value.
#[derive(Debug)]
pub(super) struct Tape {
    pub(super) text: String,
    pub(super) nodes: Vec<Node>,
    /// The first node of each row.
    pub(super) rows: Vec<usize>,
    /// The line in which each row starts.
    pub(super) lines: Vec<u64>,
}

impl Default for Tape {
    fn default() -> Self {
        let nodes = vec![Node::new(0..0, CellKind::Null)];
        Self { text: String::new(), nodes, rows: Vec::new(), lines: Vec::new() }
    }
}

impl Tape {
    /// A row for each of `cells`, with the JSON that it holds, or a null.
    pub(super) fn of_json_in(cells: &[Cell<'_>], path: Path<'_>) -> Result<Self> {
        let (mut tape, mut row) = (Self::default(), Row::default());
        for cell in cells {
            let text = cell.raw();
            let is_null = cell.is_null() || is_null_word(text.trim());
            let json = if is_null { "null" } else { text.trim_matches([' ', '\t', '\n', '\r']) };
            if tokenize(json, &mut row) != Some(json.len()) {
                return Err(cell.not_json(path));
            }
            tape.push_json(cell.line(), json, &row);
        }
        Ok(tape)
    }

    /// Adds a row, whose `nodes` count from the start of `text`.
    pub(super) fn push(&mut self, line: u64, text: &str, nodes: impl Iterator<Item = Node>) {
        let base = self.text.len() as u32;
        self.rows.push(self.nodes.len());
        self.lines.push(line);
        self.text.push_str(text);
        self.nodes.extend(nodes.map(|it| Node {
            start: base + it.start,
            end: base + it.end,
            ..it
        }));
    }

    /// Adds the JSON value `text`, from which `row` was made. Its keys lose their escapes.
    pub(super) fn push_json(&mut self, line: u64, text: &str, row: &Row) {
        let first = self.nodes.len();
        self.push(line, text, row.nodes.iter().copied());
        for &key in &row.escaped_keys {
            // Half a surrogate pair stays as it is, and is an error once the key is read.
            if let Ok(name) = serde_json::from_str::<String>(&text[row.nodes[key].place()]) {
                let start = self.text.len();
                self.text.push_str(&name);
                self.nodes[first + key] = Node::new(start..self.text.len(), CellKind::Field);
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.nodes.as_slice())
    }

    /// The value at position `column` in each of `rows`. JSON has one in each row.
    pub(super) fn cells(&self, column: usize, rows: Range<usize>) -> Vec<Cell<'_>> {
        self.rows[rows].iter().map(|first| Cell::new(self, first + column)).collect()
    }

    pub(super) fn cell(&self, column: usize, row: usize) -> Cell<'_> {
        Cell::new(self, self.rows[row] + column)
    }

    /// Leaves out the ascending `rows`.
    pub(super) fn remove(&mut self, rows: impl Iterator<Item = usize>) {
        let mut removed = rows.peekable();
        let kept = (0..self.len()).filter(|row| removed.next_if_eq(row).is_none());
        (self.rows, self.lines) = kept.map(|row| (self.rows[row], self.lines[row])).unzip();
    }

    pub(super) fn line_of(&self, node: usize) -> u64 {
        self.lines[self.rows.partition_point(|first| *first <= node).saturating_sub(1)]
    }
}

/// The nodes of one JSON value.
#[derive(Debug, Default)]
pub(super) struct Row {
    pub(super) nodes: Vec<Node>,
    /// The positions of the keys that have escapes.
    pub(super) escaped_keys: Vec<usize>,
    /// While it is split, those of the arrays and objects that are open.
    pub(super) open: Vec<usize>,
}
