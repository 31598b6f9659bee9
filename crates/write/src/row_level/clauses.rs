//! Applying clauses to rows, which yields the rows for data and `cdc` files.
//!
//! Clauses work on *joined* rows: the columns that a filter on the table may use, then the
//! source's, then the *bookkeeping* columns (the row ID, if tracked, and the position in the file).
//! Columns that no clause needs are placeholders.

use std::collections::HashSet;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use prodelta_core::Result;
use prodelta_core::arrays::{unnamed_batch, with_columns_appended};
use prodelta_expr::BoundExpr;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{ReadColumn, filter_schema};
use roaring::RoaringTreemap;

use super::{Assignments, TouchedRows, positions, spread};
use crate::rows::RowRules;

/// What to do with a row if `condition` holds.
#[derive(Debug)]
pub(crate) struct BoundClause {
    pub(crate) condition: Option<BoundExpr>,
    /// `None` deletes the row.
    pub(crate) assignments: Option<Assignments>,
}

/// Clauses in order. A row takes the first whose condition holds, and is unchanged if none does.
#[derive(Debug)]
pub(crate) struct Clauses(pub(crate) Vec<BoundClause>);

/// The result of applying clauses to a batch of rows.
#[derive(Debug, Default)]
pub(super) struct Effects {
    /// The positions of the rows that were deleted or updated.
    pub(super) removed: RoaringTreemap,
    pub(super) updated: u64,
    pub(super) inserted: u64,
    pub(super) data: Vec<RecordBatch>,
    pub(super) feed: Vec<RecordBatch>,
}

/// The column layout of joined rows, and of the rows for data and `cdc` files.
#[derive(Debug, Clone)]
pub(super) struct RowLayout {
    rules: Arc<RowRules>,
    /// The number of joined columns before the source's.
    target_width: usize,
    tracks_rows: bool,
    has_feed: bool,
}

impl RowLayout {
    pub(super) fn new(config: &TableConfiguration, rules: Arc<RowRules>, has_feed: bool) -> Self {
        let target_width = filter_schema(config).fields().len();
        Self { rules, target_width, tracks_rows: config.tracks_rows(), has_feed }
    }

    pub(super) fn bookkeeping(&self) -> impl Iterator<Item = ReadColumn> + use<> {
        self.tracks_rows.then_some(ReadColumn::RowId).into_iter().chain([ReadColumn::Position])
    }

    pub(super) fn insert(&self, rows: &RecordBatch, effects: &mut Effects) -> Result<()> {
        effects.inserted += rows.num_rows() as u64;
        effects.data.push(self.stored(rows, None)?);
        self.report(rows, "insert", effects)
    }

    pub(super) fn delete(&self, old: &RecordBatch, effects: &mut Effects) -> Result<()> {
        self.report(old, "delete", effects)
    }

    pub(super) fn update(
        &self,
        old: &RecordBatch,
        new: &RecordBatch,
        ids: Option<&ArrayRef>,
        effects: &mut Effects,
    ) -> Result<()> {
        effects.updated += new.num_rows() as u64;
        effects.data.push(self.stored(new, ids)?);
        self.report(old, "update_preimage", effects)?;
        self.report(new, "update_postimage", effects)
    }

    /// `rows` with the row-tracking columns of a data file, if the table has them. A null there
    /// makes readers use the new file's own row ID or commit version.
    fn stored(&self, rows: &RecordBatch, ids: Option<&ArrayRef>) -> Result<RecordBatch> {
        if !self.tracks_rows {
            return Ok(rows.clone());
        }
        let fresh: ArrayRef = Arc::new(Int64Array::new_null(rows.num_rows()));
        with_columns_appended(rows, [ids.unwrap_or(&fresh).clone(), fresh])
    }

    /// Puts `rows`, whose first columns are the table's, into the change data feed.
    fn report(&self, rows: &RecordBatch, change: &str, effects: &mut Effects) -> Result<()> {
        if self.has_feed {
            let image = rows.project(&self.table_columns())?;
            let changes = StringViewArray::from_iter_values(repeat_n(change, rows.num_rows()));
            effects.feed.push(with_columns_appended(&image, [Arc::new(changes) as ArrayRef])?);
        }
        Ok(())
    }

