//! How each aggregate function is maintained, and the columns that it needs for that.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Aggregate, Case, Expr, lit};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use prodelta_core::Result;
use prodelta_sql::from_datafusion;

use super::builder::{Builder, Value, order_of};
use super::obstacles::cannot_maintain;
use crate::graph::schema_of;
use crate::operators::{Accumulate, Collection, Measure, Order};

/// One aggregate function of the query.
pub(super) struct Call {
    /// The function's position among the aggregate's results.
    pub(super) position: usize,
    pub(super) kind: AggregateKind,
    pub(super) is_distinct: bool,
    /// The columns that its operator takes after the key.
    pub(super) arguments: Vec<Value>,
    pub(super) result: DataType,
    pub(super) text: String,
}

/// The first two take one value. The others take a boolean that says whether the row counts, the
/// values, and the sort keys.
pub(super) enum AggregateKind {
    Total(Measure),
    Extreme { is_highest: bool },
    First(Order),
    Collected(Collection, Order),
    Other(Box<Accumulate>),
}

impl Builder<'_> {
    pub(super) fn call(&self, step: &Aggregate, position: usize, keys: &[Value]) -> Result<Call> {
        let (expr, scope) =
            (step.aggr_expr[position].clone().unalias_nested().data, step.input.schema());
        let text = expr.human_display().to_string();
        let Expr::AggregateFunction(function) = &expr else {
            return Err(cannot_maintain(format!("`{text}`")));
        };
        let (kind, arguments) = match own_kind(function, keys.len()) {
            Some(kind) => {
                let arguments = arguments(function, &kind)?;
                (kind, self.values(&arguments, scope)?)
            }
            None => self.accumulated(function, keys, scope)?,
        };
        let first_result = step.schema.fields().len() - step.aggr_expr.len();
        let result = step.schema.field(first_result + position).data_type().clone();
        Ok(Call { position, kind, is_distinct: function.params.distinct, arguments, result, text })
    }

    /// A function that is left to DataFusion's accumulator.
    fn accumulated(
        &self,
        call: &AggregateFunction,
        keys: &[Value],
        scope: &DFSchema,
    ) -> Result<(AggregateKind, Vec<Value>)> {
        let params = &call.params;
        let mut columns = vec![self.value(&passes(call), scope)?];
        let mut operand = |expr: &Expr| -> Result<Arc<dyn PhysicalExpr>> {
            if expr.as_literal().is_some() {
                return Ok(self.value(expr, scope)?.expr);
            }
            let at = keys.len() + columns.len();
            columns.push(self.value(&filtered(call, expr), scope)?);
            Ok(Arc::new(Column::new(&format!("c{at}"), at)))
        };
        let args = params.args.iter().map(&mut operand).collect::<Result<_>>()?;
        let (mut order, mut sorts) = (Order::default(), Vec::new());
        for by in &params.order_by {
            let options = SortOptions { descending: !by.asc, nulls_first: by.nulls_first };
            let sort = PhysicalSortExpr::new(operand(&by.expr)?, options);
            order.0.extend(sort.expr.downcast_ref::<Column>().map(|it| (it.index(), options)));
            sorts.push(sort);
        }
        let function = AggregateExprBuilder::new(call.func.clone(), args)
            .schema(schema_of(keys.iter().chain(&columns).map(|it| it.data_type.clone())))
            .alias(call.func.name())
            .order_by(sorts)
            .with_distinct(params.distinct)
            .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls))
            .build()
            .map_err(from_datafusion)?;
        // Without `GROUP BY`, no rows give one row, in which this function's value is null.
        let of_no_rows = function.create_accumulator().and_then(|mut it| it.evaluate());
        if !of_no_rows.map_err(from_datafusion)?.is_null() && keys.is_empty() {
            return Err(cannot_maintain(format!("`{}` without GROUP BY", call.func.name())));
        }
        Ok((AggregateKind::Other(Box::new(Accumulate { order, function })), columns))
    }
}

/// The kind of a function that has an operator of ours. `width` is that of the group key.
fn own_kind(call: &AggregateFunction, width: usize) -> Option<AggregateKind> {
    let order = order_of(&call.params.order_by, width + 2..);
    let variance =
        |is_sample, is_root| AggregateKind::Total(Measure::Variance { is_sample, is_root });
    Some(match (call.func.name(), call.params.args.as_slice()) {
        ("count", [] | [_]) => AggregateKind::Total(Measure::Count),
        ("sum", [_]) => AggregateKind::Total(Measure::Sum),
        ("avg", [_]) => AggregateKind::Total(Measure::Average),
        ("var", [_]) => variance(true, false),
        ("var_pop", [_]) => variance(false, false),
        ("stddev", [_]) => variance(true, true),
        ("stddev_pop", [_]) => variance(false, true),
        ("min" | "bool_and", [_]) => AggregateKind::Extreme { is_highest: false },
        ("max" | "bool_or", [_]) => AggregateKind::Extreme { is_highest: true },
        (name @ ("first_value" | "last_value"), [_]) => {
            let counting_first = (width, SortOptions { descending: true, nulls_first: false });
            let order = order
                .0
                .into_iter()
                .map(|(at, it)| (at, if name == "last_value" { !it } else { it }));
            AggregateKind::First(Order([counting_first].into_iter().chain(order).collect()))
        }
        ("array_agg", [_]) => AggregateKind::Collected(Collection::List, order),
        ("string_agg", [_, Expr::Literal(separator, _)]) => {
            let separator = separator.try_as_str().flatten().unwrap_or_default().to_owned();
            AggregateKind::Collected(Collection::Text { separator }, order)
        }
        _ => return None,
    })
}

fn arguments(call: &AggregateFunction, kind: &AggregateKind) -> Result<Vec<Expr>> {
    let params = &call.params;
    let value =
        filtered(call, params.args.first().unwrap_or(&lit(ScalarValue::Boolean(Some(true)))));
    let keeps_nulls = match kind {
        AggregateKind::Total(_) | AggregateKind::Extreme { .. } => return Ok(vec![value]),
        AggregateKind::Collected(Collection::Text { .. }, _) => false,
        _ => params.null_treatment != Some(NullTreatment::IgnoreNulls),
    };
    if params.distinct && params.order_by.iter().any(|by| by.expr != params.args[0]) {
        return Err(cannot_maintain("DISTINCT values in the order of something else"));
    }
    let counts = if keeps_nulls { passes(call) } else { value.clone().is_not_null() };
    let order = params.order_by.iter().map(|by| filtered(call, &by.expr));
    Ok([counts, value].into_iter().chain(order).collect())
}

/// Whether a row passes the `FILTER` of `call`.
fn passes(call: &AggregateFunction) -> Expr {
    call.params.filter.clone().map_or(lit(true), |filter| filter.is_true())
}

/// A row that `FILTER` rejects becomes null and is not dropped, as its group must still exist.
fn filtered(call: &AggregateFunction, value: &Expr) -> Expr {
    match &call.params.filter {
        Some(filter) => {
            Expr::Case(Case::new(None, vec![(filter.clone(), value.clone().into())], None))
        }
        None => value.clone(),
    }
}
