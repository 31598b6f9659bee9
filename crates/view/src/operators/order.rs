//! Putting the rows of each group in an order without ties.

use std::iter::repeat_n;
use std::mem::replace;

use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use prodelta_core::{Error, Result};
use prodelta_zset::{ZSet, group_rows};

use crate::state::Key;

/// Columns to sort by. The other columns break ties, so that a result depends only on the rows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Order(pub(crate) Vec<(usize, SortOptions)>);

/// The row numbers of a set, group after group, each as often as it counts.
pub(super) struct Listing {
    pub(super) rows: Vec<u32>,
    /// How many of `rows` each group has.
    pub(super) lengths: Vec<usize>,
    /// One row of each group, even if none counts.
    pub(super) firsts: Vec<u32>,
}

impl Listing {
    /// Where each group starts in `rows`, and its length.
    pub(super) fn spans(&self) -> impl Iterator<Item = (usize, usize)> {
        self.lengths.iter().scan(0, |end, &length| Some((replace(end, *end + length), length)))
    }
}

impl Order {
    /// Like [`Self::groups`], with the `copies` of each row.
    pub(super) fn listing(
        &self,
        set: &ZSet,
        key: &Key,
        copies: impl Fn(usize) -> i64,
    ) -> Result<Listing> {
        let (mut rows, mut lengths, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
        for group in self.groups(set, key)? {
            let start = rows.len();
            for &row in &group {
                let copies = usize::try_from(copies(row as usize)).unwrap_or(0);
                if copies > i32::MAX as usize - rows.len() {
                    return Err(Error::invalid("a group has too many values to collect"));
                }
                rows.extend(repeat_n(row, copies));
            }
            lengths.push(rows.len() - start);
            firsts.push(group[0]);
        }
        Ok(Listing { rows, lengths, firsts })
    }

    /// The row numbers of `set`, grouped by `key` and sorted within each group.
    pub(super) fn groups(&self, set: &ZSet, key: &Key) -> Result<Vec<Vec<u32>>> {
        let columns = set.rows().columns();
        let is_new =
            |at: &usize| !key.columns.contains(at) && self.0.iter().all(|(by, _)| by != at);
        let others = (0..columns.len()).filter(is_new).map(|at| (at, SortOptions::default()));
        let (fields, values): (Vec<_>, Vec<_>) = (self.0.iter().copied().chain(others))
            .map(|(at, options)| {
                let field = SortField::new_with_options(columns[at].data_type().clone(), options);
                (field, columns[at].clone())
            })
            .unzip();
        let found = group_rows(&key.of(set.rows()), set.len())?;
        let mut groups = vec![Vec::new(); found.first_rows.len()];
        (0..).zip(found.group_of).for_each(|(row, group)| groups[group as usize].push(row));
        if !values.is_empty() && groups.len() < set.len() {
            let ranks = RowConverter::new(fields)?.convert_columns(&values)?;
            groups.iter_mut().for_each(|rows| rows.sort_by_key(|&row| ranks.row(row as usize)));
        }
        Ok(groups)
    }
}
