//! Rows from files: Parquet, Arrow, CSV and JSON Lines.
//!
//! This crate is a part of the `prodelta` command line, and no promise to other programs.

mod compression;
mod file;
mod ipc;
mod parquet;
mod rejects;
mod spool;
mod text;
mod union;
pub mod words;

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::connector::{RangeIndex, TryStream, compute};
use prodelta::{Error, ErrorKind, Result, RowStream, Runtime, Schema};

use self::file::{InputFile, InputFormat};
pub use self::rejects::Rejects;
use self::rejects::Unit;
pub use self::text::Remark;
use self::text::{Guess, TextOptions};
use self::union::Union;

/// Less text than this is read twice in no time.
const MIN_GUESSED_BYTES: u64 = 1 << 20;

/// The options of a command that takes rows.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Input options")]
pub struct Input {
    /// The format of the files [default: by extension, else by content]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,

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
    /// The rows of all `paths`, in order. `-` is standard input.
    pub async fn read(
        &self,
        paths: &[PathBuf],
        target: Target,
        runtime: &Runtime,
        tell: impl Fn(Remark),
    ) -> Result<RowStream> {
        self.rows(self.open(paths).await?, target, runtime, tell).await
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
        let files = self.open(paths).await?;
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
            && let Ok(rows) = chain(parts, target.merges_schemas)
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

    async fn open(&self, paths: &[PathBuf]) -> Result<Vec<InputFile>> {
        if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Error::invalid("standard input, `-`, can be read only once"));
        }
        let (paths, format) = (paths.to_vec(), self.input_format);
        compute(move || paths.iter().map(|path| InputFile::open(path, format)).collect()).await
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
                InputFormat::Csv | InputFormat::Tsv | InputFormat::Jsonl => {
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
            let typed = parts.iter().map(|(_, part)| Schema::from_arrow(&part.schema));
            let typed = typed.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|s| s.fields);
            let columns = Schema::new(target.columns.fields.into_iter().chain(typed));
            let (positions, files): (Vec<_>, _) = texts.into_iter().unzip();
            let target = Target { columns, ..target };
            let read = text::open(files, target, self.text.clone(), runtime, tell).await?;
            parts.extend(positions.into_iter().zip(read));
            parts.sort_by_key(|(position, _)| *position);
        }
        chain(parts.into_iter().map(|(_, part)| part).collect(), merges_schemas)
    }
}

fn chain(parts: Vec<Part>, merges_schemas: bool) -> Result<RowStream> {
    let union = Union::of(&parts, merges_schemas)?;
    let schema = union.schema();
    let batches = stream::iter(parts).flat_map(move |Part { name, schema, batches }| {
        let conform = union.conformer(&schema);
        batches
            .map(move |batch| conform(batch?))
            .map_err(move |error: Error| error.with_file(&name))
    });
    Ok(RowStream::new(schema, batches))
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
