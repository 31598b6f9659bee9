//! The conditions and values of `UPDATE`, `DELETE` and `MERGE`, as the library's expressions.
//!
//! Each is planned as a query, so it means what it means there. What the library can prune or join
//! by becomes its own operators. DataFusion computes the rest, as a `RowExpr`.

mod computed;
mod subqueries;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr as Theirs, ExprSchemable, LogicalPlan, Operator, cast,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use prodelta::{Error, Expr, Literal, Result, Snapshot, col, lit};
use prodelta_sql::{from_datafusion, guarded_terms};

use self::computed::Computed;
use self::subqueries::has_subquery;
use crate::planner::Planner;
use prodelta_sql::filters::{constant, translate_with};

/// A relation whose columns an expression may use.
#[derive(Debug, Clone)]
pub(crate) struct Side {
    /// As it stands in a `FROM` clause, with its alias.
    pub(crate) sql: String,
    /// What the library calls it. An operation on one table has no alias.
    pub(crate) alias: Option<&'static str>,
    pub(crate) plan: LogicalPlan,
}

pub(crate) struct Lowering<'a, 'b> {
    planner: &'a mut Planner<'b>,
    /// The statement's `WITH` clause, which may be empty.
    with: &'a str,
    target: Snapshot,
    /// Whether a query that has been started reads the target.
    reads_target: bool,
    /// What the statement's `WHERE` asks without a subquery. No subquery need answer for other rows.
    guards: Vec<Theirs>,
}

/// What the columns of one expression stand for.
struct Scope<'a> {
    sides: &'a [Side],
    schema: DFSchemaRef,
    /// The columns that stand in for subqueries.
    lookups: HashMap<Column, Expr>,
}

impl<'a, 'b> Lowering<'a, 'b> {
    pub(crate) fn new(planner: &'a mut Planner<'b>, with: &'a str, target: Snapshot) -> Self {
        Self { planner, with, target, reads_target: false, guards: Vec::new() }
    }

    pub(crate) async fn side(&mut self, sql: &str, alias: Option<&'static str>) -> Result<Side> {
        let (_, plan) = self.selected("1", sql).await?;
        Ok(Side { sql: sql.to_owned(), alias, plan })
    }

    /// Starts `plan`, and notes whether it reads the target.
    pub(crate) async fn run(&mut self, plan: &LogicalPlan) -> Result<prodelta::RowStream> {
        let (rows, reads_target) = self.planner.run(plan, &self.target).await?;
        self.reads_target |= reads_target;
        Ok(rows)
    }

    /// The rows of the target that the queries started so far depend on, as a predicate if any.
    pub(crate) fn rows_read(&self) -> impl Iterator<Item = Expr> + use<> {
        self.reads_target.then(|| lit(true)).into_iter()
    }

    /// The statement's `WHERE`. It must be lowered before the values.
    pub(crate) async fn filter(&mut self, sql: &str, sides: &[Side]) -> Result<Expr> {
        let (expr, _) = self.planned(sql, sides).await?;
        self.guards = split_conjunction_owned(expr);
        self.guards.retain(|term| !has_subquery(term));
        self.condition(sql, sides).await
    }

    pub(crate) async fn condition(&mut self, sql: &str, sides: &[Side]) -> Result<Expr> {
        let (expr, mut scope) = self.planned(sql, sides).await?;
        if expr.is_volatile() {
            return Err(Error::unsupported(format!("the condition `{sql}` is not deterministic"))
                .with_hint("A condition may be tested more than once for a row."));
        }
        let expr = self.without_subqueries(expr, true, &mut scope).await?;
        Ok(self.test(expr, sql, &scope)?.described_as(sql))
    }

    pub(crate) async fn value(&mut self, sql: &str, sides: &[Side]) -> Result<Expr> {
        let (expr, mut scope) = self.planned(sql, sides).await?;
        let expr = self.without_subqueries(expr, false, &mut scope).await?;
        self.operand(self.simplified(expr, &scope)?, sql, &scope)
    }

