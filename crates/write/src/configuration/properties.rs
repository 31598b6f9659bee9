//! The table properties that users may set, and the values that each takes.

use prodelta_core::{Error, Result};
use prodelta_log::configuration::{parse_duration_ms, property};
use prodelta_log::protocol::{Feature, Protocol};

use super::ConfigurationBuilder;
use crate::files::{
    COMPRESSIONS, MAX_ROW_GROUP_ROWS, parse_byte_size, parse_codec, parse_compression,
};

/// A key with one of these prefixes must be in [`KNOWN`]. Any other would silently do nothing.
const PREFIXES: [&str; 2] = ["delta.", "prodelta."];
const MIN_READER_VERSION: &str = "delta.minReaderVersion";
const MIN_WRITER_VERSION: &str = "delta.minWriterVersion";

#[derive(Debug, Clone, Copy)]
enum ValueKind {
    Flag,
    /// A whole number within these bounds.
    Integer(i32, i32),
    Duration,
    OneOf(&'static [&'static str]),
    Size,
    Codec,
    /// A codec, perhaps with a level.
    Compression,
    Text,
    /// Maintained by the writer. Users cannot set it.
    Internal,
}

const KNOWN: [(&str, ValueKind); 44] = [
    (property::APPEND_ONLY, ValueKind::Flag),
    (property::AUTO_COMPACT, ValueKind::Flag),
    (property::BLOOM_FILTER_COLUMNS, ValueKind::Text),
    (property::CHANGE_DATA_FEED, ValueKind::Flag),
    (property::CHECKPOINT_INTERVAL, ValueKind::Integer(1, i32::MAX)),
    (property::CHECKPOINT_POLICY, ValueKind::OneOf(&["classic", "v2"])),
    (property::CODEC, ValueKind::Codec),
    (property::COLUMN_MAPPING_MODE, ValueKind::OneOf(&["none", "name", "id"])),
    (property::COMPRESSION, ValueKind::Compression),
    (property::DELETED_FILE_RETENTION, ValueKind::Duration),
    (property::DELETED_KEY_RETENTION, ValueKind::Duration),
    (property::DELETION_VECTORS, ValueKind::Flag),
    (property::DROPPED, ValueKind::Internal),
    (property::EXPIRED_LOG_CLEANUP, ValueKind::Flag),
    (property::IN_COMMIT_TIMESTAMPS, ValueKind::Flag),
    (property::IN_COMMIT_TIMESTAMPS_TIME, ValueKind::Internal),
    (property::IN_COMMIT_TIMESTAMPS_VERSION, ValueKind::Internal),
    (property::INDEXED_COLUMN_COUNT, ValueKind::Integer(-1, i32::MAX)),
    (property::ISOLATION_LEVEL, ValueKind::OneOf(&["Serializable", "WriteSerializable"])),
    (property::KEY, ValueKind::Text),
    (property::LOG_RETENTION, ValueKind::Duration),
    (property::MATERIALIZE_PARTITIONS, ValueKind::Flag),
    (property::MAX_COLUMN_ID, ValueKind::Internal),
    (property::PAGE_ROWS, ValueKind::Integer(1, i32::MAX)),
    (property::PARTITIONS_IN_FILES, ValueKind::Flag),
    (property::PROTECTED_BEFORE, ValueKind::Internal),
    (property::ROW_GROUP_ROWS, ValueKind::Integer(1, MAX_ROW_GROUP_ROWS)),
    (property::ROW_ID_COLUMN, ValueKind::Internal),
    (property::ROW_TRACKING, ValueKind::Flag),
    (property::ROW_TRACKING_SUSPENDED, ValueKind::Internal),
    (property::ROW_VERSION_COLUMN, ValueKind::Internal),
    (property::SORT_COLUMNS, ValueKind::Text),
    (property::STATS_AS_JSON, ValueKind::Flag),
    (property::STATS_AS_STRUCT, ValueKind::Flag),
    (property::STATS_COLUMNS, ValueKind::Text),
    (property::SYMLINK_MANIFESTS, ValueKind::Flag),
    (property::TARGET_FILE_SIZE, ValueKind::Size),
    (property::TRANSACTION_RETENTION, ValueKind::Duration),
    (property::TYPE_WIDENING, ValueKind::Flag),
    (property::UNDOING, ValueKind::Internal),
    (property::VALIDITY, ValueKind::Text),
    (property::VARIANT_SHREDDING, ValueKind::Flag),
    (MIN_READER_VERSION, ValueKind::Integer(1, 3)),
    (MIN_WRITER_VERSION, ValueKind::Integer(1, 7)),
];

impl ValueKind {
    /// `value` in its canonical spelling. The error describes the values that are valid.
    fn normalise(self, value: &str) -> Result<String, String> {
        let word = value.trim();
        let (valid, wanted) = match self {
            Self::Flag => return Self::OneOf(&["true", "false"]).normalise(value),
            Self::OneOf(options) => {
                let found = options.iter().find(|option| option.eq_ignore_ascii_case(word));
                return found.map(|option| (*option).to_owned()).ok_or(options.join(" or "));
            }
            Self::Integer(least, most) => (
                word.parse().is_ok_and(|number| (least..=most).contains(&number)),
                format!("a whole number from {least} to {most}"),
            ),
            Self::Duration => {
                (parse_duration_ms(word).is_some(), "a duration such as `interval 7 days`".into())
            }
            Self::Size => (parse_byte_size(word).is_some(), "a size such as `128mb`".into()),
            Self::Codec => {
                (parse_codec(word).is_some(), "snappy, zstd, gzip, lz4_raw or uncompressed".into())
            }
            Self::Compression => (parse_compression(word).is_some(), COMPRESSIONS.into()),
            Self::Text | Self::Internal => (true, String::new()),
        };
        if valid { Ok(word.to_owned()) } else { Err(wanted) }
    }
}

