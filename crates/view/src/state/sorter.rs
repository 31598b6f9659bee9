//! Sorting changes by slot.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::TryStreamExt;
use prodelta_core::tasks::{TryStream, deferred, spawn};
use prodelta_core::{Context, Result};
use prodelta_zset::{Sorter, ZSet};

use super::Key;
use super::sorted::Sorted;
use crate::graph::{Changes, schema_of};

/// Reads all `changes`, and then gives them in the order of their slots. Equal rows that come in
/// one batch are consolidated.
pub(crate) fn sort(
    mut changes: Changes,
    schema: &SchemaRef,
    key: &Key,
    context: &Context,
) -> TryStream<Sorted> {
    let (schema, key, runtime) = (schema.clone(), key.clone(), context.runtime.clone());
    let sorted = async move {
        let mut sorter = Sorter::new(runtime.budget());
        while let Some(set) = changes.try_next().await? {
            let (schema, key) = (schema.clone(), key.clone());
            let pushed = runtime.compute(move || {
                let set = set.with_columns(&schema, set.rows().columns().to_vec())?;
                // Flipping the sign bit gives unsigned numbers in the same order.
                let positions = key
                    .slots(set.rows())?
                    .into_iter()
                    .map(|slot| (slot ^ i64::MIN).cast_unsigned());
                sorter.push(&weighted(&set)?, positions.collect()).map(|()| sorter)
            });
            sorter = pushed.await?;
        }
        let batches = runtime.compute(|| sorter.finish()).await?;
        let sets =
            batches.map(move |rows| Sorted::new(unweighted(&rows?, &schema)?.consolidate()?, &key));
        Ok(runtime.pump(sets.filter(|rows| !matches!(rows, Ok(rows) if rows.set.is_empty())), 1))
    };
    // Sort in a separate task, so that polling a deep graph does not overflow the stack.
    deferred(async move { spawn(sorted).await })
}

/// `schema` with a last column for the weights, as rows are stored and spilled.
pub(crate) fn weighted_schema(schema: &SchemaRef) -> SchemaRef {
    schema_of(schema.fields().iter().map(|f| f.data_type().clone()).chain([DataType::Int64]))
}

pub(crate) fn weighted(set: &ZSet) -> Result<RecordBatch> {
    let weights = Arc::new(Int64Array::from(set.weights().to_vec())) as _;
    let columns = set.rows().columns().iter().cloned().chain([weights]).collect();
    Ok(RecordBatch::try_new(weighted_schema(set.rows().schema_ref()), columns)?)
}

pub(crate) fn unweighted(rows: &RecordBatch, schema: &SchemaRef) -> Result<ZSet> {
    let (columns, weights) = rows.columns().split_at(schema.fields().len());
    let weights = weights[0].as_primitive::<Int64Type>().values().to_vec();
    ZSet::new(prodelta_core::arrays::assemble(schema, columns.to_vec(), rows.num_rows())?, weights)
}
