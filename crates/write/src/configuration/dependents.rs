//! The constraints, generated columns and properties that refer to a column.

use prodelta_core::schema::keys;
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_expr::{Expr, Scope, parse_column_path};
use prodelta_log::configuration::{TableConfiguration, parse_key, property};
use serde_json::Value;

use super::ConfigurationBuilder;
use crate::column_paths::{is_column, is_within, quoted};
use crate::files::{ColumnList, split_columns};

/// Fails if a constraint, an invariant or a generated column uses the field at `path`, or one of
/// its ancestors or descendants.
pub(crate) fn check_unused(config: &TableConfiguration, path: &[String], verb: &str) -> Result<()> {
    let schema = config.schema();
    let scope = Scope::new(&schema.to_arrow()).stored().with_now(0);
    for (user, sql, remedy) in expressions(config) {
        let used = Expr::from(sql.as_str()).bind(&scope).map_err(|error| error.prefixed(&user))?;
        let used = used.column_paths().into_iter().map(|at| schema.names_at(at.column, &at.fields));
        if used.into_iter().any(|used| is_within(&used, path) || is_within(path, &used)) {
            return Err(refusal(verb, path, &format!("{user} ({sql}) uses it")).with_hint(remedy));
        }
    }
    Ok(())
}

/// Fails unless the table allows the column at `path` to take the `wider` type.
pub(crate) fn check_widening(
    table: &TableConfiguration,
    path: &[String],
    wider: &DataType,
) -> Result<()> {
    let refuse = |why| refusal("widen", path, why);
    let is_partition = table.metadata().partition_columns.iter().any(|name| is_column(name, path));
    // Readers parse old partition values as the new type, which is safe only for integers.
    if is_partition && !wider.to_arrow().is_integer() {
        return Err(refuse("the table is partitioned by it"));
    }
    if path.first().and_then(|name| table.schema().field(name)).is_some_and(is_computed) {
        return Err(refuse("the table computes its values"));
    }
    check_unused(table, path, "widen")?;
    match table.allows_widening() {
        true => Ok(()),
        false => Err(refuse("type widening is off")
            .with_hint(format!(
                "Set the property {}=true first, after which older readers refuse the table, or \
             rewrite the rows (`retype_column`).",
                property::TYPE_WIDENING
            ))
            .with_option("retype_column")),
    }
}

pub(crate) fn is_computed(field: &Field) -> bool {
    [keys::GENERATION_EXPRESSION, keys::IDENTITY_START]
        .iter()
        .any(|key| field.metadata.contains_key(*key))
}

pub(crate) fn refusal(verb: &str, path: &[String], why: &str) -> Error {
    let name = path.join(".");
    Error::invalid(format!("cannot {verb} column `{name}`: {why}")).with_column(name)
}

/// The table's stored expressions, each as (its owner, its SQL, a hint on how to remove it).
fn expressions(config: &TableConfiguration) -> Vec<(String, String, &'static str)> {
    let mut all = Vec::new();
    for (key, sql) in config.metadata().configuration.iter() {
        if let Some(name) = key.strip_prefix(property::CONSTRAINT_PREFIX) {
            all.push((format!("constraint `{name}`"), sql.clone(), "Drop the constraint first."));
        }
    }
    for field in config.schema().all_fields() {
        let name = &field.name;
        if let Some(sql) = field.metadata_text(keys::GENERATION_EXPRESSION) {
            all.push((format!("generated column `{name}`"), sql.into(), "Drop that column first."));
        }
        let invariant = field.metadata_text(keys::INVARIANTS).map(serde_json::from_str::<Value>);
        let invariant = invariant.and_then(Result::ok).unwrap_or_default();
        if let Some(sql) = invariant["expression"]["expression"].as_str() {
            let remedy = "Overwrite the table with a schema that has no invariant.";
            all.push((format!("the invariant of `{name}`"), sql.into(), remedy));
        }
    }
    all
}

/// Renames the column at `path` in the properties `prodelta.key` and `prodelta.validity`.
pub(crate) fn edit_key(builder: &mut ConfigurationBuilder, path: &[String], new_name: &str) {
    for property in [property::KEY, property::VALIDITY] {
        let Some(list) = builder.properties.get_mut(property) else { continue };
        let names = parse_key(list).map(|name| if is_column(name, path) { new_name } else { name });
        *list = names.collect::<Vec<_>>().join(",");
    }
}

/// Renames the column at `path` in the properties that choose columns for skipping: those with
/// statistics, with bloom filters, and to sort by. Removes it there if `new_name` is `None`.
pub(crate) fn edit_column_lists(
    builder: &mut ConfigurationBuilder,
    path: &[String],
    new_name: Option<&str>,
) {
    for list in [ColumnList::BloomFilters, ColumnList::Sort] {
        edit_column_list(builder, list, path, new_name);
    }
    let Some(list) = builder.properties.get_mut(property::STATS_COLUMNS) else { return };
    let entries = split_columns(list).filter_map(|entry| match parse_column_path(entry) {
        Ok(mut names) if is_within(&names, path) => {
            new_name?.clone_into(&mut names[path.len() - 1]);
            Some(quoted(&names))
        }
        _ => Some(entry.to_owned()),
    });
    *list = entries.collect::<Vec<_>>().join(",");
}

/// Unsets the property if it loses its last column.
fn edit_column_list(
    builder: &mut ConfigurationBuilder,
    list: ColumnList,
    path: &[String],
    new_name: Option<&str>,
) {
    let (Some(old), Some(text)) = (&builder.old, builder.properties.get_mut(list.key())) else {
        return;
    };
    let entries =
        split_columns(text).filter_map(|entry| match list.parse_entry(entry, old.schema()) {
            Ok((mut names, direction)) if is_within(&names, path) => {
                new_name?.clone_into(&mut names[path.len() - 1]);
                Some(quoted(&names) + &direction.map(|word| format!(" {word}")).unwrap_or_default())
            }
            _ => Some(entry.to_owned()),
        });
    *text = entries.collect::<Vec<_>>().join(",");
    if text.is_empty() {
        builder.properties.unset(list.key());
    }
}
