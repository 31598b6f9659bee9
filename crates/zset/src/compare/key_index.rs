//! The build side of a hash join.

use std::iter::repeat_n;

use arrow::array::ArrayRef;
use hashbrown::HashTable;
use prodelta_core::{Error, Result};

use super::column::{ComparedColumn, check_comparable};
use super::equality::Pairs;
use super::group::Groups;

/// Finds rows by key. Keys may repeat, and unlike in SQL a null matches a null.
#[derive(Debug)]
pub struct KeyIndex {
    keys: Vec<ArrayRef>,
    column: ComparedColumn,
    /// One entry per distinct key.
    table: HashTable<Key>,
    /// Row numbers, with those of one key together and ascending.
    rows_by_key: Vec<u32>,
}

#[derive(Debug)]
struct Key {
    hash: u64,
    /// This key's part of `rows_by_key`.
    start: u32,
    len: u32,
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
        let Groups { group_of, first_rows } = Groups::new(&column, &hashes);

        let mut rows_by_key: Vec<u32> = (0..rows as u32).collect();
        rows_by_key.sort_by_key(|&row| group_of[row as usize]);
        // Most probes miss, and a miss is cheapest in a table that is at most half full.
        let mut table = HashTable::with_capacity(2 * first_rows.len());
        let mut start = 0;
        for rows in rows_by_key.chunk_by(|&a, &b| group_of[a as usize] == group_of[b as usize]) {
            let (hash, len) = (hashes[rows[0] as usize], rows.len() as u32);
            table.insert_unique(hash, Key { hash, start, len }, |key| key.hash);
            start += len;
        }
        Ok(Self { keys, column, table, rows_by_key })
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

        let (mut probe_rows, mut candidates) = (Vec::new(), Vec::new());
        for (row, hash) in column.hashes(rows).into_iter().enumerate() {
            for key in self.table.iter_hash(hash).filter(|key| key.hash == hash) {
                probe_rows.push(row as u32);
                candidates.push(&self.rows_by_key[key.start as usize..][..key.len as usize]);
            }
        }
        let first_rows: Vec<u32> = candidates.iter().map(|rows| rows[0]).collect();
        let confirmed = column.equal(&self.column, Pairs::At(&probe_rows, &first_rows));

        Ok(confirmed.set_indices().map(|pair| (probe_rows[pair], candidates[pair])).collect())
    }
}

fn row_count(keys: &[ArrayRef]) -> Result<usize> {
    keys.first().map(|key| key.len()).ok_or_else(|| Error::invalid("the key has no columns"))
}
