//! The build side of a hash join.

use std::iter::repeat_n;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prodelta_core::{Error, Result};

use super::column::{ComparedColumn, check_comparable};
use super::equality::Pairs;
use super::group::Groups;
use super::hash_filter::HashFilter;
use crate::{Bucketed, counting_sort};

/// Finds rows by key. Keys may repeat, and unlike in SQL a null matches a null.
#[derive(Debug)]
pub struct KeyIndex {
    keys: Vec<ArrayRef>,
    column: ComparedColumn,
    filter: HashFilter,
    /// One entry per distinct key.
    table: HashTable<Key>,
    /// Row numbers, with those of one key together and ascending.
    rows_by_key: Vec<u32>,
    /// Where each key's rows start in `rows_by_key`, and last where they end. Empty if no key repeats.
    starts: Vec<u32>,
}

#[derive(Debug, Clone, Copy)]
struct Key {
    /// The bits of its hash that the table itself uses least.
    tag: u32,
    number: u32,
}

/// Pairs of rows with equal keys, sorted by probe row and then by build row.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Matches {
    /// Rows of the keys given to [`KeyIndex::probe`].
    pub probe_rows: Vec<u32>,
    /// Rows of the keys given to [`KeyIndex::new`].
    pub build_rows: Vec<u32>,
}

impl KeyIndex {
    /// Indexes the rows of `keys`, which are one or more columns.
    pub fn new(keys: Vec<ArrayRef>) -> Result<Self> {
        let rows = row_count(&keys)?;
        let column = ComparedColumn::of_rows(&keys, rows)?;
        let hashes = column.hashes(rows);
        let filter = HashFilter::of(&hashes);
        if let Some(table) = table_if_distinct(&hashes) {
            let (rows_by_key, starts) = (Vec::from_iter(0..rows as u32), Vec::new());
            return Ok(Self { keys, column, filter, table, rows_by_key, starts });
        }
        let Groups { group_of, first_rows } = Groups::new(&column, &hashes);
        let Bucketed { rows: rows_by_key, starts } = counting_sort(&group_of, first_rows.len());
        let mut table = HashTable::with_capacity(first_rows.len());
        let hash_of = |key: &Key| hashes[first_rows[key.number as usize] as usize];
        for (number, &row) in (0..).zip(&first_rows) {
            let hash = hashes[row as usize];
            table.insert_unique(hash, Key { tag: tag_of(hash), number }, hash_of);
        }
        Ok(Self { keys, column, filter, table, rows_by_key, starts })
    }

    /// Every pair of a row of `keys` and an indexed row that equals it.
    pub fn probe(&self, keys: &[ArrayRef]) -> Result<Matches> {
        let mut matches = Matches::default();
        for (row, equal_rows) in self.equal_rows(keys)? {
            matches.probe_rows.extend(repeat_n(row, equal_rows.len()));
            matches.build_rows.extend_from_slice(equal_rows);
        }
        Ok(matches)
    }

    /// Each row of `keys` that has matches, with the indexed rows that equal it. Where keys repeat
    /// on both sides, this is far smaller than the pairs of [`Self::probe`].
    pub fn equal_rows(&self, keys: &[ArrayRef]) -> Result<Vec<(u32, &[u32])>> {
        check_comparable(keys, &self.keys)?;
        let rows = row_count(keys)?;
        let column = ComparedColumn::of_rows(keys, rows)?;

        let (mut probe_rows, mut numbers) = (Vec::new(), Vec::new());
        let hashes = column.hashes(rows);
        for row in
            BooleanBuffer::collect_bool(rows, |row| self.filter.may_have(hashes[row])).set_indices()
        {
            let hash = hashes[row];
            for key in self.table.iter_hash(hash).filter(|key| key.tag == tag_of(hash)) {
                probe_rows.push(row as u32);
                numbers.push(key.number);
            }
        }
        let first_rows = match self.starts.is_empty() {
            true => numbers.clone(),
            false => numbers.iter().map(|&number| self.rows_of(number)[0]).collect(),
        };
        let confirmed = column.equal(&self.column, Pairs::At(&probe_rows, &first_rows));
        let pairs = confirmed.set_indices();
        Ok(pairs.map(|pair| (probe_rows[pair], self.rows_of(numbers[pair]))).collect())
    }

    fn rows_of(&self, key: u32) -> &[u32] {
        let key = key as usize;
        match self.starts.get(key..key + 2) {
            Some(span) => &self.rows_by_key[span[0] as usize..span[1] as usize],
            None => &self.rows_by_key[key..=key],
        }
    }
}

/// The table in which each row is a key, unless two `hashes` are equal. Most keys are unique, and
/// need no grouping.
fn table_if_distinct(hashes: &[u64]) -> Option<HashTable<Key>> {
    let (mut table, hash_of) =
        (HashTable::with_capacity(hashes.len()), |key: &Key| hashes[key.number as usize]);
    for (number, &hash) in (0..).zip(hashes) {
        let tag = tag_of(hash);
        match table.entry(hash, |key| key.tag == tag && hash_of(key) == hash, hash_of) {
            Entry::Vacant(slot) => slot.insert(Key { tag, number }),
            Entry::Occupied(_) => return None,
        };
    }
    Some(table)
}

fn tag_of(hash: u64) -> u32 {
    (hash >> 24) as u32
}

fn row_count(keys: &[ArrayRef]) -> Result<usize> {
    keys.first().map(|key| key.len()).ok_or_else(|| Error::invalid("the key has no columns"))
}
