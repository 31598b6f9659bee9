//! What keeps a query from being maintained incrementally, so that it is recomputed.

use std::fmt::Display;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use prodelta_core::{Error, Result};
use prodelta_sql::from_datafusion;

/// The most steps that a plan may have. Lowering recurses over them, and must not overflow the
/// stack.
const MAX_STEPS: usize = 500;

pub(super) fn cannot_maintain(what: impl Display) -> Error {
    Error::unsupported(format!("the query has {what}"))
}

/// What a plan shows before the optimizer replaces `now()` by a constant.
pub(super) struct Survey {
    /// Whether the result depends on the time (`Stable`) or on chance (`Volatile`).
    pub(super) volatility: Volatility,
    pub(super) obstacle: Option<Error>,
}

pub(super) fn survey(plan: &LogicalPlan) -> Result<Survey> {
    let (mut volatility, mut obstacle, mut steps) = (Volatility::Immutable, None, 0);
    let visited = plan.apply_with_subqueries(|step| {
        steps += 1;
        if let LogicalPlan::RecursiveQuery(query) = step {
            obstacle = Some(format!("the recursive query `{}`", query.name));
        }
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::ScalarFunction(call) = part
                    && call.func.signature().volatility > volatility
                {
                    volatility = call.func.signature().volatility;
                    obstacle = Some(format!(
                        "`{}()`, whose value does not come from the rows",
                        call.name()
                    ));
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    visited.map_err(from_datafusion)?;
    let too_many = (steps > MAX_STEPS).then(|| format!("more than {MAX_STEPS} steps"));
    Ok(Survey { volatility, obstacle: obstacle.or(too_many).map(cannot_maintain) })
}
