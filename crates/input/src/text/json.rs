//! Splitting JSON into rows: one object after another, or one array of them.

use prodelta::{Error, Result};
use serde_json::value::RawValue;

use super::reader::TextReader;
use super::tape::Row;
use super::tokens::tokenize;
use super::{bad_line, quote};

const BLANKS: &[u8] = b" \t\n\r";

/// A cursor between two rows.
#[derive(Debug, Default)]
pub(super) struct JsonRows {
    /// Whether to pass over what is no object, where its end is plain.
    sets_aside: bool,
    is_in_array: bool,
    has_multi_line_rows: bool,
    /// The fault of the first line that was passed over.
    first_bad_line: Option<Error>,
    /// The values of the last object that was found.
    pub(super) row: Row,
}

/// What comes next in the file, and its length.
pub(super) enum Found {
    Object(usize),
    Bad(usize, Error),
}

impl JsonRows {
    pub(super) fn new(sets_aside: bool) -> Self {
        Self { sets_aside, ..Self::default() }
    }

    /// Moves to the next row. None at the end of the file.
    pub(super) fn find(&mut self, reader: &mut TextReader) -> Result<Option<Found>> {
        loop {
            let rest = reader.rest();
            let next = rest.trim_start_matches([' ', '\t', '\n', '\r', ',']);
            if next.is_empty() && !reader.is_whole() {
                reader.fill()?;
                continue;
            }
            reader.consume(rest.len() - next.len());
            let (first, line) = (reader.rest().bytes().next(), reader.line());
            let found = match (first, self.is_in_array) {
                (None, false) => return Ok(None),
                (None, true) => return Err(bad_line(line, "the array of rows is not closed")),
                (Some(b'['), false) if self.sets_aside && !starts_array_of_rows(reader)? => {
                    self.pass_over_line(reader)?
                }
                (Some(b'['), false) | (Some(b']'), true) => {
                    self.is_in_array = !self.is_in_array;
                    reader.consume(1);
                    continue;
                }
                (Some(b'{'), false) if self.sets_aside => self.object_or_bad_line(reader)?,
                (Some(b'{'), _) => Found::Object(self.object_length(reader)??),
                (Some(_), false) if self.sets_aside => self.pass_over_line(reader)?,
                (Some(_), true) if self.sets_aside => {
                    let length = value_length(reader)??;
                    Found::Bad(length, not_an_object(&reader.rest()[..length], line))
                }
                (Some(_), _) => return Err(not_an_object(reader.rest(), line)),
            };
            return Ok(Some(found));
        }
    }

    /// Like [`value_length`], and also finds the values within the object.
    fn object_length(&mut self, reader: &mut TextReader) -> Result<Result<usize>> {
        if let Some(length) = tokenize(reader.rest(), &mut self.row) {
            return Ok(Ok(length));
        }
        if let Err(error) = value_length(reader)? {
            return Ok(Err(error));
        }
        let length = tokenize(reader.rest(), &mut self.row);
        length.map(Ok).ok_or_else(|| Error::internal("valid JSON could not be split"))
    }

    fn object_or_bad_line(&mut self, reader: &mut TextReader) -> Result<Found> {
        let Ok(length) = self.object_length(reader)? else { return self.pass_over_line(reader) };
        self.has_multi_line_rows |= reader.rest()[..length].contains('\n');
        if let Some(error) = self.first_bad_line.take_if(|_| self.has_multi_line_rows) {
            return Err(undelimited(error));
        }
        // In `{"a":1},"b":2}`, the object that parses is only a part of the row.
        match reader.peek_past(length, b" \t,")? {
            None | Some((_, b'\n' | b'\r' | b'{')) => Ok(Found::Object(length)),
            Some(_) => self.pass_over_line(reader),
        }
    }

    /// Takes the rest of the line for one bad row. That fails if rows may span lines, as an object
    /// within the bad row could then be taken for the next row.
    fn pass_over_line(&mut self, reader: &mut TextReader) -> Result<Found> {
        let line = reader.line();
        let text = reader.peek_line()?.trim_end_matches(['\n', '\r']);
        let (length, may_go_on) = (text.len(), text.starts_with(['{', '[']));
        let error = match serde_json::from_str::<&RawValue>(text) {
            Err(error) if text.starts_with('{') => malformed(&error, text, line),
            _ => not_an_object(text, line),
        };
        let goes_on = may_go_on
            && reader.peek_past(length, BLANKS)?.is_some_and(|(at, next)| {
                reader.rest()[..at].ends_with([' ', '\t']) && matches!(next, b'"' | b'{' | b'[')
            });
        if goes_on || self.has_multi_line_rows {
            let in_later_line = if may_go_on { value_length(reader)?.err() } else { None };
            return Err(undelimited(in_later_line.unwrap_or(error)));
        }
        self.first_bad_line.get_or_insert_with(|| error.clone());
        Ok(Found::Bad(length, error))
    }
}

/// Whether the `[` at the reader starts the file's rows, and not a line such as `[1, 2]`.
fn starts_array_of_rows(reader: &mut TextReader) -> Result<bool> {
    Ok(matches!(reader.peek_past(1, BLANKS)?, Some((_, b'{' | b']'))))
}

/// The length of the JSON value at the reader, or as the inner error, why there is none.
fn value_length(reader: &mut TextReader) -> Result<Result<usize>> {
    loop {
        let (rest, may_be_cut) = (reader.rest(), !reader.is_whole());
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        match values.next().transpose().map(|value| value.map_or(0, |value| value.get().len())) {
            Ok(length) if may_be_cut && length == rest.len() && !rest.ends_with('}') => {}
            Ok(length) => return Ok(Ok(length)),
            // The buffer may end inside the value. `is_eof` alone would miss a number that is cut
            // after its sign, which serde calls invalid.
            Err(error) if may_be_cut && is_at_end(&error, rest) => {}
            Err(error) => {
                return Ok(Err(malformed(&error, rest, reader.line()).with_source(error)));
            }
        }
        reader.fill()?;
    }
}

fn not_an_object(text: &str, line: u64) -> Error {
    let found = quote(text.lines().next().unwrap_or_default());
    bad_line(line, format_args!("{found} is not a JSON object"))
        .with_hint("Each row is one object, such as {\"id\": 1}.")
}

fn undelimited(error: Error) -> Error {
    error.with_new_hint("Repair it. Broken JSON is set aside only if each row has one line.")
}

/// The end of `text`, from the character at which `error` was found.
fn from_error<'a>(error: &serde_json::Error, text: &'a str) -> &'a str {
    let from_line = text.splitn(error.line().max(1), '\n').last().unwrap_or_default();
    &from_line[from_line.floor_char_boundary(error.column().saturating_sub(1))..]
}

fn is_at_end(error: &serde_json::Error, text: &str) -> bool {
    error.is_eof() || from_error(error, text).len() <= 1
}

fn malformed(error: &serde_json::Error, text: &str, line: u64) -> Error {
    let location = match from_error(error, text).lines().next() {
        Some(found) if !error.is_eof() => format!(" at {}", quote(found)),
        _ => String::new(),
    };
    let refusal =
        bad_line(line, format_args!("the row is not valid JSON: {}{location}", problem(error)));
    match ["NaN", "Infinity"].iter().any(|word| from_error(error, text).starts_with(word)) {
        true => refusal.with_hint("JSON has no such number. Put it in quotes: \"NaN\"."),
        false => refusal,
    }
}

/// The message of `error` without its line and column, which do not count from the start of the
/// file.
pub(super) fn problem(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem).to_owned()
}
