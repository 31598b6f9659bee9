//! Table features: which exist, which a table has, and which prodelta supports.

use prodelta_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The versions from which a protocol lists its features by name.
const READER_FEATURES_VERSION: i32 = 3;
const WRITER_FEATURES_VERSION: i32 = 7;
/// Spark cannot drop these features.
const ICEBERG_HINT: &str = "Each write must keep the table valid for Iceberg too. prodelta can read \
                            it: write with Spark, or copy its rows to a new table.";

/// A table feature that prodelta can read and write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Feature {
    /// As the protocol lists it.
    pub name: &'static str,
    /// Whether readers must know it too.
    for_readers: bool,
    /// The writer version that brings it without naming it.
    legacy_writer: Option<i32>,
    needs: Option<&'static Feature>,
}

#[expect(missing_docs, reason = "the protocol defines each")]
impl Feature {
    pub const APPEND_ONLY: Self = Self::writer("appendOnly").since(2);
    pub const INVARIANTS: Self = Self::writer("invariants").since(2);
    pub const CHECK_CONSTRAINTS: Self = Self::writer("checkConstraints").since(3);
    pub const CHANGE_DATA_FEED: Self = Self::writer("changeDataFeed").since(4);
    pub const GENERATED_COLUMNS: Self = Self::writer("generatedColumns").since(4);
    pub const COLUMN_MAPPING: Self = Self::reader("columnMapping").since(5);
    pub const IDENTITY_COLUMNS: Self = Self::writer("identityColumns").since(6);
    pub const COLUMN_DEFAULTS: Self = Self::writer("allowColumnDefaults");
    pub const DELETION_VECTORS: Self = Self::reader("deletionVectors");
    pub const DOMAIN_METADATA: Self = Self::writer("domainMetadata");
    pub const ROW_TRACKING: Self = Self::writer("rowTracking").needs(&Self::DOMAIN_METADATA);
    pub const CLUSTERING: Self = Self::writer("clustering").needs(&Self::DOMAIN_METADATA);
    pub const TIMESTAMP_NTZ: Self = Self::reader("timestampNtz");
    pub const TYPE_WIDENING: Self = Self::reader("typeWidening");
    pub const VARIANT: Self = Self::reader("variantType");
    pub const VARIANT_SHREDDING: Self = Self::reader("variantShredding").needs(&Self::VARIANT);
    pub const V2_CHECKPOINT: Self = Self::reader("v2Checkpoint");
    pub const IN_COMMIT_TIMESTAMP: Self = Self::writer("inCommitTimestamp");
    pub const VACUUM_PROTOCOL_CHECK: Self = Self::reader("vacuumProtocolCheck");
    pub const CHECKPOINT_PROTECTION: Self = Self::writer("checkpointProtection");
    pub const MATERIALIZED_PARTITIONS: Self = Self::writer("materializePartitionColumns");
    pub const CATALOG_MANAGED: Self =
        Self::reader("catalogManaged").needs(&Self::IN_COMMIT_TIMESTAMP);
    pub const COLLATIONS: Self = Self::writer("collations").needs(&Self::DOMAIN_METADATA);
    pub const GEOSPATIAL: Self = Self::reader("geospatial");
    /// Keeps other engines from writing or vacuuming a table that shares files (spec/branches.md).
    pub const BRANCH: Self = Self::writer("prodeltaBranch");

    /// A table with any other feature is refused by that feature's name.
    pub const SUPPORTED: [Self; 25] = [
        Self::APPEND_ONLY,
        Self::INVARIANTS,
        Self::CHECK_CONSTRAINTS,
        Self::CHANGE_DATA_FEED,
        Self::GENERATED_COLUMNS,
        Self::COLUMN_MAPPING,
        Self::IDENTITY_COLUMNS,
        Self::COLUMN_DEFAULTS,
        Self::DELETION_VECTORS,
        Self::DOMAIN_METADATA,
        Self::ROW_TRACKING,
        Self::CLUSTERING,
        Self::TIMESTAMP_NTZ,
        Self::TYPE_WIDENING,
        Self::VARIANT,
        Self::VARIANT_SHREDDING,
        Self::V2_CHECKPOINT,
        Self::IN_COMMIT_TIMESTAMP,
        Self::VACUUM_PROTOCOL_CHECK,
        Self::CHECKPOINT_PROTECTION,
        Self::MATERIALIZED_PARTITIONS,
        Self::CATALOG_MANAGED,
        Self::COLLATIONS,
        Self::GEOSPATIAL,
        Self::BRANCH,
    ];

    const fn writer(name: &'static str) -> Self {
        Self { name, for_readers: false, legacy_writer: None, needs: None }
    }

    const fn reader(name: &'static str) -> Self {
        Self { for_readers: true, ..Self::writer(name) }
    }

    const fn since(self, writer_version: i32) -> Self {
        Self { legacy_writer: Some(writer_version), ..self }
    }

    const fn needs(self, other: &'static Self) -> Self {
        Self { needs: Some(other), ..self }
    }

