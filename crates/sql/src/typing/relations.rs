//! Where the columns of several relations meet: `VALUES`, `UNION`, join keys and `IN (SELECT …)`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Metadata};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, Expr, Join, LogicalPlan, LogicalPlanBuilder, Projection, RecursiveQuery, Sort,
    Subquery, Union, Values, lit,
};
use prodelta_expr::{Padding, common_type};

use super::binding::{Lowering, Operand, canonical, normalized};
use super::insert::stored;
use super::operators::{compare_wrongly, mix_floats_and_decimals};
use super::{Template, Typing};
use crate::Dialect;

impl Typing {
    /// `values` in the type that they have in common, or as they are if Spark knows of none.
    pub(super) fn unified(&self, values: Vec<Operand>) -> Vec<Expr> {
        let differ = values.iter().any(|value| value.data_type != values[0].data_type);
        let applies = self.dialect == Dialect::Spark || mix_floats_and_decimals(&values);
        let mut types = values.iter().map(|value| canonical(&value.data_type));
        let common = types.try_fold(DataType::Null, |common, next| common_type(&common, &next?));
        match common.filter(|_| differ && applies) {
            Some(common) => values.into_iter().map(|value| value.cast_to(&common)).collect(),
            None => values.into_iter().map(|value| value.expr).collect(),
        }
    }

    /// The sides of `left = right`, each converted as that comparison would.
    fn comparable(&self, sides: [Operand; 2]) -> Result<[Expr; 2]> {
        let applies = self.dialect == Dialect::Spark || compare_wrongly(&sides);
        // Hide any constant, or binding might swap the sides or fold the comparison away.
        let unknown =
            sides.clone().map(|side| Operand { expr: Expr::Column("side".into()), ..side });
        let template = Template::new("equal", "_0 = _1");
        if let Some(bound) = template.bind(&unknown).ok().filter(|_| applies)
            && let (_, [left, right]) = bound.step()
        {
            let mut lowering = Lowering::new(&template, &sides);
            return Ok([lowering.lower(left)?, lowering.lower(right)?]);
        }
        Ok(sides.map(|side| side.expr))
    }

    /// The typed cells of `values`, column by column, without the casts that the planner added.
    pub(super) fn cells(&mut self, values: Values) -> Result<Vec<Vec<Operand>>> {
        let (mut columns, scope) =
            (vec![Vec::new(); values.schema.fields().len()], DFSchema::empty());
        for (column, cell) in values.values.into_iter().flat_map(|row| row.into_iter().enumerate())
        {
            let written = match cell {
                Expr::Cast(added) => *added.expr,
                Expr::Literal(value, _) if value.is_null() => lit(ScalarValue::Null),
                other => other,
            };
            columns[column].push(Operand::new(self.expr(written, &scope)?, &scope)?);
        }
        Ok(columns)
    }

    pub(super) fn values(&mut self, values: Values) -> Result<LogicalPlan> {
        let columns = self.cells(values)?.into_iter().map(|cells| self.unified(cells));
        LogicalPlanBuilder::values(transposed(columns.collect()))?.build()
    }

