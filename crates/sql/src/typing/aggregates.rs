//! Sums that fail rather than wrap around, and averages that are rounded rather than cut off.
//!
//! Each is computed in a wider type, and a projection after it converts the result back.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunctionParams};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, Filter, LogicalPlan, Projection, cast};

use super::binding::{Operand, normalized};
use super::relations::{columns_of, with_columns};
use super::{Typing, map_named};

impl Typing {
    /// Gives Spark's result types and overflow checks to `step`, an aggregate or window whose
    /// expressions are typed.
    pub(super) fn aggregated(&self, step: LogicalPlan) -> Result<LogicalPlan> {
        let (scope, wanted) = (merge_schema(&step.inputs()), step.schema().clone());
        let calls = match &step {
            LogicalPlan::Aggregate(aggregate) => &aggregate.aggr_expr[..],
            LogicalPlan::Window(window) => &window.window_expr[..],
            _ => &[],
        };
        // Which output columns may have a newly computed NaN: not the keys, which come first, nor
        // `min` and `max`.
        let keys = std::iter::repeat_n(false, wanted.fields().len() - calls.len());
        let computes =
            Vec::from_iter(keys.chain(calls.iter().map(|call| !self.is_view && !picks(call))));
        let mut widen = |expr: Expr| Ok(expr.transform_up(|part| self.widened(part, &scope))?.data);
        let step = match self.is_view {
            true => step,
            false => map_named(step, &mut |expr| {
                Ok(expr.transform_up(|part| with_zeros_alike(part, &scope))?.data)
            })?,
        };
        let step = map_named(step, &mut widen)?;
        let columns = columns_of(&step)?.into_iter().zip(wanted.fields()).zip(computes);
        let columns = columns.map(|((column, wanted), computes)| match wanted.data_type() {
            float if float.is_floating() && computes => normalized(column, false),
            other => Ok(column.cast_to(other)),
        });
        with_columns(Arc::new(step), columns.collect::<Result<_>>()?).map(Arc::unwrap_or_clone)
    }

    fn widened(&self, mut call: Expr, scope: &DFSchema) -> Result<Transformed<Expr>> {
        let checks_itself = self.is_view && matches!(call, Expr::AggregateFunction(_));
        let (name, args) = match &mut call {
            Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
            Expr::WindowFunction(call) => (call.fun.name(), &mut call.params.args),
            _ => return Ok(Transformed::no(call)),
        };
        let [value] = args.as_mut_slice() else { return Ok(Transformed::no(call)) };
        let wider = match (name, value.get_type(scope)?) {
            ("sum", _) if checks_itself => return Ok(Transformed::no(call)),
            ("sum", DataType::Int64) => DataType::Decimal128(19, 0),
            // A sum has ten more digits than its values, as far as its type has room.
            ("sum", DataType::Decimal128(digits @ 29.., scale)) => {
                DataType::Decimal256(digits, scale)
            }
            // An average has four more places than its values. A fifth decides the rounding.
            ("avg", DataType::Decimal128(digits, scale @ ..34)) => {
                DataType::Decimal128((digits + 1).min(38), scale + 1)
            }
            _ => return Ok(Transformed::no(call)),
        };
        *value = cast(std::mem::take(value), wider);
        Ok(Transformed::yes(call))
    }
}

/// Turns -0.0 into 0.0 in a window's keys and among `DISTINCT` values, where DataFusion would tell
/// them apart.
fn with_zeros_alike(mut call: Expr, scope: &DFSchema) -> Result<Transformed<Expr>> {
    let compared = match &mut call {
        Expr::AggregateFunction(AggregateFunction { params, .. }) if params.distinct => {
            let order = params.order_by.iter_mut().map(|key| &mut key.expr);
            Vec::from_iter(params.args.iter_mut().chain(order))
        }
        Expr::WindowFunction(call) => {
            let WindowFunctionParams { args, distinct, partition_by, order_by, .. } =
                &mut call.params;
            let keys = partition_by.iter_mut().chain(order_by.iter_mut().map(|key| &mut key.expr));
            Vec::from_iter(keys.chain(args.iter_mut().filter(|_| *distinct)))
        }
        _ => return Ok(Transformed::no(call)),
    };
    for value in compared {
        *value = normalized(Operand::new(value.clone(), scope)?, true)?;
    }
    Ok(Transformed::yes(call))
}

/// Moves a `HAVING` below the projection that [`Typing::aggregated`] may have added. In a
/// correlated subquery, DataFusion accepts it only directly above its aggregate.
pub(super) fn beside_its_aggregate(step: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Filter(having) = &step else { return Ok(step) };
    let LogicalPlan::Projection(results) = &*having.input else { return Ok(step) };
    let predicate = having.predicate.clone().transform_up(|part| {
        let at = part.try_as_col().and_then(|column| results.schema.maybe_index_of_column(column));
        Ok(Transformed::yes(at.map_or(part, |at| results.expr[at].clone().unalias())))
    });
    let having = LogicalPlan::Filter(Filter::try_new(predicate?.data, results.input.clone())?);
    Projection::try_new(results.expr.clone(), Arc::new(having)).map(LogicalPlan::Projection)
}

/// Whether `call` returns one of its input values unchanged, as `min` and `max` do.
fn picks(call: &Expr) -> bool {
    match call {
        Expr::Alias(alias) => picks(&alias.expr),
        Expr::AggregateFunction(call) => matches!(call.func.name(), "min" | "max"),
        _ => false,
    }
}
