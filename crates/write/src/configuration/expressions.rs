//! Stricter checks for new constraints, defaults and generation expressions. Those that a table has
//! already are exempt, so that the table stays writable.

use arrow::datatypes::DataType as ArrowType;
use prodelta_core::schema::keys;
use prodelta_core::{Error, Field, Result};
use prodelta_expr::{BoundExpr, Expr, Scope};
use prodelta_log::configuration::{TableConfiguration, property};

use crate::rows::{default_values, in_column};

/// Fails if an expression that is new since `old` puts a column's name in double quotes, which
/// Spark reads as a string, or gives values that its column's type would truncate.
pub(super) fn check_new(new: &TableConfiguration, old: Option<&TableConfiguration>) -> Result<()> {
    let known = old.map(expressions).unwrap_or_default();
    let scope = Scope::new(&new.schema().to_arrow()).with_now(0);
    for (sql, column) in expressions(new) {
        if known.iter().all(|(known, _)| *known != sql) {
            if let Some(column) = column {
                default_values(column, 0, 0).map_err(in_column(column))?;
            }
            let value = Expr::from(sql).bind(&scope)?;
            column.map_or(Ok(()), |column| check_lossless(value, column))?;
        }
    }
    Ok(())
}

fn check_lossless(value: BoundExpr, column: &Field) -> Result<()> {
    let (from, to) = (value.data_type(), column.data_type.to_arrow());
    let has_fraction = from.is_floating() || matches!(from, ArrowType::Decimal128(_, 1..));
    let checked = match has_fraction && to.is_integer() && !value.columns().is_empty() {
        true => Err(Error::invalid(format!(
            "its expression has a fraction, which {} would cut",
            column.data_type
        ))
        .with_hint(format!("Convert it with CAST(value AS {}).", column.data_type))),
        false => value.assign_uncut(&to).map(drop),
    };
    checked.map_err(in_column(column))
}

/// The constraints, and the generation expressions and defaults with their columns.
fn expressions(config: &TableConfiguration) -> Vec<(&str, Option<&Field>)> {
    let properties = config.metadata().configuration.iter();
    let constraints = properties.filter(|(key, _)| key.starts_with(property::CONSTRAINT_PREFIX));
    let of_columns = config.schema().fields.iter().flat_map(|field| {
        [keys::GENERATION_EXPRESSION, keys::DEFAULT]
            .map(|key| Some((field.metadata_text(key)?, Some(field))))
    });
    constraints.map(|(_, sql)| (sql.as_str(), None)).chain(of_columns.flatten()).collect()
}
