//! Rows from files: Parquet, Arrow, CSV, JSON Lines and Excel workbooks.
//!
//! This crate is a part of the `prodelta` command line and Python package, and no promise to other programs.

mod compression;
mod file;
mod ipc;
mod listing;
mod parquet;
mod rejects;
mod side;
mod spool;
mod text;
mod union;
pub mod words;
mod workbook;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::connector::{RangeIndex, TryStream, compute, find_name, truncate_nanoseconds};
use prodelta::{Error, ErrorKind, Result, RowStream, Runtime, Schema};

pub use self::compression::Compression;
use self::file::{InputFile, InputFormat};
pub use self::listing::names_files;
pub use self::rejects::Rejects;
use self::rejects::Unit;
pub use self::text::Remark;
use self::text::{Guess, TextOptions};
use self::union::Union;
use self::workbook::SheetOptions;

/// Less text than this is read twice in no time.
const MIN_GUESSED_BYTES: u64 = 1 << 20;

// The options of a command that takes rows.
#[expect(missing_docs, reason = "clap would show a doc comment as the help of those commands")]
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Input options")]
pub struct Input {
    /// The format of the files [default: by extension, else by content]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,

    /// The sheet of a workbook [default: its only one]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,

    /// Add a column with the path of each row's file
    #[arg(long, value_name = "COLUMN", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    source_column: Option<String>,

    /// Cut the timestamps of Parquet and Arrow files to whole microseconds, rather than refuse finer ones
    #[arg(long)]
    truncate_nanoseconds: bool,

    #[command(flatten)]
    text: TextOptions,
}

/// What is known of the table that the rows are for.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// Text is parsed to the types of these columns. Those of others are inferred.
    pub columns: Schema,
    /// Whether a column that only some of the files have is null in the others.
    pub merges_schemas: bool,
    /// Whether rows that the files lack are deleted. An empty file is then refused, as it is what
    /// a failed export leaves.
    pub replaces_rows: bool,
    /// Columns that the rows are expected to have, and the table is not. JSON without a row gets
    /// them, as it gets the table's.
    pub unstored_columns: Vec<String>,
    /// Takes the rows that cannot be parsed, which else fail the whole input.
    pub rejects: Option<Rejects>,
}

/// The rows of one file. Nothing is decoded, and no regular file is open, until they are polled.
struct Part {
    name: String,
    schema: SchemaRef,
    batches: TryStream<RecordBatch>,
}

impl Part {
    /// Appends the column for a pandas range index, which the file has only in its metadata.
    fn with_index(self, index: Option<RangeIndex>) -> Self {
        let Some(index) = index else { return self };
        let (schema, batches) = index.append_to(&self.schema, self.batches);
        Self { name: self.name, schema, batches }
    }

    /// Appends a column with the file's name.
    fn with_source(self, column: &str) -> Result<Self> {
        let mut fields = self.schema.fields().to_vec();
        if find_name(fields.iter().map(|field| field.name().as_str()), column).is_some() {
            let error = Error::invalid(format!("the input has a column `{column}` already"));
            return Err(error.with_file(self.name).with_hint("Give --source-column another name."));
        }
        fields.push(Field::new(column, DataType::Utf8View, true).into());
        let schema = Arc::new(arrow::datatypes::Schema::new(fields));
        let (name, wider) = (StringViewArray::from(vec![&*self.name]), schema.clone());
        let batches = self.batches.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(take(&name, &UInt32Array::from_value(0, rows), None)?);
            Ok(RecordBatch::try_new(wider.clone(), columns)?)
        });
        Ok(Self { name: self.name, schema, batches: batches.boxed() })
    }

    /// Tells `rejects` the number of each row, so that it can name one that the table refuses.
    fn numbered(self, rejects: Option<&Rejects>) -> Self {
        let Some(rejects) = rejects else { return self };
        let (record, mut next) = (rejects.of_file(&self.name, Unit::Row), 1);
        let batches = self.batches.map(move |batch| {
            let (batch, first) = (batch?, next);
            next += batch.num_rows() as u64;
            record.pass_on(first..next).map(|()| batch)
        });
        Self { batches: batches.boxed(), ..self }
    }
}

