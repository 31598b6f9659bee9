//! Lowering a logical plan, step by step. A node has its step's columns, in their order and types.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{
    self, Expr, FetchType, Limit, LogicalPlan, SkipType, TableScan, Values,
};
use datafusion::physical_plan::unnest::ListUnnest;
use prodelta_core::arrays::assemble;
use prodelta_core::{Result, Schema};
use prodelta_expr::Padding;
use prodelta_sql::from_datafusion;

use super::builder::{Builder, Value, extend, listed, node, order_of, project, select};
use super::obstacles::cannot_maintain;
use super::source_table::pruning_filter;
use crate::graph::{Node, schema_of};
use crate::operators::{Constant, Filter, Order, Ranking, SourceScan, Union, Unnest};
use crate::state::Key;

impl Builder<'_> {
    pub(super) fn lower(&mut self, plan: &LogicalPlan) -> Result<Arc<Node>> {
        let lowered = match plan {
            LogicalPlan::TableScan(scan) => self.source(scan)?,
            LogicalPlan::Projection(step) => {
                let values = self.values(&step.expr, step.input.schema())?;
                project(self.lower(&step.input)?, values)
            }
            LogicalPlan::Filter(step) => {
                let input = match &*step.input {
                    LogicalPlan::Window(window) => self.window(window, Some(&step.predicate))?,
                    other => self.lower(other)?,
                };
                self.filter(input, &step.predicate, step.input.schema())?
            }
            LogicalPlan::Window(window) => self.window(window, None)?,
            LogicalPlan::Unnest(unnest) => self.unnest(unnest)?,
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.lower(input));
                union_of(inputs.collect::<Result<_>>()?, plan.schema())
            }
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Limit(limit) => self.limited(&limit.input, ranks_of(limit)?)?,
            LogicalPlan::Sort(sort) => match sort.fetch {
                Some(rows) => self.limited(plan, 0..count(rows))?,
                // A table's rows have no order.
                None => self.lower(&sort.input)?,
            },
            LogicalPlan::SubqueryAlias(alias) => self.lower(&alias.input)?,
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => one_row()?,
            LogicalPlan::EmptyRelation(_) => no_rows(plan.schema()),
            LogicalPlan::Values(values) => self.listed_rows(values)?,
            other => return Err(cannot_maintain(format!("the step `{}`", other.display()))),
        };
        Ok(typed_as(lowered, plan.schema()))
    }

    pub(super) fn filter(
        &self,
        input: Arc<Node>,
        predicate: &Expr,
        scope: &DFSchema,
    ) -> Result<Arc<Node>> {
        let Value { expr, text, .. } = self.condition(predicate, scope)?;
        Ok(node(format!("Filter {text}"), &input.schema.clone(), Filter(expr), [input]))
    }

    fn unnest(&mut self, step: &logical_expr::Unnest) -> Result<Arc<Node>> {
        let lists = step.list_type_columns.iter();
        let lists =
            lists.map(|(at, list)| ListUnnest { index_in_input_schema: *at, depth: list.depth });
        let (lists, structs) = (Vec::from_iter(lists), step.struct_type_columns.clone());
        let names = lists
            .iter()
            .map(|it| format!("#{} to depth {}", it.index_in_input_schema + 1, it.depth));
        let mut label = format!(
            "Unnest {}",
            listed(names.chain(structs.iter().map(|at| format!("#{}", at + 1))))
        );
        label += &format!(" (nulls: {:?})", step.options.null_handling);
        let (schema, options) = (types_of(&step.schema), step.options.clone());
        Ok(node(
            label,
            &schema.clone(),
            Unnest { lists, structs, options, schema },
            [self.lower(&step.input)?],
        ))
    }

    fn source(&self, scan: &TableScan) -> Result<Arc<Node>> {
        let name = scan.table_name.to_string();
        let snapshot = self
            .sources
            .get(&name)
            .ok_or_else(|| cannot_maintain(format!("the table function `{name}`")))?;
        let used = scan.projected_schema.fields().iter().map(|field| {
            Ok(snapshot.schema().fields[snapshot.schema().require(field.name())?].clone())
        });
        let used = Schema::new(used.collect::<Result<Vec<_>>>()?);
        let columns = Vec::from_iter(used.fields.iter().map(|field| field.name.clone()));
        let mut label = format!("Source {name} ({})", listed(&columns));
        // A column that was dropped and added again keeps its name but has other values. Its
        // physical name goes into the label so that the fingerprint changes.
        let (fields, mapping) = (used.all_fields(), snapshot.config().mapping());
        if fields.iter().any(|field| field.physical_name(mapping) != field.name) {
            label +=
                &format!(" stored as {}", listed(fields.iter().map(|f| f.physical_name(mapping))));
        }
        if let Some(padding) = Padding::of_row(&used) {
            label += &format!(" padded as {padding}");
        }
        let schema = schema_of(used.fields.iter().map(|field| field.data_type.to_arrow()));
        let filter = pruning_filter(&scan.filters, &scan.source.schema());
        Ok(node(label, &schema, SourceScan { name, columns, filter, schema: schema.clone() }, []))
    }

    /// The rows of `plan` that have one of `ranks` in its order.
    fn limited(&mut self, plan: &LogicalPlan, ranks: Range<i64>) -> Result<Arc<Node>> {
        let mut goal = match ranks.end {
            i64::MAX => format!("Rows after the first {}", ranks.start),
            end => format!("Rows {} to {end}", ranks.start.saturating_add(1)),
        };
        Ok(match plan {
            LogicalPlan::SubqueryAlias(alias) => self.limited(&alias.input, ranks)?,
            LogicalPlan::Projection(step) => {
                let values = self.values(&step.expr, step.input.schema())?;
                project(self.limited(&step.input, ranks)?, values)
            }
            LogicalPlan::Sort(sort) => {
                let values =
                    self.values(sort.expr.iter().map(|by| &by.expr), sort.input.schema())?;
                let (input, positions) = extend(self.lower(&sort.input)?, values);
                let ranks = ranks.start..ranks.end.min(sort.fetch.map_or(i64::MAX, count));
                goal += &format!(" by {}", listed(&sort.expr));
                let top = self.top(
                    input,
                    Key::new([]),
                    Ranking::new(order_of(&sort.expr, positions), ranks),
                    &goal,
                );
                select(top, 0..plan.schema().fields().len())
            }
            _ => {
                let input = self.lower(plan)?;
                self.top(input, Key::new([]), Ranking::new(Order::default(), ranks), &goal)
            }
        })
    }

    fn listed_rows(&self, values: &Values) -> Result<Arc<Node>> {
        let rows = values.values.iter();
        let rows = rows.map(|row| Ok(project(one_row()?, self.values(row, &DFSchema::empty())?)));
        Ok(union_of(rows.collect::<Result<_>>()?, &values.schema))
    }
}

