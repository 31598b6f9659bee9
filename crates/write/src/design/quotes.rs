//! Holding a definition's new expressions to the rule on double quotes that stored ones are spared.

use prodelta_expr::{Expr, Scope};
use prodelta_log::Result;
use prodelta_log::definition::{Definition, property};
use prodelta_log::schema::keys;

/// Fails if an expression that `old` lacks has a string in double quotes that reads as a name.
pub(super) fn check_quotes(new: &Definition, old: Option<&Definition>) -> Result<()> {
    let known = old.map(expressions).unwrap_or_default();
    let scope = Scope::new(&new.schema().to_arrow()).with_now(0);
    let mut added = expressions(new).into_iter().filter(|sql| !known.contains(sql));
    added.try_for_each(|sql| Expr::from(sql).bind(&scope).map(drop))
}

/// The constraints, generation expressions and defaults.
fn expressions(definition: &Definition) -> Vec<&str> {
    let properties = definition.metadata().configuration.iter();
    let constraints = properties.filter(|(key, _)| key.starts_with(property::CONSTRAINT_PREFIX));
    let of_columns = definition.schema().fields.iter().flat_map(|field| {
        [keys::GENERATION_EXPRESSION, keys::DEFAULT].map(|key| field.metadata_text(key))
    });
    constraints.map(|(_, sql)| sql.as_str()).chain(of_columns.flatten()).collect()
}