    pub(super) fn union(&self, union: Union) -> Result<LogicalPlan> {
        let inputs = union.inputs.iter().map(|input| columns_of(input));
        let columns = transposed(inputs.collect::<Result<_>>()?);
        let same_padding =
            |parts: &Vec<Operand>| parts.iter().all(|it| it.padding == parts[0].padding);
        let keeps_padding = Vec::from_iter(columns.iter().map(same_padding));
        let converted = transposed(columns.into_iter().map(|parts| self.unified(parts)).collect());
        let inputs = union.inputs.into_iter().zip(converted);
        let inputs = inputs.map(|(input, columns)| with_columns(input, columns));
        let Union { inputs, schema } =
            Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?)?;
        let fields = schema.iter().zip(keeps_padding).map(|((table, field), keeps_padding)| {
            let is_mislabelled = !keeps_padding && Padding::of_marked(field).is_some();
            let plain = || Arc::new(Field::clone(field).with_metadata(Metadata::new()));
            (table.cloned(), if is_mislabelled { plain() } else { field.clone() })
        });
        let schema = DFSchema::new_with_metadata(fields.collect(), schema.metadata().clone())?;
        Ok(LogicalPlan::Union(Union { inputs, schema: Arc::new(schema) }))
    }

    /// Converts the join keys of `USING`, `INTERSECT` and `EXCEPT`. Those after `ON` are typed as
    /// ordinary comparisons.
    pub(super) fn join_keys(&self, mut join: Join) -> Result<LogicalPlan> {
        for (left, right) in &mut join.on {
            [*left, *right] = self.comparable([
                Operand::new(left.clone(), join.left.schema())?,
                Operand::new(right.clone(), join.right.schema())?,
            ])?;
        }
        Ok(LogicalPlan::Join(join))
    }

    /// Types a subquery and the `value`, perhaps a tuple, that is compared with its rows.
    pub(super) fn against_subquery(
        &mut self,
        mut value: Expr,
        inner: Subquery,
        scope: &DFSchema,
    ) -> Result<(Expr, Subquery)> {
        let mut inner = self.subquery_in(inner, scope)?;
        let columns = columns_of(&inner.subquery)?;
        let parts = match &mut value {
            Expr::ScalarFunction(tuple) if columns.len() > 1 => &mut tuple.args[..],
            single => std::slice::from_mut(single),
        };
        let mut converted = Vec::from_iter(columns.iter().map(|column| column.expr.clone()));
        for ((part, column), converted) in parts.iter_mut().zip(columns).zip(&mut converted) {
            [*part, *converted] = self.comparable([Operand::new(part.clone(), scope)?, column])?;
        }
        if converted.iter().any(|column| column.try_as_col().is_none()) {
            let projection = Projection::try_new(converted, inner.subquery)?;
            inner.subquery = Arc::new(LogicalPlan::Projection(projection));
        }
        Ok((value, inner))
    }

    /// Types a recursive query. Both terms are converted to the types that its references to itself
    /// were planned with.
    pub(super) fn recursive(&mut self, query: RecursiveQuery) -> Result<LogicalPlan> {
        let mut term = |term: Arc<LogicalPlan>| {
            let term = self.plan(Arc::unwrap_or_clone(term))?;
            let columns = columns_of(&term)?.into_iter().zip(query.schema.fields());
            let columns = columns.map(|(column, planned)| stored(column, planned));
            with_columns(Arc::new(term), columns.collect::<Result<_>>()?)
        };
        let (first, next) = (term(query.static_term)?, term(query.recursive_term)?);
        RecursiveQuery::try_new(query.name, first, next, query.is_distinct)
            .map(LogicalPlan::RecursiveQuery)
    }
}

/// Makes -0.0 and 0.0 tie in every sort key but the last. DataFusion sorts -0.0 first, where Spark
/// lets the next key decide.
pub(super) fn sort_zeros_alike(mut sort: Sort) -> Result<LogicalPlan> {
    if let Some((_, earlier)) = sort.expr.split_last_mut() {
        for key in earlier {
            let value = Operand::new(key.expr.clone(), sort.input.schema())?;
            if value.data_type.is_floating() {
                key.expr = normalized(value, true)?;
            }
        }
    }
    Ok(LogicalPlan::Sort(sort))
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Result<Vec<Operand>> {
    let columns = plan.schema().columns().into_iter();
    columns.map(|column| Operand::new(Expr::Column(column), plan.schema())).collect()
}

/// `input` with `columns` in place of its own, under their names.
pub(super) fn with_columns(
    input: Arc<LogicalPlan>,
    columns: Vec<Expr>,
) -> Result<Arc<LogicalPlan>> {
    if columns.iter().all(|column| column.try_as_col().is_some()) {
        return Ok(input);
    }
    let columns = columns.into_iter().zip(input.schema().iter());
    // DataFusion drops this column of a `ROLLUP` when it resolves `grouping()`.
    let columns = columns.filter(|(_, (_, field))| field.name() != Aggregate::INTERNAL_GROUPING_ID);
    let columns = columns.map(|(column, (table, field))| match column {
        Expr::Column(_) => column,
        computed => computed.alias_qualified(table.cloned(), field.name()),
    });
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns.collect(), input)?)))
}

pub(super) fn transposed<T>(rows: Vec<Vec<T>>) -> Vec<Vec<T>> {
    let mut columns = Vec::from_iter(rows.iter().take(1).flatten().map(|_| Vec::new()));
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(column, item)| column.push(item));
    }
    columns
}
