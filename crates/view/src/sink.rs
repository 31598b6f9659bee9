//! Turning the changes of a graph into those of the view's table.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Context, Error, Result, Schema};
use prodelta_write::files::Content;
use prodelta_write::{Patch, RowRules, TransactionState, convert};
use prodelta_zset::{Consolidator, Paired, ZSet};

use crate::graph::Changes;
use crate::operators::{added_rows, removed_rows};
use crate::state::{Key, is_whole_number, sort};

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
    transaction.metric("numOutputRows", count);
    Ok(())
}

/// Deletes and inserts only the rows that change.
pub(crate) async fn apply(transaction: &mut TransactionState, changes: Changes) -> Result<()> {
    let config = transaction.config()?.clone();
    let (schema, rules) =
        (config.schema().to_arrow(), RowRules::new(&config, transaction.context())?);
    let changes = consolidated(changes, schema.into(), transaction.context()).await?;
    let mut changes = transaction.context().runtime.map(changes, move |set| {
        let (deleted, inserted) =
            (removed_rows(&set)?.rows().clone(), added_rows(&set)?.rows().clone());
        let none = RecordBatch::new_empty(deleted.schema());
        rules.check(&inserted).map(|()| Paired {
            deleted,
            inserted,
            before: none.clone(),
            after: none,
        })
    });
    let mut patch = Patch::new(transaction, Vec::new(), false)?;
    while let Some(changes) = changes.try_next().await? {
        patch.push(transaction, changes).await?;
    }
    patch.finish(transaction).await
}
