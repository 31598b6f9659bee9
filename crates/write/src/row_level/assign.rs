//! The new values of a row's columns, in an update or an insert.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray, new_null_array};
use prodelta_core::arrays::struct_child;
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::{BoundExpr, Expr, Scope, parse_column_path};

use crate::rows::{RowRules, convert};

/// Where a column's new value comes from. Indices count the table's columns, then the source's.
#[derive(Debug, Clone)]
enum Value {
    /// The old value or, in an insert, what the table's rules give.
    Unset,
    Sql(BoundExpr),
    /// A column of the source. Its values must convert to the table's type without change.
    SourceColumn(usize),
    /// A struct that is set field by field.
    Fields(Vec<Value>),
}

/// A value for each column of the table.
#[derive(Debug, Clone)]
pub(crate) struct Assignments {
    values: Vec<Value>,
    is_insert: bool,
    /// The columns whose old values decide whether a generated column is computed again.
    generation_columns: Vec<usize>,
}

impl Assignments {
    pub(crate) fn new(rules: &RowRules, is_insert: bool) -> Self {
        let values = vec![Value::Unset; rules.schema().fields.len()];
        let generation_columns = if is_insert { Vec::new() } else { rules.generation_columns() };
        Self { values, is_insert, generation_columns }
    }

    /// Sets `column`, which may be a path such as `address.city`, to `value`.
    pub(crate) fn set(
        &mut self,
        column: &str,
        value: &Expr,
        rules: &RowRules,
        scope: &Scope,
    ) -> Result<()> {
        let path = assigned_path(column, rules.schema())?;
        let fields = rules.schema().resolve(&path)?;
        let data_type = fields.last().map_or(&DataType::Void, |field| &field.data_type);
        let bound = value.bind(scope).map_err(|error| hint_at_quotes(error, value))?;
        let bound = bound.assign_uncut(&data_type.to_arrow());
        let bound =
            bound.map_err(|e| e.prefixed(format!("column `{column}`")).with_column(column))?;
        self.allow(rules.schema().require(&path[0])?, rules)?;
        match place(&mut self.values, rules.schema(), &path) {
            Some(slot @ Value::Unset) => *slot = Value::Sql(bound),
            _ => {
                return Err(
                    Error::invalid(format!("column `{column}` is set twice")).with_column(column)
                );
            }
        }
        Ok(())
    }

    /// Copies `column` from the joined column `source`, unless it has been set already.
    pub(crate) fn copy(&mut self, column: usize, source: usize, rules: &RowRules) -> Result<()> {
        if let Value::Unset = self.values[column] {
            self.allow(column, rules)?;
            self.values[column] = Value::SourceColumn(source);
        }
        Ok(())
    }

    fn allow(&self, column: usize, rules: &RowRules) -> Result<()> {
        if self.is_insert { rules.check_insertable(column) } else { rules.check_updatable(column) }
    }

    /// The columns that [`Self::evaluate`] uses.
    pub(crate) fn columns(&self) -> Vec<usize> {
        let mut used = self.generation_columns.clone();
        for (column, value) in self.values.iter().enumerate() {
            let keeps_old = !self.is_insert && matches!(value, Value::Unset | Value::Fields(_));
            used.extend(keeps_old.then_some(column));
            value.collect_columns(&mut used);
        }
        used
    }

    /// The new rows, completed and validated by `rules`.
    pub(super) fn evaluate(&self, rows: &RecordBatch, rules: &RowRules) -> Result<RecordBatch> {
        let columns = self.values.iter().zip(&rules.schema().fields).enumerate();
        let columns = columns.map(|(column, (value, field))| match value {
            Value::Unset if self.is_insert || rules.is_generated(column) => Ok(None),
            _ => {
                let old = (!self.is_insert).then(|| rows.column(column).clone());
                value.evaluate(rows, field, old).map(Some)
            }
        });
        let old = (!self.is_insert).then_some(rows);
        rules.complete_from(old, columns.collect::<Result<_>>()?, rows.num_rows())
    }
}

/// A value that is only the name of an unknown column was most likely meant as text.
fn hint_at_quotes(error: Error, value: &Expr) -> Error {
    match error.hint().filter(|_| error.column().is_some_and(|it| value.as_sql() == Some(it))) {
        Some(columns) => {
            let hint = format!("A value is SQL, so text goes in single quotes. {columns}");
            error.with_new_hint(hint)
        }
        None => error,
    }
}

impl Value {
    fn collect_columns(&self, used: &mut Vec<usize>) {
        match self {
            Self::Unset => {}
            Self::Sql(expr) => used.extend(expr.columns()),
            Self::SourceColumn(column) => used.push(*column),
            Self::Fields(values) => values.iter().for_each(|value| value.collect_columns(used)),
        }
    }

    fn evaluate(
        &self,
        rows: &RecordBatch,
        field: &Field,
        old: Option<ArrayRef>,
    ) -> Result<ArrayRef> {
        match (self, &field.data_type) {
            (Self::Sql(expr), _) => expr.evaluate(rows).map_err(|error| {
                error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
            }),
            (Self::SourceColumn(column), _) => convert(rows.column(*column), field),
            // As in Spark, setting a field of a null struct makes the struct non-null.
            (Self::Fields(values), DataType::Struct(inner)) => {
                let old = old.filter(|old| old.as_struct_opt().is_some());
                let children = values.iter().zip(&inner.fields).map(|(value, field)| {
                    value.evaluate(
                        rows,
                        field,
                        old.as_ref().and_then(|old| struct_child(old, &field.name)),
                    )
                });
                let children = children.collect::<Result<_>>()?;
                Ok(Arc::new(StructArray::try_new(inner.to_arrow().fields, children, None)?))
            }
            _ => {
                Ok(old.unwrap_or_else(|| {
                    new_null_array(&field.data_type.to_arrow(), rows.num_rows())
                }))
            }
        }
    }
}

/// Parses the target of an assignment: a column's exact name, or else a SQL path, which may start
/// with the table's alias `t`.
pub(crate) fn assigned_path(text: &str, schema: &Schema) -> Result<Vec<String>> {
    if let Some(field) = schema.field(text) {
        return Ok(vec![field.name.clone()]);
    }
    let mut path = parse_column_path(text)?;
    if path.len() > 1 && path[0].eq_ignore_ascii_case("t") && schema.field("t").is_none() {
        path.remove(0);
    }
    Ok(path)
}

/// The slot for `path`, or `None` if a struct above it is set as a whole.
fn place<'a>(values: &'a mut [Value], schema: &Schema, path: &[String]) -> Option<&'a mut Value> {
    let (name, rest) = path.split_first()?;
    let index = schema.index_of(name)?;
    let (slot, DataType::Struct(inner), [_, ..]) =
        (&mut values[index], &schema.fields[index].data_type, rest)
    else {
        return Some(&mut values[index]);
    };
    if let Value::Unset = slot {
        *slot = Value::Fields(vec![Value::Unset; inner.fields.len()]);
    }
    match &mut values[index] {
        Value::Fields(children) => place(children, inner, rest),
        _ => None,
    }
}
