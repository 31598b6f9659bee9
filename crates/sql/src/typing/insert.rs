//! Converting the values of an `INSERT` exactly. DataFusion's casts to the table's types would cut
//! or round them.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use prodelta_core::DataType;

use super::Typing;
use super::binding::{Operand, canonical};
use super::relations::{columns_of, transposed};
use crate::external;
use crate::kernel::Kernel;

impl Typing {
    pub(super) fn insert(&mut self, insert: DmlStatement) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(mut rows) = Arc::unwrap_or_clone(insert.input) else {
            return internal_err!("an INSERT does not end in its table's columns");
        };
        let table = insert.target.schema();
        // For each column of the table, the position of the query's column that fills it.
        let sources = Vec::from_iter(rows.expr.iter().map(|value| {
            let column = value.column_refs().into_iter().next()?;
            rows.input.schema().maybe_index_of_column(column)
        }));
        let query = match Arc::unwrap_or_clone(rows.input) {
            // Each cell goes straight to its column's type, and not through one common to all rows.
            LogicalPlan::Values(values) => {
                let targets =
                    |at| sources.iter().zip(table.fields()).find(|(it, _)| **it == Some(at));
                let columns = self.cells(values)?.into_iter().enumerate();
                let columns = columns.filter_map(|(at, cells)| Some((targets(at)?.1, cells)));
                let columns = columns.map(|(target, cells)| {
                    cells.into_iter().map(|cell| stored(cell, target)).collect::<Result<Vec<_>>>()
                });
                LogicalPlanBuilder::values(transposed(columns.collect::<Result<_>>()?))?.build()?
            }
            other => self.plan(other)?,
        };
        let given = columns_of(&query)?;
        for ((value, source), target) in rows.expr.iter_mut().zip(sources).zip(table.fields()) {
            let Some(source) = source else { continue };
            let mut column = given[source].clone();
            // Look through the projection for a constant: a string constant may stand for a number
            // or a date, but a column of strings may not.
            if let LogicalPlan::Projection(selected) = &query
                && let constant @ Expr::Literal(..) = selected.expr[source].clone().unalias()
            {
                column.expr = constant;
            }
            *value = stored(column, target)?.alias(target.name());
        }
        let input = LogicalPlan::Projection(Projection::try_new(rows.expr, Arc::new(query))?);
        Ok(LogicalPlan::Dml(DmlStatement { input: Arc::new(input), ..insert }))
    }
}

/// `value` in the type of `column`. It fails where it would be cut or rounded.
pub(super) fn stored(value: Operand, column: &Field) -> Result<Expr> {
    let (name, to) = (column.name(), column.data_type());
    if value.data_type == *to {
        return Ok(value.expr);
    }
    if canonical(to).as_ref() != Some(to) {
        return Ok(value.cast_to(to));
    }
    let in_column =
        |error: prodelta_core::Error| error.prefixed(format!("column `{name}`")).with_column(name);
    match value.converted("store", |value| value.assign_exactly(to).map_err(in_column)) {
        Some(assigned) if assigned.is_ok() || !to.is_nested() => return assigned,
        _ => {}
    }
    // Fall back on the writer's conversion, which also takes types that Spark lacks, and a struct
    // with fields left out.
    let field = prodelta_core::Field::new(name, DataType::from_arrow(to).map_err(external)?);
    let compute = Arc::new(move |values: Vec<_>, _| prodelta_write::convert(&values[0], &field));
    let (name, data_type) = (format!("store<{name}>"), to.clone());
    Ok(Kernel { name, identity: 0, data_type, may_fail: true, compute }.call(vec![value.expr]))
}
