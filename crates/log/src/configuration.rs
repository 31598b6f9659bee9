//! A table's protocol, schema and properties, checked and parsed once.

use prodelta_core::schema::{ColumnMapping, Field, Schema};
use prodelta_core::{Error, Result, Version};

use crate::actions::Metadata;
use crate::protocol::{Feature, Protocol};

/// Keys of table properties.
#[expect(missing_docs, reason = "the protocol and the manual define each")]
pub mod property {
    pub const APPEND_ONLY: &str = "delta.appendOnly";
    pub const AUTO_COMPACT: &str = "delta.autoOptimize.autoCompact";
    pub const BLOOM_FILTER_COLUMNS: &str = "prodelta.bloomFilterColumns";
    pub const CHANGE_DATA_FEED: &str = "delta.enableChangeDataFeed";
    pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
    pub const CHECKPOINT_POLICY: &str = "delta.checkpointPolicy";
    pub const CODEC: &str = "delta.parquet.compression.codec";
    pub const COLUMN_MAPPING_MODE: &str = "delta.columnMapping.mode";
    pub const COMPRESSION: &str = "prodelta.compression";
    pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
    pub const DELETED_FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
    pub const DELETED_KEY_RETENTION: &str = "prodelta.deletedKeyRetention";
    pub const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
    pub const DROPPED: &str = "prodelta.dropped";
    pub const EXPIRED_LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
    pub const FEATURE_PREFIX: &str = "delta.feature.";
    pub const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
    pub const IN_COMMIT_TIMESTAMPS_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
    pub const IN_COMMIT_TIMESTAMPS_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
    pub const INDEXED_COLUMN_COUNT: &str = "delta.dataSkippingNumIndexedCols";
    pub const ISOLATION_LEVEL: &str = "delta.isolationLevel";
    pub const KEY: &str = "prodelta.key";
    pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
    pub const MATERIALIZE_PARTITIONS: &str = "delta.enableMaterializePartitionColumnsFeature";
    pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
    pub const PAGE_ROWS: &str = "prodelta.pageRows";
    pub const PARTITIONS_IN_FILES: &str = "delta.writePartitionColumnsToParquet";
    pub const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
    pub const ROW_GROUP_ROWS: &str = "prodelta.rowGroupRows";
    pub const ROW_ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
    pub const ROW_TRACKING: &str = "delta.enableRowTracking";
    pub const ROW_TRACKING_SUSPENDED: &str = "delta.rowTrackingSuspended";
    pub const ROW_VERSION_COLUMN: &str = "delta.rowTracking.materializedRowCommitVersionColumnName";
    pub const SORT_COLUMNS: &str = "prodelta.sortColumns";
    pub const STATS_AS_JSON: &str = "delta.checkpoint.writeStatsAsJson";
    pub const STATS_AS_STRUCT: &str = "delta.checkpoint.writeStatsAsStruct";
    pub const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
    pub const SYMLINK_MANIFESTS: &str = "delta.compatibility.symlinkFormatManifest.enabled";
    pub const TARGET_FILE_SIZE: &str = "delta.targetFileSize";
    pub const TRANSACTION_RETENTION: &str = "delta.setTransactionRetentionDuration";
    pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";
    pub const UNDOING: &str = "prodelta.undoing";
    pub const VALIDITY: &str = "prodelta.validity";
    pub const VARIANT_SHREDDING: &str = "delta.enableVariantShredding";
}

/// Everything about a table's state but its files. prodelta can read every such table.
#[derive(Debug, Clone, PartialEq)]
pub struct TableConfiguration {
    protocol: Protocol,
    metadata: Metadata,
    schema: Schema,
    mapping: ColumnMapping,
    partition_columns: Vec<usize>,
}

