//! The rules that complete and validate a row: defaults, identity, generated columns and checks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::nullif;
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use prodelta_core::arrays::unnamed_batch;
use prodelta_core::schema::keys;
use prodelta_core::{Context, DataType, Error, Field, Result, Schema};
use prodelta_expr::{BoundExpr, Expr, Scope, padded, schema_with_padding};
use prodelta_log::configuration::TableConfiguration;
use prodelta_zset::{describe_row, equal_rows};

use super::checks::{Check, check_nulls, forbids_nulls};
use super::identity::Identity;
use super::value_limits::ValueLimits;

/// Where a column's value comes from when the input has none.
#[derive(Debug)]
enum ValueSource {
    Null,
    /// One that cannot be evaluated stops only the rows that need it.
    Default(Result<BoundExpr>),
    Identity(Identity),
    Generated(BoundExpr),
}

/// A table's defaults, identity columns, generated columns and checks, bound for one operation.
#[derive(Debug)]
pub struct RowRules {
    schema: Schema,
    arrow_schema: SchemaRef,
    partition_columns: Vec<usize>,
    origins: Vec<ValueSource>,
    checks: Vec<Check>,
    /// For each column.
    limits: Vec<Option<ValueLimits>>,
}

impl RowRules {
    /// Fails, naming the cause, if a constraint or a generated column cannot be evaluated.
    pub fn new(config: &TableConfiguration, context: &Context) -> Result<Self> {
        let schema = config.schema().clone();
        let arrow_schema = Arc::new(schema.to_arrow());
        let scope = Scope::new(&schema_with_padding(&schema)).stored();
        let now_us = context.now_ms().saturating_mul(1000);
        let origins =
            schema.fields.iter().map(|it| origin(it, &scope, now_us).map_err(in_column(it)));
        let rules = Self {
            origins: origins.collect::<Result<_>>()?,
            checks: Check::all_of(config, &scope.with_now(now_us))?,
            limits: schema.fields.iter().map(ValueLimits::of).collect::<Result<_>>()?,
            partition_columns: config.partition_columns().to_vec(),
            schema,
            arrow_schema,
        };
        rules.check_generation_order()?;
        Ok(rules)
    }

    /// Empty rules, for an operation that makes no new rows, such as a delete. It then works even
    /// if the table has expressions that we cannot evaluate.
    pub(crate) fn none(config: &TableConfiguration) -> Self {
        let schema = config.schema().clone();
        Self {
            arrow_schema: Arc::new(schema.to_arrow()),
            origins: schema.fields.iter().map(|_| ValueSource::Null).collect(),
            partition_columns: Vec::new(),
            checks: Vec::new(),
            limits: schema.fields.iter().map(|_| None).collect(),
            schema,
        }
    }

    pub(crate) fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether some row of the right types could break a rule.
    pub(crate) fn can_refuse(&self) -> bool {
        !self.checks.is_empty()
            || self.limits.iter().any(Option::is_some)
            || (0..self.origins.len()).any(|column| self.is_generated(column))
            || self.schema.fields.iter().any(forbids_nulls)
    }

    pub(crate) fn is_generated(&self, column: usize) -> bool {
        matches!(self.origins[column], ValueSource::Generated(_))
    }

    /// The generated columns, and those that they are computed from.
    pub(crate) fn generation_columns(&self) -> Vec<usize> {
        let used = self.origins.iter().enumerate().flat_map(|(column, origin)| match origin {
            ValueSource::Generated(expression) => [vec![column], expression.columns()].concat(),
            _ => Vec::new(),
        });
        used.collect()
    }

    pub(crate) fn is_identity(&self, column: usize) -> bool {
        matches!(self.origins[column], ValueSource::Identity(_))
    }

    /// Fails if an insert may not supply a value for `column`.
    pub(crate) fn check_insertable(&self, column: usize) -> Result<()> {
        match &self.origins[column] {
            ValueSource::Identity(identity) if !identity.allows_explicit => {
                Err(self.numbered(column).with_hint("Leave the column out of the input."))
            }
            _ => Ok(()),
        }
    }

