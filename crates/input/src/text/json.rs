//! Splitting JSON into rows: one object after another, or one array of them.

use prodelta::{Error, Result};
use serde_json::value::RawValue;

use super::reader::TextReader;
use super::{bad_line, quote};

/// A cursor between two rows.
#[derive(Debug, Default)]
pub(super) struct JsonRows {
    is_in_array: bool,
}

impl JsonRows {
    /// Moves to the next object, and gives its length. None at the end of the file.
    pub(super) fn find(&mut self, reader: &mut TextReader) -> Result<Option<usize>> {
        loop {
            let rest = reader.rest();
            let next = rest.trim_start_matches([' ', '\t', '\n', '\r', ',']);
            if next.is_empty() && !reader.is_whole() {
                reader.fill()?;
                continue;
            }
            reader.consume(rest.len() - next.len());
            let (rest, line) = (reader.rest(), reader.line());
            match (rest.bytes().next(), self.is_in_array) {
                (None, false) => return Ok(None),
                (None, true) => return Err(bad_line(line, "the array of rows is not closed")),
                (Some(b'['), false) | (Some(b']'), true) => {
                    self.is_in_array = !self.is_in_array;
                    reader.consume(1);
                }
                (Some(b'{'), _) => {
                    let mut values =
                        serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
                    match values.next().transpose() {
                        Ok(object) => return Ok(object.map(|object| object.get().len())),
                        // The buffer may end inside the object. `is_eof` alone would miss a number
                        // that is cut after its sign, which serde calls invalid.
                        Err(error) if !reader.is_whole() && is_at_end(&error, rest) => {
                            reader.fill()?
                        }
                        Err(error) => return Err(malformed(&error, rest, line).with_source(error)),
                    }
                }
                (Some(_), _) => {
                    let found = quote(rest.lines().next().unwrap_or_default());
                    return Err(bad_line(line, format_args!("{found} is not a JSON object"))
                        .with_hint("Each row is one object, such as {\"id\": 1}."));
                }
            }
        }
    }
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
