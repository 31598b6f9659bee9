//! CSV and JSON input, which is read twice.
//!
//! The first pass (`inference`) looks at every value of every file, and decides the column types
//! and the *spelling*: the decimal mark and the order of dates. The second pass (`arrays`) parses.
//! So a late value cannot change the meaning of one that is already written.

mod arrays;
mod cell;
mod csv;
mod encoding;
mod evidence;
mod inference;
mod json;
mod layout;
mod number;
mod options;
mod range;
mod reader;
mod records;
mod scalars;
mod spelling;
mod time;
mod variant;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use prodelta::connector::{compute, deferred, pump};
use prodelta::{Error, Result, Runtime, Schema};

use self::arrays::Parser;
use self::inference::SchemaInference;
pub(super) use self::options::TextOptions;
use self::records::{Chunk, TextFile};
use self::spelling::Spelling;
use super::file::InputFile;
use super::{Part, empty_replacement};

/// What the user should know about how the input was read.
#[derive(Debug)]
pub enum Remark {
    /// What was detected.
    Note(String),
    /// The rows may not be what the user meant.
    Warning(String),
}

/// The rows of each of `files`. Columns that are `known` get those types.
pub(super) async fn open(
    files: Vec<InputFile>,
    known: Schema,
    options: TextOptions,
    replaces_rows: bool,
    runtime: &Runtime,
    tell: impl Fn(Remark),
) -> Result<Vec<Part>> {
    let (files, schema, spelling, remarks) = compute(move || {
        let mut remarks = Vec::new();
        let (files, schema, spelling) = infer(files, known, &options, replaces_rows, &mut remarks)?;
        Ok((files, schema, spelling, remarks))
    })
    .await?;
    remarks.into_iter().for_each(tell);
    files.into_iter().map(|file| parse(file, &schema, spelling, runtime.clone())).collect()
}

fn infer(
    inputs: Vec<InputFile>,
    known: Schema,
    options: &TextOptions,
    replaces_rows: bool,
    remarks: &mut Vec<Remark>,
) -> Result<(Vec<TextFile>, Schema, Spelling)> {
    let mut inference = SchemaInference::new(options.with_given_types(&known)?, options.date_order);
    let mut files = Vec::new();
    for input in inputs {
        let name = input.name.clone();
        let in_file = |error: Error| error.with_file(&name);
        let file = TextFile::open(input, &known, options, remarks).map_err(in_file)?;
        let names_a_column = inference.read(&file, remarks).map_err(in_file)?;
        if replaces_rows && !names_a_column {
            return Err(in_file(empty_replacement()));
        }
        files.push(file);
    }
    let has_semicolons = files.iter().all(TextFile::has_semicolons);
    if !has_semicolons && files.iter().any(TextFile::has_semicolons) {
        Spelling::require_plain_marks(&inference.evidence(), options)?;
    }
    let spelling = Spelling::settle(&inference.evidence(), options, has_semicolons, remarks)?;
    let mut schema = inference.schema(spelling, remarks);
    if schema.fields.is_empty() {
        // JSON without a row names no column.
        schema = known;
        remarks.push(Remark::Warning("the input has no values.".to_owned()));
    }
    if schema.fields.is_empty() {
        return Err(Error::invalid("the input has no columns").with_file(&files[0].name));
    }
    options.types.iter().try_for_each(|(name, _)| schema.require(name).map(drop))?;
    Ok((files, schema, spelling))
}

fn parse(file: TextFile, all: &Schema, spelling: Spelling, runtime: Runtime) -> Result<Part> {
    let columns = match file.header() {
        None => all.clone(),
        Some(names) => {
            let fields = names.iter().map(|name| Ok(all.fields[all.require(name)?].clone()));
            Schema::new(fields.collect::<Result<Vec<_>>>()?)
        }
    };
    let (name, schema): (_, SchemaRef) = (file.name.to_string(), Arc::new(columns.to_arrow()));
    let (is_csv, batch_schema) = (file.header().is_some(), schema.clone());
    let to_batch = move |chunk: Chunk| {
        let parser = Parser::new(spelling);
        let arrays = match is_csv {
            false => parser.fields(&chunk.column(0), &columns)?,
            true => (columns.fields.iter().enumerate())
                .map(|(index, field)| parser.field(&chunk.column(index), field))
                .collect::<Result<_>>()?,
        };
        Ok(RecordBatch::try_new(batch_schema.clone(), arrays)?)
    };
    let batches = deferred(async move {
        let chunks = compute(move || file.chunks()).await?;
        Ok(runtime.map(pump(chunks, 1), to_batch))
    });
    Ok(Part { name, schema, batches: batches.boxed() })
}

/// The error for what is wrong in a line of a file.
fn bad_line(line: u64, problem: impl fmt::Display) -> Error {
    Error::invalid(format!("line {line}: {problem}"))
}

/// The start of `text`, in backticks.
fn quote(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
