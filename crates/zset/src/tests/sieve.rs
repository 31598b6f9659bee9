use std::iter::{repeat_n, zip};

use prodelta_core::MemoryBudget;

use super::model::{random_rows, random_schema, to_batch};
use super::zset::net;
use super::{Hashing, for_each_seed, longs};
use crate::Sieve;

fn left_in(sieve: &Sieve) -> Vec<u64> {
    let mut left = Vec::new();
    (0..sieve.buckets()).for_each(|bucket| sieve.drain(bucket, |ids| left.extend(ids)).unwrap());
    left.sort_unstable();
    left
}

#[test]
fn what_is_left_has_the_net_change_of_all_rows() {
    let cancelled = std::cell::Cell::new(0);
    for_each_seed(300, Hashing::Real, |rng| {
        let columns = rng.usize(1..4);
        let (schema, budget) = (random_schema(rng, columns), MemoryBudget::new(1 << 30));
        let rows = random_rows(rng, &schema, 40, 200);
        let sieve = Sieve::new(1000, 100, 3, &budget).unwrap();
        for (rows, ids) in zip(rows.chunks(45), Vec::from_iter(0..200).chunks(45)) {
            sieve.push(to_batch(rng, &schema, rows).columns(), ids).unwrap();
        }
        let left = left_in(&sieve);
        let weighted = |id: &u64| (rows[*id as usize].clone(), if *id < 100 { -1 } else { 1 });
        assert_eq!(
            net(left.iter().map(weighted)),
            net(zip(rows.clone(), repeat_n(-1, 100).chain(repeat_n(1, 100))))
        );
        cancelled.set(cancelled.get() + rows.len() - left.len());
    });
    assert!(cancelled.get() > 300 * 100, "{cancelled:?}");
}

#[test]
fn rows_on_disk_cancel_too() {
    let budget = MemoryBudget::new(4 << 20);
    let sieve = Sieve::new(0, 10_000, 1, &budget).unwrap();
    let _all = budget.reserve(4 << 20);
    sieve.push(&[longs(0..10_000)], &Vec::from_iter(0..10_000)).unwrap();
    sieve.push(&[longs((1..10_001).rev())], &Vec::from_iter(10_000..20_000)).unwrap();
    assert_eq!(left_in(&sieve), [0, 10_000]);
}
