//! Short-circuit evaluation of `AND` and `OR`, so that `d <> 0 AND n / d > 1` never divides by
//! zero.
//!
//! DataFusion may compute both sides for all rows, and only a `CASE` reliably skips any. So an
//! `AND` or `OR` whose right side may fail is *guarded*: rewritten as a `CASE`. That would hide
//! join keys and filters from the optimizer, so it is done after optimizing.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::physical_plan::ExecutionPlan;

use super::kernel::Kernel;
use super::with_room;

/// A physical planner that guards the plan, and then hands it to the planner that it wraps.
#[derive(Debug)]
pub(super) struct Guarding(pub(super) Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for Guarding {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = with_room(|| plan.clone().transform_up_with_subqueries(guarded_step))?.data;
        self.0.create_physical_plan(&plan, session).await
    }
}

fn guarded_step(mut step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let condition = match &mut step {
        LogicalPlan::Filter(filter) => Some(&mut filter.predicate),
        LogicalPlan::Join(join) => join.filter.as_mut(),
        _ => None,
    };
    if let Some(condition) = condition {
        *condition = guarded(std::mem::take(condition), true)?.data;
    }
    let names = NamePreserver::new(&step);
    let step = step.map_expressions(|expr| {
        let name = may_fail(&expr).then(|| names.save(&expr));
        match (guarded(expr, false)?, name) {
            (expr, Some(name)) if expr.transformed => Ok(expr.update_data(|it| name.restore(it))),
            (expr, _) => Ok(expr),
        }
    })?;
    Ok(Transformed::yes(step.data))
}

/// Guards `expr`. The terms of a filter stay apart, as a view tries them one by one.
pub fn guarded_terms(expr: Expr, is_filter: bool) -> Result<Expr> {
    let terms = if is_filter { split_conjunction_owned(expr) } else { vec![expr] };
    let terms = terms.into_iter().map(|term| Ok(guarded(term, is_filter)?.data));
    Ok(conjunction(terms.collect::<Result<Vec<_>>>()?).unwrap_or(lit(true)))
}

/// Guards every `AND` and `OR` in `expr`. If `is_condition`, the caller only asks whether the
/// result is true, so null may become false.
fn guarded(expr: Expr, is_condition: bool) -> Result<Transformed<Expr>> {
    let op = match &expr {
        _ if !may_fail(&expr) => return Ok(Transformed::no(expr)),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => *op,
        _ => return with_room(|| expr.map_children(|child| guarded(child, false))),
    };
    let terms = split_binary_owned(expr, op).into_iter();
    let terms = terms.map(|term| Ok(guarded(term, is_condition)?.data));
    let mut terms = terms.collect::<Result<Vec<_>>>()?;
    if is_condition {
        // The optimizer may have moved a guard behind what it guards.
        let (risky, safe): (Vec<_>, Vec<_>) = terms.into_iter().partition(may_fail);
        let mut terms = Vec::from_iter(joined(safe, op).into_iter().chain(risky));
        let last = terms.pop().unwrap_or_default();
        let stops = if op == Operator::Or { Expr::is_true } else { Expr::is_not_true };
        return Ok(Transformed::yes(unless(terms.into_iter().map(stops).collect(), op, last)));
    }
    // To keep nulls right, a guarding term appears twice in the result. The largest term is not
    // repeated, so that nested connectives do not grow exponentially.
    let largest = (0..terms.len()).max_by_key(|&at| size(&terms[at])).unwrap_or_default();
    let (after, largest) = (terms.split_off(largest + 1), terms.pop());
    let parts = [chain(terms, op), largest, chain(after, op)].into_iter().flatten();
    Ok(Transformed::yes(parts.reduce(|left, right| pair(left, op, right)).unwrap_or_default()))
}

fn joined(terms: Vec<Expr>, op: Operator) -> Option<Expr> {
    terms.into_iter().reduce(|left, right| binary_expr(left, op, right))
}

/// `rest`, except where one of `stops` holds, which decides the connective `op`.
fn unless(stops: Vec<Expr>, op: Operator, rest: Expr) -> Expr {
    if stops.is_empty() {
        return rest;
    }
    let branches = stops.into_iter().map(|stop| (stop.into(), lit(op == Operator::Or).into()));
    Expr::Case(Case::new(None, branches.collect(), Some(rest.into())))
}

fn decides(term: &Expr, op: Operator) -> Expr {
    if op == Operator::Or { term.clone().is_true() } else { term.clone().is_false() }
}

/// Joins `terms` by `op`. Each term that comes before one that may fail is repeated as a guard.
fn chain(terms: Vec<Expr>, op: Operator) -> Option<Expr> {
    let guards = &terms[..terms.iter().rposition(may_fail).unwrap_or_default()];
    let stops = guards.iter().map(|term| decides(term, op)).collect();
    Some(unless(stops, op, joined(terms, op)?))
}

/// Guards `left op right`, repeating only the smaller side.
fn pair(left: Expr, op: Operator, right: Expr) -> Expr {
    if !may_fail(&right) || size(&left) <= size(&right) {
        return chain(vec![left, right], op).unwrap_or_default();
    }
    let decisive = op == Operator::Or;
    let unknown = binary_expr(lit(ScalarValue::Boolean(None)), op, right.clone());
    let branches = [(decisive, lit(decisive)), (!decisive, right)];
    let branches = branches.map(|(value, result)| (lit(value).into(), result.into()));
    Expr::Case(Case::new(Some(left.into()), branches.into(), Some(unknown.into())))
}

fn size(expr: &Expr) -> usize {
    let mut parts = 0;
    let _never_fails = expr.apply(|_| {
        parts += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    parts
}

fn may_fail(expr: &Expr) -> bool {
    let is_risky = |part: &Expr| Kernel::called_by(part).is_some_and(|(kernel, _)| kernel.may_fail);
    expr.exists(|part| Ok(is_risky(part))).unwrap_or(true)
}
