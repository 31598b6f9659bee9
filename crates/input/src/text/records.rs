//! A text file as chunks of rows, whose cells have no type yet.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use prodelta::{Result, Schema};

use super::cell::{Cell, CellKind};
use super::csv::Record;
use super::json::JsonRows;
use super::layout::{CsvLayout, skip_lines};
use super::reader::TextReader;
use super::{Remark, TextOptions, bad_line, encoding};
use crate::compression::read_error;
use crate::file::{InputFile, InputFormat, Stored};
use crate::words::count;

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;

pub(super) struct TextFile {
    pub(super) name: Arc<str>,
    bytes: Stored,
    encoding: &'static Encoding,
    /// None for JSON.
    layout: Option<Arc<CsvLayout>>,
    options: TextOptions,
}

impl TextFile {
    pub(super) fn open(
        InputFile { name, format, head, content }: InputFile,
        table: &Schema,
        options: &TextOptions,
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
            InputFormat::Csv => Some(CsvLayout::detect(open, b',', table, options)?),
            InputFormat::Tsv => Some(CsvLayout::detect(open, b'\t', table, options)?),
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
        Ok(Self { name: name.into(), bytes, encoding, layout, options })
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
            None => Rows::Json(JsonRows::default()),
            Some(layout) => {
                skip_lines(&mut reader, layout.first_data_line - 1)?;
                Rows::Csv(layout, Record::default())
            }
        };
        Ok(Chunks { reader, rows, options: self.options.clone(), empty_rows: 0 })
    }
}

#[derive(Default)]
pub(super) struct Chunk {
    text: String,
    /// Row by row, where each cell ends in `text`.
    cells: Vec<(usize, CellKind)>,
    lines: Vec<u64>,
}

impl Chunk {
    fn push(&mut self, text: &str, kind: CellKind) {
        self.text.push_str(text);
        self.cells.push((self.text.len(), kind));
    }

    pub(super) fn column(&self, index: usize) -> Vec<Cell<'_>> {
        let positions = (index..).step_by(self.cells.len() / self.lines.len());
        let cell = |(position, &line): (usize, _)| {
            let start = position.checked_sub(1).map_or(0, |before| self.cells[before].0);
            let (end, kind) = self.cells[position];
            Cell { kind, raw: &self.text[start..end], line }
        };
        positions.zip(&self.lines).map(cell).collect()
    }
}

/// The rows of a file, in chunks that are not empty.
pub(super) struct Chunks {
    reader: TextReader,
    rows: Rows,
    options: TextOptions,
    /// How many rows of bare delimiters have been skipped.
    pub(super) empty_rows: u64,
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
                let Some(length) = rows.find(&mut self.reader)? else { return Ok(false) };
                chunk.lines.push(self.reader.line());
                chunk.push(&self.reader.rest()[..length], CellKind::Json);
                self.reader.consume(length);
            }
            Rows::Csv(layout, record) => {
                if !record.read(&mut self.reader, layout.delimiter)? {
                    return Ok(false);
                }
                let width = layout.names.len();
                let is_bare = match layout.pads_delimiters || record.len() == 1 {
                    true => record.is_blank(),
                    false => record.is_bare(),
                };
                // With one column, a blank line is the only way to write a null.
                if width > 1 && is_bare && !(self.options.keep_empty_rows && record.len() > 1) {
                    self.empty_rows += u64::from(record.len() > 1);
                    return Ok(true);
                }
                check_width(record, width)?;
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
        let size = |chunk: &Chunk| chunk.text.len() + size_of_val(chunk.cells.as_slice());
        while chunk.lines.len() < CHUNK_ROWS && size(&chunk) < CHUNK_BYTES {
            match self.read_row(&mut chunk) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Some(Err(error)),
            }
        }
        (!chunk.lines.is_empty()).then_some(Ok(chunk))
    }
}
