//! What a table's protocol and metadata must satisfy at any one version.

mod features;
mod protocol;

use std::collections::HashSet;

use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::{DataType, Field};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;

pub(crate) use self::features::{iceberg_clause, require_feature};
use crate::clause::{Clause, Findings};

/// The columns that a reader of the change data feed adds.
const FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

pub(crate) fn check(config: &TableConfiguration) -> Findings {
    let mut found = Findings::default();
    protocol::check(config.protocol(), &mut found);
    features::check(config, &mut found);
    check_columns(config, &mut found);
    if config.mapping() != ColumnMapping::None {
        check_mapping(config, &mut found);
    }
    if config.tracks_rows() {
        check_row_tracking(config, &mut found);
    }
    found
}

fn check_columns(config: &TableConfiguration, found: &mut Findings) {
    let schema = config.schema();
    if let Err(error) = schema.check_unique_names() {
        found.add(Clause::SCHEMA, error.message());
    }
    let mut seen = HashSet::new();
    for &column in config.partition_columns() {
        let Field { name, data_type, .. } = &schema.fields[column];
        if !seen.insert(column) {
            found.add(Clause::CHANGE_METADATA, format!("partition column `{name}` is named twice"));
        }
        if data_type.to_arrow().is_nested() {
            let what = format!("partition column `{name}` has the nested type {data_type}");
            found.add(Clause::PARTITION_VALUES, what);
        }
    }
    let reserved = FEED_COLUMNS.into_iter().find(|name| schema.field(name).is_some());
    if let Some(name) = reserved.filter(|_| config.has_change_data_feed()) {
        let what = format!("the table has a column `{name}`, which its change data feed also adds");
        found.add(Clause::ADD_CDC_FILE, what);
    }
    for field in schema.fields.iter().filter(|_| config.protocol().has(Feature::IDENTITY_COLUMNS)) {
        let step = field.metadata.get(keys::IDENTITY_STEP).and_then(|step| step.as_i64());
        if field.metadata.contains_key(keys::IDENTITY_START)
            && (step.unwrap_or(0) == 0 || field.data_type != DataType::Long)
        {
            let name = &field.name;
            let what = format!("identity column `{name}` is no bigint with a step other than 0");
            found.add(Clause::IDENTITY_COLUMNS, what);
        }
    }
}

fn check_mapping(config: &TableConfiguration, found: &mut Findings) {
    let mut broken = |what: String| found.add(Clause::COLUMN_MAPPING, what);
    let (key, mut ids) = (property::MAX_COLUMN_ID, HashSet::new());
    for field in config.schema().all_fields() {
        let name = &field.name;
        if field.metadata_text(keys::PHYSICAL_NAME).is_none() {
            broken(format!("column `{name}` has no physical name"));
        }
        match field.column_id() {
            None => broken(format!("column `{name}` has no ID")),
            Some(id) if !ids.insert(id) => broken(format!("column `{name}` shares its ID {id}")),
            Some(_) => {}
        }
    }
    match (ids.into_iter().max(), config.integer(key).ok().flatten()) {
        (Some(_), None) => broken(format!("the property `{key}` is missing or no number")),
        (Some(id), Some(max)) if id > max => {
            broken(format!("a column has the ID {id}, but `{key}` is {max}"));
        }
        _ => {}
    }
}

fn check_row_tracking(config: &TableConfiguration, found: &mut Findings) {
    let mut broken = |what: String| found.add(Clause::ROW_TRACKING, what);
    if !config.assigns_row_ids() {
        broken("row tracking is both enabled and suspended".to_owned());
    }
    let fields = config.schema().fields.iter();
    let mut taken: HashSet<&str> =
        fields.flat_map(|field| [&field.name, field.physical_name(config.mapping())]).collect();
    for key in [property::ROW_ID_COLUMN, property::ROW_VERSION_COLUMN] {
        match config.property(key) {
            None => broken(format!("row tracking is enabled without the property `{key}`")),
            Some(name) if !taken.insert(name) => {
                broken(format!("`{key}` is `{name}`, the name of another column"));
            }
            Some(_) => {}
        }
    }
}