impl Input {
    /// `paths` with the files of each folder and pattern in its place.
    pub fn files(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let files = paths.iter().map(|path| listing::expand(path, self.input_format.is_some()));
        Ok(files.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The rows of the [files](Self::files) `paths`, in order. `-` is standard input.
    pub async fn read(
        &self,
        paths: &[PathBuf],
        target: Target,
        runtime: &Runtime,
        tell: impl Fn(Remark),
    ) -> Result<RowStream> {
        self.rows(self.open(paths, &target).await?, self.without_source(target), runtime, tell)
            .await
    }

    /// Gives `consume` the rows of [`read`](Self::read), which is quicker for large text.
    ///
    /// Those first get the types of their first rows. If a later value needs another, they end with
    /// an error, and `consume` is called again. So it must have no effect unless its rows end well.
    pub async fn feed<T>(
        &self,
        paths: &[PathBuf],
        target: Target,
        runtime: &Runtime,
        tell: impl Fn(Remark),
        consume: impl AsyncFn(RowStream) -> Result<T>,
    ) -> Result<T> {
        let (files, target) = (self.open(paths, &target).await?, self.without_source(target));
        // Rows that were set aside by a wrong guess could not be taken back.
        if target.rejects.is_some() || !files.iter().all(InputFile::is_text) {
            return consume(self.rows(files, target, runtime, tell).await?).await;
        }
        let copies =
            compute(|| files.into_iter().map(InputFile::twice).collect::<Result<Vec<_>>>());
        let (pairs, sizes): (Vec<_>, Vec<_>) = copies.await?.into_iter().unzip();
        let (first, second) = pairs.into_iter().map(<(_, _)>::from).unzip();
        if sizes.iter().sum::<u64>() >= MIN_GUESSED_BYTES
            && let Ok((guess, parts)) =
                Guess::make(first, target.clone(), self.text.clone(), runtime).await
            && let Ok(rows) = self.chain(parts, target.merges_schemas)
        {
            match (consume(rows).await, guess.into_remarks()) {
                (Err(error), None) if !error.is_from_storage() && !error.is_in_doubt() => {
                    tracing::debug!(%error, "the input is read again, in two passes");
                }
                (result, remarks) => {
                    remarks.into_iter().flatten().for_each(tell);
                    return result;
                }
            }
        }
        consume(self.rows(second, target, runtime, tell).await?).await
    }

    async fn open(&self, paths: &[PathBuf], target: &Target) -> Result<Vec<InputFile>> {
        if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Error::invalid("standard input, `-`, can be read only once"));
        }
        let (paths, format) = (paths.to_vec(), self.input_format);
        let (name, skipped) = (self.sheet.clone(), self.text.skip_lines.unwrap_or(0));
        let sheet = SheetOptions { name, skipped, columns: target.columns.clone() };
        let open = move |path: &PathBuf| InputFile::open(path, format)?.or_sheet(&sheet);
        compute(move || paths.iter().map(open).collect()).await
    }

    /// `target` without the column that the files do not fill.
    fn without_source(&self, mut target: Target) -> Target {
        let source = self.source_column.as_ref().and_then(|name| target.columns.index_of(name));
        source.into_iter().for_each(|at| drop(target.columns.fields.remove(at)));
        target
    }

    #[tracing::instrument(name = "read_input", skip_all)]
    async fn rows(
        &self,
        files: Vec<InputFile>,
        target: Target,
        runtime: &Runtime,
        tell: impl Fn(Remark),
    ) -> Result<RowStream> {
        let (mut parts, mut texts) = (Vec::new(), Vec::new());
        for (position, file) in files.into_iter().enumerate() {
            let open: fn(InputFile, Runtime) -> Result<Part> = match file.format {
                InputFormat::Parquet => parquet::open,
                InputFormat::Arrow => |file, _| ipc::open(file),
                InputFormat::Csv | InputFormat::Tsv | InputFormat::Jsonl | InputFormat::Xlsx => {
                    texts.push((position, file));
                    continue;
                }
            };
            let (name, runtime) = (file.name.clone(), runtime.clone());
            let part = compute(move || open(file, runtime)).await;
            let part = part.map_err(|error| error.with_file(&name))?;
            if target.replaces_rows && part.schema.fields().is_empty() {
                return Err(empty_replacement().with_file(name));
            }
            parts.push((position, part.numbered(target.rejects.as_ref())));
        }
        let merges_schemas = target.merges_schemas;
        if !texts.is_empty() {
            let typed = parts.iter().map(|(_, part)| Schema::for_rows_of(&part.schema));
            let typed = typed.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|s| s.fields);
            let columns = Schema::new(target.columns.fields.into_iter().chain(typed));
            let (positions, files): (Vec<_>, _) = texts.into_iter().unzip();
            let target = Target { columns, ..target };
            let read = text::open(files, target, self.text.clone(), runtime, tell).await?;
            parts.extend(positions.into_iter().zip(read));
            parts.sort_by_key(|(position, _)| *position);
        }
        self.chain(parts.into_iter().map(|(_, part)| part).collect(), merges_schemas)
    }

    fn chain(&self, mut parts: Vec<Part>, merges_schemas: bool) -> Result<RowStream> {
        if let Some(column) = &self.source_column {
            parts =
                parts.into_iter().map(|part| part.with_source(column)).collect::<Result<_>>()?;
        }
        let (union, truncates) = (Union::of(&parts, merges_schemas)?, self.truncate_nanoseconds);
        let schema = union.schema();
        let batches = stream::iter(parts).flat_map(move |Part { name, schema, batches }| {
            let conform = union.conformer(&schema);
            batches
                .map(move |batch| {
                    conform(if truncates { truncate_nanoseconds(&batch?)? } else { batch? })
                })
                .map_err(move |error: Error| error.with_file(&name))
        });
        Ok(RowStream::new(schema, batches))
    }
}

fn empty_replacement() -> Error {
    Error::invalid("the input is empty, and the rows that it lacks would be deleted")
        .with_hint("If that is meant, use `prodelta delete`, or a CSV that has only its header.")
}

fn all_rejected() -> Error {
    Error::invalid("every row of the file is rejected, and the rows that it lacks would be deleted")
        .with_hint("Run the command without --rejects to see what is wrong with the first.")
}

/// A function that reports a decoder's error as a fault of the input file `name`.
fn unreadable(name: &str, format: &'static str) -> impl Fn(Error) -> Error + Clone + use<> {
    let name = name.to_owned();
    move |error| {
        const HINT: &str =
            "The file is damaged, cut short or of another format: see --input-format.";
        match (error.kind(), error.hint()) {
            // Replace the Parquet reader's hint, which is about restoring a table's data file.
            (ErrorKind::Corrupt, Some(_)) if format == "Parquet" => error.with_new_hint(HINT),
            (ErrorKind::Internal, _) | (_, Some(_)) => error,
            _ => error.prefixed(format!("cannot read the input as {format}")).with_hint(HINT),
        }
        .with_file(&name)
    }
}