    /// The supported feature of this name, or of its `-preview` spelling.
    pub fn named(name: &str) -> Option<Self> {
        Self::SUPPORTED.into_iter().find(|feature| feature.is_named(name))
    }

    /// Whether readers must know it too.
    pub fn is_for_readers(&self) -> bool {
        self.for_readers
    }

    fn is_named(&self, name: &str) -> bool {
        name.strip_suffix("-preview").unwrap_or(name).eq_ignore_ascii_case(self.name)
    }
}

/// What a client must support to read or write a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    /// From 3 on, the features are listed.
    pub min_reader_version: i32,
    /// From 7 on, the features are listed.
    pub min_writer_version: i32,
    /// What a reader must support.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    /// What a writer must support.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

impl Protocol {
    /// The lowest protocol for a new table with `features`. Like Spark's, it starts at (1, 2).
    pub fn lowest(features: &[Feature]) -> Self {
        let mut protocol = Self {
            min_reader_version: 1,
            min_writer_version: 2,
            reader_features: None,
            writer_features: None,
        };
        protocol.add_all(features);
        protocol
    }

    /// Whether the table has `feature`, listed or implied by the versions.
    pub fn has(&self, feature: Feature) -> bool {
        if feature == Feature::COLUMN_MAPPING && self.min_reader_version == 2 {
            return true;
        }
        let implied = self.min_writer_version < WRITER_FEATURES_VERSION
            && feature.legacy_writer.is_some_and(|since| since <= self.min_writer_version)
            && (!feature.for_readers || self.min_reader_version >= 2);
        implied || self.listed().any(|name| feature.is_named(name))
    }

    /// The names of all features, whether listed or implied by the versions, sorted.
    pub fn feature_names(&self) -> Vec<String> {
        let implied = Feature::SUPPORTED.into_iter().filter(|f| f.legacy_writer.is_some());
        let implied = implied.filter(|feature| self.has(*feature)).map(|feature| feature.name);
        let mut names: Vec<_> = self.listed().chain(implied).map(str::to_owned).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether both ask the same of a client, however they spell it.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.min_reader_version == other.min_reader_version
            && self.min_writer_version == other.min_writer_version
            && self.feature_names() == other.feature_names()
    }

    /// Raises the protocol just enough for `features`.
    pub fn add_all(&mut self, features: &[Feature]) {
        // Listed features go first: a legacy version would bring features that nobody asked for.
        let (legacy, listed): (Vec<Feature>, _) =
            features.iter().partition(|feature| feature.legacy_writer.is_some());
        listed.into_iter().chain(legacy).for_each(|feature| self.add(feature));
    }

    /// Raises the protocol for the features of `other`, but for the one that marks a branch.
    pub fn add_features_of(&mut self, other: &Self) {
        let features = other.feature_names().into_iter().filter_map(|name| Feature::named(&name));
        self.add_all(&features.filter(|feature| *feature != Feature::BRANCH).collect::<Vec<_>>());
    }

    /// The lowest protocol with all the features of this one but `dropped`. They must be supported.
    #[must_use]
    pub fn without(&self, dropped: Feature) -> Self {
        let mut names = self.feature_names();
        names.retain(|name| !dropped.is_named(name));
        let features = || names.iter().filter_map(|name| Some((name, Feature::named(name)?)));
        let for_readers = || features().filter(|(_, feature)| feature.for_readers);
        let reader_versions =
            for_readers().map(|(_, it)| it.legacy_writer.map_or(READER_FEATURES_VERSION, |_| 2));
        let writer_versions =
            features().map(|(_, it)| it.legacy_writer.unwrap_or(WRITER_FEATURES_VERSION));
        let legacy = Self {
            min_reader_version: reader_versions.max().unwrap_or(1),
            min_writer_version: writer_versions.max().unwrap_or(1),
            reader_features: None,
            writer_features: None,
        };
        if legacy.min_writer_version < WRITER_FEATURES_VERSION && legacy.feature_names() == names {
            return legacy;
        }
        let lists_readers = legacy.min_reader_version == READER_FEATURES_VERSION;
        Self {
            min_writer_version: WRITER_FEATURES_VERSION,
            reader_features: lists_readers
                .then(|| for_readers().map(|(name, _)| name.clone()).collect()),
            writer_features: Some(names),
            ..legacy
        }
    }

    fn add(&mut self, feature: Feature) {
        if self.has(feature) {
            return;
        }
        feature.needs.into_iter().for_each(|needed| self.add(*needed));
        let lists_writers = self.min_writer_version >= WRITER_FEATURES_VERSION;
        match feature.legacy_writer {
            Some(since) if !lists_writers => {
                self.min_writer_version = self.min_writer_version.max(since);
            }
            _ => {
                if !lists_writers {
                    self.writer_features = Some(self.feature_names());
                    self.min_writer_version = WRITER_FEATURES_VERSION;
                }
                self.writer_features.get_or_insert_default().push(feature.name.to_owned());
            }
        }
        if !feature.for_readers {
            return;
        }
        if feature.legacy_writer.is_some() && self.min_reader_version < READER_FEATURES_VERSION {
            self.min_reader_version = 2;
            return;
        }
        if self.min_reader_version < READER_FEATURES_VERSION {
            let mapping = (self.min_reader_version == 2).then_some(Feature::COLUMN_MAPPING.name);
            self.reader_features = Some(mapping.into_iter().map(str::to_owned).collect());
            self.min_reader_version = READER_FEATURES_VERSION;
        }
        self.reader_features.get_or_insert_default().push(feature.name.to_owned());
    }

