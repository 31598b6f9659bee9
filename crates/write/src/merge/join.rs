//! Matching rows of the table with a part of the source that is held in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use prodelta_core::arrays::unnamed_batch;
use prodelta_core::{Error, Result};
use prodelta_expr::BoundExpr;
use prodelta_zset::{KeyIndex, Matches, describe_row};

use super::bind::Plan;
use crate::row_level::{TouchedRows, among, positions, spread, within_range};

/// Candidate pairs are checked in chunks of this size. With repeated keys, or no key, all of them
/// may not fit in memory.
const PAIRS_AT_ONCE: usize = 1 << 16;
/// Up to this many source rows, the row filter lists their keys. With more, it tests only their
/// range, which is cheaper for each row.
const FEW_ROWS: usize = 16;
/// Up to this many source rows, their keys are sought in the files' bloom filters. With more, some
/// key would pass most filters by chance.
const MAX_BLOOM_ROWS: usize = 1 << 14;

/// The build side of the join: one part of the source, indexed by key.
#[derive(Debug)]
pub(super) struct Join {
    plan: Arc<Plan>,
    pub(super) source: RecordBatch,
    /// The table's columns that [`Self::matches`] needs.
    pub(super) columns: Vec<usize>,
    /// Necessary conditions for a match: one to prune files, and one to filter rows.
    pub(super) file_filter: BoundExpr,
    pub(super) row_filter: BoundExpr,
    index: Option<KeyIndex>,
}

impl Join {
    pub(super) fn new(plan: Arc<Plan>, source: RecordBatch) -> Result<Self> {
        let condition = &plan.condition;
        let (mut for_files, mut for_rows) = (condition.filter.clone(), condition.filter.clone());
        let mut keys = Vec::new();
        for key in &condition.keys {
            let values = key.source.evaluate(&source)?;
            let bound = if source.num_rows() <= FEW_ROWS { among } else { within_range };
            for_files.extend(among(&key.target, &values, key.nulls_match)?);
            for_rows.extend(bound(&key.target, &values, key.nulls_match)?);
            let matches_null = key.nulls_match && values.logical_null_count() > 0;
            if (FEW_ROWS + 1..=MAX_BLOOM_ROWS).contains(&source.num_rows()) && !matches_null {
                for_rows.push(key.target.clone().hint_in(values.clone()));
            }
            keys.push(values);
        }
        let terms = condition.keys.iter().map(|key| &key.target).chain(&condition.rest);
        let mut columns: Vec<usize> = terms.flat_map(BoundExpr::columns).collect();
        columns.retain(|column| *column < condition.target_width);
        columns.sort_unstable();
        columns.dedup();
        Ok(Self {
            index: (!keys.is_empty()).then(|| KeyIndex::new(keys)).transpose()?,
            file_filter: BoundExpr::all(for_files),
            row_filter: BoundExpr::all(for_rows),
            columns,
            source,
            plan,
        })
    }

    /// The rows of `read` that match, each with its first matching source row. `mark` is called
    /// with every source row that matches.
    ///
    /// `read` has [`Self::columns`] and then the rows' positions.
    pub(super) fn matches(&self, read: &RecordBatch, mark: impl Fn(u32)) -> Result<TouchedRows> {
        let target = spread(read, &self.columns, self.plan.condition.target_width);
        let every_source_row;
        let candidates = match &self.index {
            Some(index) => self.by_key(index, &target, read.num_rows())?,
            None => {
                every_source_row = Vec::from_iter(0..self.source.num_rows() as u32);
                (0..read.num_rows() as u32).map(|row| (row, &every_source_row[..])).collect()
            }
        };
        let pairs = candidates
            .iter()
            .flat_map(|&(row, partners)| partners.iter().map(move |&partner| (row, partner)));
        let (mut pairs, mut rows, mut partners) = (pairs.peekable(), Vec::new(), Vec::new());
        while pairs.peek().is_some() {
            let (probe_rows, build_rows) = pairs.by_ref().take(PAIRS_AT_ONCE).unzip();
            let passed = self.narrow(Matches { probe_rows, build_rows }, &target)?;
            for (row, partner) in passed.probe_rows.into_iter().zip(passed.build_rows) {
                mark(partner);
                match partners.last().filter(|_| rows.last() == Some(&row)) {
                    Some(&first) => self.allow_second_match(first)?,
                    None => {
                        rows.push(row);
                        partners.push(partner);
                    }
                }
            }
        }
        let positions = positions(read);
        let touched = TouchedRows::at(rows.into_iter().map(|row| positions[row as usize]))?;
        Ok(TouchedRows { partners, ..touched })
    }

