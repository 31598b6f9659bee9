//! One change data feed for the steps of a transaction.
//!
//! The rows of one commit have no order, so the feed must not show a row that only existed between
//! two steps. Each change leads from an old row to a new one, and where a later change starts at
//! the row that an earlier one ends at, the two become one.

use std::iter::{from_fn, repeat_n};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, StringViewArray, UInt32Array, new_null_array,
};
use arrow::compute::{concat_batches, take_record_batch};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::{unnamed_batch, with_columns_appended};
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result, Runtime, Schema};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};
use prodelta_zset::{Partitioner, group_rows};

use crate::files::Content;
use crate::rows::{Spool, convert};
use crate::transaction::{StepRecord, TransactionState};

const ROWS_AT_ONCE: usize = 8192;

/// Changes of one kind. Row `i` of `old` became row `i` of `new`.
#[derive(Debug, Clone)]
struct Changes {
    /// `None` for inserts.
    old: Option<RecordBatch>,
    /// `None` for deletes.
    new: Option<RecordBatch>,
}

/// Adds the `cdc` files of `steps` to `transaction`. None are needed if only whole files came and
/// went, as readers then derive the feed.
pub(super) async fn write(
    steps: Vec<StepRecord>,
    transaction: &mut TransactionState,
) -> Result<()> {
    if steps.iter().all(|step| step.feed_rows.is_none()) {
        return Ok(());
    }
    let (config, runtime) = (transaction.config()?.clone(), transaction.context().runtime.clone());
    let mut so_far = Vec::new();
    for step in steps {
        let overlaps = step.overlaps;
        let later = rows_of(step, config.schema(), transaction).await?;
        if overlaps {
            let runtime = runtime.clone();
            so_far = vec![compute(move || compose(&so_far, &later, &runtime)).await?];
        } else {
            so_far.push(later);
        }
    }
    let mut writer = transaction.file_writer(Content::Changes)?;
    for spool in so_far {
        let mut batches = spool.stream();
        while let Some(batch) = batches.try_next().await? {
            writer.push(batch).await?;
        }
    }
    writer.finish().await?.into_iter().for_each(|file| transaction.add_change_file(file));
    Ok(())
}

/// The feed of one step, in the columns of `schema`, which a later step may have widened.
async fn rows_of(
    step: StepRecord,
    schema: &Schema,
    transaction: &mut TransactionState,
) -> Result<Spool> {
    let (width, runtime) = (step.config.schema().fields.len(), &transaction.context().runtime);
    let batches = match step.feed_rows {
        Some(rows) if step.config.schema() == schema => return Ok(rows),
        Some(rows) => rows.stream(),
        None => {
            let columns = (0..width).map(ReadColumn::Table).collect();
            let reader = RowReader::new(transaction.storage(), &step.config, columns, None);
            let read = |files: Vec<_>, change| {
                let rows = reader.read_all(stream::iter(files).map(FileRead::live).map(Ok));
                runtime.map(rows, move |rows| labelled(&rows, change))
            };
            read(step.removed, "delete").chain(read(step.added, "insert")).boxed()
        }
    };
    let schema = schema.clone();
    let mut widened = runtime.map(batches, move |rows| {
        let columns = schema.fields.iter().enumerate().map(|(at, field)| match at < width {
            true => convert(rows.column(at), field),
            false => Ok(new_null_array(&field.data_type.to_arrow(), rows.num_rows())),
        });
        let columns = columns.chain([Ok(rows.column(width).clone())]);
        unnamed_batch(columns.map(|it| it.map(Some)).collect::<Result<Vec<_>>>()?, rows.num_rows())
    });
    let mut spool = Spool::new(runtime);
    while let Some(batch) = widened.try_next().await? {
        spool.push(batch).await?;
    }
    Ok(spool)
}

fn labelled(rows: &RecordBatch, change: &str) -> Result<RecordBatch> {
    let labels = StringViewArray::from_iter_values(repeat_n(change, rows.num_rows()));
    with_columns_appended(rows, [Arc::new(labels) as ArrayRef])
}

impl Changes {
    /// The changes in `feed`, where each batch of preimages is followed by its postimages.
    fn read(feed: &Spool) -> impl Iterator<Item = Result<Self>> + use<> {
        let mut batches =
            feed.batches().filter(|it| !it.as_ref().is_ok_and(|it| it.num_rows() == 0));
        let mut next = move || -> Result<Option<(String, RecordBatch)>> {
            let Some(mut rows) = batches.next().transpose()? else { return Ok(None) };
            let labels = rows.remove_column(rows.num_columns() - 1);
            Ok(Some((labels.as_string_view().value(0).to_owned(), rows)))
        };
        let mut read = move || {
            let Some((label, rows)) = next()? else { return Ok(None) };
            Ok(Some(match label.as_str() {
                "insert" => Self { old: None, new: Some(rows) },
                "delete" => Self { old: Some(rows), new: None },
                _ => {
                    let missing = || Error::internal("preimages lack their postimages");
                    Self { old: Some(rows), new: Some(next()?.ok_or_else(missing)?.1) }
                }
            }))
        };
        from_fn(move || read().transpose())
    }