fn ranks_of(limit: &Limit) -> Result<Range<i64>> {
    let skip = limit.get_skip_type().map_err(from_datafusion)?;
    match (skip, limit.get_fetch_type().map_err(from_datafusion)?) {
        (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
            Ok(count(skip)..fetch.map_or(i64::MAX, |rows| count(skip.saturating_add(rows))))
        }
        _ => Err(cannot_maintain("a LIMIT or OFFSET that is not a number")),
    }
}

fn count(rows: usize) -> i64 {
    rows.try_into().unwrap_or(i64::MAX)
}

/// Casts the columns of `input` to the types of `schema`, where they differ.
fn typed_as(input: Arc<Node>, schema: &DFSchema) -> Arc<Node> {
    let types = schema.fields().iter().map(|field| field.data_type().clone()).enumerate();
    let values = types.map(|(at, data_type)| Value { data_type, ..Value::column(&input, at) });
    let values = values.collect();
    project(input, values)
}

pub(super) fn types_of(columns: &DFSchema) -> SchemaRef {
    schema_of(columns.fields().iter().map(|field| field.data_type().clone()))
}

pub(super) fn union_of(inputs: Vec<Arc<Node>>, schema: &DFSchema) -> Arc<Node> {
    let inputs = inputs.into_iter().map(|input| typed_as(input, schema));
    node("Union all".to_owned(), &types_of(schema), Union, inputs)
}

fn one_row() -> Result<Arc<Node>> {
    let schema = schema_of([]);
    Ok(node("One row".to_owned(), &schema, Constant(assemble(&schema, Vec::new(), 1)?), []))
}

fn no_rows(of: &DFSchema) -> Arc<Node> {
    let schema = types_of(of);
    node("No rows".to_owned(), &schema, Constant(RecordBatch::new_empty(schema.clone())), [])
}
