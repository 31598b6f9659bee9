//! Reading rows in order to write them to other files.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, concatenate};
use prodelta_core::{Admission, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{ReadColumn, RowGroupRead, RowReader};

const BATCHES_AHEAD: usize = 2;

/// What a rewritten row keeps: the table's columns, and any row ID and commit version.
pub(crate) fn kept_columns(config: &TableConfiguration) -> Vec<ReadColumn> {
    let tracked = [ReadColumn::RowId, ReadColumn::RowVersion].into_iter();
    let tracked = tracked.filter(|_| config.tracks_rows());
    (0..config.schema().fields.len()).map(ReadColumn::Table).chain(tracked).collect()
}

/// What the row groups of `files` give, in order: rows that were written together stay together.
pub(crate) fn in_order<T: Send + 'static>(
    reader: &RowReader,
    files: impl Stream<Item = Result<Vec<RowGroupRead<T>>>> + Send + 'static,
) -> TryStream<T> {
    let row_groups = files.map_ok(|groups| stream::iter(groups).map(Ok)).try_flatten();
    concatenate(Admission::of_streams(reader.runtime(), row_groups), reader.width(), BATCHES_AHEAD)
}
