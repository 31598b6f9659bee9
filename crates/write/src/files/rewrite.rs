//! Reading rows in order to write them to other files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_log::actions::StringPairs;
use prodelta_log::definition::Definition;
use prodelta_log::tasks::{TryStream, concatenate};
use prodelta_snapshot::read::{Column, FileRead, RowReader};

const BATCHES_AHEAD: usize = 2;

/// Rows, with the partition values of the file that they come from.
pub(crate) type FileRows = (Arc<StringPairs>, RecordBatch);

/// What a rewritten row keeps: the table's columns, and any row ID and commit version.
pub(crate) fn kept_columns(definition: &Definition) -> Vec<Column> {
    let tracked = [Column::RowId, Column::RowVersion].into_iter();
    let tracked = tracked.filter(|_| definition.tracks_rows());
    (0..definition.schema().fields.len()).map(Column::Table).chain(tracked).collect()
}

/// The rows of `reads`, in order: rows that were written together stay together.
pub(crate) fn read_in_order(reader: &RowReader, reads: Vec<FileRead>) -> TryStream<FileRows> {
    let row_groups = reader.open_all(stream::iter(reads).map(Ok)).map_ok(|file| {
        let origin = Arc::new(file.file().partition_values.clone());
        stream::iter(file.row_groups()).map(move |batches| {
            let origin = origin.clone();
            Ok(batches.map_ok(move |rows| (origin.clone(), rows)).boxed())
        })
    });
    concatenate(row_groups.try_flatten(), reader.width(), BATCHES_AHEAD)
}
