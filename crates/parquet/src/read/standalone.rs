//! A Parquet file that belongs to no table.

use std::fs::File;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use prodelta_core::arrays::assemble;
use prodelta_core::pandas::RangeIndex;
use prodelta_core::storage::{Storage, StorageConfig};
use prodelta_core::tasks::{TryStream, concatenate, deferred};
use prodelta_core::{Admission, Result, Runtime};

use super::source::FileBytes;
use super::{ParquetFile, Strings, unreadable};
use crate::Calendar;

/// How far a row group is decoded before its turn comes.
const BATCHES_AHEAD: usize = 4;
/// Those, one on its way to them, and one being decoded.
const BATCHES_HELD: usize = BATCHES_AHEAD + 2;
/// With so many batches waiting, smaller ones than a scan's keep the peak of memory low.
const MAX_BATCH_BYTES: usize = 2 << 20;

/// Reads a Parquet file as its writer meant it, with the checks that a table's files get.
#[derive(Debug)]
pub struct ParquetReader(ParquetFile);

impl ParquetReader {
    /// Reads the footer of `file`, which errors call `name`. It blocks.
    ///
    /// Fails if a column has a type that Parquet cannot express, such as a pandas period.
    pub fn open(file: File, name: &str) -> Result<Self> {
        // Not every name is a valid path on a store.
        let location = Storage::open("/", StorageConfig::default())?.file("file")?.named(name);
        let in_context = unreadable(&location);
        let file = ParquetFile::read_footer(location, FileBytes::local(file)?, Strings::Views);
        let file = file.map_err(in_context)?;
        file.check_writers_types().map(|()| Self(file))
    }

    /// The columns.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema().clone()
    }

    /// The index that pandas left in the file's metadata, if it has a name.
    pub fn range_index(&self) -> Option<RangeIndex> {
        self.0.range_index()
    }

    /// The rows in order, decoded on the threads of `runtime`.
    pub fn stream(self, runtime: &Runtime) -> TryStream<RecordBatch> {
        let (file, for_rows) = (self.0, runtime.clone());
        let batch_bytes = runtime.batch_bytes().min(MAX_BATCH_BYTES);
        let row_groups = stream::iter(0..file.metadata().num_row_groups()).map(move |index| {
            let (file, runtime) = (file.clone(), for_rows.clone());
            let leaves = Vec::from_iter(0..file.metadata().row_group(index).num_columns());
            let bytes = file.decoding_bytes(index, &leaves, batch_bytes, BATCHES_HELD);
            let rows = deferred(async move {
                let batches = file
                    .fetch(index, &leaves, None)
                    .await?
                    .batches_of_bytes(batch_bytes, usize::MAX);
                let calendar = Calendar::of(file.metadata().file_metadata());
                Ok(runtime.pump(batches.map(move |batch| rebased(batch?, &calendar)), 1))
            });
            Ok((bytes, rows))
        });
        concatenate(Admission::of_streams(runtime, row_groups), runtime.threads(), BATCHES_AHEAD)
    }
}

fn rebased(batch: RecordBatch, calendar: &Calendar) -> Result<RecordBatch> {
    let (schema, columns, rows) = batch.into_parts();
    let columns = columns.into_iter().map(|column| calendar.rebase(column));
    assemble(&schema, columns.collect::<Result<_>>()?, rows)
}
