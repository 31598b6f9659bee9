//! The actions that a log holds (PROTOCOL.md, "Actions").

mod common_line;
mod data_file;
mod file_list;
mod from_checkpoint;
mod list_builder;
mod parse;
mod text_map;
mod texts;
mod to_checkpoint;

use prodelta_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

pub use self::data_file::{DataFile, FileKind, StringPairs};
pub use self::file_list::{FileKey, FileList};
pub use self::parse::{ActionParser, Actions};
pub use self::text_map::TextMap;
pub use crate::protocol::Protocol;

/// A table's identity, schema and properties.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// The table's unique ID.
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    /// A name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A description for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// How data files are encoded.
    #[serde(default, deserialize_with = "null_as_default")]
    pub format: Format,
    /// Empty in tables that early versions of Spark created without columns.
    #[serde(default, deserialize_with = "null_as_default")]
    pub schema_string: String,
    /// The names of the columns that the table is partitioned by.
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_columns: Vec<String>,
    /// The table properties.
    #[serde(default)]
    pub configuration: TextMap,
    /// In milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
    /// The fields that we do not know, to be written back.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

/// The encoding of a table's data files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    /// Always `parquet` in a table that can be read.
    #[serde(deserialize_with = "null_as_parquet")]
    pub provider: String,
    /// The format's settings.
    pub options: TextMap,
    /// The fields that we do not know, to be written back.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".to_owned(), options: TextMap::default(), unknown: Map::new() }
    }
}

/// How far an application has got, so that it can skip a write that it replays.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppTransaction {
    /// The application's own name for itself.
    pub app_id: String,
    /// The application's own number for how far it has got.
    pub version: i64,
    /// In milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

/// Settings or state that one feature or application keeps in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DomainMetadata {
    /// Whose they are. Names that start with `delta.` are the protocol's.
    pub domain: String,
    /// The content, most often JSON.
    #[serde(default, deserialize_with = "null_as_default")]
    pub configuration: String,
    /// Whether this action ends the domain.
    #[serde(default, deserialize_with = "null_as_default")]
    pub removed: bool,
}

/// A file with a share of a V2 checkpoint's file actions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    /// A URI, relative to `_delta_log/_sidecars`.
    pub path: String,
    /// The file's size.
    #[serde(default)]
    pub size_in_bytes: u64,
    /// In milliseconds since the Unix epoch.
    #[serde(default)]
    pub modification_time: i64,
}

/// What a writer says of its commit. Any JSON is legal, so every field is optional.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitInfo(pub Value);

impl CommitInfo {
    /// Whether Delta on Spark or Delta Kernel gives the field `key` a meaning and a type.
    pub fn is_standard_key(key: &str) -> bool {
        const KEYS: [&str; 18] = [
            "clusterId",
            "engineInfo",
            "inCommitTimestamp",
            "isBlindAppend",
            "isolationLevel",
            "job",
            "kernelVersion",
            "notebook",
            "operation",
            "operationMetrics",
            "operationParameters",
            "readVersion",
            "tags",
            "timestamp",
            "txnId",
            "userId",
            "userMetadata",
            "userName",
        ];
        // Spark fills `version` in when it reads the history.
        KEYS.into_iter().chain(["version"]).any(|known| known.eq_ignore_ascii_case(key))
    }

    /// The field `key`, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    /// What was done, such as `WRITE`.
    pub fn operation(&self) -> Option<&str> {
        self.text("operation")
    }

    /// In milliseconds since the Unix epoch.
    pub fn in_commit_timestamp(&self) -> Option<i64> {
        self.0.get("inCommitTimestamp")?.as_i64()
    }

    /// Whether the writer says that it added rows without reading any.
    pub fn is_blind_append(&self) -> bool {
        self.0["isBlindAppend"] == true
    }

    /// The entry `key` of its `tags`.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.0["tags"][key].as_str()
    }

    /// The entry `key` of its `operationMetrics`, or null.
    pub fn metric(&self, key: &str) -> &Value {
        &self.0["operationMetrics"][key]
    }
}

/// One line of a commit, to be written.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action<'a> {
    /// What the writer says of the commit. With in-commit timestamps, it must come first.
    CommitInfo(&'a CommitInfo),
    /// What clients must support from now on.
    Protocol(&'a Protocol),
    /// The table's schema and properties from now on.
    MetaData(&'a Metadata),
    /// How far an application has got.
    Txn(&'a AppTransaction),
    /// The content of a domain from now on.
    DomainMetadata(&'a DomainMetadata),
    /// Makes a file live.
    Add(#[serde(serialize_with = "data_file::serialize_add")] &'a DataFile),
    /// Ends a file. It must have the path and the deletion vector of the file's `add`.
    Remove(#[serde(serialize_with = "data_file::serialize_remove")] &'a DataFile),
    /// A file of the change data feed.
    Cdc(#[serde(serialize_with = "data_file::serialize_cdc")] &'a DataFile),
    /// In a V2 checkpoint, a file with some of its file actions.
    Sidecar(&'a Sidecar),
    /// Marks a V2 checkpoint.
    CheckpointMetadata {
        /// The version whose state it holds.
        version: u64,
    },
}

impl Action<'_> {
    /// Appends this action to `out` as one line of JSON.
    pub fn write_line(&self, out: &mut Vec<u8>) -> Result<()> {
        serde_json::to_writer(&mut *out, self).map_err(|e| Error::wrap(ErrorKind::Internal, e))?;
        out.push(b'\n');
        Ok(())
    }
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn null_as_parquet<'de, D: Deserializer<'de>>(provider: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(provider)?.unwrap_or_else(|| Format::default().provider))
}
