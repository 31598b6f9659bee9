//! Keys that stand in several rows of one side.

use std::collections::BTreeSet;
use std::iter::zip;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, deferred, interleave, pump};
use prodelta_zset::{Consolidator, ZSet, group_rows};

use super::inputs::{Inputs, by_origin};
use crate::columns::RowSource;
use crate::plan::{Prepared, Step};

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
        let inputs = Inputs::of(step, &prepared, &shape).await?;
        let filtered = shape.filter.iter().flat_map(|filter| filter.columns());
        let read = BTreeSet::from_iter(shape.identity.iter().copied().chain(filtered));
        let read = Vec::from_iter(read);
        let position = |column: usize| read.partition_point(|other| *other < column);
        let filter = shape.filter.as_ref().map(|filter| filter.reindex(position));
        let key = Vec::from_iter(shape.identity.iter().copied().map(position));

        let mut sides = Vec::new();
        for (slices, weight) in [(inputs.removed, 1), (inputs.added, NEW_WEIGHT)] {
            for (origin, reads) in by_origin(slices) {
                let source = RowSource::new(&prepared.origins[origin], &shape)?.narrowed(&read);
                sides.push(Ok(source.read_all(reads).map_ok(move |rows| (rows, weight)).boxed()));
            }
        }
        let keys = runtime.map(interleave(stream::iter(sides), 2), move |(rows, weight)| {
            let keys = ZSet::new(rows.project(&key)?, vec![weight; rows.num_rows()])?;
            match &filter {
                Some(filter) => keys.filter(&filter.matches(&rows)?),
                None => Ok(keys),
            }
        });
        let (schema, threads) =
            (Arc::new(shape.schema.project(&shape.identity)?), runtime.threads());
        let shards = Consolidator::sharded(threads, (&schema, &[]), budget, runtime, keys).await?;
        let found = shards.into_iter().map(|sum| Ok(pump(sum.finish().map(|it| among(&it?)), 1)));
        Ok(interleave(stream::iter(Vec::from_iter(found)), threads))
    })
}

fn among(keys: &ZSet) -> Result<RepeatedKeys> {
    let counts = |sum: &i64| ((sum % NEW_WEIGHT).unsigned_abs(), (sum / NEW_WEIGHT).unsigned_abs());
    let weights = keys.weights();
    let repeated = keys
        .filter(&BooleanBuffer::collect_bool(keys.len(), |row| repeats(counts(&weights[row]))))?;
    let counts = repeated.weights().iter().map(counts).collect();
    Ok(RepeatedKeys { keys: repeated.rows().clone(), counts })
}
