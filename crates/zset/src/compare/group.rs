//! Grouping equal rows.

use std::iter::zip;

use arrow::array::ArrayRef;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prodelta_core::Result;

use super::column::ComparedColumn;
use super::equality::Pairs;

/// Groups of equal rows, numbered in order of first appearance.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Groups {
    /// For each row, its group.
    pub group_of: Vec<u32>,
    /// For each group, its first row.
    pub first_rows: Vec<u32>,
}

/// Groups the rows that are equal in all `columns`.
pub fn group_rows(columns: &[ArrayRef], rows: usize) -> Result<Groups> {
    let column = ComparedColumn::of_rows(columns, rows)?;
    Ok(Groups::new(&column, &column.hashes(rows)))
}

impl Groups {
    pub(super) fn new(column: &ComparedColumn, hashes: &[u64]) -> Self {
        let mut group_of = first_equal_rows(column, hashes);
        let mut first_rows = Vec::new();
        for row in 0..group_of.len() {
            let first = group_of[row] as usize;
            if first == row {
                group_of[row] = first_rows.len() as u32;
                first_rows.push(row as u32);
            } else {
                group_of[row] = group_of[first];
            }
        }
        Self { group_of, first_rows }
    }
}

/// For each row, the first row that equals it.
///
/// Each round guesses that a row equals the first row with the same hash, then verifies all guesses
/// a column at a time. Only a hash collision leaves rows for another round.
fn first_equal_rows(column: &ComparedColumn, hashes: &[u64]) -> Vec<u32> {
    let hash_of = |row: &u32| hashes[*row as usize];
    let mut first_equal: Vec<u32> = (0..hashes.len() as u32).collect();
    let mut unsettled = first_equal.clone();
    while !unsettled.is_empty() {
        let mut first_by_hash = HashTable::with_capacity(unsettled.len());
        let (mut rows, mut guesses) = (Vec::new(), Vec::new());
        for row in unsettled.drain(..) {
            let hash = hash_of(&row);
            match first_by_hash.entry(hash, |other| hash_of(other) == hash, hash_of) {
                Entry::Occupied(first) => {
                    rows.push(row);
                    guesses.push(*first.get());
                }
                Entry::Vacant(slot) => {
                    slot.insert(row);
                }
            }
        }
        let confirmed = column.equal(column, Pairs::At(&rows, &guesses));
        for ((row, guess), confirmed) in zip(zip(rows, guesses), &confirmed) {
            if confirmed {
                first_equal[row as usize] = guess;
            } else {
                unsettled.push(row);
            }
        }
    }
    first_equal
}
