//! From a checkpoint's columns to a [`FileList`].

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, StringArray, StructArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, filter, nullif};
use arrow::datatypes::{DataType, Int64Type};
use prodelta_core::schema::map_of;
use prodelta_core::{Error, ErrorKind, Result};

use super::FileKind;
use super::file_list::{FileList, Vectors};
use super::texts::Texts;

impl FileList {
    /// The actions in a checkpoint's `add` or `remove` column. Its null rows hold other actions.
    pub(crate) fn from_checkpoint(column: &StructArray, kind: FileKind) -> Result<Self> {
        let path = column.column_by_name("path").ok_or_else(|| missing("path"))?;
        let dense = match NullBuffer::union(column.nulls(), path.nulls()) {
            Some(present) => filter(column, &BooleanArray::from(present.into_inner()))?,
            None => Arc::new(column.clone()),
        };
        let files = dense.as_struct();
        let nested = |name| files.column_by_name(name).and_then(|array| array.as_struct_opt());
        let time = if kind == FileKind::Add { "modificationTime" } else { "deletionTimestamp" };
        Ok(Self {
            kinds: vec![kind; files.len()].into(),
            path: text(files, "path")?.ok_or_else(|| missing("path"))?,
            partition_values: text_map(files, "partitionValues")?,
            size: integers(files, "size")?,
            time_ms: integers(files, time)?,
            data_change: flags(files, "dataChange")?,
            stats: text(files, "stats")?.map(Texts::Plain),
            stats_parsed: nested("stats_parsed").cloned(),
            tags: text_map(files, "tags")?,
            vectors: nested("deletionVector").map(vectors).transpose()?,
            base_row_id: integers(files, "baseRowId")?,
            default_row_commit_version: integers(files, "defaultRowCommitVersion")?,
            clustering_provider: text(files, "clusteringProvider")?,
        })
    }
}

fn vectors(column: &StructArray) -> Result<Vectors> {
    let required = |name| text(column, name)?.ok_or_else(|| missing(name));
    // A field that is declared required has no nulls of its own, even where its struct is null.
    // Early versions of delta-rs wrote an empty descriptor for none.
    let storage_type = required("storageType")?;
    let absent = BooleanArray::from_unary(&storage_type, str::is_empty).values().clone();
    let absent = column.nulls().map_or(absent.clone(), |valid| &absent | &!valid.inner());
    Ok(Vectors {
        storage_type: nullif(&storage_type, &BooleanArray::from(absent))?.as_string().clone(),
        path_or_inline: required("pathOrInlineDv")?,
        offset: integers(column, "offset")?,
        size_in_bytes: integers(column, "sizeInBytes")?,
        cardinality: integers(column, "cardinality")?,
    })
}

fn missing(name: &str) -> Error {
    Error::corrupt(format!("the checkpoint's files have no `{name}`"))
}

fn converted(parent: &StructArray, name: &str, to: &DataType) -> Result<Option<ArrayRef>> {
    let column = parent.column_by_name(name).map(|column| cast(column, to)).transpose();
    column.map_err(|error| {
        Error::wrap(ErrorKind::Corrupt, error)
            .prefixed(format!("the checkpoint's `{name}` is wrong"))
    })
}

fn text(parent: &StructArray, name: &str) -> Result<Option<StringArray>> {
    Ok(converted(parent, name, &DataType::Utf8)?.map(|column| column.as_string().clone()))
}

fn flags(parent: &StructArray, name: &str) -> Result<Option<BooleanArray>> {
    Ok(converted(parent, name, &DataType::Boolean)?.map(|column| column.as_boolean().clone()))
}

fn integers(parent: &StructArray, name: &str) -> Result<Option<Int64Array>> {
    let column = converted(parent, name, &DataType::Int64)?;
    Ok(column.map(|column| column.as_primitive::<Int64Type>().clone()))
}

fn text_map(parent: &StructArray, name: &str) -> Result<Option<MapArray>> {
    let to = map_of(DataType::Utf8, DataType::Utf8);
    Ok(converted(parent, name, &to)?.map(|column| column.as_map().clone()))
}
