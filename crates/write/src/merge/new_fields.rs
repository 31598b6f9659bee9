//! Schema evolution for the struct fields that a merge's clauses set by their paths.

use prodelta_core::{DataType, Field, Result, Schema};
use prodelta_expr::Scope;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::filter_schema;

use super::statement::{SOURCE, Statement, TARGET};
use crate::configuration::merge_schemas;
use crate::row_level::assigned_path;

/// Adds to `schema` each field that a clause sets and `schema` lacks, with the type of its value.
/// Its column must be one of the table or of the source, so that a misspelled one is still refused.
pub(super) fn add(
    statement: &Statement,
    source: &Schema,
    table: &TableConfiguration,
    now_ms: i64,
    schema: &mut Schema,
) -> Result<()> {
    let (ours, theirs) = (filter_schema(table), source.to_arrow());
    let both = Scope::qualified(&[(TARGET, &ours), (SOURCE, &theirs)]);
    let both = both.with_now(now_ms.saturating_mul(1000));
    let kinds = [
        (&statement.matched, both.clone()),
        (&statement.not_matched, both.only(SOURCE)),
        (&statement.not_matched_by_source, both.only(TARGET)),
    ];
    for (clauses, scope) in kinds {
        for (column, value) in clauses.iter().flat_map(|clause| &clause.sets) {
            let Ok(path) = assigned_path(column, schema) else { continue };
            let [root, .., _] = &path[..] else { continue };
            if schema.resolve(&path).is_ok() || schema.field(root).or(source.field(root)).is_none()
            {
                continue;
            }
            let leaf = DataType::from_arrow(value.bind(&scope)?.data_type())?;
            let within = |inner, name| DataType::Struct(Schema::new([Field::new(name, inner)]));
            if let DataType::Struct(added) = path.iter().rfold(leaf, within) {
                merge_schemas(schema, &added, None);
            }
        }
    }
    Ok(())
}
