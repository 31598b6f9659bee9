//! Reading rows in order to write them to other files.

use futures::{Stream, StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, concatenate};
use prodelta_core::{Admission, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{ReadColumn, RowGroupRead, RowReader};

const BATCHES_AHEAD: usize = 2;
const MAX_JOINED: usize = 32;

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
    let row_groups =
        row_groups.ready_chunks(MAX_JOINED).flat_map(|ready| stream::iter(joined(ready)));
    concatenate(Admission::of_streams(reader.runtime(), row_groups), reader.width(), BATCHES_AHEAD)
}

/// Makes one read of each run of row groups that are decoded already, which spares each a task.
fn joined<T: Send + 'static>(reads: Vec<Result<RowGroupRead<T>>>) -> Vec<Result<RowGroupRead<T>>> {
    let mut runs = Vec::<Result<(usize, Vec<_>)>>::new();
    for read in reads {
        match (runs.last_mut(), read) {
            (Some(Ok((0, run))), Ok((0, items))) => run.push(items),
            (_, read) => runs.push(read.map(|(bytes, items)| (bytes, vec![items]))),
        }
    }
    let chained = |(bytes, run)| (bytes, stream::iter(run).flatten().boxed());
    runs.into_iter().map(|run| run.map(chained)).collect()
}
