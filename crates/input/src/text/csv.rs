//! Splitting CSV into fields.
//!
//! The `csv` crate is not used: it does not say whether a field was quoted, which tells null from
//! empty text. It also skips blank lines, and lets a quote that is never closed swallow the rest of
//! the file.

use prodelta::{Error, Result};

use super::bad_line;
use super::reader::TextReader;

/// The fields of one row, without their quotes.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    pub(super) line: u64,
    /// The length of the row in the file, with its line end.
    pub(super) length: usize,
    text: String,
    ends: Vec<End>,
}

#[derive(Debug, Clone, Copy)]
struct End {
    /// Where a field ends in the record's text.
    at: usize,
    is_quoted: bool,
    /// Whether a blank, outside any quotes, touches the delimiter after the field.
    is_padded: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Field<'a> {
    /// All that lies within its quotes, or else between its delimiters.
    pub(super) text: &'a str,
    pub(super) is_quoted: bool,
}

impl<'a> Field<'a> {
    /// The text without the blanks around it, unless those are quoted.
    pub(super) fn trimmed(self) -> &'a str {
        if self.is_quoted { self.text } else { self.text.trim_ascii() }
    }
}

pub(super) enum Found {
    Row,
    End,
    /// The reader is still at the start of the row.
    Misquoted(Error),
}

enum Stop {
    NeedsMore,
    Malformed(&'static str),
}

impl Record {
    /// Reads the next row into `self`. False at the end of the file.
    pub(super) fn read(&mut self, reader: &mut TextReader, delimiter: u8) -> Result<bool> {
        match self.try_read(reader, delimiter)? {
            Found::Row => Ok(true),
            Found::End => Ok(false),
            Found::Misquoted(error) => Err(error),
        }
    }

    /// Like [`read`](Self::read), but it fails only if the text cannot be read.
    pub(super) fn try_read(&mut self, reader: &mut TextReader, delimiter: u8) -> Result<Found> {
        self.line = reader.line();
        while !(reader.is_whole() && reader.rest().is_empty()) {
            match self.split(reader.rest(), delimiter, reader.is_whole()) {
                Ok(length) => {
                    reader.consume(length);
                    self.length = length;
                    return Ok(Found::Row);
                }
                Err(Stop::NeedsMore) => reader.fill()?,
                Err(Stop::Malformed(problem)) => {
                    let field = self.len() + 1;
                    let error = bad_line(self.line, format_args!("field {field} {problem}"));
                    let hint = "Within quotes, write a quote twice: \"5\"\" disk\".";
                    return Ok(Found::Misquoted(error.with_hint(hint)));
                }
            }
        }
        Ok(Found::End)
    }

    /// Moves past a [misquoted](Found::Misquoted) row, if it plainly ends with its first line: the
    /// fault lies in that line, whose quotes come in pairs, as in `1,"say "hi"",2`.
    pub(super) fn skip_misquoted(&mut self, reader: &mut TextReader) -> Result<bool> {
        let line = reader.peek_line()?;
        let is_whole_row =
            line.matches('"').count().is_multiple_of(2) && !self.text.contains(['\n', '\r']);
        if is_whole_row {
            self.length = line.len();
            reader.consume(self.length);
        }
        Ok(is_whole_row)
    }

    /// Splits the first row of `text`, and gives its length.
    fn split(&mut self, text: &str, delimiter: u8, is_whole: bool) -> Result<usize, Stop> {
        self.text.clear();
        self.ends.clear();
        let bytes = text.as_bytes();
        let is_end = |byte: &u8| *byte == delimiter || matches!(byte, b'\n' | b'\r');
        let is_blank = |byte: &u8| byte.is_ascii_whitespace() && !is_end(byte);
        let after_blanks =
            |from: usize| from + bytes[from..].iter().take_while(|byte| is_blank(byte)).count();
        let mut at = 0;
        loop {
            let start = at;
            at = after_blanks(at);
            let is_quoted = bytes.get(at) == Some(&b'"');
            if is_quoted {
                at = after_blanks(match self.unquote(&text[at..]) {
                    Some(length) => at + length,
                    None if is_whole => {
                        return Err(Stop::Malformed("opens a quote that never closes"));
                    }
                    None => return Err(Stop::NeedsMore),
                });
            } else {
                let length = bytes[at..].iter().position(is_end).unwrap_or(bytes.len() - at);
                self.text.push_str(&text[start..at + length]);
                at += length;
            }
            let row_end = match &bytes[at..] {
                [next, ..] if *next == delimiter => None,
                [] | [b'\r'] if !is_whole => return Err(Stop::NeedsMore),
                [] => Some(at),
                [b'\r', b'\n', ..] => Some(at + 2),
                [b'\n' | b'\r', ..] => Some(at + 1),
                _ => return Err(Stop::Malformed("goes on after its closing quote")),
            };
            let is_padded =
                (at > start && is_blank(&bytes[at - 1])) || bytes.get(at + 1).is_some_and(is_blank);
            self.ends.push(End { at: self.text.len(), is_quoted, is_padded });
            match row_end {
                Some(length) => return Ok(length),
                None => at += 1,
            }
        }
    }

    /// Takes the quoted text with which `text` starts, and gives its length with the quotes.
    fn unquote(&mut self, text: &str) -> Option<usize> {
        let mut at = 1;
        loop {
            let quote = at + memchr::memchr(b'"', &text.as_bytes()[at..])?;
            self.text.push_str(&text[at..quote]);
            if !text[quote + 1..].starts_with('"') {
                return Some(quote + 1);
            }
            self.text.push('"');
            at = quote + 2;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.ends.iter().scan(0, |start, &End { at, is_quoted, .. }| {
            Some(Field { text: &self.text[std::mem::replace(start, at)..at], is_quoted })
        })
    }

    /// The [trimmed](Field::trimmed) fields.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.fields().map(Field::trimmed)
    }

    /// The number of fields up to the last that has text.
    pub(super) fn extent(&self) -> usize {
        let filled = self.texts().enumerate().filter(|(_, text)| !text.is_empty());
        filled.last().map_or(0, |(last, _)| last + 1)
    }

    /// Whether the row is nothing but blanks and delimiters.
    pub(super) fn is_blank(&self) -> bool {
        self.fields().all(|field| !field.is_quoted && field.trimmed().is_empty())
    }

    /// Whether the row is nothing but delimiters.
    pub(super) fn is_bare(&self) -> bool {
        self.text.is_empty() && self.is_blank()
    }

    /// Whether there are delimiters between its texts, and each has a blank beside it.
    pub(super) fn pads_delimiters(&self) -> bool {
        let delimiters = self.extent().saturating_sub(1);
        delimiters > 0 && self.ends[..delimiters].iter().all(|end| end.is_padded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_not_given_until_its_end_is_in_sight() {
        let (row, mut record) = (" a , \"b\"\"\r\n,\" ,,\"\"\r\n", Record::default());
        for cut in 0..row.len() {
            assert!(
                matches!(record.split(&row[..cut], b',', false), Err(Stop::NeedsMore)),
                "{cut}"
            );
        }
        assert!(matches!(record.split(row, b',', false), Ok(length) if length == row.len()));
        let fields: Vec<_> = record.fields().map(|it| (it.text, it.is_quoted)).collect();
        assert_eq!(fields, [(" a ", false), ("b\"\r\n,", true), ("", false), ("", true)]);
        assert_eq!(record.extent(), 2);
    }
}
