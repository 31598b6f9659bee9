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
    let admitted = Admission::of_streams(reader.runtime(), row_groups);
    let parcels = concatenate(admitted, reader.width(), BATCHES_AHEAD);
    parcels.map_ok(|items| stream::iter(items).map(Ok)).try_flatten().boxed()
}

/// Makes one read of each run of row groups that are decoded already, whose items then pass from
/// thread to thread together.
fn joined<T: Send + 'static>(
    reads: Vec<Result<RowGroupRead<T>>>,
) -> Vec<Result<RowGroupRead<Vec<T>>>> {
    let mut runs = Vec::<Result<(usize, Vec<_>)>>::new();
    for read in reads {
        match (runs.last_mut(), read) {
            (Some(Ok((0, run))), Ok((0, items))) => run.push(items),
            (_, read) => runs.push(read.map(|(bytes, items)| (bytes, vec![items]))),
        }
    }
    let chained = |(bytes, run): (usize, Vec<TryStream<T>>)| {
        let together = run.len();
        let parcels = stream::iter(run).flatten().ready_chunks(together);
        (bytes, parcels.map(Result::from_iter).boxed())
    };
    runs.into_iter().map(|run| run.map(chained)).collect()
}
