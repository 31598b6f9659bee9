//! Checking a merge against the table and the source, before anything is read.

use std::sync::Arc;

use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_expr::{BoundExpr, Scope};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::filter_schema;

use super::Clause;
use super::clause::Action;
use super::statement::{SOURCE, Statement, TARGET, is_row_tracking_column};
use crate::row_level::{Assignments, BoundClause, Clauses};
use crate::rows::{RowRules, not_in_table};
use crate::transaction::TransactionState;

/// A merge with its names resolved. Column indices count the table's columns, then the source's.
#[derive(Debug)]
pub(super) struct Plan {
    pub(super) config: Arc<TableConfiguration>,
    pub(super) rules: Arc<RowRules>,
    pub(super) condition: Condition,
    pub(super) is_by_key: bool,
    pub(super) matched: Arc<Clauses>,
    pub(super) not_matched: Arc<Clauses>,
    pub(super) not_matched_by_source: Arc<Clauses>,
}

/// The conjuncts of `ON`, grouped by how they are evaluated.
#[derive(Debug)]
pub(super) struct Condition {
    pub(super) target_width: usize,
    /// The terms that use no source column.
    pub(super) filter: Vec<BoundExpr>,
    pub(super) keys: Vec<Key>,
    /// Evaluated for each pair of rows with equal keys.
    pub(super) rest: Vec<BoundExpr>,
}

/// An equality between the table and the source.
#[derive(Debug)]
pub(super) struct Key {
    pub(super) target: BoundExpr,
    /// Its column indices count from the source's first column.
    pub(super) source: BoundExpr,
    pub(super) nulls_match: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ClauseKind {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

struct Binder<'a> {
    statement: &'a Statement,
    rules: &'a RowRules,
    condition: &'a Condition,
    source_schema: &'a Schema,
    both: Scope,
    target: Scope,
    /// Has the column indices of `both`, but resolves only the source's names.
    source: Scope,
}

impl Plan {
    pub(super) fn new(
        statement: &Statement,
        source_schema: Schema,
        transaction: &TransactionState,
    ) -> Result<Self> {
        let config = transaction.config()?.clone();
        let rules = Arc::new(RowRules::new(&config, transaction.context())?);
        let (target, source) = (filter_schema(&config), source_schema.to_arrow());
        let now_us = transaction.context().now_ms().saturating_mul(1000);
        let both = Scope::qualified(&[(TARGET, &target), (SOURCE, &source)]).with_now(now_us);
        let on = statement.condition().ok_or_else(|| Error::invalid("the key has no columns"))?;
        let on = on.bind_predicate(&both)?;
        let condition = Condition::new(&on, target.fields().len());
        let binder = Binder {
            statement,
            rules: &rules,
            condition: &condition,
            source_schema: &source_schema,
            target: both.only(TARGET),
            source: both.only(SOURCE),
            both,
        };
        let matched = binder.clauses(&statement.matched, ClauseKind::Matched)?;
        let not_matched = binder.clauses(&statement.not_matched, ClauseKind::NotMatched)?;
        let by_source =
            binder.clauses(&statement.not_matched_by_source, ClauseKind::NotMatchedBySource)?;
        if statement.clauses().next().is_none() {
            return Err(Error::invalid("the merge has no clause"));
        }
        if statement.clauses().any(|clause| clause.copies_source) {
            let used = matched.columns().chain(not_matched.columns()).chain(on.columns());
            binder.check_nothing_is_dropped(&used.collect::<Vec<_>>())?;
        }
        Ok(Self {
            config,
            rules,
            condition,
            is_by_key: statement.is_by_key(),
            matched,
            not_matched,
            not_matched_by_source: by_source,
        })
    }

