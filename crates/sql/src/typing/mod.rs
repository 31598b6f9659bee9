//! Giving a plan Spark's meaning, step by step from its leaves.
//!
//! `prodelta-expr` binds each operator to the types of its operands, and makes every conversion
//! explicit, so that DataFusion has none left to choose. Comparisons, `IN` and `CASE` are turned
//! back into DataFusion's own expressions, so that it still hashes joins and pushes filters down.
//! The rest become *kernels*: functions that call `prodelta-expr`'s evaluator. An expression that
//! Spark has no meaning for, such as `date - date`, is left to DataFusion.

mod aggregates;
mod binding;
mod insert;
mod operators;
mod relations;
mod scalar_subquery;
mod template;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, LogicalPlan, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan, Subquery,
    WriteOp,
};

pub(super) use self::template::{Template, shared_function};
use super::{Dialect, with_room};

pub(super) struct Typing {
    dialect: Dialect,
    /// Whether the plan is for a view. Its operators check sums for overflow and normalize floats,
    /// so the plan need not.
    is_view: bool,
    /// The columns that a subquery may refer to, the nearest last.
    outer: Vec<DFSchemaRef>,
    materialized: HashMap<MaterializedCteId, DFSchemaRef>,
}

impl Typing {
    pub(super) fn new(dialect: Dialect, is_view: bool) -> Self {
        Self { dialect, is_view, outer: Vec::new(), materialized: HashMap::new() }
    }

    /// Types `plan` and all below it. Every column keeps its name.
    pub(super) fn plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        with_room(|| match plan {
            LogicalPlan::Dml(insert) if matches!(insert.op, WriteOp::Insert(_)) => {
                self.insert(insert)
            }
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::RecursiveQuery(query) => self.recursive(query),
            LogicalPlan::Subquery(inner) => self.subquery(inner).map(LogicalPlan::Subquery),
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)) => {
                let schema = self.materialized.get(&scan.id).unwrap_or(&scan.schema).clone();
                let scan = MaterializedCteScan { schema, ..scan };
                Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)))
            }
            LogicalPlan::Filter(having) if matches!(*having.input, LogicalPlan::Aggregate(_)) => {
                let step = self.inputs(LogicalPlan::Filter(having))?;
                aggregates::beside_its_aggregate(self.step(step)?)
            }
            other => self.inputs(other).and_then(|step| self.step(step)),
        })
    }

    fn inputs(&mut self, step: LogicalPlan) -> Result<LogicalPlan> {
        let (depth, is_join) = (self.outer.len(), matches!(step, LogicalPlan::Join(_)));
        let mut defined = match &step {
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(cte)) => Some(cte.id),
            _ => None,
        };
        let step = step.map_children(|input| {
            let input = self.plan(input)?;
            // The right side of a lateral join sees the left.
            self.outer.extend(is_join.then(|| input.schema().clone()));
            self.materialized.extend(defined.take().map(|id| (id, input.schema().clone())));
            Ok(Transformed::yes(input))
        });
        self.outer.truncate(depth);
        Ok(step?.data)
    }

    /// Types a step whose inputs are typed.
    fn step(&mut self, step: LogicalPlan) -> Result<LogicalPlan> {
        if matches!(step, LogicalPlan::Limit(_)) {
            return Ok(step);
        }
        let scope = Arc::new(merge_schema(&step.inputs()));
        let step = map_named(step, &mut |expr| self.expr(expr, &scope))?;
        match step {
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Join(join) => self.join_keys(join),
            LogicalPlan::Sort(sort) if !self.is_view => relations::sort_zeros_alike(sort),
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)
                if self.dialect == Dialect::Spark =>
            {
                self.aggregated(step)
            }
            other => Ok(other),
        }
    }

    fn subquery(&mut self, inner: Subquery) -> Result<Subquery> {
        let plan = self.plan(Arc::unwrap_or_clone(inner.subquery))?;
        let outer_ref_columns = plan.all_out_ref_exprs();
        Ok(Subquery { subquery: Arc::new(plan), outer_ref_columns, ..inner })
    }

    /// Types a subquery in an expression over `scope`.
    fn subquery_in(&mut self, inner: Subquery, scope: &DFSchema) -> Result<Subquery> {
        self.outer.push(Arc::new(scope.clone()));
        let typed = self.subquery(inner);
        self.outer.pop();
        typed
    }
}

/// Applies `map` to the expressions of `step`, keeps their output names, and recomputes the schema.
fn map_named(step: LogicalPlan, map: &mut dyn FnMut(Expr) -> Result<Expr>) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&step);
    let mut named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(map(expr)?)))
    };
    let step = step.map_expressions(|expr| match &expr {
        Expr::GroupingSet(_) => expr.map_children(&mut named),
        // DataFusion matches the arguments of `grouping()` with the group keys, so both must be
        // rewritten alike.
        Expr::AggregateFunction(call) if call.func.name() == "grouping" => {
            expr.map_children(&mut named)
        }
        _ => named(expr),
    });
    step?.data.recompute_schema()
}
