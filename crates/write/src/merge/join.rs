//! Matching rows of the table with a part of the source that is held in memory.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use prodelta_expr::BoundExpr;
use prodelta_log::{Error, Result};
use prodelta_zset::{KeyIndex, Matches, describe_row};

use super::bind::Plan;
use crate::edit::{Hits, among, positions, spread, within_range};
use crate::rows::unnamed_batch;

/// Without a key every pair of rows is tried, this many at a time.
const PAIRS_AT_ONCE: usize = 1 << 16;
/// Up to this many source rows, listing their keys saves more than it costs row by row.
const FEW_ROWS: usize = 16;

/// The source's side of a join.
#[derive(Debug)]
pub(super) struct Join {
    plan: Arc<Plan>,
    pub(super) source: RecordBatch,
    /// The table's columns that [`Self::matches`] needs.
    pub(super) columns: Vec<usize>,
    /// What a file, and what a row, must pass to have a match.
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

    /// The rows of `read` that match, and all the source rows that match any of them.
    ///
    /// `read` has [`Self::columns`] and then the rows' positions.
    pub(super) fn matches(&self, read: &RecordBatch) -> Result<(Hits, Vec<u32>)> {
        let target = spread(read, &self.columns, self.plan.condition.target_width);
        let Matches { mut probe_rows, build_rows } = match &self.index {
            Some(index) => self.narrow(self.by_key(index, &target, read.num_rows())?, &target)?,
            None => self.by_trial(&target, read.num_rows())?,
        };
        let mut partners = build_rows.clone();
        if let Some(pair) = probe_rows.windows(2).position(|pair| pair[0] == pair[1]) {
            self.allow_second_match(build_rows[pair])?;
            let firsts =
                (0..probe_rows.len()).filter(|&at| at == 0 || probe_rows[at - 1] != probe_rows[at]);
            partners = firsts.map(|at| build_rows[at]).collect();
            probe_rows.dedup();
        }
        let positions = positions(read);
        let hits = Hits::at(probe_rows.into_iter().map(|row| positions[row as usize]))?;
        Ok((Hits { partners, ..hits }, build_rows))
    }

    /// Fails if it matters which source row a row of the table goes with. `row` is one of them.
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

    fn by_key(
        &self,
        index: &KeyIndex,
        target: &[Option<ArrayRef>],
        rows: usize,
    ) -> Result<Matches> {
        let (keys, target) = (&self.plan.condition.keys, unnamed_batch(target.to_vec(), rows)?);
        let values = keys.iter().map(|key| key.target.evaluate(&target));
        let values: Vec<ArrayRef> = values.collect::<Result<_>>()?;
        // The index takes null for a value like any other.
        let strict = keys.iter().zip(&values).filter(|(key, _)| !key.nulls_match);
        let nulls: Vec<_> = strict.filter_map(|(_, values)| values.logical_nulls()).collect();
        if nulls.iter().all(|nulls| nulls.null_count() == 0) {
            return index.probe(&values);
        }
        let valid = (0..rows as u32).filter(|&row| nulls.iter().all(|n| n.is_valid(row as usize)));
        let valid = UInt32Array::from_iter_values(valid);
        let values = values.iter().map(|values| take(values, &valid, None));
        let mut matches = index.probe(&values.collect::<Result<Vec<_>, _>>()?)?;
        matches.probe_rows.iter_mut().for_each(|row| *row = valid.value(*row as usize));
        Ok(matches)
    }

    fn by_trial(&self, target: &[Option<ArrayRef>], rows: usize) -> Result<Matches> {
        let source_rows = self.source.num_rows();
        let (mut matches, count) = (Matches::default(), rows * source_rows);
        for start in (0..count).step_by(PAIRS_AT_ONCE) {
            let pairs = start..count.min(start + PAIRS_AT_ONCE);
            let pairs =
                pairs.map(|pair| ((pair / source_rows) as u32, (pair % source_rows) as u32));
            let (probe_rows, build_rows) = pairs.unzip();
            let passed = self.narrow(Matches { probe_rows, build_rows }, target)?;
            matches.probe_rows.extend(passed.probe_rows);
            matches.build_rows.extend(passed.build_rows);
        }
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
