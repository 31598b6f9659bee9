//! Whether the protocol declares the features that the schema and the properties use.

use std::fmt::Display;

use prodelta_core::DataType;
use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::{Feature, Protocol};

use crate::clause::{Clause, Findings};

/// The properties that use a feature when they are `true`.
const FLAGS: [(&str, Feature, Clause); 7] = [
    (property::APPEND_ONLY, Feature::APPEND_ONLY, Clause::APPEND_ONLY),
    (property::CHANGE_DATA_FEED, Feature::CHANGE_DATA_FEED, Clause::ADD_CDC_FILE),
    (property::DELETION_VECTORS, Feature::DELETION_VECTORS, Clause::DELETION_VECTORS),
    (property::IN_COMMIT_TIMESTAMPS, Feature::IN_COMMIT_TIMESTAMP, Clause::IN_COMMIT_TIMESTAMPS),
    (property::ROW_TRACKING, Feature::ROW_TRACKING, Clause::ROW_TRACKING),
    (property::TYPE_WIDENING, Feature::TYPE_WIDENING, Clause::TYPE_WIDENING),
    (property::VARIANT_SHREDDING, Feature::VARIANT_SHREDDING, Clause::VARIANT_SHREDDING),
];

/// The keys of a column's metadata that use a feature.
const COLUMN_KEYS: [(&str, Feature, Clause); 5] = [
    (keys::INVARIANTS, Feature::INVARIANTS, Clause::INVARIANTS),
    (keys::DEFAULT, Feature::COLUMN_DEFAULTS, Clause::DEFAULT_COLUMNS),
    (keys::TYPE_CHANGES, Feature::TYPE_WIDENING, Clause::TYPE_WIDENING),
    (keys::GENERATION_EXPRESSION, Feature::GENERATED_COLUMNS, Clause::GENERATED_COLUMNS),
    (keys::IDENTITY_START, Feature::IDENTITY_COLUMNS, Clause::IDENTITY_COLUMNS),
];

/// Each level of Iceberg compatibility: its property, its feature and its clause.
const ICEBERG: [(&str, &str, Clause); 2] = [
    ("delta.enableIcebergCompatV1", "icebergCompatV1", Clause::ICEBERG_V1),
    ("delta.enableIcebergCompatV2", "icebergCompatV2", Clause::ICEBERG_V2),
];

/// Whether `protocol` binds writers to `feature`. [`Protocol::has`] is a reader's view, in which
/// reader version 2 alone brings column mapping.
fn supports(protocol: &Protocol, feature: Feature) -> bool {
    if feature != Feature::COLUMN_MAPPING {
        return protocol.has(feature);
    }
    let mut listed = protocol.writer_features.iter().flatten();
    protocol.has(feature)
        && (matches!(protocol.min_writer_version, 5 | 6)
            || listed.any(|name| Feature::named(name) == Some(feature)))
}

/// Reports `user`, which needs `feature`, unless the protocol has that.
pub(crate) fn require_feature(
    config: &TableConfiguration,
    (feature, clause): (Feature, Clause),
    user: impl Display,
    found: &mut Findings,
) {
    if !supports(config.protocol(), feature) {
        let name = feature.name;
        found.add(clause, format!("{user} needs the feature `{name}`, which the protocol lacks"));
    }
}

/// The clause of the Iceberg compatibility that the table has turned on, if any.
pub(crate) fn iceberg_clause(config: &TableConfiguration) -> Option<Clause> {
    let enabled = ICEBERG.into_iter().find(|(key, ..)| config.flag(key) == Some(true));
    enabled.map(|(.., clause)| clause)
}

pub(super) fn check(config: &TableConfiguration, found: &mut Findings) {
    for (key, value) in config.metadata().configuration.iter() {
        if let Some(needed) = feature_of_property(config, key, value) {
            require_feature(config, needed, format_args!("the property `{key}`"), found);
        }
    }
    let lists_features = config.protocol().min_writer_version >= 7;
    for field in config.schema().all_fields() {
        let name = &field.name;
        for (key, feature, clause) in COLUMN_KEYS {
            // Old engines copied these two keys into tables with a lower writer version, where
            // Spark ignores them.
            let may_be_stray = matches!(key, keys::GENERATION_EXPRESSION | keys::IDENTITY_START);
            if field.metadata.contains_key(key) && (lists_features || !may_be_stray) {
                let user = format_args!("`{key}` on column `{name}`");
                require_feature(config, (feature, clause), user, found);
            }
        }
    }
    for (data_type, needed) in [
        (DataType::TimestampNtz, (Feature::TIMESTAMP_NTZ, Clause::TIMESTAMP_NTZ)),
        (DataType::Variant, (Feature::VARIANT, Clause::VARIANT)),
    ] {
        if config.schema().contains_type(|other| *other == data_type) {
            require_feature(config, needed, format_args!("the type {data_type}"), found);
        }
    }
    check_iceberg(config, found);
}

fn feature_of_property(
    config: &TableConfiguration,
    key: &str,
    value: &str,
) -> Option<(Feature, Clause)> {
    match key {
        property::COLUMN_MAPPING_MODE if !value.eq_ignore_ascii_case("none") => {
            Some((Feature::COLUMN_MAPPING, Clause::COLUMN_MAPPING))
        }
        property::CHECKPOINT_POLICY if value.eq_ignore_ascii_case("v2") => {
            Some((Feature::V2_CHECKPOINT, Clause::V2_CHECKPOINT))
        }
        _ if key.starts_with(property::CONSTRAINT_PREFIX) => {
            Some((Feature::CHECK_CONSTRAINTS, Clause::CHECK_CONSTRAINTS))
        }
        _ if config.flag(key) == Some(true) => {
            FLAGS.into_iter().find(|(flag, ..)| *flag == key).map(|(_, f, clause)| (f, clause))
        }
        _ => None,
    }
}

fn check_iceberg(config: &TableConfiguration, found: &mut Findings) {
    let enabled = ICEBERG.into_iter().filter(|(key, ..)| config.flag(key) == Some(true));
    for (number, (key, feature, clause)) in enabled.enumerate() {
        let is_v1 = clause == Clause::ICEBERG_V1;
        let has_vectors = match is_v1 {
            true => config.protocol().has(Feature::DELETION_VECTORS),
            false => config.writes_deletion_vectors(),
        };
        let is_barred = |data_type: &DataType| match data_type {
            DataType::Array { .. } | DataType::Map { .. } => is_v1,
            DataType::Variant => !is_v1,
            other => *other == DataType::Void,
        };
        let is_listed = config.protocol().feature_names().iter().any(|name| name == feature);
        let faults = [
            (!is_listed, "without its feature in the protocol"),
            (number > 0, "together with another level of compatibility"),
            (config.mapping() == ColumnMapping::None, "without column mapping"),
            (has_vectors, "together with deletion vectors"),
            (config.schema().contains_type(is_barred), "with a column of a type that it bars"),
        ];
        for (_, fault) in faults.into_iter().filter(|(is_there, _)| *is_there) {
            found.add(clause, format!("`{key}` is set {fault}"));
        }
    }
}
