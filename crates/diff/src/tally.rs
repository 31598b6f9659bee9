//! Counting changes as they pass.

use std::iter::zip;
use std::ops::AddAssign;

use arrow::buffer::BooleanBuffer;
use prodelta_cdf::RowCounts;
use prodelta_core::Result;
use prodelta_zset::Paired;

use crate::layout::DiffLayout;
use crate::report::ColumnChanges;

#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    pub(crate) counts: RowCounts,
    /// The added and modified rows whose new values pass the filter.
    pub(crate) new_rows: u64,
    /// For each compared column, the rows in which it changed. Empty before the first chunk.
    columns: Vec<u64>,
}

impl Tally {
    pub(crate) fn of(
        layout: &DiffLayout,
        pairs: &Paired,
        differences: &[BooleanBuffer],
    ) -> Result<Self> {
        let [added, modified, deleted] =
            [&pairs.inserted, &pairs.after, &pairs.deleted].map(|rows| rows.num_rows() as u64);
        let still_match = match &layout.filter {
            Some(filter) => filter.matches(&pairs.after)?.count_set_bits() as u64,
            None => modified,
        };
        Ok(Self {
            counts: RowCounts::new(added, modified, deleted),
            new_rows: added + still_match,
            columns: differences.iter().map(|rows| rows.count_set_bits() as u64).collect(),
        })
    }

    /// The columns that changed in some row.
    pub(crate) fn columns(&self, layout: &DiffLayout) -> Vec<ColumnChanges> {
        let changed = zip(&layout.compared, &self.columns).filter(|(_, rows)| **rows > 0);
        changed.map(|(&at, &rows)| ColumnChanges { name: layout.name(at).into(), rows }).collect()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.counts.added += more.counts.added;
        self.counts.modified += more.counts.modified;
        self.counts.deleted += more.counts.deleted;
        self.new_rows += more.new_rows;
        self.columns.resize(more.columns.len(), 0);
        zip(&mut self.columns, more.columns).for_each(|(sum, rows)| *sum += rows);
    }
}