    /// Whether the merge has a clause that updates or deletes.
    pub(super) fn changes_rows(&self) -> bool {
        !self.matched.is_empty() || !self.not_matched_by_source.is_empty()
    }
}

impl Condition {
    fn new(on: &BoundExpr, target_width: usize) -> Self {
        let of_target =
            |expr: &BoundExpr| expr.columns().iter().all(|column| *column < target_width);
        let of_source =
            |expr: &BoundExpr| expr.columns().iter().all(|column| *column >= target_width);
        let (mut filter, mut keys, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for term in on.conjuncts() {
            let sides =
                term.as_equality().map(|(left, right, nulls_match)| match of_source(&left) {
                    true => (right, left, nulls_match),
                    false => (left, right, nulls_match),
                });
            match sides {
                _ if of_target(&term) => filter.push(term),
                Some((target, source, nulls_match))
                    if of_target(&target) && !of_source(&target) && of_source(&source) =>
                {
                    let source = source.reindex(|column| column - target_width);
                    keys.push(Key { target, source, nulls_match });
                }
                _ => rest.push(term),
            }
        }
        Self { target_width, filter, keys, rest }
    }

    /// Whether `ON` equates the table's `column` with an expression of `source_column` alone.
    fn equates(&self, column: usize, source_column: usize) -> bool {
        self.keys.iter().any(|key| {
            key.target
                .as_column()
                .is_some_and(|path| path.column == column && path.fields.is_empty())
                && key.source.columns() == [source_column]
        })
    }
}

impl Binder<'_> {
    fn clauses(&self, clauses: &[Clause], kind: ClauseKind) -> Result<Arc<Clauses>> {
        if clauses.iter().rev().skip(1).any(|clause| clause.condition.is_none()) {
            return Err(Error::invalid("only the last clause of its kind may lack a condition")
                .with_hint("No row would reach the clauses after it."));
        }
        let clauses = clauses.iter().map(|clause| self.clause(clause, kind));
        Ok(Arc::new(Clauses(clauses.collect::<Result<_>>()?)))
    }

    fn clause(&self, clause: &Clause, kind: ClauseKind) -> Result<BoundClause> {
        check_clause(clause, kind)?;
        let scope = match kind {
            ClauseKind::Matched => &self.both,
            ClauseKind::NotMatched => &self.source,
            ClauseKind::NotMatchedBySource => &self.target,
        };
        let condition =
            clause.condition.as_ref().map(|sql| sql.bind_predicate(scope)).transpose()?;
        if clause.action == Action::Delete {
            return Ok(BoundClause { condition, assignments: None });
        }
        let mut assignments = Assignments::new(self.rules, clause.action == Action::Insert);
        for (column, value) in &clause.sets {
            assignments.set(column, value, self.rules, scope)?;
        }
        let (fields, names) =
            (self.source_schema.fields.iter().enumerate(), self.rules.schema().name_index());
        let is_copied = |name| clause.copies_source && !self.statement.is_excepted(name);
        for (source, field) in fields.filter(|(_, field)| is_copied(&field.name)) {
            let Some(column) = names.find(&field.name) else { continue };
            // An identity column cannot be updated. If it is the join key, it needs no copy.
            let stays = kind == ClauseKind::Matched && self.condition.equates(column, source);
            if !(stays && self.rules.is_identity(column)) {
                assignments.copy(column, self.condition.target_width + source, self.rules)?;
            }
        }
        Ok(BoundClause { condition, assignments: Some(assignments) })
    }

    /// Fails for a source column that nothing uses, which is most often a misspelled one.
    fn check_nothing_is_dropped(&self, used: &[usize]) -> Result<()> {
        let mut columns = (self.condition.target_width..).zip(&self.source_schema.fields);
        let names = self.rules.schema().name_index();
        let dropped = columns.find(|(column, field)| {
            let is_known = names.find(&field.name).is_some();
            let has_values = field.data_type != DataType::Void;
            has_values
                && !is_known
                && !used.contains(column)
                && !self.statement.is_excepted(&field.name)
                && !is_row_tracking_column(&field.name)
        });
        let Some((_, field)) = dropped else { return Ok(()) };
        let error = not_in_table(&field.name, self.rules.schema());
        let hint = format!("{} To leave it out, use `except`.", error.hint().unwrap_or_default());
        Err(error.with_new_hint(hint).with_option("merge_schema").with_option("except"))
    }
}

fn check_clause(clause: &Clause, kind: ClauseKind) -> Result<()> {
    let fault = match (kind, clause.action) {
        (ClauseKind::NotMatched, Action::Update | Action::Delete) => {
            "a source row without a match can only be inserted"
        }
        (ClauseKind::Matched | ClauseKind::NotMatchedBySource, Action::Insert) => {
            "a row of the table can only be updated or deleted"
        }
        (ClauseKind::NotMatchedBySource, _) if clause.copies_source => {
            "a row without a match has no source row to take its values from"
        }
        (_, Action::Delete) if !clause.sets.is_empty() => {
            "a clause that deletes cannot set a column"
        }
        (_, Action::Update | Action::Insert) if clause.sets.is_empty() && !clause.copies_source => {
            "the clause sets no column"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(fault))
}
