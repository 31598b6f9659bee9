//! Looking through some columns of many files, on every thread.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream};
use prodelta_core::tasks::spawn;
use prodelta_core::{Admission, Error, Result, Runtime};
use prodelta_snapshot::read::FileRead;
use roaring::RoaringTreemap;

use crate::columns::RowSource;
use crate::plan::Slice;

/// What was found in one file.
pub(super) struct Surveyed<T> {
    /// The rows in the file, deleted ones included.
    pub(super) rows: u64,
    /// The positions that the slice names, or else those of the deletion vector.
    pub(super) listed: Arc<RoaringTreemap>,
    /// For each row group that the reader gives, in order.
    pub(super) row_groups: Vec<T>,
}

/// Calls `visit` with each batch of each of `slices`, after the position of that slice, and with
/// what has been found in the batch's row group so far. `source` gives an origin's columns.
pub(super) async fn survey<T: Default + Send + 'static>(
    slices: &[Slice],
    source: impl Fn(usize) -> Result<RowSource>,
    runtime: &Runtime,
    visit: impl Fn(usize, RecordBatch, &mut T) -> Result<()> + Send + Sync + 'static,
) -> Result<Vec<Surveyed<T>>> {
    let (mut sources, mut reads) = (HashMap::new(), Vec::new());
    for Slice { planned, rows } in slices {
        let source = match sources.entry(planned.origin) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Arc::new(source(planned.origin)?)),
        };
        reads.push((source.clone(), FileRead { file: planned.file.clone(), rows: rows.clone() }));
    }
    let Some(width) = reads.first().map(|(source, _)| source.reader().width()) else {
        return Ok(Vec::new());
    };
    let opened = stream::iter(reads).map(|(source, read)| {
        spawn(async move { Ok((source.reader().open(read).await?, source)) })
    });
    let row_groups = opened.buffered(2 * width).enumerate().map(|(slice, opened)| {
        let (file, source) = opened?;
        let head = Job::File(file.num_rows(), file.listed_rows().clone());
        let groups = file.row_groups().into_iter().map(move |(bytes, batches)| {
            (bytes, Job::RowGroup(slice, source.clone().converted(batches)))
        });
        Ok::<_, Error>(stream::iter([(0, head)].into_iter().chain(groups)).map(Ok))
    });
    let (visit, for_jobs) = (Arc::new(visit), runtime.clone());
    let jobs =
        Admission::of_each(runtime, row_groups.try_flatten()).map_ok(move |(memory, job)| {
            let (slice, mut batches) = match job {
                Job::File(rows, listed) => {
                    return future::ok(Job::File(rows, listed)).left_future();
                }
                Job::RowGroup(slice, batches) => (slice, batches),
            };
            let visit = visit.clone();
            let surveyed = for_jobs.eagerly(async move {
                let (mut found, _held_until_the_end) = (T::default(), memory);
                while let Some(rows) = batches.try_next().await? {
                    visit(slice, rows, &mut found)?;
                }
                Ok(Job::RowGroup(slice, found))
            });
            surveyed.right_future()
        });
    // A file's own entry takes a place among the jobs too.
    let (mut done, mut files) = (jobs.try_buffered(2 * width).boxed(), Vec::<Surveyed<T>>::new());
    while let Some(job) = done.try_next().await? {
        match job {
            Job::File(rows, listed) => {
                files.push(Surveyed { rows, listed, row_groups: Vec::new() })
            }
            Job::RowGroup(slice, found) => files[slice].row_groups.push(found),
        }
    }
    Ok(files)
}

/// A file comes before its row groups, which are batches at first and then what was found there.
enum Job<T> {
    File(u64, Arc<RoaringTreemap>),
    RowGroup(usize, T),
}
