//! Many file actions, stored column by column.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, Int64Array, MapArray, StringArray, StructArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Field;
use arrow::json::writer::{EncoderOptions, make_encoder};
use prodelta_core::schema::find_name;

use super::texts::Texts;
use super::{DataFile, FileKind, StringPairs};
use crate::deletion_vector::DeletionVector;

/// A batch of file actions in the log's order. Cheap to clone.
///
/// A column is `None` where no action has the field, or it was not read.
#[derive(Debug, Clone)]
pub struct FileList {
    pub(super) kinds: Arc<[FileKind]>,
    pub(super) path: StringArray,
    pub(super) partition_values: Option<MapArray>,
    pub(super) size: Option<Int64Array>,
    pub(super) time_ms: Option<Int64Array>,
    pub(super) data_change: Option<BooleanArray>,
    pub(super) stats: Option<Texts>,
    pub(super) stats_parsed: Option<StructArray>,
    pub(super) tags: Option<MapArray>,
    pub(super) vectors: Option<Vectors>,
    pub(super) base_row_id: Option<Int64Array>,
    pub(super) default_row_commit_version: Option<Int64Array>,
    pub(super) clustering_provider: Option<StringArray>,
}

/// The fields of deletion vector descriptors. A row has one where `storage_type` is not null.
#[derive(Debug, Clone)]
pub(super) struct Vectors {
    pub(super) storage_type: StringArray,
    pub(super) path_or_inline: StringArray,
    pub(super) offset: Option<Int64Array>,
    pub(super) size_in_bytes: Option<Int64Array>,
    pub(super) cardinality: Option<Int64Array>,
}

/// What identifies a logical file in replay: its path and its deletion vector's ID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileKey<'a> {
    path: &'a str,
    vector: Option<(&'a str, &'a str, Option<i64>)>,
}

impl<'a> FileKey<'a> {
    /// The key of one action on its own.
    pub fn of(file: &'a DataFile) -> Self {
        let vector = file.deletion_vector.as_ref().map(|vector| {
            (&*vector.storage_type, &*vector.path_or_inline_dv, vector.offset.map(i64::from))
        });
        Self::new(&file.path, vector)
    }

    /// Spark takes `/a`, `file:/a` and `file:///a` for one path.
    fn new(path: &'a str, vector: Option<(&'a str, &'a str, Option<i64>)>) -> Self {
        let local = path.strip_prefix("file://").or(path.strip_prefix("file:"));
        Self { path: local.filter(|path| path.starts_with('/')).unwrap_or(path), vector }
    }
}

impl FileList {
    /// The bytes that the columns keep alive.
    pub fn memory_size(&self) -> usize {
        fn of(column: &Option<impl Array>) -> usize {
            column.as_ref().map_or(0, Array::get_array_memory_size)
        }
        let vectors = self.vectors.as_ref().map_or(0, |vectors| {
            let texts = [&vectors.storage_type, &vectors.path_or_inline];
            let numbers = [&vectors.offset, &vectors.size_in_bytes, &vectors.cardinality];
            texts.map(Array::get_array_memory_size).into_iter().chain(numbers.map(of)).sum()
        });
        let numbers =
            [&self.size, &self.time_ms, &self.base_row_id, &self.default_row_commit_version];
        let others = [
            self.kinds.len() + self.path.get_array_memory_size() + vectors,
            of(&self.partition_values) + of(&self.tags) + of(&self.data_change),
            self.stats.as_ref().map_or(0, Texts::memory_size),
            of(&self.stats_parsed) + of(&self.clustering_provider),
        ];
        numbers.map(of).into_iter().chain(others).sum()
    }

    /// The number of actions.
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// Whether there is no action.
    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// Whether the action at `row` is an `add`, a `remove` or a `cdc`.
    pub fn kind(&self, row: usize) -> FileKind {
        self.kinds[row]
    }

