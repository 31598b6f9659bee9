//! Parquet input, decoded on every core.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::RowGroupMetaData;
use prodelta::Result;
use prodelta_log::parquet_file::{ParquetFile, Strings};
use prodelta_log::storage::{Storage, StorageConfig};
use prodelta_log::tasks::{TryStream, compute, concatenate, deferred, pump};
use prodelta_snapshot::read::Calendar;

use super::file::{InputFile, Stored};
use super::{Part, unreadable};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;
/// How far a row group is decoded before its turn comes.
const BATCHES_AHEAD: usize = 4;

pub(crate) fn open(InputFile { name, content, .. }: InputFile, threads: usize) -> Result<Part> {
    let (bytes, blame) = (content.seekable()?, unreadable(&name, "Parquet"));
    let file = read_footer(&bytes).map_err(&blame)?;
    file.check_writers_types()?;
    let (schema, index) = (file.schema().clone(), file.range_index());
    // The footer is read again, as there may be more files than can be open at once.
    let batches =
        deferred(async move { Ok(decode(compute(move || read_footer(&bytes)).await?, threads)) });
    Ok(Part { name, schema, batches: batches.map_err(blame).boxed() }.with_index(index))
}

fn read_footer(bytes: &Stored) -> Result<ParquetFile> {
    // Not every file's name is a valid path on a store, and `unreadable` puts in the real one.
    let location = Storage::open("/", StorageConfig::default())?.file("input")?;
    ParquetFile::of_file(bytes.file()?, location, Strings::Views)
}

fn decode(file: ParquetFile, threads: usize) -> TryStream<RecordBatch> {
    let row_groups = stream::iter(0..file.metadata().num_row_groups()).then(move |index| {
        let file = file.clone();
        async move {
            let group = file.metadata().row_group(index);
            let leaves: Vec<_> = (0..group.num_columns()).collect();
            let batches = file.fetch(index, &leaves, None).await?.batches(batch_rows(group));
            let calendar = Calendar::of(file.metadata().file_metadata());
            Ok(pump(batches.map(move |batch| rebase(batch?, &calendar)), 1))
        }
    });
    concatenate(row_groups, threads, BATCHES_AHEAD)
}

fn rebase(batch: RecordBatch, calendar: &Calendar) -> Result<RecordBatch> {
    let (schema, columns, _) = batch.into_parts();
    let columns = columns.into_iter().map(|column| calendar.rebase(column));
    Ok(RecordBatch::try_new(schema, columns.collect::<Result<_>>()?)?)
}

/// Fewer rows to a batch if they are wide.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let row_bytes = usize::try_from(group.total_byte_size() / group.num_rows().max(1)).unwrap_or(0);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}
