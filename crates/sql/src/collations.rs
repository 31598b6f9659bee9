//! Refusing a query whose answer could depend on a column's collation.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{Expr, LogicalPlan};
use prodelta_core::Result;
use prodelta_expr::check_comparable;

use crate::{external, from_datafusion};

/// Fails unless `plan` only passes such columns on.
pub(super) fn check(plan: &LogicalPlan) -> Result<()> {
    plan.apply_with_subqueries(check_step).map(drop).map_err(from_datafusion)
}

fn check_step(step: &LogicalPlan) -> DataFusionResult<TreeNodeRecursion> {
    let inputs = step.inputs();
    // These compare whole rows, or lose the marks of their columns.
    if matches!(
        step,
        LogicalPlan::Distinct(_)
            | LogicalPlan::Union(_)
            | LogicalPlan::RecursiveQuery(_)
            | LogicalPlan::Subquery(_)
            | LogicalPlan::Unnest(_)
    ) {
        let mut fields = inputs.iter().flat_map(|input| input.schema().fields());
        fields.try_for_each(|field| check_comparable(field)).map_err(external)?;
    }
    let check_part = |part: &Expr| {
        let field = match part {
            Expr::OuterReferenceColumn(field, _) => Some(field),
            Expr::Column(column) => inputs
                .iter()
                .find_map(|it| Some(it.schema().qualified_field_from_column(column).ok()?.1)),
            _ => None,
        };
        field.map_or(Ok(()), |field| check_comparable(field)).map_err(external)?;
        Ok(TreeNodeRecursion::Continue)
    };
    step.apply_expressions(|expr| match (step, expr.clone().unalias()) {
        (LogicalPlan::Projection(_), Expr::Column(_)) => Ok(TreeNodeRecursion::Continue),
        _ => expr.apply(check_part),
    })
}
