//! Consolidating on several threads, each of which has the rows of some keys.

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::future::try_join_all;
use prodelta_core::tasks::TryStream;
use prodelta_core::{MemoryBudget, Result, Runtime};

use super::Consolidator;
use crate::batch::key_columns;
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

fn divide(set: &ZSet, key: &[usize], count: usize) -> Result<Vec<ZSet>> {
    let mut members = vec![Vec::new(); count];
    for (row, hash) in (0..).zip(hash_rows(&key_columns(set.rows(), key)?, set.len())?) {
        // Hash tables use the bits at both ends, which so stay free within a shard.
        members[(hash >> 32) as u16 as usize % count].push(row);
    }
    members.into_iter().map(|rows| set.take(rows)).collect()
}
