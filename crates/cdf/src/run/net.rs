//! Reducing removed and added rows to one insert, delete or update for each identity.

use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, interleave, pump};
use prodelta_core::{Result, Runtime};
use prodelta_zset::{Consolidator, Paired, Part, ZSet, group_rows, pair_by_key};

use super::labelled::Read;
use super::repeats::has_repeated_key;
use crate::columns::{Pairing, Shape};
use crate::plan::Prepared;

/// Without a key, a row can have any number of copies. They are returned in batches of this many.
const COPIES_PER_BATCH: NonZeroUsize = NonZeroUsize::new(1 << 16).unwrap();
/// A shard needs this much input, and this much of the budget, to be worth its thread.
const MIN_BYTES_PER_SHARD: usize = 32 << 20;
/// The memory budget has room for four parts of each shard: these, and one that waits for a thread.
const MAX_PARTS_AT_ONCE: usize = 3;

/// The changes of rows that were all removed or all added, so that none can cancel.
pub(super) fn one_sided(
    rows: TryStream<Read>,
    shape: Arc<Shape>,
    runtime: &Runtime,
) -> TryStream<Paired> {
    runtime.map(rows, move |rows| filtered(by_sign(&rows.label()?.into_zset()?)?, &shape))
}

/// Sums `rows`, on disk if need be, and pairs what is left. They come from files of `bytes`.
pub(super) async fn consolidated(
    rows: TryStream<Read>,
    bytes: u64,
    shape: Arc<Shape>,
    prepared: &Prepared,
) -> Result<TryStream<Paired>> {
    let Prepared { runtime, budget, .. } = prepared;
    let room = budget.limit_bytes().min(usize::try_from(bytes).unwrap_or(usize::MAX));
    let count = (room / MIN_BYTES_PER_SHARD).clamp(1, runtime.threads());
    let changes = rows.map(|read| read?.label()?.into_zset()).boxed();
    let shards =
        Consolidator::sharded(count, (&shape.schema, &shape.identity), budget, runtime, changes);
    let pairs = shards.await?.into_iter().map(|sum| Ok(paired(sum, shape.clone(), prepared)));
    Ok(interleave(stream::iter(Vec::from_iter(pairs)), count))
}

pub(super) fn empty_sum(shape: &Shape, prepared: &Prepared) -> Result<Consolidator> {
    Consolidator::new(shape.schema.clone(), shape.identity.clone(), prepared.budget.clone())
}

/// Pairs the rows of `sum` that do not cancel.
pub(super) fn paired(
    sum: Consolidator,
    shape: Arc<Shape>,
    prepared: &Prepared,
) -> TryStream<Paired> {
    let changes_of = move |part: Part| {
        let mut net = part.consolidate()?;
        if shape.has_payload_columns() {
            net = ignoring_payload(&net, &shape)?;
        }
        let unpaired = |rows: ZSet, shape: Arc<Shape>| {
            let sets = rows.expand(COPIES_PER_BATCH);
            pump(sets.map(move |set| filtered(by_sign(&set?)?, &shape)), 1)
        };
        if !matches!(shape.pairing, Pairing::Key | Pairing::RowId) {
            return Ok(unpaired(net, shape.clone()));
        }
        let mut repeated = None;
        if shape.unrelated {
            let is_repeated = has_repeated_key(&net, &shape.identity)?;
            if is_repeated.count_set_bits() > 0 {
                repeated = Some(unpaired(net.filter(&is_repeated)?, shape.clone()));
                net = net.filter(&!&is_repeated)?;
            }
        }
        let pairs = filtered(pair_by_key(&net, &shape.identity)?, &shape);
        Ok(stream::iter([pairs]).chain(stream::iter(repeated).flatten()).boxed())
    };
    let runtime = prepared.runtime.clone();
    let started = pump(sum.into_parts(), 1).map_ok(move |part| {
        let changes_of = changes_of.clone();
        runtime.compute(move || changes_of(part))
    });
    let changes = started.try_buffered(prepared.runtime.threads().min(MAX_PARTS_AT_ONCE));
    changes.try_flatten().boxed()
}

/// Cancels the rows that differ only in payload columns, which are not compared.
fn ignoring_payload(net: &ZSet, shape: &Shape) -> Result<ZSet> {
    let groups = group_rows(net.rows().project(&shape.compared)?.columns(), net.len())?;
    let mut balances = vec![0_i64; groups.first_rows.len()];
    for (&group, weight) in groups.group_of.iter().zip(net.weights()) {
        balances[group as usize] += weight;
    }
    // A group's net weight goes to rows of the same sign, so that the payload comes from the right
    // state.
    let weights = groups.group_of.iter().zip(net.weights()).map(|(&group, &weight)| {
        let balance = &mut balances[group as usize];
        let share = weight.clamp((*balance).min(0), (*balance).max(0));
        *balance -= share;
        share
    });
    ZSet::new(net.rows().clone(), weights.collect())
}

/// Rows that weigh -1 or +1, as deletes and inserts.
fn by_sign(set: &ZSet) -> Result<Paired> {
    let removed = BooleanBuffer::collect_bool(set.len(), |row| set.weights()[row] < 0);
    let none = RecordBatch::new_empty(set.rows().schema());
    let (inserted, deleted) = (only(set.rows(), !&removed)?, only(set.rows(), removed)?);
    Ok(Paired { deleted, inserted, before: none.clone(), after: none })
}

/// Applies the filter. An update is kept whole if either of its images passes.
fn filtered(pairs: Paired, shape: &Shape) -> Result<Paired> {
    let Some(filter) = &shape.filter else { return Ok(pairs) };
    let Paired { deleted, inserted, before, after } = pairs;
    let updates = &filter.matches(&before)? | &filter.matches(&after)?;
    Ok(Paired {
        deleted: only(&deleted, filter.matches(&deleted)?)?,
        inserted: only(&inserted, filter.matches(&inserted)?)?,
        before: only(&before, updates.clone())?,
        after: only(&after, updates)?,
    })
}

fn only(rows: &RecordBatch, kept: BooleanBuffer) -> Result<RecordBatch> {
    Ok(filter_record_batch(rows, &BooleanArray::from(kept))?)
}
