//! Splitting CSV into fields.
//!
//! The `csv` crate is not used: it does not say whether a field was quoted, which tells null from
//! empty text. It also skips blank lines, and lets a quote that is never closed swallow the rest of
//! the file.

use std::ops::Range;

use prodelta::{Error, Result};

use super::bad_line;
use super::reader::TextReader;
use super::search::find;

/// The fields of one row.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    pub(super) line: u64,
    /// The length of the row in the file, with its line end.
    pub(super) length: usize,
    /// The row as it was written, and then the fields in which quotes had to be undoubled.
    pub(super) text: String,
    pub(super) spans: Vec<Span>,
    delimiter: u8,
}

/// Where a field is in the text of its record.
#[derive(Debug, Clone)]
pub(super) struct Span {
    /// Without its quotes.
    pub(super) place: Range<usize>,
    pub(super) is_quoted: bool,
    /// Where the delimiter or the line end after it is.
    end: usize,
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

    /// Splits the first row of `text`, and gives its length. If it is malformed, the record keeps
    /// the text up to the fault.
    fn split(&mut self, text: &str, delimiter: u8, is_whole: bool) -> Result<usize, Stop> {
        self.text.clear();
        self.spans.clear();
        self.delimiter = delimiter;
        let bytes = text.as_bytes();
        let after_blanks = |from: usize| {
            from + bytes[from..].iter().take_while(|byte| is_blank(**byte, delimiter)).count()
        };
        let (mut start, mut doubled) = (0, Vec::new());
        let length = loop {
            let first = after_blanks(start);
            let span = match bytes.get(first) {
                Some(b'"') => match closing_quote(bytes, first + 1) {
                    Some((last, has_quotes)) => {
                        doubled.extend(has_quotes.then_some(self.spans.len()));
                        Span {
                            place: first + 1..last,
                            is_quoted: true,
                            end: after_blanks(last + 1),
                        }
                    }
                    None if is_whole => {
                        self.text.push_str(text.rsplit_once('"').unwrap_or_default().0);
                        return Err(Stop::Malformed("opens a quote that never closes"));
                    }
                    None => return Err(Stop::NeedsMore),
                },
                _ => {
                    let end = find(bytes, first, [delimiter, b'\n', b'\r'], 0);
                    Span { place: start..end, is_quoted: false, end }
                }
            };
            let row_end = match &bytes[span.end..] {
                [next, ..] if *next == delimiter => None,
                [] | [b'\r'] if !is_whole => return Err(Stop::NeedsMore),
                [] => Some(span.end),
                [b'\r', b'\n', ..] => Some(span.end + 2),
                [b'\n' | b'\r', ..] => Some(span.end + 1),
                _ => {
                    self.text.push_str(&text[..span.end]);
                    return Err(Stop::Malformed("goes on after its closing quote"));
                }
            };
            start = span.end + 1;
            self.spans.push(span);
            if let Some(length) = row_end {
                break length;
            }
        };
        self.text.push_str(&text[..length]);
        for field in doubled {
            let (place, start) = (&mut self.spans[field].place, self.text.len());
            self.text.push_str(&text[place.clone()].replace("\"\"", "\""));
            *place = start..self.text.len();
        }
        Ok(length)
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn field(&self, span: &Span) -> Field<'_> {
        Field { text: &self.text[span.place.clone()], is_quoted: span.is_quoted }
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.spans.iter().map(|span| self.field(span))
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
        self.spans.iter().all(|span| !span.is_quoted && span.place.is_empty())
    }

    /// Whether there are delimiters between its texts, and each has a blank beside it.
    pub(super) fn pads_delimiters(&self) -> bool {
        let delimiters = self.extent().saturating_sub(1);
        let is_blank_at = |at: usize| {
            self.text.as_bytes().get(at).is_some_and(|it| is_blank(*it, self.delimiter))
        };
        let is_padded =
            |span: &Span| is_blank_at(span.end.wrapping_sub(1)) || is_blank_at(span.end + 1);
        delimiters > 0 && self.spans[..delimiters].iter().all(is_padded)
    }
}

#[inline(always)]
fn is_blank(byte: u8, delimiter: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\x0c') && byte != delimiter
}

/// The first quote from `from` on that is not doubled, and whether any before it is.
fn closing_quote(bytes: &[u8], from: usize) -> Option<(usize, bool)> {
    let mut at = from;
    loop {
        let quote = find(bytes, at, [b'"'], 0);
        match bytes[quote..] {
            [] => return None,
            [_, b'"', ..] => at = quote + 2,
            _ => return Some((quote, at > from)),
        }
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
