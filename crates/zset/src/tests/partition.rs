use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;
use std::thread;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use futures::{StreamExt, stream};
use prodelta_core::{ErrorKind, MemoryBudget, Runtime};

use super::model::{Row, random_rows, random_schema, to_batch, to_rows};
use super::zset::{entries, net};
use super::{Hashing, batch_of, for_each_seed, longs};
use crate::{Consolidator, Partitioner, ShardedPartitioner, ZSet, retained_bytes};

/// From one that splits until every bucket has a single hash, to one that never spills.
fn random_budget(rng: &mut Rng) -> MemoryBudget {
    MemoryBudget::new(rng.choice([0, 10_000, 50_000, usize::MAX]).unwrap())
}

fn first_column(batch: &RecordBatch) -> Vec<i64> {
    batch.column(0).as_primitive::<Int64Type>().values().to_vec()
}

#[test]
fn a_consolidator_agrees_with_the_model_under_any_budget() {
    for hashing in [Hashing::Real, Hashing::Colliding] {
        for_each_seed(50, hashing, |rng| {
            let (columns, budget) = (rng.usize(..4), random_budget(rng));
            let schema = random_schema(rng, columns);
            let key: Vec<usize> = (0..rng.usize(..=columns)).collect();
            let rows = random_rows(rng, &schema, 40, 200);
            let weights: Vec<i64> = rows.iter().map(|_| rng.i64(-1..2)).collect();

            let mut consolidator =
                Consolidator::new(schema.clone(), key.clone(), budget.clone()).unwrap();
            for (rows, weights) in zip(rows.chunks(45), weights.chunks(45)) {
                let set = ZSet::new(to_batch(rng, &schema, rows), weights.to_vec()).unwrap();
                consolidator.push_zset(set).unwrap();
            }
            let sets: Vec<_> = consolidator.finish().map(|set| entries(&set.unwrap())).collect();

            let mut set_of_key = BTreeMap::new();
            for (i, set) in sets.iter().enumerate().filter(|_| !key.is_empty()) {
                assert!(
                    set.iter()
                        .all(|(row, _)| *set_of_key.entry(&row[..key.len()]).or_insert(i) == i)
                );
            }
            let mut found = sets.concat();
            found.sort();
            assert_eq!(found, net(zip(rows, weights)));
            assert_eq!(budget.reserved_bytes(), 0);
        });
    }
}

#[test]
fn shards_agree_with_the_model_and_share_no_key() {
    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for_each_seed(30, Hashing::Real, |rng| {
        let (schema, budget, count) = (random_schema(rng, 3), random_budget(rng), rng.usize(1..5));
        let rows = random_rows(rng, &schema, 40, 200);
        let weights: Vec<i64> = rows.iter().map(|_| rng.i64(-1..2)).collect();
        let sets = zip(rows.chunks(15), weights.chunks(15))
            .map(|(rows, weights)| ZSet::new(to_batch(rng, &schema, rows), weights.to_vec()));
        let (sets, runtime) = (stream::iter(Vec::from_iter(sets)).boxed(), Runtime::new());
        let shards = Consolidator::sharded(count, (&schema, &[0]), &budget, &runtime, sets);
        let (mut found, mut shard_of_key) = (Vec::new(), BTreeMap::new());
        for (number, shard) in executor.block_on(shards).unwrap().into_iter().enumerate() {
            for entry in shard.finish().flat_map(|set| entries(&set.unwrap())) {
                assert_eq!(*shard_of_key.entry(entry.0[0].clone()).or_insert(number), number);
                found.push(entry);
            }
        }
        found.sort();
        assert_eq!(found, net(zip(rows, weights)));
    });
}

/// Asserts that `partitioners` give all `rows`, with those of each key together and in order.
fn assert_regrouped(partitioners: Vec<Partitioner>, rows: Vec<Row>) {
    let by_key = |mut rows: Vec<Row>| {
        rows.sort_by(|a, b| a[0].cmp(&b[0]));
        rows
    };
    let partitions = partitioners.into_iter().flat_map(Partitioner::finish).map(Result::unwrap);
    let partitions: Vec<Vec<Row>> =
        partitions.map(|batches| batches.iter().flat_map(to_rows).collect()).collect();
    let mut partition_of_key = BTreeMap::new();
    for (i, rows) in partitions.iter().enumerate() {
        assert!(rows.iter().all(|row| *partition_of_key.entry(&row[0]).or_insert(i) == i));
    }
    assert_eq!(by_key(partitions.concat()), by_key(rows));
}

#[test]
fn a_partitioner_keeps_the_rows_of_each_key_together_and_in_order() {
    for hashing in [Hashing::Real, Hashing::Colliding] {
        for_each_seed(40, hashing, |rng| {
            let (schema, budget) = (random_schema(rng, 3), random_budget(rng));
            let rows = random_rows(rng, &schema, 40, 200);
            let mut partitioner =
                Partitioner::new(schema.clone(), vec![0], budget.clone()).unwrap();
            for rows in rows.chunks(45) {
                partitioner.push(to_batch(rng, &schema, rows)).unwrap();
            }
            assert_regrouped(vec![partitioner], rows);
            assert_eq!(budget.reserved_bytes(), 0);
        });
    }
}

#[test]
fn a_sharded_partitioner_keeps_each_key_in_one_shard_and_in_order() {
    let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for_each_seed(30, Hashing::Real, |rng| {
        let (schema, budget) = (random_schema(rng, 3), random_budget(rng));
        let rows = random_rows(rng, &schema, 40, 200);
        let runtime = Runtime::new().with_threads(rng.usize(1..6));
        let mut sharded = ShardedPartitioner::new(&schema, &[0], &budget, &runtime).unwrap();
        for rows in rows.chunks(15) {
            sharded = executor.block_on(sharded.push(&to_batch(rng, &schema, rows))).unwrap();
        }
        assert_regrouped(sharded.into_shards(), rows);
        assert_eq!(budget.reserved_bytes(), 0);
    });
}

