//! Turning the changes of a graph into those of the view's table.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Context, Error, Result, Schema};
use prodelta_snapshot::Snapshot;
use prodelta_write::files::Content;
use prodelta_write::{Patch, RowRules, TransactionState, convert};
use prodelta_zset::{Consolidator, Paired, ZSet, compact};

use crate::graph::Changes;
use crate::operators::{added_rows, removed_rows};
use crate::state::{Key, PileWriter, is_whole_number, sort};

/// The metric of a view that was written anew.
pub(crate) const WRITTEN_ROWS: &str = "numOutputRows";
/// The metric of a view that was recomputed, and of which only the difference was written.
pub(crate) const RECOMPUTED_ROWS: &str = "numRecomputedRows";

const BATCH_ROWS: NonZero<usize> = NonZero::new(8192).unwrap();

/// Converts `changes` to the column names and types of the view's table.
pub(crate) fn as_stored(changes: Changes, view: &Schema, context: &Context) -> Changes {
    let (fields, schema) = (view.fields.clone(), Arc::new(view.to_arrow()));
    context.runtime.map(changes, move |set| {
        let columns = set.rows().columns().iter().zip(&fields);
        let columns = columns.map(|(values, field)| convert(values, field));
        set.with_columns(&schema, columns.collect::<Result<_>>()?)
    })
}

/// Reads all `changes`, and gives their sum in parts, with weights of -1 and +1.
pub(crate) async fn consolidated(
    mut changes: Changes,
    schema: SchemaRef,
    context: &Context,
) -> Result<Changes> {
    let whole_row = (0..schema.fields().len()).collect();
    let mut sum = Consolidator::new(schema, whole_row, context.runtime.budget())?;
    while let Some(set) = changes.try_next().await? {
        sum = compute(move || sum.push_zset(set).map(|()| sum)).await?;
    }
    Ok(expanded(pump(sum.finish(), 1)))
}

fn expanded(sets: TryStream<ZSet>) -> Changes {
    let is_flat = |set: &ZSet| set.weights().iter().all(|weight| weight.abs() == 1);
    let flat = sets.map_ok(move |set| match is_flat(&set) {
        true => futures::stream::iter([Ok(set)]).boxed(),
        false => pump(set.expand(BATCH_ROWS), 1),
    });
    flat.try_flatten().boxed()
}

/// Replaces all the view's rows with `rows`.
pub(crate) async fn replace(transaction: &mut TransactionState, mut rows: Changes) -> Result<()> {
    let config = transaction.config()?.clone();
    let (schema, rules) =
        (config.schema().to_arrow(), RowRules::new(&config, transaction.context())?);
    // Sort by the first column, so that later refreshes can skip files and pages by its statistics
    // when they look for a row to delete.
    if is_whole_number(schema.field(0).data_type()) {
        let sorted = sort(rows, &schema.into(), &Key::new([0]), transaction.context());
        rows = sorted.map_ok(|sorted| sorted.set).boxed();
    }
    let mut batches = transaction.context().runtime.map(expanded(rows), move |set| {
        if set.weights().contains(&-1) {
            return Err(Error::internal("a query gave a row a negative number of times"));
        }
        rules.check(set.rows()).map(|()| set.rows().clone())
    });
    let (mut writer, mut count) = (transaction.file_writer(Content::NewRows)?, 0);
    while let Some(batch) = batches.try_next().await? {
        count += batch.num_rows() as u64;
        writer.push(batch).await?;
    }
    let files = writer.finish().await?;
    if transaction.table_exists() {
        transaction
            .read_files(None)
            .await?
            .into_iter()
            .try_for_each(|file| transaction.remove(file, true))?;
    }
    files.into_iter().for_each(|file| transaction.add(file, true));
    transaction.metric(WRITTEN_ROWS, count);
    Ok(())
}

/// The change that turns the rows of `view` into `rows`.
pub(crate) async fn against(rows: Changes, view: &Snapshot) -> Result<Changes> {
    let present = view.scan().stream().await?.map_ok(|rows| ZSet::from_rows(rows, -1));
    Ok(rows.chain(present).boxed())
}

/// Gives the view these `rows`, by deleting and inserting those that differ. Returns whether any does.
pub(crate) async fn apply_difference(
    transaction: &mut TransactionState,
    rows: Changes,
) -> Result<bool> {
    let count = Arc::new(AtomicI64::new(0));
    let counter = count.clone();
    let rows = rows.inspect_ok(move |set| {
        counter.fetch_add(
            set.weights().iter().copied().fold(0, i64::saturating_add),
            Ordering::Relaxed,
        );
    });
    let changes = against(rows.boxed(), transaction.base()?).await?;
    let (patch, is_changed) = patch(transaction, changes).await?;
    patch.finish(transaction).await?;
    transaction.metric(RECOMPUTED_ROWS, count.load(Ordering::Relaxed).unsigned_abs());
    Ok(is_changed)
}

/// The unfinished patch that deletes and inserts only the rows that change, and whether any does.
pub(crate) async fn patch(
    transaction: &mut TransactionState,
    changes: Changes,
) -> Result<(Patch, bool)> {
    let config = transaction.config()?.clone();
    let (schema, rules) =
        (config.schema().to_arrow(), RowRules::new(&config, transaction.context())?);
    let none = RecordBatch::new_empty(schema.into());
    let changes = consolidated(changes, none.schema(), transaction.context()).await?;
    let unchanged =
        Paired { deleted: none.clone(), inserted: none.clone(), before: none.clone(), after: none };
    let runtime = transaction.context().runtime.clone();
    let mut changes = runtime.map(changes, move |set| {
        let inserted = added_rows(&set)?;
        rules.check(inserted.rows())?;
        Ok((compact(removed_rows(&set)?.rows())?, inserted))
    });
    // All deletes come first, so that searching the view and writing to it never share the memory.
    let (mut patch, mut inserts) =
        (Patch::new(transaction, Vec::new(), false)?, PileWriter::holding_a_small_set());
    let mut is_changed = false;
    while let Some((deleted, inserted)) = changes.try_next().await? {
        is_changed |= deleted.num_rows() + inserted.len() > 0;
        inserts.push(inserted).await?;
        patch.push(transaction, Paired { deleted, ..unchanged.clone() }).await?;
    }
    patch.flush(transaction).await?;
    let mut inserts = pump(inserts.finish().batches(), 1);
    while let Some(set) = inserts.try_next().await? {
        patch
            .push(transaction, Paired { inserted: set.rows().clone(), ..unchanged.clone() })
            .await?;
    }
    Ok((patch, is_changed))
}
