//! Sorting changes by slot, on disk if they outgrow their share of memory.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_log::tasks::{TryStream, compute, deferred, pump, spawn};
use prodelta_log::{Context, Result};
use prodelta_zset::{Spill, ZSet, compact, retained_bytes};

use super::Key;
use super::sorted::{Sorted, merge, net};
use crate::graph::{Changes, schema_of};

/// Several operators sort at once, and sorting copies the rows.
const SHARES_OF_MEMORY: usize = 24;
/// A merge holds one batch of each of its files.
const BATCH_ROWS: usize = 4096;
const MOST_MERGED: usize = 32;

/// Reads all `changes`, and then gives them in the order of their slots.
pub(crate) fn sort(
    mut changes: Changes,
    schema: &SchemaRef,
    key: &Key,
    context: &Context,
) -> TryStream<Sorted> {
    let mut sorter = Sorter { schema: schema.clone(), key: key.clone(), levels: Vec::new() };
    let most_bytes = context.memory_limit / SHARES_OF_MEMORY;
    let sorted = async move {
        let (mut held, mut bytes) = (Vec::new(), 0);
        while let Some(set) = changes.try_next().await? {
            let set = set.with_columns(&sorter.schema, compact(set.rows())?.columns().to_vec())?;
            bytes += retained_bytes(set.rows()) + size_of_val(set.weights());
            held.push(set);
            if bytes > most_bytes {
                let rows = sorter.sorted(take(&mut held)).await?;
                sorter.set_aside(rows).await?;
                bytes = 0;
            }
        }
        let mut streams = vec![sorter.sorted(held).await?];
        streams.extend(sorter.levels.iter().flatten().map(|file| sorter.read(file)));
        Ok(merge(streams, &sorter.schema, &sorter.key))
    };
    // A task of its own keeps the depth of the graph off the stack.
    deferred(async move { spawn(sorted).await })
}

struct Sorter {
    schema: SchemaRef,
    key: Key,
    /// Sorted files. One of level n + 1 is a merge of those of level n.
    levels: Vec<Vec<Spill>>,
}

impl Sorter {
    async fn sorted(&self, sets: Vec<ZSet>) -> Result<TryStream<Sorted>> {
        let (schema, key) = (self.schema.clone(), self.key.clone());
        let sorted = compute(move || Sorted::new(net(&schema, &sets)?, &key)).await?;
        Ok(stream::iter(sorted.chunks(BATCH_ROWS)).map(Ok).boxed())
    }

    async fn set_aside(&mut self, mut rows: TryStream<Sorted>) -> Result<()> {
        for level in 0.. {
            let mut file = Spill::new(weighted_schema(&self.schema))?;
            while let Some(sorted) = rows.try_next().await? {
                let stored = compute(move || {
                    let mut batches = sorted.chunks(BATCH_ROWS);
                    batches.try_for_each(|rows| file.push(&weighted(&rows.set)?)).map(|()| file)
                });
                file = stored.await?;
            }
            self.levels.resize_with(self.levels.len().max(level + 1), Vec::new);
            self.levels[level].push(file);
            if self.levels[level].len() < MOST_MERGED {
                break;
            }
            let files = take(&mut self.levels[level]);
            rows =
                merge(files.iter().map(|file| self.read(file)).collect(), &self.schema, &self.key);
        }
        Ok(())
    }

    fn read(&self, file: &Spill) -> TryStream<Sorted> {
        let (schema, key) = (self.schema.clone(), self.key.clone());
        pump(file.reader().map(move |rows| Sorted::new(unweighted(&rows?, &schema)?, &key)), 1)
    }
}

/// On disk, the weights are a last column.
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
    ZSet::new(prodelta_zset::assemble(schema, columns.to_vec(), rows.num_rows())?, weights)
}
