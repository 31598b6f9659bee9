//! Splitting CSV into fields.
//!
//! The `csv` crate does not say whether a field was quoted, which tells null from empty text. It
//! also skips blank lines, and lets a quote that is never closed swallow the rest of the file.

use prodelta::Result;

use super::bad_line;
use super::reader::TextReader;

/// The fields of one row, without their quotes.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    pub(super) line: u64,
    text: String,
    /// Where each field ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

enum Stop {
    NeedsMore,
    Malformed(&'static str),
}

impl Record {
    /// Reads the next row into `self`. False at the end of the file.
    pub(super) fn read(&mut self, reader: &mut TextReader, delimiter: u8) -> Result<bool> {
        self.line = reader.line();
        while !(reader.is_whole() && reader.rest().is_empty()) {
            match self.split(reader.rest(), delimiter, reader.is_whole()) {
                Ok(length) => {
                    reader.consume(length);
                    return Ok(true);
                }
                Err(Stop::NeedsMore) => reader.fill()?,
                Err(Stop::Malformed(problem)) => {
                    let field = self.len() + 1;
                    return Err(bad_line(self.line, format_args!("field {field} {problem}"))
                        .with_hint("Within quotes, write a quote twice: \"5\"\" disk\"."));
                }
            }
        }
        Ok(false)
    }

    /// Splits the first row of `text`, and gives its length.
    fn split(&mut self, text: &str, delimiter: u8, is_whole: bool) -> Result<usize, Stop> {
        self.text.clear();
        self.ends.clear();
        let bytes = text.as_bytes();
        let is_end = |byte: &u8| *byte == delimiter || matches!(byte, b'\n' | b'\r');
        let after_blanks = |from: usize| {
            let is_blank = |byte: &&u8| byte.is_ascii_whitespace() && !is_end(byte);
            from + bytes[from..].iter().take_while(is_blank).count()
        };
        let mut at = 0;
        loop {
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
                self.text.push_str(text[at..at + length].trim_ascii_end());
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
            self.ends.push((self.text.len(), is_quoted));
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

    /// Each field, and whether it was quoted. Blanks around one that was not are gone.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        self.ends.iter().scan(0, |start, &(end, is_quoted)| {
            Some((&self.text[std::mem::replace(start, end)..end], is_quoted))
        })
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.fields().map(|(text, _)| text)
    }

    /// The number of fields up to the last that has text.
    pub(super) fn extent(&self) -> usize {
        let last = self.ends.iter().position(|(end, _)| *end == self.text.len());
        last.filter(|_| !self.text.is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether the row is nothing but blanks and delimiters.
    pub(super) fn is_blank(&self) -> bool {
        self.ends.iter().all(|end| *end == (0, false))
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
        let fields: Vec<_> = record.fields().collect();
        assert_eq!(fields, [("a", false), ("b\"\r\n,", true), ("", false), ("", true)]);
        assert_eq!(record.extent(), 2);
    }
}