impl TableConfiguration {
    /// Fails if prodelta cannot read such a table, or if the metadata contradicts itself.
    pub fn new(protocol: Protocol, metadata: Metadata) -> Result<Self> {
        protocol.check_readable()?;
        if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
            let format = &metadata.format.provider;
            return Err(Error::unsupported(format!(
                "the table's files are `{format}`, not Parquet"
            )));
        }
        let schema = match metadata.schema_string.as_str() {
            "" => Schema::default(),
            text => Schema::from_json_string(text)?,
        };
        schema.all_fields().into_iter().try_for_each(Field::check_type_changes)?;
        let partition_columns = metadata.partition_columns.iter().map(|name| {
            let missing = || Error::corrupt(format!("the schema lacks partition column `{name}`"));
            schema.index_of(name).ok_or_else(missing)
        });
        let partition_columns = partition_columns.collect::<Result<_>>()?;
        let mode = metadata.configuration.get(property::COLUMN_MAPPING_MODE);
        let mode = mode.filter(|_| protocol.has(Feature::COLUMN_MAPPING));
        let mapping = match mode.map(|mode| mode.to_ascii_lowercase()).as_deref() {
            None | Some("none") => ColumnMapping::None,
            Some("name") => ColumnMapping::Name,
            Some("id") => ColumnMapping::Id,
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "column mapping mode `{other}` is unknown"
                )));
            }
        };
        schema.check_stored_apart(mapping)?;
        Ok(Self { protocol, metadata, schema, mapping, partition_columns })
    }

    /// The configuration after actions that may replace its protocol or its metadata.
    pub fn updated(
        &self,
        protocol: Option<&Protocol>,
        metadata: Option<&Metadata>,
    ) -> Result<Self> {
        let protocol = protocol.unwrap_or(&self.protocol).clone();
        Self::new(protocol, metadata.unwrap_or(&self.metadata).clone())
    }

    /// What clients must support.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// The `metaData` action.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How columns are found in data files.
    pub fn mapping(&self) -> ColumnMapping {
        self.mapping
    }

    /// Positions in the schema, in the order of partitioning.
    pub fn partition_columns(&self) -> &[usize] {
        &self.partition_columns
    }

    /// The names in data files along `path`: a column, then fields of structs.
    pub fn physical_path(&self, path: &[String]) -> Result<Vec<String>> {
        let fields = self.schema.resolve(path)?.into_iter();
        Ok(fields.map(|field| field.physical_name(self.mapping).to_owned()).collect())
    }

    /// The table property `key`.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.configuration.get(key).map(String::as_str)
    }

    /// Whether the property `key` is `true`, if it is set.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.property(key).map(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// The property `key` as a whole number.
    pub fn integer(&self, key: &str) -> Result<Option<i64>> {
        self.parsed(key, "a whole number", |text| text.trim().parse().ok())
    }

    /// The property `key` as a duration in milliseconds.
    pub fn duration_ms(&self, key: &str) -> Result<Option<i64>> {
        self.parsed(key, "a duration such as `interval 7 days`", parse_duration_ms)
    }

    /// The property `key`, parsed. `wanted` says in an error what `parse` takes.
    pub fn parsed<T>(
        &self,
        key: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let refuse = |text| Error::invalid(format!("property `{key}` is `{text}`, not {wanted}"));
        self.property(key).map(|text| parse(text).ok_or_else(|| refuse(text))).transpose()
    }

    /// The columns that the property `prodelta.key` names. They need not exist.
    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        parse_key(self.property(property::KEY).unwrap_or_default())
    }

    /// The columns from which and until which a row of a type 2 history is valid, if it is one.
    pub fn validity_names(&self) -> impl Iterator<Item = &str> {
        parse_key(self.property(property::VALIDITY).unwrap_or_default())
    }

    fn is_active(&self, feature: Feature, key: &str) -> bool {
        self.protocol.has(feature) && self.flag(key) == Some(true)
    }

    /// The time before which the log has expired.
    pub fn log_cutoff_ms(&self, now_ms: i64) -> Result<i64> {
        const USUAL_MS: i64 = 30 * 86_400_000;
        Ok(now_ms.saturating_sub(self.duration_ms(property::LOG_RETENTION)?.unwrap_or(USUAL_MS)))
    }

    /// How long a removed file and its tombstone are kept.
    pub fn file_retention_ms(&self) -> Result<i64> {
        const USUAL_MS: i64 = 7 * 86_400_000;
        Ok(self.duration_ms(property::DELETED_FILE_RETENTION)?.unwrap_or(USUAL_MS))
    }

    /// Whether rows may only be added.
    pub fn is_append_only(&self) -> bool {
        self.flag(property::APPEND_ONLY) == Some(true)
    }

    /// Whether commits must record their changes in `cdc` files.
    pub fn has_change_data_feed(&self) -> bool {
        self.flag(property::CHANGE_DATA_FEED) == Some(true)
    }

    /// Whether a delete masks rows, rather than copying their files.
    pub fn writes_deletion_vectors(&self) -> bool {
        self.is_active(Feature::DELETION_VECTORS, property::DELETION_VECTORS)
            && !self.has_symlink_manifests()
    }

    /// Whether each commit must renew the manifests for Presto and Athena.
    pub fn has_symlink_manifests(&self) -> bool {
        self.flag(property::SYMLINK_MANIFESTS) == Some(true)
    }

    /// Whether a column may be given a wider type.
    pub fn allows_widening(&self) -> bool {
        self.is_active(Feature::TYPE_WIDENING, property::TYPE_WIDENING)
    }

    /// Whether every row has a stable ID and commit version.
    pub fn tracks_rows(&self) -> bool {
        self.is_active(Feature::ROW_TRACKING, property::ROW_TRACKING)
    }

    /// Whether new files get row IDs, which starts before tracking is enabled.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.has(Feature::ROW_TRACKING)
            && self.flag(property::ROW_TRACKING_SUSPENDED) != Some(true)
    }

    /// The first version that is dated by its in-commit timestamp, if those are on.
    pub fn in_commit_timestamps_since(&self) -> Result<Option<Version>> {
        if !self.is_active(Feature::IN_COMMIT_TIMESTAMP, property::IN_COMMIT_TIMESTAMPS) {
            return Ok(None);
        }
        let key = property::IN_COMMIT_TIMESTAMPS_VERSION;
        Ok(Some(self.parsed(key, "a version", |text| text.parse().ok())?.unwrap_or(0)))
    }
}

