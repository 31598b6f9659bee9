//! A text file as chunks of rows.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::{Encoding, UTF_8};
use prodelta::{Result, Schema};

use super::cell::CellKind;
use super::chunk::Chunk;
use super::csv::{self, Record};
use super::json::{self, JsonRows};
use super::layout::{CsvLayout, skip_lines};
use super::reader::TextReader;
use super::{Remark, TextOptions, bad_line, encoding};
use crate::compression::read_error;
use crate::file::{InputFile, InputFormat, Stored};
use crate::words::count;

pub(super) struct TextFile {
    pub(super) name: Arc<str>,
    bytes: Stored,
    encoding: &'static Encoding,
    /// None for JSON.
    layout: Option<Arc<CsvLayout>>,
    options: TextOptions,
    /// Whether a row that cannot be split is set aside. Else it is an error.
    sets_aside: bool,
}

impl TextFile {
    pub(super) fn open(
        InputFile { name, format, head, content }: InputFile,
        table: &Schema,
        options: &TextOptions,
        sets_aside: bool,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let bytes = content.stored()?;
        let stated = options.encoding.or_else(|| encoding::evident(&head));
        let encoding =
            stated.map_or_else(|| encoding::guess(bytes.open()?), Ok).map_err(read_error)?;
        if stated.is_none() && encoding != UTF_8 {
            remarks.push(Remark::Warning(format!(
                "`{name}` is not UTF-8, and is read as {}. If that is wrong, give --encoding.",
                encoding.name()
            )));
        }
        let open = || Ok(TextReader::new(bytes.open()?, encoding));
        let layout = match format {
            InputFormat::Csv => Some(CsvLayout::detect(open, b',', table, options, sets_aside)?),
            InputFormat::Tsv => Some(CsvLayout::detect(open, b'\t', table, options, sets_aside)?),
            _ => None,
        };
        if let Some(layout) = layout.as_ref().filter(|layout| layout.is_delimiter_guessed) {
            remarks.push(Remark::Warning(format!(
                "`{name}` is split at `{}`. If that is wrong, give --delimiter.",
                layout.delimiter.escape_ascii()
            )));
        }
        if let Some(line) = layout.as_ref().and_then(|layout| layout.header_below_title) {
            remarks.push(Remark::Warning(format!(
                "`{name}` is read from line {line}, its header. If that is wrong, give --skip-lines."
            )));
        }
        let (layout, options) = (layout.map(Arc::new), options.clone());
        Ok(Self { name: name.into(), bytes, encoding, layout, options, sets_aside })
    }

    /// The names of a CSV's columns. JSON has one column, of objects.
    pub(super) fn header(&self) -> Option<&[String]> {
        self.layout.as_ref().map(|layout| layout.names.as_slice())
    }

    pub(super) fn has_semicolons(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.delimiter == b';')
    }

    pub(super) fn chunks(&self) -> Result<Chunks> {
        let mut reader = TextReader::new(self.bytes.open()?, self.encoding);
        let rows = match self.layout.clone() {
            None => Rows::Json(JsonRows::new(self.sets_aside)),
            Some(layout) => {
                skip_lines(&mut reader, layout.first_data_line - 1)?;
                Rows::Csv(layout, Record::default())
            }
        };
        let (options, sets_aside) = (self.options.clone(), self.sets_aside);
        Ok(Chunks { reader, rows, options, sets_aside, empty_rows: Arc::default() })
    }
}

/// The rows of a file, in chunks that are not empty.
pub(super) struct Chunks {
    reader: TextReader,
    rows: Rows,
    options: TextOptions,
    sets_aside: bool,
    /// How many rows of bare delimiters have been skipped.
    pub(super) empty_rows: Arc<AtomicU64>,
}

enum Rows {
    Csv(Arc<CsvLayout>, Record),
    Json(JsonRows),
}

impl Chunks {
    /// Adds the next row, unless it is to be skipped. False at the end of the file.
    fn read_row(&mut self, chunk: &mut Chunk) -> Result<bool> {
        match &mut self.rows {
            Rows::Json(rows) => {
                let length = match rows.find(&mut self.reader)? {
                    None => return Ok(false),
                    Some(json::Found::Object(length)) => {
                        chunk.lines.push(self.reader.line());
                        chunk.push(&self.reader.rest()[..length], CellKind::Json);
                        length
                    }
                    Some(json::Found::Bad(length, error)) => {
                        let text = &self.reader.rest()[..length];
                        chunk.push_bad_row(self.reader.line(), text, &error);
                        length
                    }
                };
                self.reader.consume(length);
            }
            Rows::Csv(layout, record) => {
                match record.try_read(&mut self.reader, layout.delimiter)? {
                    csv::Found::Row => {}
                    csv::Found::End => return Ok(false),
                    csv::Found::Misquoted(error) => {
                        if !(self.sets_aside && record.skip_misquoted(&mut self.reader)?) {
                            return Err(error);
                        }
                        chunk.push_bad_row(record.line, self.reader.behind(record.length), &error);
                        return Ok(true);
                    }
                }
                let width = layout.names.len();
                let is_bare = match layout.pads_delimiters || record.len() == 1 {
                    true => record.is_blank(),
                    false => record.is_bare(),
                };
                // With one column, a blank line is the only way to write a null.
                if width > 1 && is_bare && !(self.options.keep_empty_rows && record.len() > 1) {
                    self.empty_rows.fetch_add(u64::from(record.len() > 1), Relaxed);
                    return Ok(true);
                }
                match check_width(record, width) {
                    Err(error) if self.sets_aside => {
                        chunk.push_bad_row(record.line, self.reader.behind(record.length), &error);
                        return Ok(true);
                    }
                    checked => checked?,
                }
                chunk.lines.push(record.line);
                let keeps_empty_text = !layout.quotes_everything || !self.options.nulls.is_empty();
                for field in record.fields().take(width) {
                    let (trimmed, is_quoted) = (field.trimmed(), field.is_quoted);
                    let text = if layout.pads_delimiters { trimmed } else { field.text };
                    let marks_null =
                        |null: &String| null == text || (null == trimmed && !null.is_empty());
                    let is_null = (text.is_empty() && !(is_quoted && keeps_empty_text))
                        || self.options.nulls.iter().any(marks_null);
                    chunk.push(text, if is_null { CellKind::Null } else { CellKind::Field });
                }
            }
        }
        Ok(true)
    }
}

/// A row may have more fields than the header only if they are empty.
fn check_width(record: &Record, width: usize) -> Result<()> {
    if record.len() == width || (record.len() > width && record.extent() <= width) {
        return Ok(());
    }
    let fields = count(record.len() as u64, "field");
    Err(bad_line(record.line, format_args!("the row has {fields}, but the header has {width}"))
        .with_hint("Repair that line, or correct the layout with --delimiter or --skip-lines."))
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut chunk = Chunk::default();
        while !chunk.is_full() {
            match self.read_row(&mut chunk) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Some(Err(error)),
            }
        }
        (chunk.len() + chunk.bad_rows.len() > 0).then_some(Ok(chunk))
    }
}
