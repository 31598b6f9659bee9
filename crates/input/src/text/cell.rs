//! One value of a text file, before it has a type.

use std::borrow::Cow;
use std::fmt;

use prodelta::{Error, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{bad_line, json, quote};

/// What stands for a missing value in a column that is not text.
const NULL_WORDS: [&str; 7] = ["", "null", "none", "na", "n/a", "#n/a", "\\n"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CellKind {
    Null,
    /// A CSV field, or the key of a map. If its column is nested, it holds JSON.
    Field,
    /// Valid JSON, as it was written.
    Json,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) kind: CellKind,
    pub(super) raw: &'a str,
    /// Where the cell's row starts.
    pub(super) line: u64,
}

/// A key of a JSON object, and its value.
pub(super) type Entry<'a> = (Cow<'a, str>, Cell<'a>);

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

impl<'a> Cell<'a> {
    /// A null in this cell's row.
    pub(super) fn null(self) -> Self {
        Self { kind: CellKind::Null, raw: "", ..self }
    }

    fn with_json(self, value: &'a RawValue) -> Self {
        match value.get() {
            "null" => self.null(),
            raw => Self { kind: CellKind::Json, raw, ..self },
        }
    }

    pub(super) fn is_null(self) -> bool {
        self.kind == CellKind::Null
    }

    /// The first character of JSON, which tells what it is.
    pub(super) fn json_start(self) -> Option<u8> {
        self.raw.bytes().next().filter(|_| self.kind == CellKind::Json)
    }

    /// Whether this is a JSON number, whose decimal mark is always a point.
    pub(super) fn is_json_number(self) -> bool {
        matches!(self.json_start(), Some(b'-' | b'0'..=b'9'))
    }

    /// The text of a field or a JSON string. Any other JSON is as it was written.
    pub(super) fn text(self, path: Path<'_>) -> Result<Cow<'a, str>> {
        match self.json_start() {
            Some(b'"') if !self.raw.contains('\\') => Ok(self.raw[1..self.raw.len() - 1].into()),
            Some(b'"') => serde_json::from_str::<String>(self.raw)
                .map(Cow::Owned)
                .map_err(|error| self.not_json(path, "text", error)),
            _ => Ok(self.raw.into()),
        }
    }

    /// The JSON that a field holds.
    pub(super) fn to_json(self, path: Path<'_>) -> Result<Self> {
        match self.kind {
            CellKind::Field if is_null_word(self.raw.trim()) => Ok(self.null()),
            CellKind::Field => serde_json::from_str(self.raw)
                .map(|value| self.with_json(value))
                .map_err(|error| self.not_json(path, "JSON", error)),
            _ => Ok(self),
        }
    }

    /// The elements of an array. None for a null.
    pub(super) fn items(self, path: Path<'_>) -> Result<Option<Vec<Self>>> {
        let Some(json) = self.json_starting(b'[', "a JSON array", path)? else { return Ok(None) };
        let items = serde_json::from_str::<Vec<&RawValue>>(json);
        let items = items.map_err(|error| self.not_json(path, "JSON", error))?;
        Ok(Some(items.into_iter().map(|item| self.with_json(item)).collect()))
    }

    /// The keys and values of an object, in order and with any repeats. None for a null.
    pub(super) fn entries(self, path: Path<'_>) -> Result<Option<Vec<Entry<'a>>>> {
        let Some(json) = self.json_starting(b'{', "a JSON object", path)? else { return Ok(None) };
        let entries = serde_json::Deserializer::from_str(json).deserialize_map(Entries(self));
        entries.map(Some).map_err(|error| self.not_json(path, "JSON", error))
    }

    fn json_starting(self, bracket: u8, wanted: &str, path: Path<'_>) -> Result<Option<&'a str>> {
        let json = self.to_json(path)?;
        match json.json_start() {
            None => Ok(None),
            Some(start) if start == bracket => Ok(Some(json.raw)),
            Some(_) => Err(self.is_not(path, wanted)),
        }
    }

    fn not_json(self, path: Path<'_>, wanted: &str, error: serde_json::Error) -> Error {
        self.is_not(path, format_args!("valid {wanted}: {}", json::problem(&error)))
            .with_source(error)
    }

    /// The error for a cell that is not what its column holds.
    pub(super) fn is_not(self, path: Path<'_>, wanted: impl fmt::Display) -> Error {
        self.error(path, format_args!("{} is not {wanted}", quote(self.raw)))
    }

    pub(super) fn error(self, path: Path<'_>, problem: impl fmt::Display) -> Error {
        match path {
            Path(None) => bad_line(self.line, problem),
            _ => Error::invalid(format!("line {}, column `{path}`: {problem}", self.line))
                .with_column(path.to_string()),
        }
    }
}

/// Collects the entries of an object in the row of a cell.
struct Entries<'a>(Cell<'a>);

/// A key, which is copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Vec<Entry<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::with_capacity(8);
        while let Some((Key(key), value)) = map.next_entry()? {
            entries.push((key, self.0.with_json(value)));
        }
        Ok(entries)
    }
}
