//! What else in a table's definition names a column.

use prodelta_expr::{Expr, Scope, parse_column_path};
use prodelta_log::definition::{Definition, property};
use prodelta_log::schema::keys;
use prodelta_log::{DataType, Error, Field, Result};
use serde_json::Value;

use super::paths::{is_column, is_within, quoted};
use crate::design::Design;
use crate::files::split_columns;

/// Fails if a constraint or a generated column uses the field at `path`, or what it lies in or holds.
pub(super) fn check_unused(definition: &Definition, path: &[String], verb: &str) -> Result<()> {
    let schema = definition.schema();
    let scope = Scope::new(&schema.to_arrow()).stored().with_now(0);
    for (user, sql, remedy) in expressions(definition) {
        let used = Expr::from(sql.as_str()).bind(&scope).map_err(|error| error.prefixed(&user))?;
        let used = used.column_paths().into_iter().map(|at| schema.names_at(at.column, &at.fields));
        if used.into_iter().any(|used| is_within(&used, path) || is_within(path, &used)) {
            return Err(refusal(verb, path, &format!("{user} ({sql}) uses it")).with_hint(remedy));
        }
    }
    Ok(())
}

/// Fails unless the table allows the column at `path` to take the `wider` type.
pub(crate) fn check_widening(table: &Definition, path: &[String], wider: &DataType) -> Result<()> {
    let refuse = |why| refusal("widen", path, why);
    let is_partition = table.metadata().partition_columns.iter().any(|name| is_column(name, path));
    // Readers parse the text of old partition values as the new type.
    if is_partition && !wider.to_arrow().is_integer() {
        return Err(refuse("the table is partitioned by it"));
    }
    if path.first().and_then(|name| table.schema().field(name)).is_some_and(is_computed) {
        return Err(refuse("the table computes its values"));
    }
    check_unused(table, path, "widen")?;
    match table.allows_widening() {
        true => Ok(()),
        false => Err(refuse("type widening is off").with_hint(format!(
            "Set the property {}=true first. Older readers then refuse the table.",
            property::TYPE_WIDENING
        ))),
    }
}

pub(super) fn is_computed(field: &Field) -> bool {
    [keys::GENERATION_EXPRESSION, keys::IDENTITY_START]
        .iter()
        .any(|key| field.metadata.contains_key(*key))
}

pub(super) fn refusal(verb: &str, path: &[String], why: &str) -> Error {
    let name = path.join(".");
    Error::invalid(format!("cannot {verb} column `{name}`: {why}")).with_column(name)
}

/// Each expression, with what has it and how to be rid of it.
fn expressions(definition: &Definition) -> Vec<(String, String, &'static str)> {
    let mut all = Vec::new();
    for (key, sql) in definition.metadata().configuration.iter() {
        if let Some(name) = key.strip_prefix(property::CONSTRAINT_PREFIX) {
            all.push((format!("constraint `{name}`"), sql.clone(), "Drop the constraint first."));
        }
    }
    for field in definition.schema().all_fields() {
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

/// The columns of the property `prodelta.key`, which are plain names.
pub(crate) fn key_columns(key: Option<&str>) -> impl Iterator<Item = &str> {
    key.into_iter().flat_map(|list| list.split(',')).map(str::trim)
}

/// Follows a rename of `path` in the table's key.
pub(super) fn edit_key(design: &mut Design, path: &[String], new_name: &str) {
    if let Some(key) = design.properties.get_mut(property::KEY) {
        let names =
            key_columns(Some(key)).map(|name| if is_column(name, path) { new_name } else { name });
        *key = names.collect::<Vec<_>>().join(",");
    }
}

/// Follows a rename of `path` in the list of columns with statistics or, with no name, its drop.
pub(super) fn edit_statistics_columns(
    design: &mut Design,
    path: &[String],
    new_name: Option<&str>,
) {
    let Some(list) = design.properties.get_mut(property::STATS_COLUMNS) else { return };
    let entries = split_columns(list).filter_map(|entry| match parse_column_path(entry) {
        Ok(mut names) if is_within(&names, path) => {
            new_name?.clone_into(&mut names[path.len() - 1]);
            Some(quoted(&names))
        }
        _ => Some(entry.to_owned()),
    });
    *list = entries.collect::<Vec<_>>().join(",");
}
