//! Lowering window functions, and `DISTINCT ON` by way of them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result as DataFusionResult;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Distinct, DistinctOn, Expr, ExprFunctionExt, LogicalPlan, LogicalPlanBuilder,
    Operator, Window, ident, lit,
};
use datafusion::physical_planner::create_window_expr;
use prodelta_core::Result;
use prodelta_sql::from_datafusion;

use super::builder::{Builder, Value, column_at, extend, listed, order_of, project, scope_of};
use super::obstacles::cannot_maintain;
use crate::graph::Node;
use crate::operators::{Ranking, Ties, Windows};
use crate::state::Key;

/// A window function, and the type of its result.
type Call = (WindowFunction, DataType);

impl Builder<'_> {
    /// Rows that fail `filter`, which is applied next, may be left out.
    pub(super) fn window(&mut self, step: &Window, filter: Option<&Expr>) -> Result<Arc<Node>> {
        let (scope, mut rows) = (step.input.schema(), self.lower(&step.input)?);
        let calls = step.window_expr.iter().zip(&step.schema.fields()[rows.width()..]);
        let calls = calls.map(|(expr, result)| match expr.clone().unalias_nested().data {
            Expr::WindowFunction(call) => Ok((*call, result.data_type().clone())),
            other => Err(cannot_maintain(format!("`{other}`"))),
        });
        let calls = calls.collect::<Result<Vec<Call>>>()?;
        let rank = Expr::from(step.schema.qualified_field(rows.width()));
        let most =
            filter.filter(|_| calls.len() == 1).and_then(|filter| upper_bound(filter, &rank));
        let share_rows = |(a, _): &Call, (b, _): &Call| {
            (&a.params.partition_by, &a.params.order_by)
                == (&b.params.partition_by, &b.params.order_by)
        };
        for calls in calls.chunk_by(share_rows) {
            rows = self.windows(rows, calls.to_vec(), scope, most)?;
        }
        Ok(rows)
    }

    /// Appends the results of `calls`, which share their partitions and order. Only rows with a
    /// result of at `most` are needed.
    fn windows(
        &mut self,
        rows: Arc<Node>,
        mut calls: Vec<Call>,
        scope: &DFSchema,
        most: Option<i64>,
    ) -> Result<Arc<Node>> {
        let types =
            Vec::from_iter(rows.types().into_iter().chain(calls.iter().map(|it| it.1.clone())));
        let text = listed(calls.iter().map(|(call, _)| Expr::from(call.clone())));
        let (width, first) = (rows.width(), calls[0].0.params.clone());
        let (mut rows, positions) = {
            let keys = first.partition_by.iter().chain(first.order_by.iter().map(|by| &by.expr));
            let operands = calls.iter_mut().flat_map(|(call, _)| operands(call)).map(|it| &*it);
            extend(rows, self.values(keys.chain(operands), scope)?)
        };
        let (partition, rest) = positions.split_at(first.partition_by.len());
        let (key, order) = (Key::new(partition.to_vec()), order_of(&first.order_by, rest.to_vec()));
        if let (Some(most), Some(ties)) = (most, ties_of(&calls[0].0)) {
            let ranking = Ranking { order: order.clone(), ties, ranks: 0..most };
            rows = self.top(rows, key.clone(), ranking, &format!("Rows up to {most} of {text}"));
            if most <= 1 {
                let (kept, one) = (
                    (0..width).map(|at| Value::column(&rows, at)),
                    self.value(&lit(1_u64), scope)?,
                );
                return Ok(project(rows.clone(), kept.chain([one]).collect()));
            }
        }
        // The functions read the columns that the rows are sorted by, whose floats are normalised.
        let (own_scope, mut functions) = (scope_of(&rows)?, Vec::new());
        let mut columns = rest[first.order_by.len()..].iter();
        for (mut call, _) in calls {
            call.params.partition_by.clear();
            call.params.order_by.iter_mut().zip(rest).for_each(|(by, &at)| by.expr = column_at(at));
            operands(&mut call).zip(&mut columns).for_each(|(it, &at)| *it = column_at(at));
            let (props, planning) =
                (self.session.execution_props(), PhysicalPlanningContext::default());
            functions.push(
                create_window_expr(&call.into(), &own_scope, props, &planning)
                    .map_err(from_datafusion)?,
            );
        }
        Ok(self.regroup(
            rows,
            ("partitions", key),
            Windows { order, functions },
            types,
            format!("Window {text}"),
        ))
    }
}

/// The filter of `call`, and its arguments other than constants.
fn operands(call: &mut WindowFunction) -> impl Iterator<Item = &mut Expr> {
    let arguments = call.params.args.iter_mut().filter(|it| it.as_literal().is_none());
    arguments.chain(call.params.filter.as_deref_mut())
}

fn ties_of(call: &WindowFunction) -> Option<Ties> {
    match call.fun.name() {
        "row_number" => Some(Ties::Broken),
        "rank" => Some(Ties::Shared),
        "dense_rank" => Some(Ties::SharedWithoutGaps),
        _ => None,
    }
}

/// A number that `rank` does not exceed where `filter` holds.
fn upper_bound(filter: &Expr, rank: &Expr) -> Option<i64> {
    let bounds = split_conjunction(filter).into_iter().filter_map(|term| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
        let bound =
            right.as_literal().filter(|it| **left == *rank && it.data_type().is_integer())?;
        let ScalarValue::Int64(Some(bound)) = bound.cast_to(&DataType::Int64).ok()? else {
            return None;
        };
        match op {
            Operator::Eq | Operator::LtEq => Some(bound),
            Operator::Lt => bound.checked_sub(1),
            _ => None,
        }
    });
    bounds.min()
}

/// Rewrites `DISTINCT ON` as a filter on `row_number`. DataFusion would choose each column's value
/// apart, so that a tie could mix two rows.
pub(super) fn without_distinct_on(plan: LogicalPlan) -> DataFusionResult<LogicalPlan> {
    const NUMBER: &str = "DISTINCT ON row";
    let rewritten = plan.transform_up_with_subqueries(|step| {
        let LogicalPlan::Distinct(Distinct::On(step)) = step else {
            return Ok(Transformed::no(step));
        };
        let DistinctOn { on_expr, select_expr, sort_expr, input, schema } = step;
        let (keys, order) = (on_expr.len(), sort_expr.unwrap_or_default());
        let number = row_number().partition_by(on_expr).order_by(order.clone()).build()?;
        let firsts = LogicalPlanBuilder::from(input).window([number.alias(NUMBER)])?;
        let firsts = firsts.filter(ident(NUMBER).eq(lit(1_u64)))?;
        // A LIMIT takes the first rows in the order of the keys.
        let firsts =
            if order.is_empty() { firsts } else { firsts.sort(order.into_iter().take(keys))? };
        let columns = select_expr.into_iter().zip(schema.iter());
        let columns = columns.map(|(value, (table, field))| {
            value.unalias().alias_qualified(table.cloned(), field.name())
        });
        firsts.project(columns)?.build().map(Transformed::yes)
    });
    Ok(rewritten?.data)
}