    fn write(&self, feed: &mut Spool) -> Result<()> {
        let sides = match (&self.old, &self.new) {
            (Some(old), Some(new)) => vec![(old, "update_preimage"), (new, "update_postimage")],
            (old, new) => {
                let deleted = old.iter().map(|rows| (rows, "delete"));
                deleted.chain(new.iter().map(|rows| (rows, "insert"))).collect()
            }
        };
        sides.into_iter().try_for_each(|(rows, label)| feed.push_blocking(&labelled(rows, label)?))
    }
}

/// The feed of the `earlier` changes followed by the `later` ones. May block on I/O.
///
/// Both are joined at the row between them. A row of the join has that row's columns, those of the
/// change's other end, whether it has one, and whether the change is a later one.
fn compose(earlier: &[Spool], later: &Spool, runtime: &Runtime) -> Result<Spool> {
    let (mut feed, mut joined) = (Spool::new(runtime), None);
    let earlier = earlier.iter().flat_map(Changes::read).map(|changes| (changes, false));
    for (changes, is_later) in earlier.chain(Changes::read(later).map(|changes| (changes, true))) {
        let changes = changes?;
        let (between, other) =
            if is_later { (&changes.old, &changes.new) } else { (&changes.new, &changes.old) };
        let Some(between) = between else {
            changes.write(&mut feed)?;
            continue;
        };
        let flag = |is| Arc::new(BooleanArray::from(vec![is; between.num_rows()])) as ArrayRef;
        let ends = other.as_ref().unwrap_or(between).columns().iter().cloned();
        let rows =
            with_columns_appended(between, ends.chain([other.is_some(), is_later].map(flag)))?;
        let key = Vec::from_iter(0..between.num_columns());
        let start = || Partitioner::new(rows.schema(), key, runtime.budget());
        let partitioner = joined.take().map_or_else(start, Ok)?;
        joined.insert(partitioner).push(rows)?;
    }
    for batches in joined.into_iter().flat_map(Partitioner::finish) {
        let batches = batches?;
        join(&concat_batches(batches[0].schema_ref(), &batches)?, &mut feed)?;
    }
    Ok(feed)
}

/// Pairs each later change with an earlier one that meets it at an equal row.
fn join(rows: &RecordBatch, feed: &mut Spool) -> Result<()> {
    let (width, count) = (rows.num_columns() / 2 - 1, rows.num_rows());
    let [has_other, is_later] = [0, 1].map(|at| rows.column(2 * width + at).as_boolean());
    let sides = [
        rows.project(&Vec::from_iter(0..width))?,
        rows.project(&Vec::from_iter(width..2 * width))?,
    ];
    let groups = group_rows(sides[0].columns(), count)?;
    // An end of a change is an index into `ends`.
    let ends = concat_batches(sides[0].schema_ref(), &sides)?;
    let between = |row: usize| Some(row as u32);
    let other = |row: usize| has_other.value(row).then_some((count + row) as u32);

    let (mut open, mut changes) = (vec![Vec::new(); groups.first_rows.len()], Vec::new());
    // The rows of one key are in the order in which they were pushed: the earlier ones first.
    for (row, &group) in groups.group_of.iter().enumerate() {
        let open: &mut Vec<usize> = &mut open[group as usize];
        match is_later.value(row) {
            true => changes.push((open.pop().map_or(between(row), other), other(row))),
            false => open.push(row),
        }
    }
    changes.extend(open.into_iter().flatten().map(|row| (other(row), between(row))));

    let kind = |(old, new): &(Option<u32>, Option<u32>)| (old.is_some(), new.is_some());
    changes.sort_by_key(kind);
    let take = |rows: Option<Vec<u32>>| {
        rows.map(|rows| take_record_batch(&ends, &UInt32Array::from(rows))).transpose()
    };
    for alike in changes.chunk_by(|a, b| kind(a) == kind(b)).flat_map(|it| it.chunks(ROWS_AT_ONCE))
    {
        let old = take(alike.iter().map(|(old, _)| *old).collect())?;
        Changes { old, new: take(alike.iter().map(|(_, new)| *new).collect())? }.write(feed)?;
    }
    Ok(())
}
