//! CSV and JSON input.
//!
//! Every value of every file has a say in the column types and in the *spelling*: the decimal mark
//! and the order of dates. So a first pass (`inference`) looks at all of them, and a second pass
//! (`batches`) parses. A large input is first tried in one pass, with a `guess` at the outcome.

mod arrays;
mod batches;
mod cell;
mod chunk;
mod csv;
mod encoding;
mod evidence;
mod guess;
mod inference;
mod json;
mod layout;
mod number;
mod options;
mod plain_rows;
mod range;
mod reader;
mod records;
mod scalars;
mod screen;
mod search;
mod spelling;
mod tape;
mod time;
mod tokens;
mod variant;

use std::fmt;

use prodelta::connector::compute;
use prodelta::{DataType, Error, Field, Result, Runtime, Schema};

pub(super) use self::guess::Guess;
use self::inference::SchemaInference;
pub(super) use self::options::TextOptions;
use self::records::TextFile;
use self::screen::Screen;
use self::spelling::Spelling;
use super::file::InputFile;
use super::{Part, Target};

/// What the user should know about how the input was read.
#[derive(Debug)]
pub enum Remark {
    /// What was detected.
    Note(String),
    /// The rows may not be what the user meant.
    Warning(String),
}

/// The rows of each of `files`. The columns of `target` keep their types.
pub(super) async fn open(
    files: Vec<InputFile>,
    target: Target,
    options: TextOptions,
    runtime: &Runtime,
    tell: impl Fn(Remark),
) -> Result<Vec<Part>> {
    let mut remarks = Vec::new();
    let typed = Target { columns: options.with_given_types(&target.columns)?, ..target.clone() };
    let (files, mut schema, spelling) =
        infer(files, &target.columns, &typed, &options, &mut remarks).await?;
    if schema.fields.is_empty() {
        // JSON without a row names no column.
        schema = expected_columns(target).map_err(|error| error.with_file(&files[0].name))?;
        remarks.push(Remark::Warning("the input has no values.".to_owned()));
    }
    options.types.iter().try_for_each(|(name, _)| schema.require(name).map(drop))?;
    let part = |file| batches::part(file, file.chunks().0, &schema, spelling, &typed, runtime);
    let parts = files.iter().map(part).collect::<Result<_>>()?;
    remarks.into_iter().for_each(tell);
    Ok(parts)
}

/// The first pass. Headers are matched to `table`, and `target` also has the columns of `--type`.
async fn infer(
    inputs: Vec<InputFile>,
    table: &Schema,
    target: &Target,
    options: &TextOptions,
    remarks: &mut Vec<Remark>,
) -> Result<(Vec<TextFile>, Schema, Spelling)> {
    let sets_aside = target.rejects.is_some();
    let screen = sets_aside.then(|| Screen::new(target.columns.clone(), options));
    let (mut inference, mut files) = (SchemaInference::new(target, options, screen), Vec::new());
    for input in inputs {
        let name = input.name.clone();
        let in_file = |error: Error| error.with_file(&name);
        let (table, options, mut notes) = (table.clone(), options.clone(), Vec::new());
        let opened = compute(move || {
            Ok((TextFile::open(input, &table, &options, sets_aside, &mut notes)?, notes))
        });
        let (file, notes) = opened.await.map_err(in_file)?;
        remarks.extend(notes);
        inference = inference.read(&file, remarks).await.map_err(in_file)?;
        files.push(file);
    }
    let mut notes = Vec::new();
    let mut spelling = settle(&inference, &files, options, &mut notes)?;
    if let Some(screen) = inference.screen.take().and_then(|screen| screen.narrowed(spelling)) {
        // Rows that parse only with another spelling will be rejected too, so start over without
        // them. The remarks on each file have been made.
        (inference, notes) = (SchemaInference::new(target, options, Some(screen)), Vec::new());
        for file in &files {
            let read = inference.read(file, &mut Vec::new()).await;
            inference = read.map_err(|error| error.with_file(&file.name))?;
        }
        spelling = settle(&inference, &files, options, &mut notes)?;
    }
    remarks.extend(notes);
    Ok((files, inference.schema(spelling, remarks), spelling))
}

fn settle(
    inference: &SchemaInference,
    files: &[TextFile],
    options: &TextOptions,
    remarks: &mut Vec<Remark>,
) -> Result<Spelling> {
    let has_semicolons = files.iter().all(TextFile::has_semicolons);
    if !has_semicolons && files.iter().any(TextFile::has_semicolons) {
        Spelling::require_plain_marks(&inference.evidence(), options)?;
    }
    Spelling::settle(&inference.evidence(), options, has_semicolons, remarks)
}

/// The columns for an input that names none.
fn expected_columns(Target { mut columns, unstored_columns, .. }: Target) -> Result<Schema> {
    if columns.fields.is_empty() {
        return Err(Error::invalid("the input has no columns"));
    }
    for name in unstored_columns {
        if columns.field(&name).is_none() {
            columns.fields.push(Field::new(name, DataType::Void));
        }
    }
    Ok(columns)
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
