//! Keys that stand in several rows of one side.

use std::collections::BTreeSet;
use std::iter::zip;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, deferred, interleave, pump};
use prodelta_zset::{Consolidator, ZSet, group_rows, hash_rows};

use super::inputs::{Inputs, by_origin};
use crate::columns::{RowSource, Shape};
use crate::plan::{Prepared, Slice, Step};

/// An old row weighs 1 and a new one this much, so that one sum counts both sides.
const NEW_WEIGHT: i64 = 1 << 32;

/// Some keys that repeat.
#[derive(Debug, Clone)]
pub struct RepeatedKeys {
    /// The key's columns.
    pub keys: RecordBatch,
    /// How many old rows and how many new rows have each.
    pub counts: Vec<(u64, u64)>,
}

/// For each row of the consolidated `net`, whether its key has several old or several new rows.
pub(super) fn has_repeated_key(net: &ZSet, key: &[usize]) -> Result<BooleanBuffer> {
    let groups = group_rows(net.rows().project(key)?.columns(), net.len())?;
    let mut counts = vec![(0_u64, 0_u64); groups.first_rows.len()];
    for (&group, weight) in zip(&groups.group_of, net.weights()) {
        let (old, new) = &mut counts[group as usize];
        *if *weight < 0 { old } else { new } += weight.unsigned_abs();
    }
    let counts_of = |row: usize| counts[groups.group_of[row] as usize];
    Ok(BooleanBuffer::collect_bool(net.len(), |row| repeats(counts_of(row))))
}

fn repeats((old, new): (u64, u64)) -> bool {
    old > 1 || new > 1
}

/// The keys that repeat among the rows of `step` that pass the filter, even if those rows are equal
/// on both sides. Only the columns of the key and the filter are read.
pub(crate) fn repeated_keys(prepared: &Prepared, step: Step) -> TryStream<RepeatedKeys> {
    let prepared = prepared.clone();
    deferred(async move {
        let (Prepared { runtime, budget, .. }, shape) = (&prepared, prepared.shape(step.pairing)?);
        let Inputs { removed, added, .. } = Inputs::of(step, &prepared, &shape).await?;
        let keys = |slices: &[Slice]| keys_of(slices.to_vec(), &prepared, &shape);
        let (old, new) =
            (may_repeat(keys(&removed)?, &prepared), may_repeat(keys(&added)?, &prepared));
        if futures::try_join!(old, new)? == (false, false) {
            return Ok(stream::empty().boxed());
        }
        let weighted = [(keys(&removed)?, 1), (keys(&added)?, NEW_WEIGHT)].map(|(keys, weight)| {
            let weigh =
                move |keys: RecordBatch| ZSet::new(keys.clone(), vec![weight; keys.num_rows()]);
            Ok(keys.map(move |keys| weigh(keys?)).boxed())
        });
        let (schema, threads) =
            (Arc::new(shape.schema.project(&shape.identity)?), runtime.threads());
        let keys = interleave(stream::iter(weighted), 2);
        let shards = Consolidator::sharded(threads, (&schema, &[]), budget, runtime, keys).await?;
        let found = shards.into_iter().map(|sum| Ok(pump(sum.finish().map(|it| among(&it?)), 1)));
        Ok(interleave(stream::iter(Vec::from_iter(found)), threads))
    })
}

/// The keys of the rows of `slices` that pass the filter.
fn keys_of(
    slices: Vec<Slice>,
    prepared: &Prepared,
    shape: &Shape,
) -> Result<TryStream<RecordBatch>> {
    let filtered = shape.filter.iter().flat_map(|filter| filter.columns());
    let read = Vec::from_iter(BTreeSet::from_iter(shape.identity.iter().copied().chain(filtered)));
    let position = |column: usize| read.partition_point(|other| *other < column);
    let filter = shape.filter.as_ref().map(|filter| filter.reindex(position));
    let key = Vec::from_iter(shape.identity.iter().copied().map(position));

    let mut origins = Vec::new();
    for (origin, reads) in by_origin(slices) {
        origins.push(
            RowSource::new(&prepared.origins[origin], shape)?.narrowed(&read).read_all(reads),
        );
    }
    Ok(prepared.runtime.map(stream::iter(origins).flatten(), move |rows| {
        let keys = rows.project(&key)?;
        match &filter {
            Some(filter) => Ok(filter_record_batch(&keys, &filter.matches(&rows)?.into())?),
            None => Ok(keys),
        }
    }))
}

/// False if the hashes of `keys` all differ, which is far cheaper to show than to count the keys.
/// True also if they do not fit in memory.
async fn may_repeat(keys: TryStream<RecordBatch>, prepared: &Prepared) -> Result<bool> {
    let (runtime, mut memory) = (&prepared.runtime, prepared.budget.reserve(0));
    let mut hashes = runtime.map(keys, |keys| hash_rows(keys.columns(), keys.num_rows()));
    let mut all = Vec::new();
    while let Some(more) = hashes.try_next().await? {
        // A vector that grows holds its items twice.
        if !memory.try_grow(2 * size_of_val(&more[..])) {
            return Ok(true);
        }
        all.extend(more);
    }
    let has_twins = move || {
        all.sort_unstable();
        Ok(all.windows(2).any(|pair| pair[0] == pair[1]))
    };
    runtime.compute(has_twins).await
}

fn among(keys: &ZSet) -> Result<RepeatedKeys> {
    let counts = |sum: &i64| ((sum % NEW_WEIGHT).unsigned_abs(), (sum / NEW_WEIGHT).unsigned_abs());
    let weights = keys.weights();
    let repeated = keys
        .filter(&BooleanBuffer::collect_bool(keys.len(), |row| repeats(counts(&weights[row]))))?;
    let counts = repeated.weights().iter().map(counts).collect();
    Ok(RepeatedKeys { keys: repeated.rows().clone(), counts })
}
