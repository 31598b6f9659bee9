//! Sorting changes by slot.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::{TryStream, ahead, deferred, spawn};
use prodelta_core::{Context, Result};
use prodelta_zset::{Sorter, ZSet};

use super::Key;
use super::sorted::Sorted;
use crate::graph::{Changes, schema_of};

/// Small, as a graph has many sorts at work.
const RUN_BYTES: usize = 16 << 20;

/// Reads all `changes`, and then gives them in the order of their slots.
pub(crate) fn sort(
    changes: Changes,
    schema: &SchemaRef,
    key: &Key,
    context: &Context,
) -> TryStream<Sorted> {
    let (schema, key, runtime) = (schema.clone(), key.clone(), context.runtime.clone());
    let sorted = async move {
        let (stored, by) = (weighted_schema(&schema), key.clone());
        let rows = changes.try_filter(|set| future::ready(!set.is_empty()));
        let rows = rows.map(move |set| weighted(&set?, &stored)).boxed();
        let place = move |rows: &RecordBatch| {
            // Flipping the sign bit gives unsigned numbers in the same order.
            let slots = by.slots(&rows.project(&Vec::from_iter(0..rows.num_columns() - 1))?)?;
            Ok(Vec::from_iter(slots.into_iter().map(|slot| (slot ^ i64::MIN).cast_unsigned()))
                .into())
        };
        let finish = move |rows| Sorted::new(unweighted(&rows, &schema)?, &key);
        Ok(ahead(Sorter::sort(&runtime, rows, RUN_BYTES, place, finish).await?, 1))
    };
    // Sort in a separate task, so that polling a deep graph does not overflow the stack.
    deferred(async move { spawn(sorted).await })
}

/// `schema` with a last column for the weights, as rows are stored and spilled.
pub(crate) fn weighted_schema(schema: &SchemaRef) -> SchemaRef {
    schema_of(schema.fields().iter().map(|f| f.data_type().clone()).chain([DataType::Int64]))
}

/// The rows of `set` and their weights, in the [`weighted_schema`] `schema`.
pub(crate) fn weighted(set: &ZSet, schema: &SchemaRef) -> Result<RecordBatch> {
    let weights = Arc::new(Int64Array::from(set.weights().to_vec())) as _;
    assemble(schema, set.rows().columns().iter().cloned().chain([weights]).collect(), set.len())
}

pub(crate) fn unweighted(rows: &RecordBatch, schema: &SchemaRef) -> Result<ZSet> {
    let (columns, weights) = rows.columns().split_at(schema.fields().len());
    let weights = weights[0].as_primitive::<Int64Type>().values().to_vec();
    ZSet::new(assemble(schema, columns.to_vec(), rows.num_rows())?, weights)
}
