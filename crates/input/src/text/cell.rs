//! One value of a text file, before it has a type.

use std::borrow::Cow;
use std::fmt;

use prodelta::{Error, Result};
use serde_json::value::RawValue;

use super::tape::{CellKind, Node, Tape};
use super::{bad_line, json, quote};

/// What stands for a missing value in a column that is not text.
const NULL_WORDS: [&str; 7] = ["", "null", "none", "na", "n/a", "#n/a", "\\n"];

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell<'a> {
    tape: &'a Tape,
    index: usize,
}

/// The values directly within an array, or the keys and values of an object in turn.
pub(super) struct Children<'a> {
    next: Cell<'a>,
    end: usize,
}

/// The names that lead to a value, for messages.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Path<'a>(Option<(&'a Path<'a>, &'a str)>);

impl<'a> Path<'a> {
    pub(super) fn child(&'a self, name: &'a str) -> Self {
        Self(Some((self, name)))
    }

    pub(super) fn depth(self) -> usize {
        self.0.map_or(0, |(parent, _)| parent.depth() + 1)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => Ok(()),
            Some((Path(None), name)) => f.write_str(name),
            Some((parent, name)) => write!(f, "{parent}.{name}"),
        }
    }
}

pub(super) fn is_null_word(text: &str) -> bool {
    NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Like `str::trim`, and quicker where there is nothing to trim.
#[inline(always)]
pub(super) fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

impl<'a> Cell<'a> {
    pub(super) fn new(tape: &'a Tape, index: usize) -> Self {
        Self { tape, index }
    }

    /// A missing value.
    pub(super) fn null(self) -> Self {
        Self { index: 0, ..self }
    }

    #[inline(always)]
    fn node(self) -> Node {
        self.tape.nodes[self.index]
    }

    #[inline(always)]
    pub(super) fn raw(self) -> &'a str {
        &self.tape.text[self.node().place()]
    }

    /// Where the cell's row starts.
    pub(super) fn line(self) -> u64 {
        self.tape.line_of(self.index)
    }

    #[inline(always)]
    pub(super) fn is_null(self) -> bool {
        self.node().kind == CellKind::Null
    }

    /// Whether this is a CSV field or a key.
    #[inline(always)]
    pub(super) fn is_field(self) -> bool {
        self.node().kind == CellKind::Field
    }

    /// The first character of JSON, which tells what it is.
    #[inline(always)]
    pub(super) fn json_start(self) -> Option<u8> {
        let Node { start, kind, .. } = self.node();
        matches!(kind, CellKind::Json | CellKind::Escaped)
            .then(|| self.tape.text.as_bytes()[start as usize])
    }

    /// Whether this is a JSON number, whose decimal mark is always a point.
    #[inline(always)]
    pub(super) fn is_json_number(self) -> bool {
        matches!(self.json_start(), Some(b'-' | b'0'..=b'9'))
    }

    /// The text of a field or a JSON string. Any other JSON is as it was written.
    #[inline(always)]
    pub(super) fn text(self, path: Path<'_>) -> Result<Cow<'a, str>> {
        let raw = self.raw();
        match self.node().kind {
            CellKind::Json if raw.starts_with('"') => Ok(raw[1..raw.len() - 1].into()),
            CellKind::Escaped => self.unescaped(path).map(Cow::Owned),
            _ => Ok(raw.into()),
        }
    }

    fn unescaped(self, path: Path<'_>) -> Result<String> {
        serde_json::from_str(self.raw()).map_err(|error| self.not_valid(path, "text", error))
    }

    /// The elements of a JSON array, of which a null has none.
    #[inline]
    pub(super) fn items(self, path: Path<'_>) -> Result<Children<'a>> {
        self.children(b'[', "a JSON array", path)
    }

    /// The keys and values of a JSON object, in order and with any repeats. A null has none.
    #[inline]
    pub(super) fn entries(
        self,
        path: Path<'_>,
    ) -> Result<impl Iterator<Item = (Self, Self)> + use<'a>> {
        let mut children = self.children(b'{', "a JSON object", path)?;
        Ok(std::iter::from_fn(move || children.next().zip(children.next())))
    }

    #[inline]
    fn children(self, bracket: u8, wanted: &str, path: Path<'_>) -> Result<Children<'a>> {
        if self.json_start() != Some(bracket) && !self.is_null() {
            return Err(self.is_not(path, wanted));
        }
        let next = Self { index: self.index + 1, ..self };
        Ok(Children { next, end: next.index + self.node().inner as usize })
    }

    /// The error for a field that should hold JSON.
    pub(super) fn not_json(self, path: Path<'_>) -> Error {
        match serde_json::from_str::<&RawValue>(self.raw()) {
            Err(error) => self.not_valid(path, "JSON", error),
            Ok(_) => Error::internal("valid JSON could not be split"),
        }
    }

    fn not_valid(self, path: Path<'_>, wanted: &str, error: serde_json::Error) -> Error {
        self.is_not(path, format_args!("valid {wanted}: {}", json::problem(&error)))
            .with_source(error)
    }

    /// The error for a cell that is not what its column holds.
    pub(super) fn is_not(self, path: Path<'_>, wanted: impl fmt::Display) -> Error {
        self.error(path, format_args!("{} is not {wanted}", quote(self.raw())))
    }

    pub(super) fn error(self, path: Path<'_>, problem: impl fmt::Display) -> Error {
        match path {
            Path(None) => bad_line(self.line(), problem),
            _ => Error::invalid(format!("line {}, column `{path}`: {problem}", self.line()))
                .with_column(path.to_string()),
        }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Cell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell<'a>> {
        let child = Some(self.next).filter(|next| next.index < self.end)?;
        self.next.index += 1 + child.node().inner as usize;
        Some(child)
    }
}
