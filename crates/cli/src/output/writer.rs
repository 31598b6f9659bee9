//! Encoding batches on every thread, and writing them in order.

use std::collections::HashSet;
use std::io::Write;
use std::mem::replace;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt, TryStreamExt};
use prodelta::connector::{ParquetWriter, split_batches};
use prodelta::{Error, Result, Runtime};

use super::ipc::{self, IpcWriter};
use super::lines::LineFormat;
use super::table::TableWriter;
use super::workbook::WorkbookWriter;
use super::{Destination, Format};
use crate::terminal;

/// Writes rows of one schema. Unless it is [finished](Self::finish), no file appears.
pub(crate) struct RowWriter {
    encoder: Encoder,
    out: Destination,
    runtime: Runtime,
    has_rows: bool,
}

enum Encoder {
    Table(TableWriter),
    Lines(LineFormat),
    Arrow(Box<IpcWriter>),
    Parquet(Box<ParquetWriter>),
    Workbook(Box<WorkbookWriter>),
    Finished,
}

impl RowWriter {
    pub(crate) fn new(
        format: Format,
        schema: SchemaRef,
        mut out: Destination,
        runtime: &Runtime,
    ) -> Result<Self> {
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
        let mut seen = HashSet::new();
        let repeated = names.iter().position(|name| !seen.insert(name));
        let encoder = match format {
            Format::Jsonl | Format::Json | Format::Parquet if let Some(at) = repeated => {
                return Err(Error::invalid(format!("two columns are named `{}`", names[at]))
                    .with_hint("This format needs different names. Rename one with AS."));
            }
            Format::Arrow | Format::Parquet | Format::Xlsx if out.is_terminal() => {
                return Err(Error::invalid("a terminal cannot show this format")
                    .with_hint("Give -o FILE, or pipe the rows to another program."));
            }
            Format::Table => {
                let width = terminal::width().filter(|_| out.is_terminal());
                Encoder::Table(TableWriter::new(&schema, width))
            }
            Format::Csv => Encoder::Lines(LineFormat::Delimited(b',')),
            Format::Tsv => Encoder::Lines(LineFormat::Delimited(b'\t')),
            Format::Jsonl => Encoder::Lines(LineFormat::Json),
            Format::Json => Encoder::Lines(LineFormat::JsonArray),
            Format::Xlsx => Encoder::Workbook(Box::new(WorkbookWriter::new(&schema)?)),
            Format::Arrow => Encoder::Arrow(Box::new(IpcWriter::new(&schema)?)),
            Format::Parquet => Encoder::Parquet(Box::new(ParquetWriter::new(&schema, runtime)?)),
        };
        if let Encoder::Lines(format) = encoder {
            write_text(&format.header(&schema), &mut out)?;
        }
        Ok(Self { encoder, out, runtime: runtime.clone(), has_rows: false })
    }

    /// Writes `rows` and hands them to the reader. Only Parquet and workbooks hold some back until the end.
    pub(crate) async fn write(
        &mut self,
        rows: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<()> {
        let out = &mut self.out;
        // Text and Parquet spell out the values that rows share in memory.
        let max_bytes = 2 * self.runtime.batch_bytes();
        let spells_out = !matches!(self.encoder, Encoder::Arrow(_));
        let mut rows = if spells_out { split_batches(rows, max_bytes) } else { rows.boxed() };
        match &mut self.encoder {
            Encoder::Table(table) => {
                while let Some(batch) = rows.try_next().await? {
                    table.write(&batch, out)?;
                }
                table.flush(out)?;
            }
            &mut Encoder::Lines(format) => {
                let mut texts = self.runtime.map(rows, move |batch| format.encode(&batch));
                while let Some(text) = texts.try_next().await? {
                    let is_first = !text.is_empty() && !replace(&mut self.has_rows, true);
                    let comma = is_first && matches!(format, LineFormat::JsonArray);
                    write_text(&text[usize::from(comma)..], out)?;
                }
            }
            Encoder::Arrow(writer) => {
                while let Some(batch) = rows.try_next().await? {
                    writer.write(&ipc::compact(batch)?, out)?;
                }
            }
            Encoder::Parquet(writer) => writer.write(rows, out).await?,
            Encoder::Workbook(writer) => {
                while let Some(batch) = rows.try_next().await? {
                    writer.write(&batch)?;
                }
            }
            Encoder::Finished => {}
        }
        Ok(out.flush()?)
    }

    /// Makes a table end with `footer`, and not with its number of rows.
    pub(crate) fn set_footer(&mut self, footer: String) {
        if let Encoder::Table(table) = &mut self.encoder {
            table.footer = Some(footer);
        }
    }

    /// Marks the output as whole.
    pub(crate) fn finish(mut self) -> Result<()> {
        match replace(&mut self.encoder, Encoder::Finished) {
            Encoder::Table(table) => table.finish(&mut self.out)?,
            Encoder::Arrow(writer) => writer.finish(&mut self.out)?,
            Encoder::Parquet(writer) => writer.finish(&mut self.out)?,
            Encoder::Workbook(writer) => writer.finish(&mut self.out)?,
            Encoder::Lines(LineFormat::JsonArray) => self.out.write_all(b"\n]\n")?,
            Encoder::Lines(_) | Encoder::Finished => {}
        }
        self.out.finish()
    }
}

impl Drop for RowWriter {
    fn drop(&mut self) {
        if let Encoder::Arrow(_) = self.encoder {
            // The failure that brought us here is the one to report.
            let _ = self.out.write_all(ipc::BROKEN_OFF);
        }
    }
}

fn write_text(text: &[u8], out: &mut Destination) -> Result<()> {
    Ok(match out.is_terminal() {
        true => out.write_all(terminal::printable_lines(&String::from_utf8_lossy(text)).as_bytes()),
        false => out.write_all(text),
    }?)
}
