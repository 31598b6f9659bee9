//! Helpers that build the nodes of a graph.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, SortExpr, ident};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::PhysicalExpr;
use prodelta_core::Result;
use prodelta_snapshot::Snapshot;
use prodelta_sql::{from_datafusion, guarded_terms};

use crate::graph::{Node, Operator, schema_of};
use crate::operators::{Bucket, GroupFunction, Order, Project, Ranking, Regroup, Shared, Top};
use crate::state::{ArrangementLayout, Key};

pub(super) struct Builder<'a> {
    pub(super) session: &'a SessionState,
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

    /// A node that groups by `key`, and keeps the rows that `ranking` chooses. `goal` is its label.
    ///
    /// It works in two levels: each group is spread over hash buckets, and only the leaders (first
    /// rows) of each bucket go on to compete. So no step has a large group in memory at once, and
    /// replacing a deleted leader reads only its bucket.
    pub(super) fn top(
        &mut self,
        input: Arc<Node>,
        key: Key,
        ranking: Ranking,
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
                Top { all, leaders, ranking: Ranking { ranks, ..ranking.clone() } },
                [input],
            )
        };
        let bucket = Key::new(key.columns.iter().copied().chain([columns]));
        let leaders =
            level("Leaders of each bucket".to_owned(), spread, bucket, 0..ranking.ranks.end);
        level(goal.to_owned(), select(leaders, 0..columns), key, ranking.ranks.clone())
    }

    /// A node that computes `function` for each group of `key`, and gives columns of `types`.
    pub(super) fn regroup(
        &mut self,
        input: Arc<Node>,
        (holds, key): (&'static str, Key),
        function: impl GroupFunction + 'static,
        types: impl IntoIterator<Item = DataType>,
        label: String,
    ) -> Arc<Node> {
        let (rows, schema) = (self.layout(holds, &input.schema, key), schema_of(types));
        node(
            label,
            &schema.clone(),
            Regroup { rows, function: Box::new(function), schema },
            [input],
        )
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

/// A node that several others may read.
pub(super) fn shared(input: Arc<Node>) -> Arc<Node> {
    node("Shared".to_owned(), &input.schema.clone(), Shared::default(), [input])
}

/// The columns of `node`, for expressions of [`column_at`].
pub(super) fn scope_of(node: &Node) -> Result<DFSchema> {
    DFSchema::try_from(node.schema.clone()).map_err(from_datafusion)
}

pub(super) fn column_at(position: usize) -> Expr {
    ident(format!("c{position}"))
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
