//! Lowering `GROUP BY`.
//!
//! Counts, sums, averages and variances share one operator, and every other function has its own.
//! Each of these operators gives one row for every group, and their outputs are joined on the key.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Aggregate, Expr, JoinType};
use prodelta_core::Result;

use super::builder::{Builder, Value, listed, node, project, select, shared};
use super::calls::{AggregateKind, Call};
use super::join::Condition;
use super::obstacles::cannot_maintain;
use crate::graph::{Node, schema_of};
use crate::operators::{Collect, Order, Ranking, Sides, Sums};
use crate::state::Key;

impl Builder<'_> {
    pub(super) fn aggregate(&mut self, step: &Aggregate) -> Result<Arc<Node>> {
        if let [Expr::GroupingSet(sets)] = &step.group_expr[..] {
            return self.grouping_sets(step, sets);
        }
        let (keys, input) =
            (self.values(&step.group_expr, step.input.schema())?, self.lower(&step.input)?);
        self.grouped(input, keys, step)
    }

    /// A node with `keys` and the aggregates of `step`.
    pub(super) fn grouped(
        &mut self,
        input: Arc<Node>,
        keys: Vec<Value>,
        step: &Aggregate,
    ) -> Result<Arc<Node>> {
        let calls = (0..step.aggr_expr.len()).map(|position| self.call(step, position, &keys));
        let calls = calls.collect::<Result<Vec<_>>>()?.into_iter();
        let (totals, others): (Vec<_>, Vec<_>) = calls
            .partition(|call| matches!(call.kind, AggregateKind::Total(_)) && !call.is_distinct);
        // Without `GROUP BY`, an empty input still gives one row. Only `Sums` produces that row.
        let has_totals = !totals.is_empty() || others.is_empty() || keys.is_empty();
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
        let (key, types) = (
            Key::new(0..width),
            input.types().into_iter().take(width).chain([call.result.clone()]),
        );
        Ok(match call.kind {
            AggregateKind::Total(_) => {
                let values = self.distinct(input);
                self.totals(values, keys, &[call])?
            }
            AggregateKind::Extreme { is_highest } => {
                let options = SortOptions { descending: is_highest, nulls_first: false };
                self.top(input, key, Ranking::new(Order(vec![(width, options)]), 0..1), &label)
            }
            AggregateKind::First(order) => {
                let first = self.top(input, key, Ranking::new(order, 0..1), &label);
                select(first, (0..width).chain([width + 1]))
            }
            AggregateKind::Collected(into, order) => {
                let collect = Collect { order, is_distinct: call.is_distinct, into };
                self.regroup(input, ("values", key), collect, types, label)
            }
            AggregateKind::Other(function) => {
                self.regroup(input, ("values", key), *function, types, label)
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
}

fn label(calls: &str, keys: &[Value]) -> String {
    match keys {
        [] => format!("Aggregate {calls}"),
        _ => format!("Aggregate {calls} by {}", listed(keys.iter().map(|key| &key.text))),
    }
}
