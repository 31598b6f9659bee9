//! Lowering `GROUP BY`.
//!
//! Counts, sums and averages share one operator, and every other function has its own. Each of
//! these operators gives one row for every group, and their outputs are joined on the group key.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Aggregate, Case, Expr, JoinType, lit};
use prodelta_core::Result;

use super::builder::{Builder, Value, listed, node, order_of, project, select};
use super::join::{Condition, shared};
use super::refusals::cannot_maintain;
use crate::graph::{Node, schema_of};
use crate::operators::{Collect, Collection, Measure, Order, Sides, Sums};
use crate::state::Key;

/// One aggregate function of the query.
struct Call {
    /// The function's position among the aggregate's results.
    position: usize,
    kind: AggregateKind,
    is_distinct: bool,
    /// The columns that its operator takes after the key.
    arguments: Vec<Value>,
    result: DataType,
    text: String,
}

enum AggregateKind {
    Total(Measure),
    Extreme { is_highest: bool },
    Collected(Collection, Order),
}

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, step: &Aggregate) -> Result<Arc<Node>> {
        let keys = self.values(&step.group_expr, step.input.schema())?;
        let calls = (0..step.aggr_expr.len()).map(|position| self.call(step, position));
        let calls = calls.collect::<Result<Vec<_>>>()?.into_iter();
        let (totals, others): (Vec<_>, Vec<_>) = calls
            .partition(|call| matches!(call.kind, AggregateKind::Total(_)) && !call.is_distinct);
        // Without `GROUP BY`, an empty input still gives one row. Only `Sums` produces that row.
        let has_totals = !totals.is_empty() || others.is_empty() || keys.is_empty();
        let input = self.lower(&step.input)?;
        let input = if usize::from(has_totals) + others.len() > 1 { shared(input) } else { input };

        let positions = Vec::from_iter(totals.iter().chain(&others).map(|call| call.position));
        let rows_for = |calls: &[Call]| {
            let arguments = calls.iter().flat_map(|call| &call.arguments);
            project(input.clone(), keys.iter().chain(arguments).cloned().collect())
        };
        let mut result =
            has_totals.then(|| self.totals(rows_for(&totals), &keys, &totals)).transpose()?;
        for call in others {
            let branch = self.branch(rows_for(std::slice::from_ref(&call)), &keys, call)?;
            result = Some(match result {
                Some(earlier) => self.beside(earlier, branch, keys.len()),
                None => branch,
            });
        }
        let mut columns = Vec::from_iter(0..positions.len());
        columns.sort_by_key(|&column| positions[column]);
        let columns = (0..keys.len()).chain(columns.into_iter().map(|column| keys.len() + column));
        Ok(select(result.unwrap_or(input), columns))
    }

    /// A node that gives each row of `input` once.
    pub(super) fn distinct(&mut self, input: Arc<Node>) -> Arc<Node> {
        let (schema, key) = (input.schema.clone(), Key::new(0..input.width()));
        let counted = schema_of(input.types().into_iter().chain([DataType::Int64]));
        let totals = self.layout("counted rows", &counted, key);
        let sums = Sums { totals, measures: Vec::new(), is_global: false, schema: schema.clone() };
        node("Distinct".to_owned(), &schema, sums, [input])
    }

    fn totals(&mut self, input: Arc<Node>, keys: &[Value], calls: &[Call]) -> Result<Arc<Node>> {
        if calls.is_empty() && !keys.is_empty() {
            return Ok(self.distinct(input));
        }
        let key_types = || keys.iter().map(|key| key.data_type.clone());
        let (mut measures, mut kept) = (Vec::new(), Vec::from_iter(key_types()));
        kept.push(DataType::Int64);
        for Call { kind, arguments, text, .. } in calls {
            let (&AggregateKind::Total(measure), of) = (kind, &arguments[0].data_type) else {
                continue;
            };
            let refusal = || cannot_maintain(format!("`{text}` of type {of}"));
            kept.extend(measure.total_types(of).ok_or_else(refusal)?);
            measures.push(measure);
        }
        let schema = schema_of(key_types().chain(calls.iter().map(|call| call.result.clone())));
        let totals = self.layout("totals", &schema_of(kept), Key::new(0..keys.len()));
        let label = label(&listed(calls.iter().map(|call| &call.text)), keys);
        let sums = Sums { totals, measures, is_global: keys.is_empty(), schema: schema.clone() };
        Ok(node(label, &schema, sums, [input]))
    }

    fn branch(&mut self, input: Arc<Node>, keys: &[Value], call: Call) -> Result<Arc<Node>> {
        let (width, label) = (keys.len(), label(&call.text, keys));
        Ok(match call.kind {
            AggregateKind::Total(_) => {
                let values = self.distinct(input);
                self.totals(values, keys, &[call])?
            }
            AggregateKind::Extreme { is_highest } => {
                let options = SortOptions { descending: is_highest, nulls_first: false };
                self.top(input, width, Order(vec![(width, options)]), 0..1, &label)
            }
            AggregateKind::Collected(into, order) => {
                let schema = schema_of(input.types().into_iter().take(width).chain([call.result]));
                let rows = self.layout("values", &input.schema, Key::new(0..width));
                let (is_distinct, output) = (call.is_distinct, schema.clone());
                node(
                    label,
                    &schema,
                    Collect { rows, order, is_distinct, into, schema: output },
                    [input],
                )
            }
        })
    }

    /// Appends the last column of `right` to `left`, joining them on their first `width` columns.
    fn beside(&mut self, left: Arc<Node>, right: Arc<Node>, width: usize) -> Arc<Node> {
        let key = |side: &Node| (0..width).map(|at| Value::column(side, at)).collect();
        let keys = Sides { left: key(&left), right: key(&right) };
        let kind = if width == 0 { JoinType::Left } else { JoinType::Inner };
        let columns = (0..left.width()).chain([left.width() + width]);
        let on = Condition { kind, keys, nulls_match: true, filter: None };
        select(self.joined([left, right], on), columns)
    }

    fn call(&self, step: &Aggregate, position: usize) -> Result<Call> {
        let (expr, scope) =
            (step.aggr_expr[position].clone().unalias_nested().data, step.input.schema());
        let text = expr.human_display().to_string();
        let Expr::AggregateFunction(function) = &expr else {
            return Err(cannot_maintain(format!("`{text}`")));
        };
        let (width, params) = (step.group_expr.len(), &function.params);
        let order = || order_of(&params.order_by, width + 2..);
        let kind = match (function.func.name(), params.args.as_slice()) {
            ("count", [] | [_]) => AggregateKind::Total(Measure::Count),
            ("sum", [_]) => AggregateKind::Total(Measure::Sum),
            ("avg", [_]) => AggregateKind::Total(Measure::Average),
            ("min" | "bool_and", [_]) => AggregateKind::Extreme { is_highest: false },
            ("max" | "bool_or", [_]) => AggregateKind::Extreme { is_highest: true },
            ("array_agg", [_]) => AggregateKind::Collected(Collection::List, order()),
            ("string_agg", [_, Expr::Literal(separator, _)]) => {
                let separator = separator.try_as_str().flatten().unwrap_or_default().to_owned();
                AggregateKind::Collected(Collection::Text { separator }, order())
            }
            _ => {
                return Err(cannot_maintain(format!("the aggregate `{text}`")).with_hint(
                    "It maintains count, sum, avg, min, max, bool_and, bool_or, array_agg and \
                     string_agg, each of one value.",
                ));
            }
        };
        let arguments = self.arguments(function, &kind, scope)?;
        let result = step.schema.field(width + position).data_type().clone();
        Ok(Call { position, kind, is_distinct: params.distinct, arguments, result, text })
    }

    fn arguments(
        &self,
        call: &AggregateFunction,
        kind: &AggregateKind,
        scope: &DFSchema,
    ) -> Result<Vec<Value>> {
        let params = &call.params;
        // A row that `FILTER` rejects becomes null and is not dropped, as its group must still
        // exist.
        let filtered = |value: &Expr| match &params.filter {
            Some(filter) => {
                Expr::Case(Case::new(None, vec![(filter.clone(), value.clone().into())], None))
            }
            None => value.clone(),
        };
        let value = filtered(params.args.first().unwrap_or(&lit(ScalarValue::Boolean(Some(true)))));
        let AggregateKind::Collected(into, _) = kind else { return self.values([&value], scope) };
        let keeps_nulls = matches!(into, Collection::List)
            && params.null_treatment != Some(NullTreatment::IgnoreNulls);
        let counts = match &params.filter {
            _ if !keeps_nulls => value.clone().is_not_null(),
            Some(filter) => filter.clone().is_true(),
            None => lit(true),
        };
        if params.distinct && params.order_by.iter().any(|by| by.expr != params.args[0]) {
            return Err(cannot_maintain("DISTINCT values in the order of something else"));
        }
        let order = params.order_by.iter().map(|by| filtered(&by.expr));
        self.values(&Vec::from_iter([counts, value].into_iter().chain(order)), scope)
    }
}

fn label(calls: &str, keys: &[Value]) -> String {
    match keys {
        [] => format!("Aggregate {calls}"),
        _ => format!("Aggregate {calls} by {}", listed(keys.iter().map(|key| &key.text))),
    }
}