impl ConfigurationBuilder {
    /// Sets a property on a user's behalf. Under `delta.` and `prodelta.`, unknown keys and invalid
    /// values are refused.
    pub fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        if let Some(name) = strip_prefix(key, property::FEATURE_PREFIX) {
            return self.support_feature(name, value);
        }
        let (key, kind) = classify(key)?;
        let refuse =
            |wanted| Error::invalid(format!("property `{key}` is `{value}`, not {wanted}"));
        let value = match kind {
            Some(kind) => kind.normalise(value).map_err(refuse)?,
            None => value.to_owned(),
        };
        match key.as_str() {
            MIN_READER_VERSION => self.min_versions.0 = value.parse().unwrap_or_default(),
            MIN_WRITER_VERSION => self.min_versions.1 = value.parse().unwrap_or_default(),
            _ => drop(self.properties.insert(key, value)),
        }
        Ok(())
    }

    /// Sets a property that the table's catalog asks for. Fails if the user wants another value.
    pub(crate) fn require_property(&mut self, key: &str, value: &str) -> Result<()> {
        if let Some(name) = key.strip_prefix(property::FEATURE_PREFIX) {
            let unknown = format!("the catalog needs feature `{name}`, which is not supported");
            self.features.push(Feature::named(name).ok_or_else(|| Error::unsupported(unknown))?);
            return Ok(());
        }
        match self.properties.insert(key.to_owned(), value.to_owned()) {
            Some(other) if !other.eq_ignore_ascii_case(value) => {
                Err(Error::invalid(format!("the catalog needs {key}={value}, not {other}")))
            }
            _ => Ok(()),
        }
    }

    /// Removes a property on a user's behalf, and returns whether the table had it.
    pub fn unset_property(&mut self, key: &str) -> Result<bool> {
        let is_internal = |(known, kind): &(&str, ValueKind)| {
            *known == key && matches!(kind, ValueKind::Internal)
        };
        // Try the exact key first: another engine may have set one that `classify` refuses.
        if !KNOWN.iter().any(is_internal) && self.properties.unset(key) {
            return Ok(true);
        }
        Ok(self.properties.unset(&classify(key)?.0))
    }

    fn support_feature(&mut self, name: &str, status: &str) -> Result<()> {
        if Feature::named(name) == Some(Feature::CATALOG_MANAGED) {
            return Err(Error::invalid(format!("only a catalog can give a table `{name}`"))
                .with_hint(
                    "Create the table as uc://CATALOG.SCHEMA.TABLE, without this property.",
                ));
        }
        let unknown = || Error::unsupported(format!("prodelta does not support feature `{name}`"));
        self.features
            .push(Feature::named(name).filter(|f| *f != Feature::BRANCH).ok_or_else(unknown)?);
        match ValueKind::OneOf(&["supported", "enabled"]).normalise(status) {
            Ok(_) => Ok(()),
            Err(_) => {
                Err(Error::invalid(format!("feature `{name}` can only be set to `supported`")))
            }
        }
    }
}

/// The canonical spelling of `key`, and its kind if it is in [`KNOWN`].
fn classify(key: &str) -> Result<(String, Option<ValueKind>)> {
    if let Some(name) = strip_prefix(key, property::CONSTRAINT_PREFIX) {
        return Ok((format!("{}{}", property::CONSTRAINT_PREFIX, name.to_lowercase()), None));
    }
    match KNOWN.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(key)) {
        Some((key, ValueKind::Internal)) => {
            Err(Error::invalid(format!("property `{key}` is kept by the writer and cannot be set")))
        }
        Some((key, kind)) => Ok((key.to_owned(), Some(kind))),
        None => {
            let Some(prefix) = PREFIXES.into_iter().find(|it| strip_prefix(key, it).is_some())
            else {
                return Ok((key.to_owned(), None));
            };
            let settable = KNOWN.iter().filter(|(key, kind)| {
                key.starts_with(prefix) && !matches!(kind, ValueKind::Internal)
            });
            let keys = settable.map(|(key, _)| *key).collect::<Vec<_>>().join(", ");
            Err(Error::unsupported(format!("property `{key}` is unknown or not supported"))
                .with_hint(format!("The `{prefix}` properties are {keys}.")))
        }
    }
}

fn strip_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = key.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Adds the features that legacy protocol versions imply. As in Spark, reader version 3 and writer
/// version 7 imply none.
pub(super) fn raise_versions(protocol: &mut Protocol, (reader, writer): (i32, i32)) {
    let implied = [
        (Feature::CHECK_CONSTRAINTS, (3..7).contains(&writer)),
        (Feature::CHANGE_DATA_FEED, (4..7).contains(&writer)),
        (Feature::GENERATED_COLUMNS, (4..7).contains(&writer)),
        (Feature::COLUMN_MAPPING, (5..7).contains(&writer) || reader == 2),
        (Feature::IDENTITY_COLUMNS, writer == 6),
    ];
    let features = implied.into_iter().filter(|(_, implied)| *implied).map(|(feature, _)| feature);
    protocol.add_all(&features.collect::<Vec<_>>());
}
