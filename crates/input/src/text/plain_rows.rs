//! Splitting many CSV rows at once, where they need no special care.
//!
//! A *plain* row has one line and a field for each column. A quote may only enclose a whole field.
//! Most rows are so, and [`Record`](super::csv::Record) reads any other.

use super::TextOptions;
use super::chunk::Chunk;
use super::layout::CsvLayout;
use super::reader::TextReader;
use super::search::Marks;
use super::tape::{CellKind, Node};

/// The layout of a file's plain rows.
#[derive(Clone, Copy)]
pub(super) struct PlainRows {
    delimiter: u8,
    width: usize,
    /// What `""` is.
    quoted_empty: CellKind,
}

impl PlainRows {
    /// `None` if each field must be trimmed, or held against the texts that stand for null.
    pub(super) fn of(layout: &CsvLayout, options: &TextOptions) -> Option<Self> {
        (!layout.pads_delimiters && options.nulls.is_empty()).then_some(Self {
            delimiter: layout.delimiter,
            width: layout.names.len(),
            quoted_empty: if layout.quotes_everything { CellKind::Null } else { CellKind::Field },
        })
    }

    /// Moves rows from `reader` to `chunk` until that is full, or one is not plain or not in sight.
    pub(super) fn read(self, reader: &mut TextReader, chunk: &mut Chunk) {
        let (text, base) = (reader.rest(), chunk.tape.text.len());
        let mut marks = Marks::new(text.as_bytes(), [self.delimiter, b'"', b'\n', b'\r']);
        let (mut length, mut lines) = (0, 0);
        while !chunk.is_full_with(length) {
            let (first, tape) = (chunk.tape.nodes.len(), &mut chunk.tape);
            let Some(end) = self.split(text.as_bytes(), length, &mut marks, base, &mut tape.nodes)
            else {
                tape.nodes.truncate(first);
                break;
            };
            tape.rows.push(first);
            tape.lines.push(reader.line() + lines);
            (length, lines) = (end, lines + 1);
        }
        chunk.tape.text.push_str(&text[..length]);
        reader.consume_lines(length, lines);
    }

    /// Adds the nodes of the row at `row_start` and gives its end, if it is plain. The nodes' places
    /// count as if `bytes` started at `base`.
    #[inline(always)]
    fn split(
        self,
        bytes: &[u8],
        row_start: usize,
        marks: &mut Marks<'_>,
        base: usize,
        nodes: &mut Vec<Node>,
    ) -> Option<usize> {
        let mut start = row_start;
        for fields_left in (0..self.width).rev() {
            let mut end = marks.next()?;
            let (place, if_empty) = match bytes[end] {
                b'"' if end == start => {
                    let closing = marks.find(|at| bytes[*at] != self.delimiter)?;
                    end = marks.next().filter(|at| bytes[closing] == b'"' && *at == closing + 1)?;
                    (start + 1..closing, self.quoted_empty)
                }
                _ => (start..end, CellKind::Null),
            };
            let kind = if place.is_empty() { if_empty } else { CellKind::Field };
            nodes.push(Node::new(base + place.start..base + place.end, kind));
            start = match (fields_left, &bytes[end..]) {
                (1.., [mark, ..]) if *mark == self.delimiter => end + 1,
                // A row of bare delimiters may have to be skipped.
                (0, _) if end - row_start < self.width => return None,
                (0, [b'\n', ..]) => end + 1,
                (0, [b'\r', b'\n', ..]) => marks.next()? + 1,
                _ => return None,
            };
        }
        Some(start)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use encoding_rs::UTF_8;

    use super::super::csv::Record;
    use super::*;

    fn reader(text: &str) -> TextReader {
        let mut reader = TextReader::new(Box::new(Cursor::new(text.to_owned())), UTF_8);
        reader.fill().unwrap();
        reader
    }

    #[test]
    fn a_plain_row_has_the_fields_and_the_line_that_a_record_has() {
        const PIECES: [&str; 6] = [",", "\"", "\n", "\r", " ", "é"];
        let rows = PlainRows { delimiter: b',', width: 2, quoted_empty: CellKind::Field };
        // The first row ends just before a block of marks does.
        let (first, mut taken) = (format!("{},b\n", "a".repeat(58)), 0);
        for number in 0..PIECES.len().pow(7) {
            let piece = |at| PIECES[number / PIECES.len().pow(at) % PIECES.len()];
            let text = first.clone() + &String::from_iter((0..7).map(piece));
            let (mut ours, mut theirs) = (reader(&text), reader(&text));
            let (mut chunk, mut record) = (Chunk::default(), Record::default());
            rows.read(&mut ours, &mut chunk);
            for row in 0..chunk.len() {
                assert!(record.read(&mut theirs, b',').unwrap(), "{text:?}");
                assert!(record.len() == 2 && !record.is_bare(), "{text:?}");
                assert_eq!(chunk.tape.lines[row], record.line, "{text:?}");
                for (column, field) in record.fields().enumerate() {
                    let cell = chunk.tape.cell(column, row);
                    let is_null = field.text.is_empty() && !field.is_quoted;
                    assert_eq!((cell.raw(), cell.is_null()), (field.text, is_null), "{text:?}");
                }
            }
            assert_eq!((ours.rest(), ours.line()), (theirs.rest(), theirs.line()), "{text:?}");
            taken += chunk.len() - 1;
        }
        assert!(taken > 10_000, "{taken}");
    }
}
