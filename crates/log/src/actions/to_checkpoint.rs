//! From a [`FileList`] to a checkpoint's columns (PROTOCOL.md, "Checkpoint Schema").

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, StringArray, StructArray,
    new_empty_array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields};
use prodelta_core::Result;
use prodelta_core::schema::map_of;

use super::FileKind;
use super::file_list::{FileList, json_at};
use super::list_builder::FileListBuilder;

impl FileList {
    /// A list without actions.
    pub fn empty() -> Self {
        FileListBuilder::with_capacity(0).finish()
    }

    /// The fields of a checkpoint's `add` or `remove` column, without statistics, for every row.
    /// Their names and types depend on `kind` alone.
    pub fn to_checkpoint(&self, kind: FileKind) -> Result<Vec<(&'static str, ArrayRef)>> {
        let rows = 0..self.len();
        let times = Int64Array::from_iter_values(rows.clone().map(|row| self.time_ms(row)));
        let sizes = rows.clone().map(|row| self.size(row).cast_signed());
        let mut columns: Vec<(_, ArrayRef)> = vec![
            ("path", Arc::new(self.path.clone())),
            ("partitionValues", self.partition_values_or_empty()?),
            ("size", Arc::new(Int64Array::from_iter_values(sizes))),
            ("dataChange", Arc::new(BooleanArray::from(vec![false; self.len()]))),
            ("deletionVector", self.descriptors()?),
            ("baseRowId", self.typed(&self.base_row_id, &DataType::Int64)?),
            (
                "defaultRowCommitVersion",
                self.typed(&self.default_row_commit_version, &DataType::Int64)?,
            ),
        ];
        if kind == FileKind::Add {
            columns.extend([
                ("modificationTime", Arc::new(times) as ArrayRef),
                ("tags", self.typed(&self.tags, &text_map())?),
                ("clusteringProvider", self.typed(&self.clustering_provider, &DataType::Utf8)?),
            ]);
        } else {
            let extended: BooleanArray = rows.map(|row| Some(self.size(row) > 0)).collect();
            columns.push(("deletionTimestamp", Arc::new(times)));
            columns.push(("extendedFileMetadata", Arc::new(extended)));
        }
        Ok(columns)
    }

    /// Statistics as JSON, also of the files that have them only as a struct.
    pub fn stats_as_json(&self) -> StringArray {
        let json = self.stats().cloned().unwrap_or_else(|| StringArray::new_null(self.len()));
        let Some(parsed) = &self.stats_parsed else { return json };
        let rows = json.iter().enumerate();
        rows.map(|(row, text)| text.map(str::to_owned).or_else(|| json_at(parsed, row))).collect()
    }

    fn partition_values_or_empty(&self) -> Result<ArrayRef> {
        let map = match &self.partition_values {
            Some(_) => self.typed(&self.partition_values, &text_map())?,
            None => new_empty_array(&text_map()),
        };
        let (field, mut offsets, entries, _, sorted) = map.as_map().clone().into_parts();
        if self.partition_values.is_none() {
            offsets = OffsetBuffer::new_zeroed(self.len());
        }
        Ok(Arc::new(MapArray::try_new(field, offsets, entries, None, sorted)?))
    }

    fn descriptors(&self) -> Result<ArrayRef> {
        use DataType::{Int32, Int64, Utf8};
        let fields: Fields = [
            ("storageType", Utf8),
            ("pathOrInlineDv", Utf8),
            ("offset", Int32),
            ("sizeInBytes", Int32),
            ("cardinality", Int64),
        ]
        .into_iter()
        .map(|(name, data_type)| Field::new(name, data_type, true))
        .collect();
        let Some(vectors) = &self.vectors else {
            return Ok(Arc::new(StructArray::new_null(fields, self.len())));
        };
        let columns = vec![
            Arc::new(vectors.storage_type.clone()) as ArrayRef,
            Arc::new(vectors.path_or_inline.clone()),
            self.typed(&vectors.offset, &Int32)?,
            self.typed(&vectors.size_in_bytes, &Int32)?,
            self.typed(&vectors.cardinality, &Int64)?,
        ];
        Ok(Arc::new(StructArray::try_new(fields, columns, vectors.storage_type.nulls().cloned())?))
    }

    fn typed(&self, column: &Option<impl Array>, to: &DataType) -> Result<ArrayRef> {
        let exact = CastOptions { safe: false, ..Default::default() };
        Ok(match column {
            Some(column) => cast_with_options(column, to, &exact)?,
            None => new_null_array(to, self.len()),
        })
    }
}

fn text_map() -> DataType {
    map_of(DataType::Utf8, DataType::Utf8)
}
