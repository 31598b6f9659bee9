//! Subqueries in a statement that changes rows.
//!
//! DataFusion runs each before the change. One that uses the row is run for all distinct values of
//! the columns that it uses, its *key*, and a row then looks its answer up by that key.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, is_not_null, take};
use datafusion::arrow::datatypes::DataType as ArrowType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Expr as Theirs, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery,
    lit, try_cast,
};
use futures::TryStreamExt;
use prodelta::connector::{KeyIndex, convert};
use prodelta::{DataType, Error, Expr, Field, Result, RowExpr};
use prodelta_sql::{from_datafusion, normalised};

use super::computed::as_planned;
use super::{Lowering, Scope, Side, is_wider_integer};

/// Up to this many keys prune as a list, and more as a range.
const MAX_LISTED_KEYS: usize = 1000;
/// About what the index takes for a key.
const INDEX_BYTES: usize = 48;

fn subquery_of(expr: &Theirs) -> Option<&Subquery> {
    match expr {
        Theirs::ScalarSubquery(subquery) => Some(subquery),
        Theirs::Exists(test) => Some(&test.subquery),
        Theirs::InSubquery(test) => Some(&test.subquery),
        Theirs::SetComparison(test) => Some(&test.subquery),
        _ => None,
    }
}

pub(super) fn has_subquery(expr: &Theirs) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}

