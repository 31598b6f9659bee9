//! Putting the rows of each group in an order without ties.

use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use prodelta_core::Result;
use prodelta_zset::{ZSet, group_rows};

use crate::state::Key;

/// Columns to sort by. The other columns break ties, so that a result depends only on the rows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Order(pub(crate) Vec<(usize, SortOptions)>);

impl Order {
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
