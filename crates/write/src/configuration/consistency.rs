//! Checks that table properties agree with the schema and with each other.

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Error, Result};
use prodelta_expr::parse_column_path;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_parquet::is_ordered;

use crate::files::{ColumnList, split_columns};

type Rule = fn(&TableConfiguration) -> Result<()>;

const RULES: [(&str, Rule); 7] = [
    (property::BLOOM_FILTER_COLUMNS, |table| ColumnList::BloomFilters.check(table)),
    (property::IN_COMMIT_TIMESTAMPS, check_catalog_timestamps),
    (property::KEY, check_key),
    (property::SORT_COLUMNS, |table| ColumnList::Sort.check(table)),
    (property::STATS_COLUMNS, check_statistics_columns),
    (property::SYMLINK_MANIFESTS, check_manifests),
    (property::VALIDITY, check_validity),
];

/// Fails if `new` breaks a rule. If `old` broke it too and the property is unchanged, the rule is
/// skipped, so that an existing fault does not block unrelated changes.
pub(super) fn check(old: Option<&TableConfiguration>, new: &TableConfiguration) -> Result<()> {
    for (key, rule) in RULES {
        let is_inherited =
            |old: &TableConfiguration| old.property(key) == new.property(key) && rule(old).is_err();
        if !old.is_some_and(is_inherited) {
            rule(new).map_err(|error| error.prefixed(format!("property `{key}`")))?;
        }
    }
    Ok(())
}

fn check_catalog_timestamps(table: &TableConfiguration) -> Result<()> {
    let is_managed = table.protocol().has(Feature::CATALOG_MANAGED);
    match is_managed && table.in_commit_timestamps_since()?.is_none() {
        true => Err(Error::invalid("it must be true in a table that a catalog manages")),
        false => Ok(()),
    }
}

fn check_key(table: &TableConfiguration) -> Result<()> {
    table.key_names().try_for_each(|name| table.schema().require(name).map(drop))
}

fn check_validity(table: &TableConfiguration) -> Result<()> {
    if ![0, 2].contains(&table.validity_names().count()) {
        return Err(Error::invalid("it must name two columns"));
    }
    table.validity_names().try_for_each(|name| table.schema().require(name).map(drop))
}

/// Applies Spark's rules for `delta.dataSkippingStatsColumns`, because Spark refuses every metadata
/// change to a table that breaks them.
fn check_statistics_columns(table: &TableConfiguration) -> Result<()> {
    let mut earlier: Vec<Vec<String>> = Vec::new();
    for name in split_columns(table.property(property::STATS_COLUMNS).unwrap_or_default()) {
        let fields = table.schema().resolve(&parse_column_path(name)?)?;
        let path = Vec::from_iter(fields.iter().map(|field| field.name.clone()));
        let fault = match fields[..] {
            _ if earlier
                .iter()
                .any(|other| other.starts_with(&path) || path.starts_with(other)) =>
            {
                "is named twice".to_owned()
            }
            [column]
                if table
                    .partition_columns()
                    .iter()
                    .any(|at| table.schema().fields[*at] == *column) =>
            {
                "is a partition column".to_owned()
            }
            [column]
                if !is_ordered(&column.data_type)
                    && !matches!(column.data_type, DataType::Struct(_)) =>
            {
                format!("has type {}, by which no file can be skipped", column.data_type)
            }
            _ => {
                earlier.push(path);
                continue;
            }
        };
        return Err(Error::invalid(format!("column `{name}` {fault}")).with_column(name));
    }
    Ok(())
}

/// Readers of a symlink manifest see plain Parquet files, so they would ignore deletion vectors and
/// column mapping.
fn check_manifests(table: &TableConfiguration) -> Result<()> {
    let obstacle = match table.has_symlink_manifests() {
        true if table.protocol().has(Feature::DELETION_VECTORS) => "deletion vectors",
        true if table.mapping() != ColumnMapping::None => "column mapping",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("a table cannot have both symlink manifests and {obstacle}")))
}