/// The names in a value of the property `prodelta.key`. They are plain: none is quoted or nested.
pub fn parse_key(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// Parses Spark's calendar intervals, such as `interval 1 week 2 days`. Months have no fixed length.
pub fn parse_duration_ms(text: &str) -> Option<i64> {
    let text = text.trim().to_ascii_lowercase();
    let words: Vec<_> = text.strip_prefix("interval").unwrap_or(&text).split_whitespace().collect();
    let (terms @ [_, ..], []) = words.as_chunks::<2>() else { return None };
    let micros = terms.iter().try_fold(0_i64, |total, [count, unit]| {
        let unit_micros = match unit.strip_suffix('s').unwrap_or(unit) {
            "microsecond" => 1,
            "millisecond" => 1_000,
            "second" => 1_000_000,
            "minute" => 60_000_000,
            "hour" => 3_600_000_000,
            "day" => 86_400_000_000,
            "week" => 604_800_000_000,
            _ => return None,
        };
        total.checked_add(i64::from(count.parse::<u32>().ok()?).checked_mul(unit_micros)?)
    })?;
    Some(micros / 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_sparks_spelling() {
        assert_eq!(parse_duration_ms("INTERVAL 1 week 2 Days"), Some(9 * 86_400_000));
        assert_eq!(parse_duration_ms("0 hours"), Some(0));
        for bad in ["", "interval", "7", "1 month", "-1 day", "4000000000 weeks"] {
            assert_eq!(parse_duration_ms(bad), None, "{bad}");
        }
    }
}