    /// Which rows are actions of `kind`.
    pub fn rows_of(&self, kind: FileKind) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.len(), |row| self.kinds[row] == kind)
    }

    /// A URI, in the log's spelling.
    pub fn path(&self, row: usize) -> &str {
        self.path.value(row)
    }

    /// What makes two actions name the same logical file.
    pub fn key(&self, row: usize) -> FileKey<'_> {
        let vector = self.vectors_at(row).map(|vectors| {
            let offset = integer_at(&vectors.offset, row);
            (vectors.storage_type.value(row), vectors.path_or_inline.value(row), offset)
        });
        FileKey::new(self.path(row), vector)
    }

    /// In bytes, or 0 where a remove leaves it out.
    pub fn size(&self, row: usize) -> u64 {
        unsigned_at(&self.size, row)
    }

    /// When the file was written or, in a remove, removed.
    pub fn time_ms(&self, row: usize) -> i64 {
        integer_at(&self.time_ms, row).unwrap_or(0)
    }

    /// False if the action only moves rows between files.
    pub fn data_change(&self, row: usize) -> bool {
        self.data_change.as_ref().is_some_and(|flags| flags.is_valid(row) && flags.value(row))
    }

    /// The fresh row ID of the file's first row.
    pub fn base_row_id(&self, row: usize) -> Option<i64> {
        integer_at(&self.base_row_id, row)
    }

    /// The rows that the deletion vector masks, if there is one.
    pub fn num_deleted(&self, row: usize) -> Option<u64> {
        self.vectors_at(row).map(|vectors| unsigned_at(&vectors.cardinality, row))
    }

    /// Statistics as JSON.
    pub fn stats(&self) -> Option<&StringArray> {
        self.stats.as_ref()?.get()
    }

    /// Compresses the statistics, which are most of a list. They still read the same.
    pub(crate) fn pack(&mut self) {
        self.stats.iter_mut().for_each(Texts::pack);
    }

    /// Statistics as a checkpoint's struct, in that file's own types.
    pub fn stats_parsed(&self) -> Option<&StructArray> {
        self.stats_parsed.as_ref()
    }

    /// The text of one partition column, row by row. The protocol reads an empty one as null.
    pub fn partition_values<'a>(
        &'a self,
        physical_name: &'a str,
    ) -> impl Iterator<Item = Option<&'a str>> {
        let map = self.partition_values.as_ref().map(|map| {
            (map.value_offsets(), map.keys().as_string::<i32>(), map.values().as_string::<i32>())
        });
        (0..self.len()).map(move |row| {
            let (offsets, keys, values) = map?;
            let entries = offsets[row] as usize..offsets[row + 1] as usize;
            let found = find_name(entries.clone().map(|entry| keys.value(entry)), physical_name)?;
            text_at(values, entries.start + found).filter(|text| !text.is_empty())
        })
    }

    /// One action on its own.
    pub fn get(&self, row: usize) -> DataFile {
        let owned = |column: Option<&StringArray>| Some(text_at(column?, row)?.to_owned());
        DataFile {
            path: self.path(row).to_owned(),
            partition_values: pairs_at(&self.partition_values, row),
            size: self.size(row),
            time_ms: self.time_ms(row),
            data_change: self.data_change(row),
            stats: owned(self.stats()).or_else(|| json_at(self.stats_parsed.as_ref()?, row)),
            tags: pairs_at(&self.tags, row),
            deletion_vector: self.deletion_vector(row),
            base_row_id: self.base_row_id(row),
            default_row_commit_version: integer_at(&self.default_row_commit_version, row),
            clustering_provider: owned(self.clustering_provider.as_ref()),
        }
    }

    /// Where the file's deleted rows are recorded, if it has any.
    pub fn deletion_vector(&self, row: usize) -> Option<DeletionVector> {
        // A number out of range becomes one that no real vector has, so reading it fails.
        let narrow = |number: i64| u32::try_from(number).unwrap_or(u32::MAX);
        self.vectors_at(row).map(|vectors| DeletionVector {
            storage_type: vectors.storage_type.value(row).to_owned(),
            path_or_inline_dv: vectors.path_or_inline.value(row).to_owned(),
            offset: integer_at(&vectors.offset, row).map(narrow),
            size_in_bytes: integer_at(&vectors.size_in_bytes, row).map_or(0, narrow),
            cardinality: unsigned_at(&vectors.cardinality, row),
        })
    }

    /// The same list, with other paths and deletion vectors in `rows`. Other rows are of no use.
    #[must_use]
    pub fn relocated(
        &self,
        rows: &BooleanBuffer,
        places: Vec<(String, Option<DeletionVector>)>,
    ) -> Self {
        let mut placed = vec![None; self.len()];
        rows.set_indices().zip(&places).for_each(|(row, place)| placed[row] = Some(place));
        let paths = placed.iter().map(|place| place.map_or("", |(path, _)| path));
        let texts = |part: fn(&DeletionVector) -> &str| -> StringArray {
            placed.iter().map(|place| (*place)?.1.as_ref().map(part)).collect()
        };
        let vectors = self.vectors.clone().map(|vectors| Vectors {
            storage_type: texts(|vector| &vector.storage_type),
            path_or_inline: texts(|vector| &vector.path_or_inline_dv),
            ..vectors
        });
        Self { path: StringArray::from_iter_values(paths), vectors, ..self.clone() }
    }

    fn vectors_at(&self, row: usize) -> Option<&Vectors> {
        self.vectors.as_ref().filter(|vectors| vectors.storage_type.is_valid(row))
    }
}

fn text_at(column: &StringArray, row: usize) -> Option<&str> {
    column.is_valid(row).then(|| column.value(row))
}

fn integer_at(column: &Option<Int64Array>, row: usize) -> Option<i64> {
    column.as_ref().filter(|column| column.is_valid(row)).map(|column| column.value(row))
}

fn unsigned_at(column: &Option<Int64Array>, row: usize) -> u64 {
    integer_at(column, row).and_then(|number| u64::try_from(number).ok()).unwrap_or(0)
}

fn pairs_at(column: &Option<MapArray>, row: usize) -> StringPairs {
    let Some(map) = column else { return Vec::new() };
    let (keys, values) = (map.keys().as_string::<i32>(), map.values().as_string::<i32>());
    let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
    entries.map(|i| (keys.value(i).to_owned(), text_at(values, i).map(str::to_owned))).collect()
}

pub(super) fn json_at(column: &StructArray, row: usize) -> Option<String> {
    let value = column.is_valid(row).then(|| column.slice(row, 1))?;
    let field = Arc::new(Field::new("", value.data_type().clone(), true));
    let (options, mut json) = (EncoderOptions::default(), Vec::new());
    make_encoder(&field, &value, &options).ok()?.encode(0, &mut json);
    String::from_utf8(json).ok()
}
