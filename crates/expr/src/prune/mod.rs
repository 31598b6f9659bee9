//! Deciding from statistics which containers (files, row groups or pages) a predicate can match.
//!
//! Each part of the predicate is described, for all containers at once, by what it may give for
//! some row: a [`Range`] of values, or a [`Truth`] if it is boolean. A description may allow more
//! than happens, never less.

mod exact;
mod range;
mod truth;

use std::collections::{HashMap, HashSet};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use prodelta_core::{Error, Result};

use self::range::Range;
use self::truth::Truth;
use crate::bound::Op;
use crate::eval::Value;
use crate::types::keeps_order;
use crate::{BoundExpr, ColumnPath};

/// What is known about the columns of some containers.
pub trait Statistics {
    /// The number of containers, which is the length of every array and buffer given.
    fn containers(&self) -> usize;

    /// What is known about one column or struct field, if anything.
    fn column(&self, path: &ColumnPath) -> Option<ColumnStatistics>;
}

/// What is known about one column, for each container.
#[derive(Debug, Clone)]
pub enum ColumnStatistics {
    /// The value that every row has, as in a partition column.
    Constant(ArrayRef),
    /// Limits on the values.
    Bounds(Bounds),
}

/// Limits on the values of a column. They need not be tight.
#[derive(Debug, Clone)]
pub struct Bounds {
    /// At most the least value, in the column's canonical type. Null or NaN if unknown.
    pub min: ArrayRef,
    /// At least the greatest value other than NaN. Null or NaN if unknown.
    pub max: ArrayRef,
    /// Unset only where no row is null.
    pub may_have_null: BooleanBuffer,
    /// Unset only where every row is null. NaN counts as a value.
    pub may_have_value: BooleanBuffer,
    /// Unset only where no row is NaN. Ignored unless the column holds floats.
    pub may_have_nan: BooleanBuffer,
}

/// What statistics say about a predicate, for each container.
#[derive(Debug, Clone)]
pub struct Verdict {
    /// The predicate may be true for some row.
    pub may_match: BooleanBuffer,
    /// The predicate is true for every row, and raises no error.
    pub must_match: BooleanBuffer,
}

/// A column that [`BoundExpr::prune`] asks about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatisticsNeed {
    /// The column or struct field.
    pub path: ColumnPath,
    /// Whether its minimum and maximum matter, beyond its nulls or its constant value.
    pub bounds: bool,
}

impl BoundExpr {
    /// Tells for every container whether this predicate may match, and whether it must.
    pub fn prune(&self, statistics: &dyn Statistics) -> Result<Verdict> {
        let len = statistics.containers();
        let mut columns = HashMap::new();
        for path in self.column_paths() {
            let Some(column) = statistics.column(&path) else { continue };
            if !column.has_len(len) {
                return Err(Error::internal("statistics do not have one entry per container"));
            }
            columns.insert(path, column);
        }
        Ok(Pruner { columns, len }.truth(self)?.verdict())
    }

    /// Every column that [`Self::prune`] asks about, once.
    pub fn statistics_needs(&self) -> Vec<StatisticsNeed> {
        let mut bounded = HashSet::new();
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            match (expr.op(), expr.args()) {
                (Op::Column(_) | Op::Field(_), _) if !expr.data_type().is_nested() => {
                    bounded.extend(expr.as_column());
                }
                (Op::IsNull, [value]) if value.as_column().is_some() => {}
                (Op::Cast(_), [value]) if keeps_order(value.data_type(), expr.data_type()) => {
                    pending.push(value);
                }
                (Op::Pad(_), args) => pending.extend(args),
                (op, args) if is_test(op) => pending.extend(args),
                _ => {}
            }
        }
        let need = |path| StatisticsNeed { bounds: bounded.contains(&path), path };
        self.column_paths().into_iter().map(need).collect()
    }
}

impl ColumnStatistics {
    fn has_len(&self, len: usize) -> bool {
        match self {
            Self::Constant(values) => values.len() == len,
            Self::Bounds(Bounds { min, max, may_have_null, may_have_value, may_have_nan }) => {
                [
                    min.len(),
                    max.len(),
                    may_have_null.len(),
                    may_have_value.len(),
                    may_have_nan.len(),
                ] == [len; 5]
            }
        }
    }
}

/// Whether the [`Truth`] of `op` can be derived from the ranges or truths of its operands.
fn is_test(op: &Op) -> bool {
    matches!(
        op,
        Op::Not | Op::And | Op::Or | Op::IsNull | Op::Compare(_) | Op::In(_) | Op::StartsWith
    )
}

struct Pruner {
    columns: HashMap<ColumnPath, ColumnStatistics>,
    len: usize,
}

impl Pruner {
    fn truth(&self, expr: &BoundExpr) -> Result<Truth> {
        if matches!(expr.op(), Op::Hint(_)) {
            return Ok(Truth::always(self.len));
        }
        if !is_test(expr.op()) || self.is_exact(expr) {
            return Truth::of_booleans(&self.range(expr)?);
        }
        match expr.op() {
            Op::Not | Op::And | Op::Or => self.connective(expr),
            _ => self.test(expr),
        }
    }

    fn connective(&self, expr: &BoundExpr) -> Result<Truth> {
        // `a OR b` is `NOT (NOT a AND NOT b)`, and `NOT a` is the negated `AND` of one operand.
        let mut all = Truth::always(self.len);
        for operand in expr.args() {
            let truth = self.truth(operand)?;
            all = all.and(&if matches!(expr.op(), Op::Or) { truth.not() } else { truth });
        }
        Ok(if matches!(expr.op(), Op::And) { all } else { all.not() })
    }

    fn test(&self, expr: &BoundExpr) -> Result<Truth> {
        let mut ranges = Vec::with_capacity(2);
        for operand in expr.args() {
            ranges.push(self.range(operand)?);
        }
        Truth::of_test(expr.op(), &ranges)
    }

    fn range(&self, expr: &BoundExpr) -> Result<Range> {
        if self.is_exact(expr) {
            return self.exact_range(expr);
        }
        match (expr.op(), expr.args()) {
            (Op::Cast(mode), [value]) if keeps_order(value.data_type(), expr.data_type()) => {
                self.range(value)?.cast(expr.data_type(), *mode)
            }
            (Op::Pad(pad), [text]) => self.range(text)?.padded(*pad),
            (op, _) if is_test(op) => self.truth(expr).map(Truth::into_range),
            _ => self.opaque_range(expr),
        }
    }

    fn opaque_range(&self, expr: &BoundExpr) -> Result<Range> {
        let Some(path) = expr.as_column() else {
            return Ok(Range::unknown(expr.data_type(), self.len).failing_anywhere());
        };
        match self.columns.get(&path) {
            Some(ColumnStatistics::Bounds(bounds)) => Range::of_bounds(bounds, expr.data_type()),
            Some(ColumnStatistics::Constant(values)) => {
                Range::of_value(Value::Rows(values.clone()), self.len)
            }
            None => Ok(Range::unknown(expr.data_type(), self.len)),
        }
    }
}