/// The keys of each partition of `keys`, having checked that it fits the budget.
fn partition(keys: &[i64], budget: &MemoryBudget) -> Vec<Vec<i64>> {
    let all = batch_of([longs(keys.to_vec())]);
    let mut partitioner = Partitioner::new(all.schema(), vec![0], budget.clone()).unwrap();
    for start in (0..keys.len()).step_by(500) {
        partitioner.push(all.slice(start, 500)).unwrap();
    }
    let partitions = partitioner.finish_cutting_large_keys().map(Result::unwrap).map(|batches| {
        assert!(batches.iter().map(retained_bytes).sum::<usize>() <= budget.limit_bytes());
        batches.iter().flat_map(first_column).collect()
    });
    partitions.collect()
}

#[test]
fn partitions_fit_the_budget_and_only_a_giant_key_is_cut() {
    const GIANT: i64 = -1;
    let keys: Vec<i64> = (0..60_000).map(|i| if i % 3 == 0 { GIANT } else { i % 10_000 }).collect();
    let partitions = partition(&keys, &MemoryBudget::new(100_000));

    let mut places: BTreeMap<i64, BTreeSet<usize>> = BTreeMap::new();
    for (place, keys) in partitions.iter().enumerate() {
        for &key in keys {
            places.entry(key).or_default().insert(place);
        }
    }
    let giant = Vec::from_iter(places.remove(&GIANT).unwrap());
    assert!(giant.len() > 1 && giant.windows(2).all(|two| two[1] == two[0] + 1));
    assert!(places.len() == 10_000 && places.values().all(|places| places.len() == 1));
    assert_eq!(partitions.concat().len(), keys.len());
}

#[test]
fn rows_that_fit_come_back_untouched() {
    let keys: Vec<i64> = (0..5000).collect();
    assert_eq!(partition(&keys, &MemoryBudget::new(1 << 20)), [keys]);
}

#[test]
fn a_budget_taken_by_others_still_allows_progress() {
    let budget = MemoryBudget::new(400_000);
    let _others = budget.reserve(400_000);
    let keys: Vec<i64> = (0..20_000).collect();
    let mut found = partition(&keys, &budget).concat();
    found.sort_unstable();
    assert_eq!(found, keys);
}

#[test]
fn a_million_copies_of_a_row_stay_in_memory() {
    let budget = MemoryBudget::new(1 << 20);
    let copies = batch_of([longs([7; 1000])]);
    let mut consolidator = Consolidator::new(copies.schema(), vec![], budget.clone()).unwrap();
    for _ in 0..1000 {
        consolidator.push(copies.clone(), 1).unwrap();
        // A spill would have left nothing reserved.
        assert!((1..=budget.limit_bytes()).contains(&budget.reserved_bytes()));
    }
    let sets: Vec<ZSet> = consolidator.finish().map(Result::unwrap).collect();
    assert_eq!((sets.len(), sets[0].weights()), (1, &[1_000_000][..]));
}

#[test]
fn parts_consolidate_on_other_threads() {
    const ROWS: i64 = 60_000;
    let state = |ids: std::ops::Range<i64>| batch_of([longs(ids.clone()), longs(ids.map(|_| 0))]);
    // In memory, spilled, and spilled with one key for all rows.
    for (limit, key, several) in [(1 << 30, 0, true), (1 << 20, 0, true), (1 << 20, 1, false)] {
        let budget = MemoryBudget::new(limit);
        let mut consolidator = Consolidator::new(state(0..0).schema(), vec![key], budget).unwrap();
        for (first, weight) in [(0, -1), (1, 1)] {
            for start in (first..ROWS).step_by(2000) {
                consolidator.push(state(start..start + 2000), weight).unwrap();
            }
        }
        let parts = consolidator.into_parts().map(Result::unwrap);
        let workers = parts.map(|part| thread::spawn(|| part.consolidate().unwrap()));
        let sets: Vec<ZSet> = workers.map(|worker| worker.join().unwrap()).collect();

        let changes = |set: &ZSet| zip(first_column(set.rows()), set.weights().to_vec());
        let found: BTreeSet<(i64, i64)> = sets.iter().flat_map(changes).collect();
        assert_eq!((found, sets.len() > 1), (BTreeSet::from([(0, -1), (ROWS, 1)]), several));
    }
}

#[test]
fn a_wrong_key_or_schema_is_refused() {
    let (schema, budget) = (batch_of([longs([1])]).schema(), MemoryBudget::new(1000));
    let wider = batch_of([longs([1]), longs([1])]);
    let partitioner = |key| Partitioner::new(schema.clone(), vec![key], budget.clone());
    let consolidator = |key| Consolidator::new(schema.clone(), vec![key], budget.clone());
    let errors = [
        partitioner(1).unwrap_err(),
        consolidator(1).unwrap_err(),
        partitioner(0).unwrap().push(wider.clone()).unwrap_err(),
        consolidator(0).unwrap().push(wider, 1).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Invalid; 4]);
}

#[test]
fn a_push_that_loses_rows_fails_the_result_too() {
    let twice = batch_of([longs([7, 7])]);
    let mut consolidator = Consolidator::new(twice.schema(), vec![], MemoryBudget::new(0)).unwrap();
    assert!(consolidator.push(twice, i64::MAX).unwrap_err().message().contains("overflows"));
    assert_eq!(Vec::from_iter(consolidator.finish().map(|set| set.is_err())), [true]);
}