    async fn planned<'s>(&mut self, sql: &str, sides: &'s [Side]) -> Result<(Theirs, Scope<'s>)> {
        let from = Vec::from_iter(sides.iter().map(|side| side.sql.as_str())).join(", ");
        let (expr, input) = self.selected(sql, &from).await?;
        Ok((expr, Scope { sides, schema: input.schema().clone(), lookups: HashMap::new() }))
    }

    /// The expression and the input of `SELECT sql FROM from`.
    async fn selected(&mut self, sql: &str, from: &str) -> Result<(Theirs, LogicalPlan)> {
        let query = format!("{} SELECT ({sql}) AS value FROM {from}", self.with);
        match self.planner.query(&query).await? {
            LogicalPlan::Projection(mut one) if is_relation(&one.input) => {
                Ok((one.expr.remove(0).unalias_nested().data, Arc::unwrap_or_clone(one.input)))
            }
            _ => Err(Error::invalid(format!("`{sql}` does not give one value for each row"))
                .with_hint("Put an aggregate or a window function in a subquery.")),
        }
    }

    /// Lowers a condition. `AND` and `OR` keep their order, so that a term can guard the next.
    fn test(&self, expr: Theirs, sql: &str, scope: &Scope<'_>) -> Result<Expr> {
        if let Theirs::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = expr
        {
            let terms = split_binary_owned(expr, op).into_iter();
            let terms =
                terms.map(|term| self.test(term, sql, scope)).collect::<Result<Vec<_>>>()?;
            let join = if op == Operator::And { Expr::and } else { Expr::or };
            return Ok(terms.into_iter().reduce(join).unwrap_or(lit(true)));
        }
        let expr = self.simplified(expr, scope)?;
        if let Some(translated) =
            scope.side_of(&expr.column_refs()).and_then(|it| it.translate(&expr))
        {
            return Ok(translated);
        }
        match expr {
            // A merge joins by these.
            Theirs::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                right,
            }) if left.any_column_refs() && right.any_column_refs() => {
                let compare = if op == Operator::Eq { Expr::eq } else { Expr::null_safe_eq };
                Ok(compare(self.operand(*left, sql, scope)?, self.operand(*right, sql, scope)?))
            }
            other => self.operand(other, sql, scope),
        }
    }

    fn operand(&self, expr: Theirs, sql: &str, scope: &Scope<'_>) -> Result<Expr> {
        let data_type = expr.get_type(&scope.schema).map_err(from_datafusion)?;
        let expr = match expr {
            Theirs::Column(column) if data_type != DataType::UInt64 => return scope.input(&column),
            Theirs::Literal(value, _) if value.is_null() => return Ok(lit(Literal::null())),
            _ if let Some(value) = constant(&expr) => return Ok(value),
            // The library widens both sides of a comparison, and can then prune by the column.
            Theirs::Cast(widened) if is_wider_integer(&widened.expr, &data_type, scope) => {
                return self.operand(*widened.expr, sql, scope);
            }
            // DataFusion's counts are unsigned, which Delta has only as decimals.
            _ if data_type == DataType::UInt64 => cast(expr, DataType::Int64),
            _ => expr,
        };
        let mut columns = Vec::from_iter(expr.column_refs().into_iter().cloned());
        if columns.is_empty() && expr.is_volatile() {
            // Without an input, one value would serve all rows.
            columns.extend(scope.schema.columns().into_iter().next());
        }
        columns.sort();
        let inputs = columns.iter().map(|column| scope.input(column)).collect::<Result<_>>()?;
        let plan = || {
            let fields = columns.iter().map(|column| {
                let (table, field) = scope.schema.qualified_field_from_column(column)?;
                Ok((table.cloned(), field.clone()))
            });
            let schema = DFSchema::new_with_metadata(
                fields.collect::<datafusion::error::Result<_>>()?,
                HashMap::new(),
            )?;
            let expr =
                self.planner.state.create_physical_expr(guarded_terms(expr, false)?, &schema)?;
            Ok((expr, schema.inner().clone()))
        };
        let (expr, schema) = plan().map_err(from_datafusion)?;
        Computed::new(sql, expr, schema, inputs).map(Expr::computed)
    }

    /// Adds the implicit casts, and computes the constants and the time.
    fn simplified(&self, expr: Theirs, scope: &Scope<'_>) -> Result<Theirs> {
        let state = &self.planner.state;
        let context = SimplifyContext::builder()
            .with_schema(scope.schema.clone())
            .with_config_options(state.config_options().clone())
            .with_query_execution_start_time(state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        let coerced = simplifier.coerce(expr, &scope.schema);
        coerced.and_then(|expr| simplifier.simplify(expr)).map_err(from_datafusion)
    }
}

/// Whether `plan` is a `FROM` clause and no more. Every side has a name.
fn is_relation(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::TableScan(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Join(_))
}

fn is_wider_integer(value: &Theirs, to: &DataType, scope: &Scope<'_>) -> bool {
    value.get_type(&scope.schema).is_ok_and(|from| {
        from.is_signed_integer()
            && to.is_signed_integer()
            && from.primitive_width() < to.primitive_width()
    })
}

impl Side {
    fn column(&self, name: &str) -> Expr {
        self.alias.map_or(col(name), |alias| col(alias).field(name))
    }

    fn translate(&self, predicate: &Theirs) -> Option<Expr> {
        translate_with(predicate, self.plan.schema().as_arrow(), &|name| self.column(name))
    }
}

impl<'a> Scope<'a> {
    /// The first side that has all of `columns`.
    fn side_of<'c>(
        &self,
        columns: impl IntoIterator<Item = &'c &'c Column> + Copy,
    ) -> Option<&'a Side> {
        let has_all =
            |side: &&Side| columns.into_iter().all(|it| side.plan.schema().has_column(it));
        self.sides.iter().find(has_all)
    }

    fn input(&self, column: &Column) -> Result<Expr> {
        let own = || self.side_of(&[column]).map(|side| side.column(&column.name));
        let found = self.lookups.get(column).cloned().or_else(own);
        found.ok_or_else(|| Error::internal(format!("no side has the column {column}")))
    }

    /// Adds a column whose values `lookup` gives.
    fn add(&mut self, lookup: Expr, data_type: DataType) -> Result<Theirs> {
        let column = Column::new(Some("subquery results"), self.lookups.len().to_string());
        let field = (column.relation.clone(), Arc::new(Field::new(&column.name, data_type, true)));
        let added = DFSchema::new_with_metadata(vec![field], HashMap::new());
        self.schema = added.and_then(|it| self.schema.join(&it)).map_err(from_datafusion)?.into();
        self.lookups.insert(column.clone(), lookup);
        Ok(column.into())
    }
}
