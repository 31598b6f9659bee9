//! Scalar subqueries that may give several rows.
//!
//! A correlated subquery becomes a join, and in a view every one does. Several rows would then repeat
//! the outer row, where SQL demands an error. So the subquery is rewritten as aggregates.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, LogicalPlan, SkipType, SortExpr, Subquery, lit, when,
};
use prodelta_core::Error;

use super::Typing;
use crate::kernel::Kernel;

impl Typing {
    pub(super) fn scalar_subquery(&mut self, inner: Subquery, scope: &DFSchema) -> Result<Expr> {
        let (rows, is_correlated) = (inner.subquery.clone(), !inner.outer_ref_columns.is_empty());
        let has_one_row = rows.max_rows().is_some_and(|most| most <= 1);
        let is_plannable =
            if is_correlated { is_aggregate(&rows) } else { has_one_row || !self.is_view };
        let mut typed = |subquery| {
            self.subquery_in(Subquery { subquery, ..inner.clone() }, scope)
                .map(Expr::ScalarSubquery)
        };
        let value = match &rows.schema().columns()[..] {
            [only] if !is_plannable => Expr::Column(only.clone()),
            _ => return typed(rows),
        };
        let of = |rows: &Arc<LogicalPlan>, call: Expr| {
            let call = vec![call.alias("scalar")];
            Aggregate::try_new(rows.clone(), Vec::new(), call)
                .map(LogicalPlan::Aggregate)
                .map(Arc::new)
        };
        if let Some((candidates, value, order)) = first_row(&rows, &value) {
            return typed(of(candidates, first_value(value, order))?);
        } else if has_one_row {
            return typed(rows);
        }
        // Two subqueries, so that only the groups which an outer row meets are checked.
        let is_single = at_most_one().call(vec![typed(of(&rows, count(lit(1)))?)?]);
        when(is_single, typed(of(&rows, first_value(value, Vec::new()))?)?).end()
    }
}

fn is_aggregate(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(step) => is_aggregate(&step.input),
        LogicalPlan::SubqueryAlias(step) => is_aggregate(&step.input),
        LogicalPlan::Filter(having) => matches!(*having.input, LogicalPlan::Aggregate(_)),
        other => matches!(other, LogicalPlan::Aggregate(_)),
    }
}

/// The input, the value and the order of `SELECT value … [ORDER BY …] LIMIT 1`.
fn first_row<'a>(
    plan: &'a LogicalPlan,
    value: &Expr,
) -> Option<(&'a Arc<LogicalPlan>, Expr, Vec<SortExpr>)> {
    let LogicalPlan::Limit(limit) = plan else { return None };
    let takes_one = matches!(limit.get_skip_type(), Ok(SkipType::Literal(0)))
        && matches!(limit.get_fetch_type(), Ok(FetchType::Literal(Some(1))));
    let (value, below) = match &*limit.input {
        // A second aggregate would lose the one row that the first gives for no input.
        _ if !takes_one || limit.input.max_rows() == Some(1) => return None,
        LogicalPlan::Projection(step) => (step.expr[0].clone().unalias(), &*step.input),
        other => (value.clone(), other),
    };
    Some(match (below, &*limit.input) {
        (LogicalPlan::Sort(sort), _) => (&sort.input, value, sort.expr.clone()),
        (_, LogicalPlan::Projection(step)) => (&step.input, value, Vec::new()),
        _ => (&limit.input, value, Vec::new()),
    })
}

/// True for a count of rows up to one, and else an error.
fn at_most_one() -> Kernel {
    let compute = |operands: Vec<ArrayRef>, _| {
        let counts = operands[0].as_primitive::<Int64Type>();
        match counts.iter().flatten().any(|rows| rows > 1) {
            true => Err(Error::invalid("a scalar subquery gives more than one row")),
            false => Ok(Arc::new(BooleanArray::from(vec![true; counts.len()])) as ArrayRef),
        }
    };
    let (name, compute) = ("at_most_one".to_owned(), Arc::new(compute));
    Kernel { name, identity: 0, data_type: DataType::Boolean, may_fail: true, compute }
}
