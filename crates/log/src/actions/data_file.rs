//! One `add`, `remove` or `cdc` action.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::deletion_vector::DeletionVector;

/// Which action names a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    /// A data file that becomes live.
    Add,
    /// A data file that stops being live.
    Remove,
    /// A file of the change data feed.
    Cdc,
}

/// A map from text to text or null, in the log's order.
pub type StringPairs = Vec<(String, Option<String>)>;

/// A file as an action describes it.
///
/// This is the form for the files that an operation touches. A table's whole list stays in a
/// [`FileList`](super::FileList).
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// A URI, in the log's spelling. A remove must repeat it exactly, or Spark keeps the file.
    pub path: String,
    /// By physical column name. Old writers leave them out of a remove.
    pub partition_values: StringPairs,
    /// In bytes, or 0 where a remove leaves it out.
    pub size: u64,
    /// When the file was written or, in a remove, removed.
    pub time_ms: i64,
    /// False if the action only moves rows between files, as an optimize does.
    pub data_change: bool,
    /// JSON (PROTOCOL.md, "Per-file Statistics").
    pub stats: Option<String>,
    /// What the writer noted of the file.
    pub tags: StringPairs,
    /// The file's rows that are deleted.
    pub deletion_vector: Option<DeletionVector>,
    /// Under row tracking, the fresh ID of the file's first row.
    pub base_row_id: Option<i64>,
    /// Under row tracking, the version that first added the file.
    pub default_row_commit_version: Option<i64>,
    /// What sorted the file's rows, such as `liquid`.
    pub clustering_provider: Option<String>,
}

impl DataFile {
    /// The rows in the file, deleted ones included, if the statistics say.
    pub fn num_records(&self) -> Option<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: Option<u64>,
        }
        serde_json::from_str::<Count>(self.stats.as_ref()?).ok()?.num_records
    }

    /// The rows that the deletion vector masks.
    pub fn num_deleted(&self) -> u64 {
        self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality)
    }

    /// The rows that the deletion vector leaves, if the statistics say.
    pub fn num_live(&self) -> Option<u64> {
        self.num_records()?.checked_sub(self.num_deleted())
    }

    /// The text of a partition value. The protocol reads an empty one as null.
    pub fn partition_value(&self, physical_name: &str) -> Option<&str> {
        let names = self.partition_values.iter().map(|(name, _)| name.as_str());
        let index = prodelta_core::schema::find_name(names, physical_name)?;
        self.partition_values[index].1.as_deref().filter(|text| !text.is_empty())
    }
}

struct AsMap<'a>(&'a StringPairs);

impl Serialize for AsMap<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

fn serialize<S: Serializer>(file: &DataFile, kind: FileKind, out: S) -> Result<S::Ok, S::Error> {
    let mut map = out.serialize_map(None)?;
    map.serialize_entry("path", &file.path)?;
    map.serialize_entry("partitionValues", &AsMap(&file.partition_values))?;
    map.serialize_entry("size", &file.size)?;
    match kind {
        FileKind::Add => map.serialize_entry("modificationTime", &file.time_ms)?,
        FileKind::Remove => {
            map.serialize_entry("deletionTimestamp", &file.time_ms)?;
            // Spark's change feed fails on a remove without this.
            map.serialize_entry("extendedFileMetadata", &(file.size > 0))?;
        }
        FileKind::Cdc => {}
    }
    map.serialize_entry("dataChange", &(file.data_change && kind != FileKind::Cdc))?;
    if !file.tags.is_empty() {
        map.serialize_entry("tags", &AsMap(&file.tags))?;
    }
    if kind != FileKind::Cdc {
        optional(&mut map, "stats", &file.stats)?;
        optional(&mut map, "deletionVector", &file.deletion_vector)?;
        optional(&mut map, "baseRowId", &file.base_row_id)?;
        optional(&mut map, "defaultRowCommitVersion", &file.default_row_commit_version)?;
    }
    if kind == FileKind::Add {
        optional(&mut map, "clusteringProvider", &file.clustering_provider)?;
    }
    map.end()
}

fn optional<M: SerializeMap>(
    map: &mut M,
    key: &str,
    value: &Option<impl Serialize>,
) -> Result<(), M::Error> {
    value.iter().try_for_each(|value| map.serialize_entry(key, value))
}

pub(super) fn serialize_add<S: Serializer>(file: &DataFile, out: S) -> Result<S::Ok, S::Error> {
    serialize(file, FileKind::Add, out)
}

pub(super) fn serialize_remove<S: Serializer>(file: &DataFile, out: S) -> Result<S::Ok, S::Error> {
    serialize(file, FileKind::Remove, out)
}

pub(super) fn serialize_cdc<S: Serializer>(file: &DataFile, out: S) -> Result<S::Ok, S::Error> {
    serialize(file, FileKind::Cdc, out)
}