    fn table_columns(&self) -> Vec<usize> {
        (0..self.rules.schema().fields.len()).collect()
    }
}

impl Clauses {
    pub(crate) fn delete() -> Self {
        Self(vec![BoundClause { condition: None, assignments: None }])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the only clause is an unconditional delete.
    pub(crate) fn deletes_all(&self) -> bool {
        matches!(self.0[..], [BoundClause { condition: None, assignments: None }])
    }

    /// The joined columns that the clauses use, unordered and with repeats.
    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|clause| {
            let tested = clause.condition.iter().flat_map(BoundExpr::columns);
            tested.chain(clause.assignments.iter().flat_map(Assignments::columns))
        })
    }

    /// A predicate for the rows to which some clause applies.
    pub(crate) fn any_condition(&self) -> BoundExpr {
        let conditions: Option<Vec<_>> =
            self.0.iter().map(|clause| clause.condition.clone()).collect();
        conditions.map_or(BoundExpr::all(Vec::new()), BoundExpr::any)
    }

    /// The table's columns that must be read.
    pub(super) fn columns_read(&self, layout: &RowLayout) -> Vec<usize> {
        let reported = layout.table_columns().into_iter().filter(|_| layout.has_feed);
        let mut columns: Vec<_> = self.columns().chain(reported).collect();
        columns.retain(|column| *column < layout.target_width);
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Joins `read`, which has the `wanted` columns and the bookkeeping, with its source rows.
    pub(super) fn join(
        &self,
        layout: &RowLayout,
        wanted: &[usize],
        read: &RecordBatch,
        partners: Option<(&RecordBatch, UInt32Array)>,
    ) -> Result<RecordBatch> {
        let mut columns = spread(read, wanted, layout.target_width);
        if let Some((source, rows)) = partners {
            let used: HashSet<usize> = self.columns().collect();
            for values in source.columns() {
                let is_used = used.contains(&columns.len());
                columns.push(is_used.then(|| take(values, &rows, None)).transpose()?);
            }
        }
        columns.extend(read.columns()[wanted.len()..].iter().cloned().map(Some));
        unnamed_batch(columns, read.num_rows())
    }

    /// Deletes and updates joined `rows`.
    pub(super) fn apply(&self, layout: &RowLayout, rows: RecordBatch) -> Result<Effects> {
        let mut effects = Effects::default();
        for (clause, old) in self.split_by_clause(rows)? {
            effects.removed |= TouchedRows::at(positions(&old).iter().copied())?.positions;
            let Some(assignments) = &clause.assignments else {
                layout.delete(&old, &mut effects)?;
                continue;
            };
            let new = assignments.evaluate(&old, &layout.rules)?;
            // With row tracking, the last column but one is the row ID. Without, it is ignored.
            layout.update(&old, &new, old.columns().iter().nth_back(1), &mut effects)?;
        }
        Ok(effects)
    }

    /// Makes new rows from `source` rows.
    pub(super) fn insert(&self, layout: &RowLayout, source: &RecordBatch) -> Result<Effects> {
        let no_target = repeat_n(None, layout.target_width);
        let columns = no_target.chain(source.columns().iter().cloned().map(Some));
        let mut effects = Effects::default();
        for (clause, rows) in self.split_by_clause(unnamed_batch(columns, source.num_rows())?)? {
            if let Some(assignments) = &clause.assignments {
                layout.insert(&assignments.evaluate(&rows, &layout.rules)?, &mut effects)?;
            }
        }
        Ok(effects)
    }

    /// Splits the rows by the clause that each takes. A condition is never evaluated on a row that
    /// took an earlier clause.
    fn split_by_clause(&self, mut rest: RecordBatch) -> Result<Vec<(&BoundClause, RecordBatch)>> {
        let mut shares = Vec::new();
        for clause in &self.0 {
            let Some(condition) = &clause.condition else {
                shares.push((clause, rest));
                break;
            };
            let holds = condition.matches(&rest)?;
            let others = BooleanArray::from(!&holds);
            shares.push((clause, filter_record_batch(&rest, &holds.into())?));
            rest = filter_record_batch(&rest, &others)?;
        }
        shares.retain(|(_, rows)| rows.num_rows() > 0);
        Ok(shares)
    }
}
