//! Rows on standard output or in a file.

mod cells;
mod destination;
mod ipc;
mod lines;
mod table;
mod time;
mod writer;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use prodelta::{Error, Result, RowStream};

pub(crate) use self::cells::Cells;
pub(crate) use self::destination::Destination;
pub(crate) use self::writer::RowWriter;
use crate::global::Global;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Tsv,
    Jsonl,
    Arrow,
    Parquet,
}

/// The options of a command that gives rows.
#[derive(clap::Args)]
pub(crate) struct RowOutput {
    /// The format of the rows [default: by FILE's extension, else table on a terminal, else csv]
    #[arg(long)]
    pub(crate) format: Option<Format>,

    /// Write the rows to FILE, which appears only once it is whole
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

    /// A writer, for rows that come in several streams.
    pub(crate) fn open(&self, schema: SchemaRef, global: &Global) -> Result<RowWriter> {
        let file = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let format = match (self.format, file) {
            (Some(format), _) => format,
            (None, Some(path)) => format_of(path)?,
            (None, None) if io::stdout().is_terminal() => Format::Table,
            (None, None) => Format::Csv,
        };
        let destination = file.map_or_else(Destination::stdout, Destination::file)?;
        RowWriter::new(format, schema, destination, global.runtime())
    }
}

fn format_of(path: &Path) -> Result<Format> {
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "csv" => Ok(Format::Csv),
        "tsv" => Ok(Format::Tsv),
        "jsonl" | "ndjson" => Ok(Format::Jsonl),
        "arrow" | "arrows" => Ok(Format::Arrow),
        "parquet" => Ok(Format::Parquet),
        _ => Err(Error::invalid(format!("the name `{}` does not tell a format", path.display()))
            .with_hint("End it in .csv, .tsv, .jsonl, .arrow or .parquet, or give --format.")),
    }
}
