//! Some rows of a text file, whose cells have no type yet.

use prodelta::Error;

use super::tape::{Node, Tape};
use crate::rejects::Content;

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Chunk {
    pub(super) tape: Tape,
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
    /// An empty chunk with room for a little more than `other` holds.
    pub(super) fn sized_like(other: &Self) -> Self {
        let (mut chunk, room) = (Self::default(), |used: usize| (used + used / 8).min(CHUNK_BYTES));
        chunk.tape.text.reserve(room(other.tape.text.len()));
        chunk.tape.nodes.reserve(room(size_of_val(&*other.tape.nodes)) / size_of::<Node>());
        chunk
    }

    pub(super) fn push_bad_row(&mut self, line: u64, text: &str, error: &Error) {
        let content = Content::Text(text.trim_end_matches(['\n', '\r']).to_owned());
        self.bad_rows.push(BadRow::new(self.len(), line, error, content));
        self.bad_bytes += text.len();
    }

    /// The number of rows that have cells.
    pub(super) fn len(&self) -> usize {
        self.tape.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full_with(0)
    }

    /// Whether it is full once its tape has so much more text.
    pub(super) fn is_full_with(&self, text_bytes: usize) -> bool {
        let bytes = self.tape.bytes() + self.bad_bytes + text_bytes;
        self.len() + self.bad_rows.len() >= CHUNK_ROWS || bytes >= CHUNK_BYTES
    }

    /// The rows with cells, other than the ascending `rows`.
    pub(super) fn without(mut self, rows: impl Iterator<Item = usize>) -> Self {
        self.tape.remove(rows);
        Self { tape: self.tape, ..Self::default() }
    }
}
