//! A Parquet file from one batch after another, on one thread.

use std::mem::take;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::schema::types::SchemaDescriptor;
use prodelta_core::Result;

use super::{FileEncoder, close_column};

/// Stands in for the `parquet` crate's `ArrowWriter`, which writes no checksums.
#[derive(Debug)]
pub struct BatchEncoder {
    file: FileEncoder,
    schema: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
    /// Of the open row group: for each column, a writer for each of its leaves.
    writers: Vec<Vec<ArrowColumnWriter>>,
    open_rows: usize,
    unsent: Vec<u8>,
}

impl BatchEncoder {
    /// Batches of `schema` are stored as `stored`.
    pub fn new(
        schema: SchemaRef,
        stored: &SchemaDescriptor,
        properties: WriterPropertiesBuilder,
    ) -> Result<Self> {
        let file = FileEncoder::new(stored, properties)?;
        let factory = ArrowRowGroupWriterFactory::try_new(&file.writer, schema.clone())?;
        Ok(Self { file, schema, factory, writers: Vec::new(), open_rows: 0, unsent: Vec::new() })
    }

    /// Adds rows, and ends each row group that they fill.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let max_rows =
            self.file.writer.properties().max_row_group_row_count().unwrap_or(usize::MAX);
        let mut done = 0;
        while done < batch.num_rows() {
            if self.open_rows == 0 {
                self.start_row_group()?;
            }
            let rows = batch.slice(done, (batch.num_rows() - done).min(max_rows - self.open_rows));
            let columns = self.schema.fields().iter().zip(rows.columns());
            for ((field, values), writers) in columns.zip(&mut self.writers) {
                let mut leaves = writers.iter_mut().zip(compute_leaves(field, values)?);
                leaves.try_for_each(|(writer, leaf)| writer.write(&leaf))?;
            }
            done += rows.num_rows();
            self.open_rows += rows.num_rows();
            if self.open_rows == max_rows {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    /// What the open row group holds in memory.
    pub fn memory_size(&self) -> usize {
        self.writers.iter().flatten().map(ArrowColumnWriter::memory_size).sum()
    }

    /// Ends the open row group, if it has rows.
    pub fn end_row_group(&mut self) -> Result<()> {
        if take(&mut self.open_rows) == 0 {
            return Ok(());
        }
        let mut chunks = Vec::new();
        let columns = self.file.writer.schema_descr().root_schema().get_fields();
        for (column, writers) in columns.iter().zip(take(&mut self.writers)) {
            chunks.extend(close_column(column.clone(), writers)?);
        }
        let bytes = self.file.append(chunks)?;
        self.unsent.reserve(bytes.iter().map(|part| part.len()).sum());
        bytes.iter().for_each(|part| self.unsent.extend_from_slice(part));
        Ok(())
    }

    /// The bytes that the caller has not taken yet.
    pub fn unsent(&mut self) -> &mut Vec<u8> {
        &mut self.unsent
    }

    /// The size of the file so far.
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    /// The rest of the file's bytes.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        self.end_row_group()?;
        self.unsent.extend(self.file.finish()?.1);
        Ok(take(&mut self.unsent))
    }

    fn start_row_group(&mut self) -> Result<()> {
        self.writers.resize_with(self.schema.fields().len(), Vec::new);
        let leaves =
            self.factory.create_column_writers(self.file.writer.flushed_row_groups().len())?;
        for (leaf, writer) in leaves.into_iter().enumerate() {
            self.writers[self.file.writer.schema_descr().get_column_root_idx(leaf)].push(writer);
        }
        Ok(())
    }
}
