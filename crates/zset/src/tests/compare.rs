use std::iter::zip;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, DictionaryArray};
use arrow::datatypes::Int8Type;
use fastrand::Rng;
use prodelta_core::ErrorKind;

use super::model::{Row, random_rows, random_schema, to_batch};
use super::{Hashing, for_each_seed, longs, strings};
use crate::{KeyIndex, Matches, equal_at, equal_rows, group_rows, hash_rows};

const ROWS: usize = 70;

/// Runs `check` on two sets of rows that have much in common.
fn for_two_sides(check: impl Fn(&mut Rng, [&[Row]; 2], [&[ArrayRef]; 2])) {
    for hashing in [Hashing::Real, Hashing::Colliding] {
        for_each_seed(150, hashing, |rng| {
            let columns = rng.usize(1..4);
            let schema = random_schema(rng, columns);
            let rows = random_rows(rng, &schema, 12, 2 * ROWS);
            let (left, right) = rows.split_at(ROWS);
            let right = if rng.u8(..4) == 0 { left } else { right };
            let batches = [left, right].map(|rows| to_batch(rng, &schema, rows));
            check(rng, [left, right], [batches[0].columns(), batches[1].columns()]);
        });
    }
}

#[test]
fn rows_are_equal_when_their_values_are() {
    for_two_sides(|rng, [left_rows, right_rows], [left, right]| {
        let expected: Vec<bool> = zip(left_rows, right_rows).map(|(l, r)| l == r).collect();
        assert_eq!(Vec::from_iter(&equal_rows(left, right, ROWS).unwrap()), expected);

        let pairs = rng.choice([0, 5, 200]).unwrap();
        let mut pick = || -> Vec<u32> { (0..pairs).map(|_| rng.u32(..ROWS as u32)).collect() };
        let (l, r) = (pick(), pick());
        let expected: Vec<bool> =
            zip(&l, &r).map(|(&l, &r)| left_rows[l as usize] == right_rows[r as usize]).collect();
        assert_eq!(Vec::from_iter(&equal_at(left, &l, right, &r).unwrap()), expected);
    });
}

#[test]
fn groups_are_numbered_by_first_appearance() {
    for_two_sides(|_, [rows, _], [columns, _]| {
        let first_equal = |row: &Row| rows.iter().position(|other| other == row).unwrap() as u32;
        let firsts: Vec<u32> =
            (0..ROWS as u32).filter(|&i| first_equal(&rows[i as usize]) == i).collect();
        let group_of = |row| firsts.binary_search(&first_equal(row)).unwrap() as u32;

        let groups = group_rows(columns, ROWS).unwrap();
        assert_eq!(groups.group_of, rows.iter().map(group_of).collect::<Vec<_>>());
        assert_eq!(groups.first_rows, firsts);
    });
}

#[test]
fn a_probe_finds_what_nested_loops_find() {
    for_two_sides(|_, [probe_rows, build_rows], [probe, build]| {
        let mut expected = Matches::default();
        for (p, probe_row) in (0..).zip(probe_rows) {
            for (b, _) in (0..).zip(build_rows).filter(|(_, row)| *row == probe_row) {
                expected.probe_rows.push(p);
                expected.build_rows.push(b);
            }
        }
        assert_eq!(KeyIndex::new(build.to_vec()).unwrap().probe(probe).unwrap(), expected);
    });
}

#[test]
fn dense_keys_get_distinct_and_evenly_spread_hashes() {
    let rows = 1 << 16;
    let columns = [longs((0..rows).map(|i| i >> 8)), longs((0..rows).map(|i| i & 255))];
    let mut hashes = hash_rows(&columns, rows as usize).unwrap();
    // A hash table uses the lowest bits and the highest.
    for shift in [0, 56] {
        let mut counts = [0; 256];
        hashes.iter().for_each(|hash| counts[usize::from((hash >> shift) as u8)] += 1);
        assert!(counts.iter().all(|count| (128..384).contains(count)), "{counts:?}");
    }
    hashes.sort_unstable();
    hashes.dedup();
    assert_eq!(hashes.len(), rows as usize);
}

#[test]
fn dictionaries_compare_by_value() {
    let dictionary =
        |words: [&str; 3]| [Arc::new(DictionaryArray::<Int8Type>::from_iter(words)) as _];
    let equal = equal_rows(&dictionary(["a", "b", "c"]), &dictionary(["b", "b", "a"]), 3).unwrap();
    assert_eq!(Vec::from_iter(&equal), [false, true, false]);
}

#[test]
fn rows_without_columns_are_all_equal() {
    assert_eq!(equal_rows(&[], &[], 3).unwrap().count_set_bits(), 3);
    assert_eq!(equal_at(&[], &[7], &[], &[9]).unwrap().count_set_bits(), 1);
    assert_eq!(group_rows(&[], 3).unwrap().group_of, [0, 0, 0]);
}

#[test]
fn mismatched_input_is_refused() {
    let one = [longs([1])];
    let decimal = |scale| -> [ArrayRef; 1] {
        [Arc::new(Decimal128Array::from(vec![1]).with_precision_and_scale(9, scale).unwrap())]
    };
    let errors = [
        equal_rows(&decimal(0), &decimal(2), 1).unwrap_err(),
        equal_rows(&one, &[], 1).unwrap_err(),
        equal_rows(&one, &one, 2).unwrap_err(),
        equal_at(&one, &[0], &one, &[1]).unwrap_err(),
        equal_at(&one, &[0], &one, &[]).unwrap_err(),
        KeyIndex::new(vec![]).unwrap_err(),
        KeyIndex::new(one.to_vec()).unwrap().probe(&[strings(["1"])]).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Invalid; 7]);
}

#[test]
fn one_changed_byte_is_found_in_text_that_lies_alike_in_both_arrays() {
    let texts = Vec::from_iter((0..150).map(|row| "x".repeat(1 + row % 30)));
    let left = [strings(&texts)];
    for (row, shift) in (0..texts.len()).flat_map(|row| [(row, 0), (row, 20)]) {
        let mut changed = texts.clone();
        changed[row].replace_range(row % 30.., "y");
        changed.insert(0, "z".repeat(shift));
        let right = [strings(changed).slice(1, texts.len())];
        for (a, b) in [(&left, &right), (&right, &left)] {
            let differing = !&equal_rows(a, b, texts.len()).unwrap();
            assert_eq!(Vec::from_iter(differing.set_indices()), [row]);
        }
    }
}
