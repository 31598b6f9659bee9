//! The parts of a predicate that have one value for a whole container.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanBufferBuilder, NullArray, new_null_array};
use arrow::compute::concat;
use prodelta_core::Result;

use super::{ColumnStatistics, Pruner, Range};
use crate::bound::Op;
use crate::eval::{Value, evaluate};
use crate::{BoundExpr, ColumnPath};

/// If evaluation fails, the containers are halved to find those that cause it, at most this many
/// times. After that, a failing group is kept whole.
const MAX_SPLITS: usize = 1024;

impl Pruner {
    pub(super) fn is_exact(&self, expr: &BoundExpr) -> bool {
        match expr.op() {
            Op::Column(column) => self.constant(*column).is_some(),
            _ => !expr.uses_columns() || expr.args().iter().all(|arg| self.is_exact(arg)),
        }
    }

    fn constant(&self, column: usize) -> Option<&ArrayRef> {
        match self.columns.get(&ColumnPath { column, fields: Vec::new() })? {
            ColumnStatistics::Constant(values) => Some(values),
            ColumnStatistics::Bounds(_) => None,
        }
    }

    /// Evaluates `expr` with each container as a row.
    pub(super) fn exact_range(&self, expr: &BoundExpr) -> Result<Range> {
        let width = expr.columns().last().map_or(0, |last| last + 1);
        let unused: ArrayRef = Arc::new(NullArray::new(self.len));
        let columns: Vec<ArrayRef> =
            (0..width).map(|column| self.constant(column).unwrap_or(&unused).clone()).collect();
        match evaluate(expr, &columns, self.len) {
            Ok(value) => Range::of_value(value, self.len),
            Err(_) => self.range_around_failures(expr, &columns),
        }
    }

    fn range_around_failures(&self, expr: &BoundExpr, columns: &[ArrayRef]) -> Result<Range> {
        let (mut parts, mut failed) = (Vec::new(), BooleanBufferBuilder::new(self.len));
        let mut splits = if expr.uses_columns() { 0 } else { MAX_SPLITS };
        let mut pending = vec![(0, self.len)];
        while let Some((start, len)) = pending.pop() {
            let part: Vec<_> = columns.iter().map(|column| column.slice(start, len)).collect();
            let values = evaluate(expr, &part, len).and_then(|value| value.into_array(len));
            if values.is_err() && len > 1 && splits < MAX_SPLITS {
                splits += 1;
                pending.extend([(start + len / 2, len - len / 2), (start, len / 2)]);
                continue;
            }
            failed.append_n(len, values.is_err());
            parts.push(values.unwrap_or_else(|_| new_null_array(expr.data_type(), len)));
        }
        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        Ok(Range::of_value(Value::Rows(concat(&parts)?), self.len)?.failing_at(&failed.finish()))
    }
}
