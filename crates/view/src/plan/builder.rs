//! Helpers that build the nodes of a graph.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::PhysicalExpr;
use prodelta_core::Result;
use prodelta_snapshot::Snapshot;
use prodelta_sql::{from_datafusion, guarded_terms};

use crate::graph::{Node, Operator, schema_of};
use crate::operators::{Bucket, Order, Project, Top};
use crate::state::{ArrangementLayout, Key};

pub(super) struct Builder<'a> {
    session: &'a SessionState,
    pub(super) sources: &'a BTreeMap<String, Snapshot>,
    layouts: Vec<ArrangementLayout>,
}

/// An expression that can be evaluated on the rows of a node.
#[derive(Clone)]
pub(super) struct Value {
    pub(super) expr: Arc<dyn PhysicalExpr>,
    pub(super) data_type: DataType,
    /// The expression as SQL, for labels.
    pub(super) text: String,
}

impl Value {
    /// A column of `node`.
    pub(super) fn column(node: &Node, at: usize) -> Self {
        let field = node.schema.field(at);
        let (expr, data_type) =
            (Arc::new(Column::new(field.name(), at)), field.data_type().clone());
        Self { expr, data_type, text: format!("#{}", at + 1) }
    }

    pub(super) fn as_column(&self) -> Option<usize> {
        self.expr.downcast_ref::<Column>().map(Column::index)
    }
}

impl<'a> Builder<'a> {
    pub(super) fn new(session: &'a SessionState, sources: &'a BTreeMap<String, Snapshot>) -> Self {
        Self { session, sources, layouts: Vec::new() }
    }

    pub(super) fn into_layouts(self) -> Vec<ArrangementLayout> {
        self.layouts
    }

    /// Compiles `expr` for rows that have the columns of `scope`.
    pub(super) fn value(&self, expr: &Expr, scope: &DFSchema) -> Result<Value> {
        self.guarded(expr, scope, false)
    }

    /// Like [`Self::value`], for a [`Filter`](crate::operators::Filter).
    pub(super) fn condition(&self, expr: &Expr, scope: &DFSchema) -> Result<Value> {
        self.guarded(expr, scope, true)
    }

    fn guarded(&self, expr: &Expr, scope: &DFSchema, is_filter: bool) -> Result<Value> {
        let guarded = guarded_terms(expr.clone(), is_filter).map_err(from_datafusion)?;
        let bound = self.session.create_physical_expr(guarded, scope).map_err(from_datafusion)?;
        let data_type = expr.get_type(scope).map_err(from_datafusion)?;
        Ok(Value { expr: bound, data_type, text: expr.clone().unalias_nested().data.to_string() })
    }

    pub(super) fn values<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        scope: &DFSchema,
    ) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.value(expr, scope)).collect()
    }

    pub(super) fn layout(
        &mut self,
        holds: &'static str,
        schema: &SchemaRef,
        key: Key,
    ) -> ArrangementLayout {
        let layout =
            ArrangementLayout { number: self.layouts.len(), holds, schema: schema.clone(), key };
        self.layouts.push(layout.clone());
        layout
    }

    /// A node that groups by the first `width` columns, and keeps the rows whose rank in `order`
    /// lies in `ranks`. `goal` is its label.
    ///
    /// It works in two levels: each group is spread over hash buckets, and only the leaders (first
    /// rows) of each bucket go on to compete. So no step has a large group in memory at once, and
    /// replacing a deleted leader reads only its bucket.
    pub(super) fn top(
        &mut self,
        input: Arc<Node>,
        width: usize,
        order: Order,
        ranks: Range<i64>,
        goal: &str,
    ) -> Arc<Node> {
        let (columns, schema) =
            (input.width(), schema_of(input.types().into_iter().chain([DataType::Int64])));
        let label = format!("Spread over {} buckets", Bucket::COUNT);
        let spread = node(label, &schema, Bucket(schema.clone()), [input]);
        let mut level = |label, input: Arc<Node>, key: Key, ranks| {
            let all = self.layout("candidates", &input.schema, key.clone());
            let leaders = self.layout("leaders", &input.schema, key);
            node(
                label,
                &input.schema.clone(),
                Top { all, leaders, order: order.clone(), ranks },
                [input],
            )
        };
        let key = Key::new((0..width).chain([columns]));
        let leaders = level("Leaders of each bucket".to_owned(), spread, key, 0..ranks.end);
        level(goal.to_owned(), select(leaders, 0..columns), Key::new(0..width), ranks)
    }
}

pub(super) fn node(
    label: String,
    schema: &SchemaRef,
    operator: impl Operator + 'static,
    inputs: impl IntoIterator<Item = Arc<Node>>,
) -> Arc<Node> {
    let (schema, inputs) = (schema.clone(), inputs.into_iter().collect());
    Arc::new(Node { label, schema, operator: Arc::new(operator), inputs })
}

pub(super) fn project(input: Arc<Node>, values: Vec<Value>) -> Arc<Node> {
    let schema = schema_of(values.iter().map(|value| value.data_type.clone()));
    let keeps_all = values.iter().enumerate().all(|(at, value)| value.as_column() == Some(at));
    if keeps_all && schema == input.schema {
        return input;
    }
    let label = format!("Project {}", listed(values.iter().map(|value| &value.text)));
    let columns = values.into_iter().map(|value| value.expr).collect();
    node(label, &schema, Project { columns, schema: schema.clone() }, [input])
}

pub(super) fn select(input: Arc<Node>, columns: impl IntoIterator<Item = usize>) -> Arc<Node> {
    let values = columns.into_iter().map(|at| Value::column(&input, at)).collect();
    project(input, values)
}

/// Appends to `input` those of `values` that are not among its columns yet. Also returns the column
/// position of each value.
pub(super) fn extend(input: Arc<Node>, values: Vec<Value>) -> (Arc<Node>, Vec<usize>) {
    let mut columns = Vec::from_iter((0..input.width()).map(|at| Value::column(&input, at)));
    let positions = values.into_iter().map(|value| {
        let own = value.as_column().filter(|&at| columns[at].data_type == value.data_type);
        own.unwrap_or_else(|| {
            columns.push(value);
            columns.len() - 1
        })
    });
    let positions = positions.collect();
    (project(input, columns), positions)
}

/// The order of `sorts`, whose values are in the columns `positions`.
pub(super) fn order_of(sorts: &[SortExpr], positions: impl IntoIterator<Item = usize>) -> Order {
    let options =
        sorts.iter().map(|by| SortOptions { descending: !by.asc, nulls_first: by.nulls_first });
    Order(positions.into_iter().zip(options).collect())
}

pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