    /// Fails if `column` may not be changed.
    pub(crate) fn check_updatable(&self, column: usize) -> Result<()> {
        if self.is_identity(column) { Err(self.numbered(column)) } else { Ok(()) }
    }

    fn numbered(&self, column: usize) -> Error {
        let name = &self.schema.fields[column].name;
        Error::invalid(format!("column `{name}` is an identity column, which the table sets"))
            .with_column(name)
    }

    /// Builds validated rows from the `given` columns, which must have canonical types. A column
    /// that is `None` gets its default, identity or generated value, or else null.
    pub fn complete(&self, given: Vec<Option<ArrayRef>>, rows: usize) -> Result<RecordBatch> {
        self.complete_from(None, given, rows)
    }

    /// Like [`Self::complete`], for rows that replace the `old` ones. Only the
    /// generated columns of `old` and their inputs are read.
    ///
    /// A generated value is kept if its inputs are unchanged. Spark may have computed it in another
    /// time zone than ours, so recomputing it could move the row to another partition.
    pub fn complete_from(
        &self,
        old: Option<&RecordBatch>,
        given: Vec<Option<ArrayRef>>,
        rows: usize,
    ) -> Result<RecordBatch> {
        let mut columns = given.clone();
        for (column, values) in columns.iter_mut().enumerate() {
            let filled = match (values.take(), &self.origins[column]) {
                (Some(values), _) => values,
                (None, ValueSource::Default(value)) if rows > 0 => {
                    value.as_ref().map_err(Clone::clone)?.evaluate(&unnamed_batch([], rows)?)?
                }
                (None, ValueSource::Identity(identity)) => Arc::new(identity.take(rows)?),
                (None, _) => new_null_array(self.arrow_schema.field(column).data_type(), rows),
            };
            *values = Some(self.as_stored(column, filled)?);
        }
        let mut batch = self.assemble(&columns)?;
        for (column, origin) in self.origins.iter().enumerate() {
            let ValueSource::Generated(expression) = origin else { continue };
            let mut computed = self.as_stored(column, expression.evaluate(&batch)?)?;
            if let Some(old) = old {
                let inputs = |rows: &RecordBatch| rows.project(&expression.columns());
                let same = equal_rows(inputs(old)?.columns(), inputs(&batch)?.columns(), rows)?;
                computed = zip(&same.into(), old.column(column), &computed)?;
            }
            if given[column].is_some() {
                self.check_generated(&batch, column, expression, &computed)?;
            }
            columns[column] = Some(computed);
            batch = self.assemble(&columns)?;
        }
        self.check(&batch)?;
        Ok(batch)
    }

    /// Fails if one of `rows`, which have the table's columns, breaks NOT NULL or a constraint.
    pub fn check(&self, rows: &RecordBatch) -> Result<()> {
        let mut columns = rows.columns().iter().take(self.origins.len()).enumerate();
        columns.try_for_each(|(column, values)| self.check_column(column, values))?;
        self.checks.iter().try_for_each(|check| check.run(rows))
    }

    fn check_column(&self, column: usize, values: &ArrayRef) -> Result<()> {
        let field = &self.schema.fields[column];
        check_nulls(field, values)?;
        self.limits[column].as_ref().map_or(Ok(()), |limits| limits.check(field, values))
    }

    /// Like [`Self::check`], for rows of which only some columns are `given`. A rule on any other
    /// column is not checked.
    pub(crate) fn check_given(&self, given: Vec<Option<ArrayRef>>, rows: usize) -> Result<()> {
        let mut columns = Vec::new();
        for (column, values) in given.into_iter().enumerate() {
            let values = values.map(|values| self.as_stored(column, values)).transpose()?;
            values.iter().try_for_each(|values| self.check_column(column, values))?;
            columns.push(values);
        }
        let is_given = |check: &&Check| check.columns().iter().all(|&at| columns[at].is_some());
        let batch = unnamed_batch(columns.clone(), rows)?;
        self.checks.iter().filter(is_given).try_for_each(|check| check.run(&batch))
    }

