//! Refusing queries that cannot be maintained incrementally.

use std::fmt::Display;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use prodelta_core::{Error, Result};
use prodelta_sql::from_datafusion;

/// The most steps that a plan may have. Lowering recurses over them, and must not overflow the
/// stack.
const MAX_STEPS: usize = 500;

pub(super) fn cannot_maintain(what: impl Display) -> Error {
    Error::unsupported(format!("a view cannot maintain {what}"))
}

/// Refuses what a view cannot maintain. `plan` must not be optimized yet.
pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    let (mut refusal, mut steps) = (None, 0);
    let visited = plan.apply_with_subqueries(|step| {
        steps += 1;
        if let LogicalPlan::RecursiveQuery(query) = step {
            refusal = Some(cannot_maintain(format!("the recursive query `{}`", query.name)));
        }
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                refusal = refusal.take().or_else(|| refusal_of(part));
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    visited.map_err(from_datafusion)?;
    let too_many = || cannot_maintain(format!("a query of more than {MAX_STEPS} steps"));
    refusal.or_else(|| (steps > MAX_STEPS).then(too_many)).map_or(Ok(()), Err)
}

fn refusal_of(expr: &Expr) -> Option<Error> {
    Some(match expr {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            cannot_maintain(format!("`{}()`, whose value does not come from the rows", call.name()))
                .with_hint("Store that value in a source, or use it when you read the view.")
        }
        Expr::WindowFunction(call) => {
            cannot_maintain(format!("the window function `{}`", call.fun.name()))
        }
        Expr::GroupingSet(_) => cannot_maintain("ROLLUP, CUBE or GROUPING SETS")
            .with_hint("Write a UNION ALL of the groupings."),
        // The subquery becomes a join. If it gave several rows, the join would repeat the outer
        // row, where SQL demands an error.
        Expr::ScalarSubquery(inner)
            if inner.outer_ref_columns.is_empty()
                && inner.subquery.max_rows().is_none_or(|rows| rows > 1) =>
        {
            cannot_maintain("a scalar subquery that may give several rows")
                .with_hint("Aggregate its value, as with max(), or give it LIMIT 1.")
        }
        Expr::Placeholder(value) => cannot_maintain(format!("the parameter `{}`", value.id)),
        _ => return None,
    })
}
