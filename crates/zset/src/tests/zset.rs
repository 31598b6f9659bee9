use std::collections::BTreeMap;
use std::iter::{repeat_n, zip};
use std::num::NonZeroUsize;

use arrow::array::new_null_array;
use arrow::datatypes::DataType;
use fastrand::Rng;
use prodelta_core::ErrorKind;

use super::model::{Row, random_rows, random_schema, to_batch, to_rows};
use super::{Hashing, batch_of, for_each_seed, longs, strings};
use crate::{ZSet, describe_row, pair_by_key};

pub(super) fn entries(set: &ZSet) -> Vec<(Row, i64)> {
    zip(to_rows(set.rows()), set.weights().iter().copied()).collect()
}

/// Consolidation in the model, sorted by row.
pub(super) fn net(entries: impl IntoIterator<Item = (Row, i64)>) -> Vec<(Row, i64)> {
    let mut sums = BTreeMap::new();
    entries.into_iter().for_each(|(row, weight)| *sums.entry(row).or_insert(0) += weight);
    sums.into_iter().filter(|&(_, sum)| sum != 0).collect()
}

fn random_set(rng: &mut Rng) -> ZSet {
    let (columns, len) = (rng.usize(..4), rng.usize(..50));
    let schema = random_schema(rng, columns);
    let rows = random_rows(rng, &schema, 15, len);
    ZSet::new(to_batch(rng, &schema, &rows), rows.iter().map(|_| rng.i64(-3..4)).collect()).unwrap()
}

#[test]
fn consolidating_sums_the_weights_of_equal_rows() {
    for hashing in [Hashing::Real, Hashing::Colliding] {
        for_each_seed(100, hashing, |rng| {
            let set = random_set(rng);
            let mut consolidated = entries(&set.consolidate().unwrap());
            consolidated.sort();
            assert_eq!(consolidated, net(entries(&set)));
            assert!(set.add(&set.negate()).unwrap().consolidate().unwrap().is_empty());
        });
    }
}

#[test]
fn expanding_repeats_rows_in_bounded_sets() {
    for_each_seed(100, Hashing::Real, |rng| {
        let (set, max_rows) = (random_set(rng), rng.usize(1..9));
        let sets = set.expand(NonZeroUsize::new(max_rows).unwrap());
        let sets: Vec<ZSet> = sets.map(Result::unwrap).collect();
        assert!(sets.iter().all(|set| (1..=max_rows).contains(&set.len())));
        let copies = |(row, weight): (Row, i64)| {
            repeat_n((row, weight.signum()), weight.unsigned_abs() as usize)
        };
        let expected: Vec<_> = entries(&set).into_iter().flat_map(copies).collect();
        assert_eq!(sets.iter().flat_map(entries).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn only_a_total_can_overflow() {
    let total = |weights: [i64; 3]| {
        let set = ZSet::new(batch_of([longs([7; 3])]), weights.to_vec())?;
        set.consolidate().map(|set| set.weights()[0])
    };
    assert_eq!(total([i64::MAX, 1, -1]).unwrap(), i64::MAX);
    for weights in [[i64::MAX, 1, 0], [-i64::MAX, -1, 0], [i64::MIN, 1, 0]] {
        assert!(total(weights).unwrap_err().message().contains("overflows"));
    }
}

#[test]
fn mismatched_sets_are_refused() {
    let pair = batch_of([longs([1]), longs([2])]);
    let [a, b] = [0, 1].map(|i| ZSet::from_rows(pair.project(&[i]).unwrap(), 1));
    let errors = [
        ZSet::new(pair, vec![]).unwrap_err(),
        a.add(&b).unwrap_err(),
        a.add(&ZSet::from_rows(batch_of([strings(["1"])]), 1)).unwrap_err(),
        pair_by_key(&a, &[]).unwrap_err(),
        pair_by_key(&a, &[1]).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Invalid; 5]);
}

#[test]
fn pairing_aligns_the_images_of_updates() {
    let rows =
        |ids: &[i64], names: &str| batch_of([longs(ids.to_vec()), strings(names.split(' '))]);
    let changes = rows(&[1, 2, 3, 4, 3, 2], "gone old2 new3 came old3 new2");
    let paired =
        pair_by_key(&ZSet::new(changes, vec![-1, -1, 1, 1, -1, 1]).unwrap(), &[0]).unwrap();
    assert_eq!(paired.deleted, rows(&[1], "gone"));
    assert_eq!(paired.inserted, rows(&[4], "came"));
    assert_eq!(paired.before, rows(&[2, 3], "old2 old3"));
    assert_eq!(paired.after, rows(&[2, 3], "new2 new3"));
}

#[test]
fn a_key_that_stands_twice_is_shown() {
    let rows = batch_of([longs([7, 7]), strings(["x", "x"]), longs([1, 2])]);
    for (weights, side) in [([1, 1], "new"), ([-1, -1], "old"), ([1, -2], "old")] {
        let changes = ZSet::new(rows.clone(), weights.to_vec()).unwrap();
        let error = pair_by_key(&changes, &[0, 1]).unwrap_err();
        let message = format!("the key is not unique: more than one {side} row has a = 7, b = 'x'");
        assert_eq!((error.kind(), error.message()), (ErrorKind::Invalid, &*message));
    }
}

#[test]
fn descriptions_are_safe_to_print() {
    let nulls = [DataType::Utf8View, DataType::Null].map(|t| new_null_array(&t, 1));
    let texts = [strings(["it's\n\x1b"]), strings(["é".repeat(500)])];
    let batch = batch_of([nulls, texts].concat());
    assert_eq!(describe_row(&batch, &[0, 1, 2], 0), r"a = NULL, b = NULL, c = 'it''s\n\u{1b}'");
    assert_eq!(describe_row(&batch, &[3], 0), format!("d = '{}…'", "é".repeat(100)));
    assert_eq!(describe_row(&batch, &[0, 9], 1), "a = ?, ?");
}
