//! Consolidating and partitioning on several threads, each of which has the rows of some keys.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::future::try_join_all;
use prodelta_core::tasks::TryStream;
use prodelta_core::{MemoryBudget, Result, Runtime};

use super::{Consolidator, Partitioner};
use crate::batch::{conform, key_columns, take_rows};
use crate::compare::hash_rows;
use crate::zset::ZSet;

impl Consolidator {
    /// Pushes all of `changes` into `count` consolidators, made as by [`Self::new`]. No key is in
    /// two of them, and the budget has room for four parts of each at a time.
    pub async fn sharded(
        count: usize,
        (schema, key): (&SchemaRef, &[usize]),
        budget: &MemoryBudget,
        runtime: &Runtime,
        changes: TryStream<ZSet>,
    ) -> Result<Vec<Self>> {
        let shard = |_| Self::one_of(count, schema.clone(), key.to_vec(), budget.clone());
        let mut shards = (0..count).map(shard).collect::<Result<Vec<_>>>()?;
        let key = shards[0].splitter.settings.key.clone();
        let divided = match count {
            1 => Box::pin(changes.map_ok(|set| vec![set])),
            _ => runtime.map(changes, move |set| divide(&set, &key, count)),
        };
        let mut rounds = divided.try_ready_chunks(runtime.threads() * 2);
        while let Some(round) = rounds.try_next().await.map_err(|failed| failed.1)? {
            // The shards spill in the same round, or each would wait while another does.
            let is_full = budget.reserved_bytes() > budget.limit_bytes();
            let pushes = shards.into_iter().enumerate().map(|(number, mut shard)| {
                let sets = Vec::from_iter(round.iter().map(|sets| sets[number].clone()));
                runtime.compute(move || {
                    sets.iter().try_for_each(|set| shard.splitter.hold(&shard.weighted(set)?))?;
                    if is_full { shard.splitter.make_room().map(|()| shard) } else { Ok(shard) }
                })
            });
            shards = try_join_all(pushes).await?;
        }
        Ok(shards)
    }
}

/// A [`Partitioner`] whose shards spill side by side.
#[derive(Debug)]
pub struct ShardedPartitioner {
    shards: Vec<Partitioner>,
    runtime: Runtime,
}

impl ShardedPartitioner {
    /// More shards would get too few rows of each batch.
    const MAX_SHARDS: usize = 4;

    /// Like [`Partitioner::new`], with a shard for each thread of `runtime`.
    pub fn new(
        schema: &SchemaRef,
        key: &[usize],
        budget: &MemoryBudget,
        runtime: &Runtime,
    ) -> Result<Self> {
        let count = runtime.threads().min(Self::MAX_SHARDS);
        let shard = |_| Partitioner::one_of(count, schema.clone(), key.to_vec(), budget.clone());
        Ok(Self { shards: (0..count).map(shard).collect::<Result<_>>()?, runtime: runtime.clone() })
    }

    /// Adds rows.
    pub async fn push(self, batch: &RecordBatch) -> Result<Self> {
        let (count, settings) = (self.shards.len(), &self.shards[0].0.settings);
        let batch = conform(batch, &settings.schema)?;
        // The shards spill in the same push, or each would wait while another does.
        let is_full = settings.budget.reserved_bytes() > settings.budget.limit_bytes();
        let pushes = self.shards.into_iter().enumerate().map(|(number, mut shard)| {
            let batch = batch.clone();
            self.runtime.compute(move || {
                let rows = members(&batch, &shard.0.settings.key, count)?.swap_remove(number);
                shard.0.hold(&take_rows(&batch, rows)?)?;
                if is_full { shard.0.make_room().map(|()| shard) } else { Ok(shard) }
            })
        });
        Ok(Self { shards: try_join_all(pushes).await?, runtime: self.runtime })
    }

    /// The shards. No key is in two of them.
    pub fn into_shards(self) -> Vec<Partitioner> {
        self.shards
    }
}

fn divide(set: &ZSet, key: &[usize], count: usize) -> Result<Vec<ZSet>> {
    members(set.rows(), key, count)?.into_iter().map(|rows| set.take(rows)).collect()
}

/// The rows of `batch` that each of `count` shards gets.
fn members(batch: &RecordBatch, key: &[usize], count: usize) -> Result<Vec<Vec<u32>>> {
    let mut members = vec![Vec::new(); count];
    for (row, hash) in (0..).zip(hash_rows(&key_columns(batch, key)?, batch.num_rows())?) {
        // Hash tables use the bits at both ends, which so stay free within a shard.
        members[(hash >> 32) as u16 as usize % count].push(row);
    }
    Ok(members)
}