/// The outermost subqueries of `expr`, each with whether it only counts where it is true.
fn find(expr: &Theirs, is_condition: bool, found: &mut Vec<(Theirs, bool)>) {
    if subquery_of(expr).is_some() {
        let is_test = !matches!(expr, Theirs::ScalarSubquery(_));
        return found.push((expr.clone(), is_condition && is_test));
    }
    let is_connective =
        matches!(expr, Theirs::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }));
    let _never_fails = expr.apply_children(|child| {
        find(child, is_condition && is_connective, found);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The columns of the row that `expr` uses, within its subqueries too.
fn key_of(expr: &Theirs, scope: &Scope<'_>) -> DataFusionResult<BTreeSet<Column>> {
    let mut key = BTreeSet::from_iter(expr.column_refs().into_iter().cloned());
    expr.apply(|part| {
        let Some(inner) = subquery_of(part) else { return Ok(TreeNodeRecursion::Continue) };
        inner.subquery.apply_with_subqueries(|step| {
            key.extend(step.all_out_ref_exprs().into_iter().filter_map(|outer| match outer {
                Theirs::OuterReferenceColumn(_, column) => Some(column),
                _ => None,
            }));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    key.retain(|column| scope.schema.has_column(column));
    Ok(key)
}

impl Lowering<'_, '_> {
    /// Runs the subqueries of `expr`, and puts constants or new columns of `scope` in their place.
    pub(super) async fn without_subqueries(
        &mut self,
        mut expr: Theirs,
        is_condition: bool,
        scope: &mut Scope<'_>,
    ) -> Result<Theirs> {
        let mut found = Vec::new();
        find(&expr, is_condition, &mut found);
        for (subquery, only_true) in found {
            let mut answer = Some(self.answered(&subquery, only_true, scope).await?);
            let replaced = expr.transform_down(|part| match answer.take_if(|_| part == subquery) {
                Some(answer) => Ok(Transformed::new(answer, true, TreeNodeRecursion::Stop)),
                None => Ok(Transformed::no(part)),
            });
            expr = replaced.map_err(from_datafusion)?.data;
        }
        Ok(expr)
    }

    async fn answered(
        &mut self,
        subquery: &Theirs,
        only_true: bool,
        scope: &mut Scope<'_>,
    ) -> Result<Theirs> {
        let key = Vec::from_iter(key_of(subquery, scope).map_err(from_datafusion)?);
        let side = scope.side_of(&Vec::from_iter(&key)).ok_or_else(|| {
            Error::unsupported("a subquery cannot use columns of both the table and the source")
                .with_hint("Compute it in the source.")
        })?;
        let members = only_true.then(|| plan_members(subquery, &key, scope)).flatten();
        let plan = members.unwrap_or_else(|| self.plan_answers(subquery, only_true, &key, side));
        let plan = plan.map_err(from_datafusion)?;
        let (mut columns, memory) = self.collect(&plan).await?;
        let values = columns.remove(key.len());
        // `EXISTS` is never null, so it has no answer only where it is false.
        let is_false_if_missing = only_true || matches!(subquery, Theirs::Exists(_));
        if key.is_empty() {
            let missing = ScalarValue::Boolean(is_false_if_missing.then_some(false));
            let value = (!values.is_empty()).then(|| ScalarValue::try_from_array(&values, 0));
            return Ok(lit(value.transpose().map_err(from_datafusion)?.unwrap_or(missing)));
        }
        let data_type = values.data_type().clone();
        let result = Field::new("subquery", DataType::from_arrow(&data_type)?);
        let pruning = key.iter().zip(&columns).filter_map(|(column, keys)| pruning(column, keys));
        let pruning = pruning.filter_map(|predicate| side.translate(&predicate)).reduce(Expr::and);
        let lookup = Lookup {
            inputs: key.iter().map(|column| side.column(&column.name)).collect(),
            key_types: columns.iter().map(|keys| keys.data_type().clone()).collect(),
            index: KeyIndex::new(columns.iter().map(normalised).collect::<Result<_>>()?)?,
            values: convert(&values, &result)?,
            data_type: result.data_type,
            is_false_if_missing,
            pruning: pruning.filter(|_| only_true),
            _memory: memory,
        };
        scope.add(Expr::computed(lookup), data_type)
    }

    /// A plan of the `key` and the answer for it. A test has no row where it is null.
    fn plan_answers(
        &self,
        subquery: &Theirs,
        only_true: bool,
        key: &[Column],
        side: &Side,
    ) -> DataFusionResult<LogicalPlan> {
        let key = || key.iter().cloned().map(Theirs::from);
        let rows = match key().len() {
            0 => LogicalPlanBuilder::empty(true),
            _ => LogicalPlanBuilder::from(side.plan.clone())
                .filter(conjunction(self.guards.clone()).unwrap_or(lit(true)))?
                .aggregate(key(), Vec::<Theirs>::new())?,
        };
        let answers = |rows: LogicalPlanBuilder, answer: Theirs| {
            rows.project(key().chain([answer.alias("subquery result")]))
        };
        if let Theirs::ScalarSubquery(_) = subquery {
            return answers(rows, subquery.clone())?.build();
        }
        // A filter gets the nulls of `IN` right, which DataFusion's select list does not.
        let trues = answers(rows.clone().filter(subquery.clone())?, lit(true))?;
        if only_true || matches!(subquery, Theirs::Exists(_)) {
            return trues.build();
        }
        trues.union(answers(rows.filter(!subquery.clone())?, lit(false))?.build()?)?.build()
    }

    /// The columns of `plan`, and the memory that they and an index of them take.
    async fn collect(&mut self, plan: &LogicalPlan) -> Result<(Vec<ArrayRef>, MemoryReservation)> {
        let pool = &self.planner.state.runtime_env().memory_pool;
        let memory = MemoryConsumer::new("subquery").register(pool);
        let (mut rows, mut batches) = (self.run(plan).await?, Vec::<RecordBatch>::new());
        while let Some(batch) = rows.try_next().await? {
            let sizes = batch.columns().iter().map(|it| it.to_data().get_slice_memory_size());
            let bytes = 2 * sizes.sum::<Result<usize, _>>()? + INDEX_BYTES * batch.num_rows();
            memory.try_grow(bytes).map_err(|_| {
                Error::invalid("the answers of a subquery do not fit in the memory limit")
                    .with_hint(
                        "Write the statement as a MERGE, which spills to disk, or raise the limit.",
                    )
            })?;
            batches.push(batch);
        }
        Ok((concat_batches(&rows.schema(), &batches)?.columns().to_vec(), memory))
    }
}

/// For `column IN (query)`, whose query does not use the row, a plan of the keys for which it is
/// true. They are the query's own values, so the table need not be read.
fn plan_members(
    subquery: &Theirs,
    key: &[Column],
    scope: &Scope<'_>,
) -> Option<DataFusionResult<LogicalPlan>> {
    let Theirs::InSubquery(InSubquery { expr, subquery, negated: false }) = subquery else {
        return None;
    };
    let column = match &**expr {
        Theirs::Cast(wider) if is_wider_integer(&wider.expr, wider.field.data_type(), scope) => {
            &wider.expr
        }
        other => other,
    };
    let is_correlated = !key_of(&Theirs::ScalarSubquery(subquery.clone()), scope).ok()?.is_empty();
    if is_correlated || key != std::slice::from_ref(column.try_as_col()?) {
        return None;
    }
    let values = Theirs::from(subquery.subquery.schema().columns().into_iter().next()?);
    let types =
        [expr.get_type(&scope.schema).ok()?, values.get_type(subquery.subquery.schema()).ok()?];
    // A value beyond the column's type equals none of its values.
    let member = try_cast(values, column.get_type(&scope.schema).ok()?);
    (types[0] == types[1]).then(|| {
        LogicalPlanBuilder::from(subquery.subquery.clone())
            .filter(member.clone().is_not_null())?
            .project([member.alias("key"), lit(true)])?
            .distinct()?
            .build()
    })
}

/// A predicate that holds where `column` is one of `keys`, unless one of those is null.
fn pruning(column: &Column, keys: &ArrayRef) -> Option<Theirs> {
    let values = (0..keys.len()).map(|at| ScalarValue::try_from_array(keys, at).ok());
    let column = Theirs::from(column.clone());
    // Floats have no order to which NaN keeps.
    if keys.logical_null_count() > 0 || keys.data_type().is_floating() {
        None
    } else if keys.len() <= MAX_LISTED_KEYS {
        Some(column.in_list(values.map(|value| value.map(lit)).collect::<Option<_>>()?, false))
    } else {
        let mut values = values.flatten();
        let first = values.next()?;
        let (low, high) = values.fold((first.clone(), first), |(low, high), value| match value {
            _ if value < low => (value, high),
            _ if value > high => (low, value),
            _ => (low, high),
        });
        Some(column.clone().gt_eq(lit(low)).and(column.lt_eq(lit(high))))
    }
}

/// A subquery's answer for each key.
struct Lookup {
    inputs: Vec<Expr>,
    key_types: Vec<ArrowType>,
    index: KeyIndex,
    values: ArrayRef,
    data_type: DataType,
    /// Otherwise a key without an answer gives null.
    is_false_if_missing: bool,
    pruning: Option<Expr>,
    _memory: MemoryReservation,
}

impl RowExpr for Lookup {
    fn inputs(&self) -> Vec<Expr> {
        self.inputs.clone()
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn evaluate(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let keys = inputs.iter().zip(&self.key_types);
        let keys = keys.map(|(keys, planned)| normalised(&as_planned(keys, planned)?));
        let mut found = vec![None; rows];
        for (row, answers) in self.index.equal_rows(&keys.collect::<Result<Vec<_>>>()?)? {
            found[row as usize] = answers.first().copied();
        }
        let found = UInt32Array::from(found);
        Ok(match self.is_false_if_missing {
            true => Arc::new(is_not_null(&found)?),
            false => take(&self.values, &found, None)?,
        })
    }

    fn pruning_predicate(&self) -> Option<Expr> {
        self.pruning.clone()
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(subquery)")
    }
}
