//! Rows from files: Parquet, Arrow, CSV and JSON Lines.
//!
//! This crate is a part of the `prodelta` command line, and no promise to other programs.

mod file;
mod ipc;
mod parquet;
mod text;
mod union;
pub mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::{Error, ErrorKind, Result, RowStream, Schema};
use prodelta_log::tasks::{TryStream, compute};

use self::file::{InputFile, InputFormat};
pub use self::text::Remark;
use self::text::TextOptions;
use self::union::Union;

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
#[derive(Debug)]
pub struct Target {
    /// Text is parsed to the types of these columns. Those of others are inferred.
    pub columns: Schema,
    /// Whether a column that only some of the files have is null in the others.
    pub merges_schemas: bool,
}

/// The rows of one file. Nothing is decoded, and no regular file is open, until they are polled.
struct Part {
    name: String,
    schema: SchemaRef,
    batches: TryStream<RecordBatch>,
}

impl Input {
    /// The rows of all `paths`, in order. `-` is standard input.
    #[tracing::instrument(name = "read_input", skip_all)]
    pub async fn read(
        &self,
        paths: &[PathBuf],
        target: Target,
        threads: usize,
        tell: impl Fn(Remark),
    ) -> Result<RowStream> {
        if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Error::invalid("standard input, `-`, can be read only once"));
        }
        let (mut parts, mut texts) = (Vec::new(), Vec::new());
        for (position, path) in paths.iter().cloned().enumerate() {
            let format = self.input_format;
            let file = compute(move || InputFile::open(&path, format)).await?;
            let open: fn(InputFile, usize) -> Result<Part> = match file.format {
                InputFormat::Parquet => parquet::open,
                InputFormat::Arrow => |file, _| ipc::open(file),
                InputFormat::Csv | InputFormat::Tsv | InputFormat::Jsonl => {
                    texts.push((position, file));
                    continue;
                }
            };
            // A decoder may panic on a damaged footer.
            let name = file.name.clone();
            let part = compute(move || open(file, threads)).await;
            parts.push((position, part.map_err(|error| error.with_file(name))?));
        }
        if !texts.is_empty() {
            let typed = parts.iter().map(|(_, part)| Schema::from_arrow(&part.schema));
            let typed = typed.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|s| s.fields);
            let known = Schema::new(target.columns.fields.into_iter().chain(typed));
            let (positions, files): (Vec<_>, _) = texts.into_iter().unzip();
            let read = text::open(files, known, self.text.clone(), threads, tell).await?;
            parts.extend(positions.into_iter().zip(read));
            parts.sort_by_key(|(position, _)| *position);
        }
        chain(parts.into_iter().map(|(_, part)| part).collect(), target.merges_schemas)
    }
}

fn chain(parts: Vec<Part>, merges_schemas: bool) -> Result<RowStream> {
    let union = Arc::new(Union::of(&parts, merges_schemas)?);
    let schema = union.schema();
    let batches = stream::iter(parts).flat_map(move |Part { name, batches, .. }| {
        let union = union.clone();
        batches
            .map(move |batch| union.conform(batch?))
            .map_err(move |error: Error| error.with_file(&name))
    });
    Ok(RowStream::new(schema, batches))
}

/// Blames the bytes of the file `name` for whatever its decoder could not do.
fn unreadable(name: &str, format: &'static str) -> impl Fn(Error) -> Error + Clone + use<> {
    let name = name.to_owned();
    move |error| {
        if error.kind() == ErrorKind::Unsupported && error.hint().is_some() {
            return error;
        }
        // The message may already say this much, with a hint that is meant for a table's files.
        let cause = error.message().trim_start_matches("the Parquet file is damaged: ");
        Error::new(error.kind(), format!("cannot read the input as {format}: {cause}"))
            .with_file(&name)
            .with_hint("The file is damaged, cut short or of another format: see --input-format.")
    }
}
