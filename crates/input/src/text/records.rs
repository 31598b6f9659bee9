//! A text file as chunks of rows.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use encoding_rs::{Encoding, UTF_8};
use prodelta::connector::{TryStream, compute, deferred, pump};
use prodelta::{Result, Schema};

use super::chunk::Chunk;
use super::csv::{self, Record, Span};
use super::json::{self, JsonRows};
use super::layout::{CsvLayout, skip_lines};
use super::plain_rows::PlainRows;
use super::reader::TextReader;
use super::tape::{CellKind, Node};
use super::{Remark, TextOptions, bad_line, encoding};
use crate::compression::read_error;
use crate::file::{InputFile, InputFormat, Stored};
use crate::words::count;

const CHUNKS_AHEAD: usize = 2;

#[derive(Clone)]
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

    /// The rows, split on another thread once they are polled, and a count that rises with each row
    /// of bare delimiters that is skipped.
    pub(super) fn chunks(&self) -> (TryStream<Chunk>, Arc<AtomicU64>) {
        let (file, empty_rows) = (self.clone(), Arc::<AtomicU64>::default());
        let skipped = empty_rows.clone();
        let opened =
            async move { Ok(pump(compute(move || file.split(skipped)).await?, CHUNKS_AHEAD)) };
        (deferred(opened), empty_rows)
    }

    fn split(self, empty_rows: Arc<AtomicU64>) -> Result<Chunks> {
        let mut reader = TextReader::new(self.bytes.open()?, self.encoding);
        let plain = self.layout.as_deref().and_then(|it| PlainRows::of(it, &self.options));
        let rows = match self.layout {
            None => Rows::Json(JsonRows::new(self.sets_aside)),
            Some(layout) => {
                skip_lines(&mut reader, layout.first_data_line - 1)?;
                Rows::Csv(layout, Record::default())
            }
        };
        let (options, sets_aside) = (self.options, self.sets_aside);
        Ok(Chunks { reader, rows, plain, options, sets_aside, next: Chunk::default(), empty_rows })
    }
}

/// The rows of a file, in chunks that are not empty.
struct Chunks {
    reader: TextReader,
    rows: Rows,
    plain: Option<PlainRows>,
    options: TextOptions,
    sets_aside: bool,
    /// The chunk that the next rows go into.
    next: Chunk,
    /// How many rows of bare delimiters have been skipped.
    empty_rows: Arc<AtomicU64>,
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
                        let text = &self.reader.rest()[..length];
                        chunk.tape.push_json(self.reader.line(), text, &rows.row);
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
                let nodes = record.spans[..width]
                    .iter()
                    .map(|span| node_of(record, span, layout, &self.options.nulls));
                chunk.tape.push(record.line, &record.text, nodes);
            }
        }
        Ok(true)
    }
}

/// The cell for a field of `record`. `nulls` are the texts that the user has named as null.
#[inline(always)]
fn node_of(record: &Record, span: &Span, layout: &CsvLayout, nulls: &[String]) -> Node {
    let mut place = span.place.clone();
    if layout.pads_delimiters && !span.is_quoted {
        place.start = place.end - record.field(span).text.trim_ascii_start().len();
        place.end = place.start + record.field(span).trimmed().len();
    }
    let marks_null = |null: &String| {
        *null == record.text[place.clone()]
            || (null == record.field(span).trimmed() && !null.is_empty())
    };
    let keeps_empty_text = || span.is_quoted && (!layout.quotes_everything || !nulls.is_empty());
    let is_null = (place.is_empty() && !keeps_empty_text()) || nulls.iter().any(marks_null);
    Node::new(place, if is_null { CellKind::Null } else { CellKind::Field })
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
        let mut chunk = std::mem::take(&mut self.next);
        loop {
            self.plain.inspect(|plain| plain.read(&mut self.reader, &mut chunk));
            if chunk.is_full() {
                self.next = Chunk::sized_like(&chunk);
                break;
            }
            match self.read_row(&mut chunk) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Some(Err(error)),
            }
        }
        (chunk.len() + chunk.bad_rows.len() > 0).then_some(Ok(chunk))
    }
}