    /// Each identity column that has generated values, with its new high-water mark.
    pub(crate) fn high_water_marks(&self) -> impl Iterator<Item = (usize, i64)> {
        self.origins.iter().enumerate().filter_map(|(column, origin)| match origin {
            ValueSource::Identity(identity) => Some((column, identity.high_water_mark()?)),
            _ => None,
        })
    }

    fn assemble(&self, columns: &[Option<ArrayRef>]) -> Result<RecordBatch> {
        let columns = columns.iter().flatten().cloned().collect();
        Ok(RecordBatch::try_new(self.arrow_schema.clone(), columns)?)
    }

    /// `values` as a reader will get them, which is what the checks must see. `char(n)` is padded,
    /// and an empty partition value becomes null, because the log cannot tell the two apart.
    fn as_stored(&self, column: usize, values: ArrayRef) -> Result<ArrayRef> {
        let values = padded(values, &self.schema.fields[column])?;
        let empty: BooleanArray = match self.schema.fields[column].data_type {
            _ if !self.partition_columns.contains(&column) => return Ok(values),
            DataType::String => values.as_string_view().lengths().map(|n| Some(n == 0)).collect(),
            DataType::Binary => values.as_binary_view().lengths().map(|n| Some(n == 0)).collect(),
            _ => return Ok(values),
        };
        Ok(nullif(&values, &empty)?)
    }

    fn check_generated(
        &self,
        rows: &RecordBatch,
        column: usize,
        expression: &BoundExpr,
        computed: &ArrayRef,
    ) -> Result<()> {
        let (given, computed) = ([rows.column(column).clone()], [computed.clone()]);
        let differing = !&equal_rows(&given, &computed, rows.num_rows())?;
        let Some(row) = differing.set_indices().next() else { return Ok(()) };
        let field = &self.schema.fields[column];
        let sql = field.metadata_text(keys::GENERATION_EXPRESSION).unwrap_or_default();
        let values = describe_row(rows, &[vec![column], expression.columns()].concat(), row);
        Err(Error::invalid(format!(
            "column `{}` must equal {sql}, but a row has {values}",
            field.name
        ))
        .with_column(&field.name)
        .with_hint("Leave the column out, and it is computed."))
    }

    fn check_generation_order(&self) -> Result<()> {
        for (field, origin) in self.schema.fields.iter().zip(&self.origins) {
            let ValueSource::Generated(expression) = origin else { continue };
            if expression.columns().into_iter().any(|column| self.is_generated(column)) {
                let message =
                    format!("column `{}` is generated from a generated column", field.name);
                return Err(Error::invalid(message).with_column(&field.name));
            }
        }
        Ok(())
    }
}

/// `rows` times the default of `field`, if it has one.
pub(crate) fn default_values(field: &Field, now_us: i64, rows: usize) -> Result<Option<ArrayRef>> {
    let Some(sql) = field.metadata_text(keys::DEFAULT) else { return Ok(None) };
    bind_default(sql, field, now_us)?.evaluate(&unnamed_batch([], rows)?).map(Some)
}

fn bind_default(sql: &str, field: &Field, now_us: i64) -> Result<BoundExpr> {
    let no_columns = Scope::new(&ArrowSchema::empty()).stored().with_now(now_us);
    Expr::from(sql).bind(&no_columns)?.assign_to(&field.data_type.to_arrow())
}

fn origin(field: &Field, scope: &Scope, now_us: i64) -> Result<ValueSource> {
    if let Some(sql) = field.metadata_text(keys::GENERATION_EXPRESSION) {
        let expression = Expr::from(sql).bind(scope)?.assign_to(&field.data_type.to_arrow());
        return expression.map(ValueSource::Generated);
    }
    if let Some(identity) = Identity::of(field)? {
        return Ok(ValueSource::Identity(identity));
    }
    match field.metadata_text(keys::DEFAULT) {
        Some(sql) => {
            Ok(ValueSource::Default(bind_default(sql, field, now_us).map_err(in_column(field))))
        }
        None => Ok(ValueSource::Null),
    }
}

pub(crate) fn in_column(field: &Field) -> impl Fn(Error) -> Error {
    |error| error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
}
