//! Merging all that is not rows: columns, partitioning, properties and the protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{Context, Error, Field, Result, Schema};
use prodelta_log::actions::Metadata;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;
use prodelta_write::RowRules;

use super::SchemaConflict;
use super::dropped::counterpart;
use super::schema::SchemaMerge;
use super::three_way::{SchemaConflicts, ThreeWay};

/// Properties that each log sets for itself. A difference in them is neither a change nor a
/// conflict.
const PER_LOG_PROPERTIES: [&str; 5] = [
    property::MAX_COLUMN_ID,
    property::ROW_ID_COLUMN,
    property::ROW_VERSION_COLUMN,
    property::IN_COMMIT_TIMESTAMPS_VERSION,
    property::IN_COMMIT_TIMESTAMPS_TIME,
];

type Configurations<'a> = ThreeWay<&'a TableConfiguration>;

/// The target's configuration with the source's changes. Every side's files can be read with it.
pub(super) fn merge(
    sides: Configurations<'_>,
    context: &Context,
) -> Result<TableConfiguration, Vec<SchemaConflict>> {
    let mut conflicts = SchemaConflicts::default();
    let merged = combine(sides, &mut conflicts).and_then(|merged| {
        merged.schema().check_unique_names()?;
        check_mapping(sides, &merged, &mut conflicts);
        check_partitioning(sides, &merged, &mut conflicts);
        if merged.tracks_rows() && !sides.target.tracks_rows() {
            conflicts
                .of_table("the source tracks rows, so row tracking must be enabled on the target");
        }
        RowRules::new(&merged, context).map(|_| merged)
    });
    match merged {
        Ok(merged) if conflicts.0.is_empty() => return Ok(merged),
        Err(error) if conflicts.0.is_empty() => conflicts.0.push(SchemaConflict {
            column: error.column().map(str::to_owned),
            reason: format!("once both sides' changes are made, {}", error.message()),
        }),
        _ => {}
    }
    Err(conflicts.0)
}

/// Whether both have the same schema, partitioning and properties, ignoring [`PER_LOG_PROPERTIES`].
pub(super) fn is_same(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    a.schema() == b.schema()
        && a.partition_columns() == b.partition_columns()
        && shared_properties(a).eq(shared_properties(b))
}

fn shared_properties(config: &TableConfiguration) -> impl Iterator<Item = (&String, &String)> {
    config.metadata().configuration.iter().filter(|(key, _)| !PER_LOG_PROPERTIES.contains(&&***key))
}

fn combine(
    sides: Configurations<'_>,
    conflicts: &mut SchemaConflicts,
) -> Result<TableConfiguration> {
    let ThreeWay { base, source, target } = sides;
    let mappings = sides.map(|side| side.mapping());
    let is_mapped = mappings.merged() != Some(ColumnMapping::None);
    let mut columns = SchemaMerge { mappings, is_mapped, conflicts };
    let schema = columns.fields(Some(base.schema()), source.schema(), target.schema());
    let configuration = target.metadata().configuration.with_values(properties(sides, conflicts)?);
    let mut metadata = Metadata { configuration, ..target.metadata().clone() };
    if schema != *target.schema() {
        metadata.schema_string = schema.to_json_string();
    }
    let mapping = mappings.merged().unwrap_or(mappings.target);
    metadata.partition_columns = partition_names(target, &schema, mapping)?;
    let description = sides.map(|side| &side.metadata().description).merged();
    metadata.description = description.cloned().unwrap_or(metadata.description);
    let mut protocol = target.protocol().clone();
    protocol.add_features_of(source.protocol());
    TableConfiguration::new(protocol, metadata)
}

fn properties(
    sides: Configurations<'_>,
    conflicts: &mut SchemaConflicts,
) -> Result<BTreeMap<String, String>> {
    let keys = sides.all().into_iter().flat_map(|side| side.metadata().configuration.keys());
    let mut merged = BTreeMap::new();
    for key in keys.collect::<BTreeSet<_>>() {
        let values = sides.map(|side| side.property(key));
        let value = match values.merged() {
            _ if PER_LOG_PROPERTIES.contains(&&**key) => values.target.or(values.source),
            Some(value) => value,
            None => {
                conflicts
                    .of_table(format!("property `{key}` was changed differently on both sides"));
                values.target
            }
        };
        merged.extend(value.map(|value| (key.clone(), value.to_owned())));
    }
    let key = property::MAX_COLUMN_ID;
    let last_id = sides.source.integer(key)?.max(sides.target.integer(key)?);
    merged.extend(last_id.map(|id| (key.to_owned(), id.to_string())));
    Ok(merged)
}

