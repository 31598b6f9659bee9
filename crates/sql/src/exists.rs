//! Refusing the correlated `EXISTS` over an aggregate that DataFusion 56 answers wrongly.
//!
//! An aggregate without `GROUP BY` has one row even if no row matches. DataFusion turns the
//! subquery into a join, and restores that row only if the correlation is below the aggregate and
//! uses the subquery's columns as they are, without a cast or arithmetic. Otherwise the row is
//! lost.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan};
use prodelta_core::Error;

use super::external;

/// Checks the subqueries in the expressions of `step`, whose implicit casts must have been added.
pub(super) fn check(step: &LogicalPlan) -> Result<()> {
    let checked = step.apply_expressions(|expr| {
        expr.apply(|part| match part {
            Expr::Exists(test) if loses_empty_group(&test.subquery.subquery, false)? => {
                let message = "this correlated EXISTS over an aggregate is not supported";
                Err(external(Error::unsupported(message).with_hint(
                    "DataFusion would answer it wrongly where no row matches. Compare a scalar \
                     subquery instead, such as (SELECT count(*) FROM …) > 1.",
                )))
            }
            _ => Ok(TreeNodeRecursion::Continue),
        })
    });
    checked.map(drop)
}

fn loses_empty_group(step: &LogicalPlan, is_correlated_above: bool) -> Result<bool> {
    if let LogicalPlan::Aggregate(aggregate) = step
        && aggregate.group_expr.is_empty()
    {
        return aggregate.input.exists(|below| {
            let LogicalPlan::Filter(filter) = below else { return Ok(false) };
            let terms = split_conjunction(&filter.predicate).into_iter();
            let mut correlated = terms.filter(|term| term.contains_outer());
            correlated.try_fold(false, |loses, term| {
                Ok(loses || is_correlated_above || computes_on_own_columns(term)?)
            })
        });
    }
    let is_correlated = is_correlated_above || step.contains_outer_reference();
    let mut inputs = step.inputs().into_iter();
    inputs.try_fold(false, |loses, input| Ok(loses || loses_empty_group(input, is_correlated)?))
}

fn computes_on_own_columns(term: &Expr) -> Result<bool> {
    term.exists(|part| {
        Ok(part.try_as_col().is_none() && part.any_column_refs() && !part.contains_outer())
    })
}