    /// Called when several source rows, `row` among them, match one row of the table. Fails unless
    /// the outcome is the same for all: there is no `WHEN MATCHED` clause, or it always deletes.
    pub(super) fn allow_second_match(&self, row: u32) -> Result<()> {
        let Plan { matched, condition, .. } = &*self.plan;
        if matched.is_empty() || matched.deletes_all() {
            return Ok(());
        }
        let mut columns: Vec<usize> =
            condition.keys.iter().flat_map(|key| key.source.columns()).collect();
        let others = condition.rest.iter().flat_map(BoundExpr::columns);
        columns.extend(others.filter_map(|column| column.checked_sub(condition.target_width)));
        columns.sort_unstable();
        columns.dedup();
        let key = describe_row(&self.source, &columns, row as usize);
        Err(Error::invalid(format!("several source rows match one row of the table, at {key}"))
            .with_hint("Keep one source row for each key, or add a column to the key."))
    }

    /// Each row of `target` whose key the source has, with the source's rows of that key.
    fn by_key<'a>(
        &self,
        index: &'a KeyIndex,
        target: &[Option<ArrayRef>],
        rows: usize,
    ) -> Result<Vec<(u32, &'a [u32])>> {
        let (keys, target) = (&self.plan.condition.keys, unnamed_batch(target.to_vec(), rows)?);
        let values = keys.iter().map(|key| key.target.evaluate(&target));
        let values: Vec<ArrayRef> = values.collect::<Result<_>>()?;
        // `KeyIndex` matches null with null and SQL's `=` does not, so such rows are left out.
        let strict = keys.iter().zip(&values).filter(|(key, _)| !key.nulls_match);
        let nulls: Vec<_> = strict.filter_map(|(_, values)| values.logical_nulls()).collect();
        if nulls.iter().all(|nulls| nulls.null_count() == 0) {
            return index.equal_rows(&values);
        }
        let valid = (0..rows as u32).filter(|&row| nulls.iter().all(|n| n.is_valid(row as usize)));
        let valid = UInt32Array::from_iter_values(valid);
        let values = values.iter().map(|values| take(values, &valid, None));
        let mut matches = index.equal_rows(&values.collect::<Result<Vec<_>, _>>()?)?;
        matches.iter_mut().for_each(|(row, _)| *row = valid.value(*row as usize));
        Ok(matches)
    }

    /// The `pairs` for which the rest of the condition holds.
    fn narrow(&self, pairs: Matches, target: &[Option<ArrayRef>]) -> Result<Matches> {
        if self.plan.condition.rest.is_empty() {
            return Ok(pairs);
        }
        let rest = BoundExpr::all(self.plan.condition.rest.clone());
        let [left, right] = [pairs.probe_rows, pairs.build_rows].map(UInt32Array::from);
        let mut joined = vec![None; target.len() + self.source.num_columns()];
        for column in rest.columns() {
            let taken = match column.checked_sub(target.len()) {
                Some(of_source) => Some(take(self.source.column(of_source), &right, None)),
                None => target[column].as_ref().map(|values| take(values, &left, None)),
            };
            joined[column] = taken.transpose()?;
        }
        let passed = rest.matches(&unnamed_batch(joined, left.len())?)?;
        let (probe_rows, build_rows) =
            passed.set_indices().map(|at| (left.value(at), right.value(at))).unzip();
        Ok(Matches { probe_rows, build_rows })
    }
}
