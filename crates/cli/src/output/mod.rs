//! Rows on standard output or in a file.

mod destination;
mod ipc;
mod lines;
mod table;
mod workbook;
mod writer;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use clap::ValueEnum;
use prodelta::{Error, Result, RowStream};
use prodelta_input::Compression;

pub(crate) use self::destination::Destination;
pub(crate) use self::writer::RowWriter;
use crate::global::Global;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
    #[value(alias = "arrows")]
    Arrow,
    Parquet,
    Xlsx,
}

impl Format {
    /// Whether a reader can use nothing of it before its end.
    pub(crate) fn is_read_whole(self) -> bool {
        matches!(self, Self::Json | Self::Parquet | Self::Xlsx)
    }
}

// The options of a command that gives rows.
#[derive(clap::Args)]
pub(crate) struct RowOutput {
    /// The format of the rows [default: by FILE's extension, else table on a terminal, else csv]
    #[arg(long)]
    pub(crate) format: Option<Format>,

    /// Write the rows to FILE, which appears only once it is whole; .gz or .zst compresses it
    #[arg(long, short, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

impl RowOutput {
    /// Writes all of `rows`.
    pub(crate) async fn write(&self, rows: RowStream, global: &Global) -> Result<()> {
        let mut writer = self.open(rows.schema(), global)?;
        writer.write(rows).await?;
        writer.finish()
    }

    /// Whether the rows go to a terminal, and the user has not said how.
    pub(crate) fn is_for_a_glance(&self) -> bool {
        self.format.is_none() && self.output.is_none() && io::stdout().is_terminal()
    }

    /// A writer, for rows that come in several streams.
    pub(crate) fn open(&self, schema: SchemaRef, global: &Global) -> Result<RowWriter> {
        let file = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let format = match (self.format, file) {
            (Some(format), _) => format,
            (None, Some(path)) => format_of(path)?,
            (None, None) if io::stdout().is_terminal() => Format::Table,
            (None, None) => Format::Csv,
        };
        let mut destination = file.map_or_else(Destination::stdout, Destination::file)?;
        // In `.parquet.gzip`, the extension only names the codec of the pages.
        if let Some(compression) =
            file.and_then(Compression::by_extension).filter(|_| format != Format::Parquet)
        {
            destination.compress(compression)?;
        }
        RowWriter::new(format, schema, destination, global.runtime())
    }
}

/// Fails if one of the `outputs` would overwrite one of the `inputs`.
pub(crate) fn check_is_no_input<'a>(
    mut outputs: impl Iterator<Item = &'a PathBuf>,
    inputs: &[PathBuf],
) -> Result<()> {
    let inputs = Vec::from_iter(inputs.iter().flat_map(|path| path.canonicalize()));
    match outputs.find(|path| path.canonicalize().is_ok_and(|path| inputs.contains(&path))) {
        Some(path) => Err(Error::invalid(format!(
            "`{}` is an input, and would be overwritten",
            path.display()
        ))),
        None => Ok(()),
    }
}

fn format_of(path: &Path) -> Result<Format> {
    let is_packed = Compression::by_extension(path).is_some();
    let inner = if is_packed { &path.with_extension("") } else { path };
    match Format::from_str(&inner.extension().unwrap_or_default().to_string_lossy(), true) {
        Ok(Format::Parquet) if is_packed => {
            Err(Error::invalid("Parquet is compressed within")
                .with_hint("End the name in .parquet."))
        }
        Ok(format) if format != Format::Table => Ok(format),
        _ => Err(Error::invalid(format!("the name `{}` does not tell a format", path.display()))
            .with_hint(
                "End it in .csv, .tsv, .jsonl, .json, .arrow, .parquet or .xlsx, or give --format.",
            )),
    }
}
