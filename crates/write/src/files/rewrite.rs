//! Reading rows in order to write them to other files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Admission;
use prodelta_core::tasks::{TryStream, concatenate};
use prodelta_log::actions::StringPairs;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};

const BATCHES_AHEAD: usize = 2;

/// Rows, with the partition values of the file that they come from.
pub(crate) type FileRows = (Arc<StringPairs>, RecordBatch);

/// What a rewritten row keeps: the table's columns, and any row ID and commit version.
pub(crate) fn kept_columns(config: &TableConfiguration) -> Vec<ReadColumn> {
    let tracked = [ReadColumn::RowId, ReadColumn::RowVersion].into_iter();
    let tracked = tracked.filter(|_| config.tracks_rows());
    (0..config.schema().fields.len()).map(ReadColumn::Table).chain(tracked).collect()
}

/// The rows of `reads`, in order: rows that were written together stay together.
pub(crate) fn read_in_order(reader: &RowReader, reads: Vec<FileRead>) -> TryStream<FileRows> {
    let row_groups = reader.open_all(stream::iter(reads).map(Ok)).map_ok(|file| {
        let origin = Arc::new(file.file().partition_values.clone());
        stream::iter(file.row_groups()).map(move |(bytes, batches)| {
            let origin = origin.clone();
            Ok((bytes, batches.map_ok(move |rows| (origin.clone(), rows)).boxed()))
        })
    });
    concatenate(
        Admission::of_streams(reader.runtime(), row_groups.try_flatten()),
        reader.width(),
        BATCHES_AHEAD,
    )
}