/// Records a conflict unless every side's files can be read under the merged column mapping.
fn check_mapping(
    sides: Configurations<'_>,
    merged: &TableConfiguration,
    conflicts: &mut SchemaConflicts,
) {
    let leads_there = |side: &&TableConfiguration| match (side.mapping(), merged.mapping()) {
        (ColumnMapping::None, ColumnMapping::Name) => true,
        (from, to) => from == to,
    };
    if !sides.all().into_iter().all(leads_there) {
        return conflicts
            .of_table("the column mapping mode was changed, and not from none to name");
    }
    if merged.mapping() == ColumnMapping::None {
        return;
    }
    for field in merged.schema().all_fields() {
        let Some(id) = field.column_id() else {
            conflicts
                .of_column(&field.name, "was added while the other side enabled column mapping");
            continue;
        };
        let name = field.physical_name(merged.mapping());
        let is_it =
            |f: &&Field| f.column_id() == Some(id) && f.physical_name(merged.mapping()) == name;
        let gave_it_to_another = |side: &&TableConfiguration| {
            side.integer(property::MAX_COLUMN_ID).is_ok_and(|last| last >= Some(id))
                && side.mapping() != ColumnMapping::None
                && !side.schema().all_fields().iter().any(is_it)
        };
        if [sides.source, sides.target].iter().any(gave_it_to_another) {
            conflicts
                .of_column(&field.name, &format!("has the ID {id}, which both sides gave out"));
        }
    }
}

fn check_partitioning(
    sides: Configurations<'_>,
    merged: &TableConfiguration,
    conflicts: &mut SchemaConflicts,
) {
    let names = sides.map(|side| partition_names(side, merged.schema(), merged.mapping()).ok());
    let is_readable = names.all().into_iter().all(Option::is_some);
    if !is_readable || (names.source != names.base && names.source != names.target) {
        conflicts.of_table("the table was partitioned anew");
    }
}

/// The names that the partition columns of `side` have in `schema`.
fn partition_names(
    side: &TableConfiguration,
    schema: &Schema,
    mapping: ColumnMapping,
) -> Result<Vec<String>> {
    let renamed = side.partition_columns().iter().map(|&column| {
        let old = &side.schema().fields[column];
        let is_it = |new: &&Field| new.physical_name(mapping) == old.physical_name(side.mapping());
        let gone = || Error::invalid(format!("partition column `{}` is gone", old.name));
        schema.fields.iter().find(is_it).map(|field| field.name.clone()).ok_or_else(gone)
    });
    renamed.collect()
}

/// The files of `state`, read with the columns and the key of `merged`.
pub(super) fn read_as_merged(state: &Snapshot, merged: &TableConfiguration) -> Result<Snapshot> {
    let own = state.config();
    let key = property::KEY;
    if own.schema() == merged.schema() && own.property(key) == merged.property(key) {
        return Ok(state.clone());
    }
    let mut metadata = Metadata {
        schema_string: merged.metadata().schema_string.clone(),
        partition_columns: partition_names(own, merged.schema(), merged.mapping())?,
        ..own.metadata().clone()
    };
    for key in [key, property::COLUMN_MAPPING_MODE, property::MAX_COLUMN_ID] {
        metadata.configuration.remove(key);
        metadata.configuration.extend(merged.property(key).map(|value| (key.into(), value.into())));
    }
    let mut protocol = own.protocol().clone();
    if merged.mapping() != ColumnMapping::None {
        protocol.add_all(&[Feature::COLUMN_MAPPING]);
    }
    Ok(state.read_as(Arc::new(TableConfiguration::new(protocol, metadata)?)))
}

/// What going from `old` to `new` changes, in words.
pub(super) fn describe(old: &TableConfiguration, new: &TableConfiguration) -> Vec<String> {
    let mut changes = Vec::new();
    for field in old.schema().fields.iter().filter(|f| counterpart(f, old, new).is_none()) {
        changes.push(format!("drop column `{}`", field.name));
    }
    for field @ Field { name, data_type, .. } in &new.schema().fields {
        let Some(was) = counterpart(field, new, old) else {
            changes.push(format!("add column `{name}` {data_type}"));
            continue;
        };
        changes.extend(
            (was.name != *name).then(|| format!("rename column `{}` to `{name}`", was.name)),
        );
        let (from, to) = (was.data_type.to_string(), data_type.to_string());
        changes.extend((from != to).then(|| format!("change column `{name}` from {from} to {to}")));
        let rule = if field.nullable { "allow" } else { "forbid" };
        changes
            .extend((was.nullable != field.nullable).then(|| format!("{rule} nulls in `{name}`")));
    }
    for (key, _) in shared_properties(old).filter(|(key, _)| new.property(key).is_none()) {
        changes.push(format!("unset {key}"));
    }
    for (key, value) in shared_properties(new).filter(|(k, value)| old.property(k) != Some(value)) {
        changes.push(format!("set {key}={value}"));
    }
    changes
}