    /// Fails, naming the cause, unless prodelta can read such a table.
    pub fn check_readable(&self) -> Result<()> {
        let (version, features) = (self.min_reader_version, &self.reader_features);
        check("reader", version, READER_FEATURES_VERSION, features)
    }

    /// Fails, naming the cause, unless prodelta can write such a table.
    pub fn check_writable(&self) -> Result<()> {
        self.check_readable()?;
        let (version, features) = (self.min_writer_version, &self.writer_features);
        check("writer", version, WRITER_FEATURES_VERSION, features)
    }

    fn listed(&self) -> impl Iterator<Item = &str> {
        self.reader_features.iter().chain(&self.writer_features).flatten().map(String::as_str)
    }
}

fn check(role: &str, version: i32, newest: i32, features: &Option<Vec<String>>) -> Result<()> {
    let hint = "Use an engine that supports it, or drop the feature from the table there.";
    if version > newest {
        let message = format!("the table needs {role} version {version}; prodelta has {newest}");
        return Err(Error::unsupported(message).with_hint(hint));
    }
    let unknown = features.iter().flatten().filter(|name| Feature::named(name).is_none());
    match unknown.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => Ok(()),
        names => {
            let hint = if names.contains("`iceberg") { ICEBERG_HINT } else { hint };
            let message = format!("prodelta does not support the table's {role} feature {names}");
            Err(Error::unsupported(message).with_hint(hint))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(features: &[Feature]) -> String {
        serde_json::to_string(&Protocol::lowest(features)).unwrap()
    }

    #[test]
    fn feature_lists_are_written_only_at_reader_3_and_writer_7() {
        assert_eq!(json(&[]), r#"{"minReaderVersion":1,"minWriterVersion":2}"#);
        assert_eq!(
            json(&[Feature::COLUMN_MAPPING]),
            r#"{"minReaderVersion":2,"minWriterVersion":5}"#
        );
        assert_eq!(
            json(&[Feature::CHANGE_DATA_FEED, Feature::ROW_TRACKING]),
            r#"{"minReaderVersion":1,"minWriterVersion":7,"writerFeatures":["appendOnly","invariants","domainMetadata","rowTracking","changeDataFeed"]}"#
        );
    }

    #[test]
    fn an_upgrade_keeps_what_the_old_versions_implied() {
        let mut protocol = Protocol::lowest(&[Feature::COLUMN_MAPPING]);
        protocol.add_all(&[Feature::DELETION_VECTORS]);
        assert_eq!(protocol.reader_features.clone().unwrap(), ["columnMapping", "deletionVectors"]);
        assert!(
            protocol.has(Feature::GENERATED_COLUMNS) && !protocol.has(Feature::IDENTITY_COLUMNS)
        );
    }

    #[test]
    fn a_dropped_feature_lowers_the_versions_as_far_as_the_others_allow() {
        let left = |all: &[Feature]| {
            let protocol = Protocol::lowest(all).without(all[0]);
            let listed = [&protocol.reader_features, &protocol.writer_features]
                .map(|it| it.as_ref().map(Vec::len));
            (protocol.min_reader_version, protocol.min_writer_version, listed)
        };
        let (vectors, mapping) = (Feature::DELETION_VECTORS, Feature::COLUMN_MAPPING);
        assert_eq!(left(&[vectors]), (1, 2, [None, None]));
        assert_eq!(left(&[vectors, mapping]), (2, 7, [None, Some(3)]));
        assert_eq!(left(&[vectors, Feature::VARIANT]), (3, 7, [Some(1), Some(3)]));
        assert_eq!(
            left(&[Feature::CHECK_CONSTRAINTS, Feature::CHANGE_DATA_FEED]),
            (1, 7, [None, Some(4)])
        );
    }

    #[test]
    fn an_unknown_feature_is_refused_by_name_and_only_where_it_matters() {
        let mut protocol = Protocol::lowest(&[Feature::DELETION_VECTORS]);
        protocol.reader_features.as_mut().unwrap().push("typeWidening-preview".into());
        protocol.writer_features.as_mut().unwrap().push("icebergCompatV2".into());
        protocol.check_readable().unwrap();
        assert!(protocol.check_writable().unwrap_err().message().contains("`icebergCompatV2`"));
        protocol.reader_features.as_mut().unwrap().push("redirectReaderWriter".into());
        assert!(
            protocol.check_readable().unwrap_err().message().contains("`redirectReaderWriter`")
        );
    }
}
