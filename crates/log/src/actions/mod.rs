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
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub format: Format,
    /// Empty in tables that early versions of Spark created without columns.
    #[serde(default, deserialize_with = "null_as_default")]
    pub schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: TextMap,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
    /// The fields that we do not know, to be written back.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format {
    #[serde(deserialize_with = "null_as_parquet")]
    pub provider: String,
    pub options: TextMap,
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
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DomainMetadata {
    pub domain: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub configuration: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub removed: bool,
}

/// A file with a share of a V2 checkpoint's file actions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sidecar {
    pub path: String,
    #[serde(default)]
    pub size_in_bytes: u64,
    #[serde(default)]
    pub modification_time: i64,
}

/// What a writer says of its commit. Any JSON is legal, so every field is optional.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommitInfo(pub Value);

impl CommitInfo {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub fn operation(&self) -> Option<&str> {
        self.text("operation")
    }

    pub fn in_commit_timestamp(&self) -> Option<i64> {
        self.0.get("inCommitTimestamp")?.as_i64()
    }

    pub fn is_blind_append(&self) -> bool {
        self.0["isBlindAppend"] == true
    }

    pub fn tag(&self, key: &str) -> Option<&str> {
        self.0["tags"][key].as_str()
    }

    pub fn metric(&self, key: &str) -> &Value {
        &self.0["operationMetrics"][key]
    }
}

/// One line of a commit, to be written.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action<'a> {
    CommitInfo(&'a CommitInfo),
    Protocol(&'a Protocol),
    MetaData(&'a Metadata),
    Txn(&'a AppTransaction),
    DomainMetadata(&'a DomainMetadata),
    Add(#[serde(serialize_with = "data_file::serialize_add")] &'a DataFile),
    Remove(#[serde(serialize_with = "data_file::serialize_remove")] &'a DataFile),
    Cdc(#[serde(serialize_with = "data_file::serialize_cdc")] &'a DataFile),
    Sidecar(&'a Sidecar),
    CheckpointMetadata { version: u64 },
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
