//! The chunks of one text file become batches, perhaps with rows set aside.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::connector::TryStream;
use prodelta::{DataType, Error, Field, Result, Runtime, Schema};
use serde_json::{Value, json};

use super::arrays::{Columns, Parser};
use super::cell::{Cell, Path};
use super::chunk::{BadRow, Chunk};
use super::records::TextFile;
use super::screen::failures;
use super::spelling::Spelling;
use super::tape::Tape;
use crate::rejects::{Content, FileRows, Unit};
use crate::{Part, Target, all_rejected};

struct BatchParser {
    columns: Columns,
    /// The columns by which the first pass has screened the rows.
    known: Columns,
    schema: SchemaRef,
    spelling: Spelling,
}

/// A chunk, split into the rows that parse and those that do not.
struct Sorted {
    batch: RecordBatch,
    /// The line of each row of `batch`.
    lines: Vec<u64>,
    /// In input order.
    bad_rows: Vec<BadRow>,
}

/// The rows of `file`, from its `chunks`. `all` has the typed columns of all text files.
pub(super) fn part(
    file: &TextFile,
    chunks: TryStream<Chunk>,
    all: &Schema,
    spelling: Spelling,
    target: &Target,
    runtime: &Runtime,
) -> Result<Part> {
    let columns = Columns::all(file.header(), all)?;
    let (name, schema) = (file.name.to_string(), Arc::new(columns.to_arrow()));
    let known = Columns::known(file.header(), &target.columns);
    let parser = BatchParser { columns, known, schema: schema.clone(), spelling };
    let record = target.rejects.as_ref().map(|rejects| rejects.of_file(&name, Unit::Line));
    let needs_a_row = target.replaces_rows;
    let batches = match record {
        None => runtime.map(chunks, move |chunk| parser.batch(&chunk, 0..chunk.len())),
        Some(record) => {
            set_aside(runtime.map(chunks, move |chunk| parser.sort(chunk)), record, needs_a_row)
        }
    };
    Ok(Part { name, schema, batches })
}

/// The batches of `chunks`. With `needs_a_row`, they end in an error if every row is bad.
fn set_aside(
    chunks: TryStream<Sorted>,
    record: FileRows,
    needs_a_row: bool,
) -> TryStream<RecordBatch> {
    let next = move |(mut chunks, record, is_first): (TryStream<Sorted>, FileRows, bool)| async move {
        let mut has_only_bad_rows = false;
        while let Some(chunk) = chunks.try_next().await? {
            chunk.tell(&record)?;
            if chunk.batch.num_rows() > 0 {
                return Ok(Some((chunk.batch, (chunks, record, false))));
            }
            has_only_bad_rows = is_first;
        }
        if needs_a_row && has_only_bad_rows { Err(all_rejected()) } else { Ok(None) }
    };
    stream::try_unfold((chunks, record, true), next).boxed()
}

impl BatchParser {
    fn batch(&self, chunk: &Chunk, rows: Range<usize>) -> Result<RecordBatch> {
        let arrays = Parser::new(self.spelling).rows(chunk, rows, &self.columns)?;
        Ok(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }

    fn sort(&self, mut chunk: Chunk) -> Result<Sorted> {
        let mut bad_rows = std::mem::take(&mut chunk.bad_rows);
        if let Ok(batch) = self.batch(&chunk, 0..chunk.len()) {
            return Ok(Sorted { batch, lines: chunk.tape.lines, bad_rows });
        }
        let failed = failures(0..chunk.len(), &mut |rows| self.batch(&chunk, rows).map(drop))?;
        bad_rows.extend(failed.iter().map(|(row, error)| self.bad_row(&chunk, *row, error)));
        // The sort is stable, so a row that could not be split stays before the one with its index.
        bad_rows.sort_by_key(|bad| bad.index);
        let mut removed = failed.iter().map(|(row, _)| *row).peekable();
        let mut num_removed = 0;
        for bad in &mut bad_rows {
            while removed.next_if(|row| *row < bad.index).is_some() {
                num_removed += 1;
            }
            bad.index -= num_removed;
        }
        let chunk = chunk.without(failed.iter().map(|(row, _)| *row));
        Ok(Sorted { batch: self.batch(&chunk, 0..chunk.len())?, lines: chunk.tape.lines, bad_rows })
    }

    fn bad_row(&self, chunk: &Chunk, index: usize, error: &Error) -> BadRow {
        // The columns were inferred without this row, so its `error` may be only that it has others.
        let cause = Parser::for_screening(self.spelling).rows(chunk, index..index + 1, &self.known);
        let content = match &self.columns {
            Columns::Json(_) => {
                let text = chunk.tape.cell(0, index).raw();
                one_line(text).map_or_else(|| Content::Text(text.to_owned()), Content::Row)
            }
            Columns::Csv(fields) => {
                let members = fields.iter().map(|(column, field)| {
                    format!(
                        "{}:{}",
                        json!(field.name),
                        as_json(chunk.tape.cell(*column, index), field)
                    )
                });
                Content::Row(format!("{{{}}}", Vec::from_iter(members).join(",")))
            }
        };
        BadRow::new(index, chunk.tape.lines[index], cause.as_ref().err().unwrap_or(error), content)
    }
}

impl Sorted {
    fn tell(&self, record: &FileRows) -> Result<()> {
        let mut passed_on = 0;
        for BadRow { index, line, reason, content } in &self.bad_rows {
            record.pass_on(self.lines[passed_on..*index].iter().copied())?;
            record.drop_row(*line, reason, content)?;
            passed_on = *index;
        }
        record.pass_on(self.lines[passed_on..].iter().copied())
    }
}

/// A CSV field as the JSON that is read to the same value.
fn as_json(cell: Cell<'_>, field: &Field) -> String {
    use DataType::{Array, Map, Struct, Variant};
    let holds_json = matches!(field.data_type, Struct(_) | Array { .. } | Map { .. } | Variant);
    let json = holds_json.then(|| Tape::of_json_in(&[cell], Path::default()).ok()).flatten();
    let value = json.as_ref().map_or(cell, |json| json.cell(0, 0));
    match value.json_start().and_then(|_| one_line(value.raw())) {
        Some(json) => json,
        None if value.is_null() => "null".to_owned(),
        None => json!(cell.raw()).to_string(),
    }
}

/// `json` on one line, with its numbers as they are written. None if it would stop a reader of the
/// rejects, as deep nesting or half a surrogate pair does.
fn one_line(json: &str) -> Option<String> {
    serde_json::from_str::<Value>(json).ok().map(|_| json.replace(['\n', '\r', '\t'], " "))
}
