//! Collects parsed file actions into a [`FileList`].

use arrow::array::{
    Array, ArrayBuilder, BooleanBuilder, Int64Builder, MapArray, MapBuilder, StringBuilder,
};
use prodelta_core::Result;

use super::FileKind;
use super::file_list::{FileList, Vectors};
use super::parse::{ParsedFile, TextPairs};
use super::texts::Texts;

type TextMapBuilder = MapBuilder<StringBuilder, StringBuilder>;

pub(super) struct FileListBuilder {
    kinds: Vec<FileKind>,
    path: StringBuilder,
    partition_values: TextMapBuilder,
    size: Int64Builder,
    time_ms: Int64Builder,
    data_change: BooleanBuilder,
    stats: StringBuilder,
    tags: TextMapBuilder,
    storage_type: StringBuilder,
    path_or_inline: StringBuilder,
    offset: Int64Builder,
    size_in_bytes: Int64Builder,
    cardinality: Int64Builder,
    base_row_id: Int64Builder,
    default_row_commit_version: Int64Builder,
    clustering_provider: StringBuilder,
}

impl FileListBuilder {
    /// With room for the long texts of `json_bytes` of actions, which would be copied as they grew.
    pub(super) fn with_capacity(json_bytes: usize) -> Self {
        let text = || StringBuilder::with_capacity(0, 0);
        let integers = || Int64Builder::with_capacity(0);
        let map = || MapBuilder::with_capacity(None, text(), text(), 0);
        Self {
            kinds: Vec::new(),
            path: StringBuilder::with_capacity(0, json_bytes / 4),
            partition_values: map(),
            size: integers(),
            time_ms: integers(),
            data_change: BooleanBuilder::with_capacity(0),
            stats: StringBuilder::with_capacity(0, json_bytes / 2),
            tags: map(),
            storage_type: text(),
            path_or_inline: text(),
            offset: integers(),
            size_in_bytes: integers(),
            cardinality: integers(),
            base_row_id: integers(),
            default_row_commit_version: integers(),
            clustering_provider: text(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.path.len()
    }

    pub(super) fn push(&mut self, kind: FileKind, file: &ParsedFile<'_>) -> Result<()> {
        self.kinds.push(kind);
        self.path.append_value(&file.path);
        push_pairs(&mut self.partition_values, &file.partition_values)?;
        self.size.append_option(file.size);
        self.time_ms.append_option(match kind {
            FileKind::Remove => file.deletion_timestamp,
            _ => file.modification_time,
        });
        // Spark's default for a remove, and the safe guess for an add.
        self.data_change.append_value(file.data_change.unwrap_or(true));
        self.stats.append_option(file.stats.as_ref());
        push_pairs(&mut self.tags, &file.tags)?;
        if file.deletion_vector.is_some()
            || file.base_row_id.or(file.default_row_commit_version).is_some()
            || file.clustering_provider.is_some()
        {
            self.pad_rare_columns(self.len() - 1);
            let vector = file.deletion_vector.as_ref();
            self.storage_type.append_option(vector.map(|v| &v.storage_type));
            self.path_or_inline.append_option(vector.map(|v| &v.path_or_inline_dv));
            self.offset.append_option(vector.and_then(|v| v.offset).map(i64::from));
            self.size_in_bytes.append_option(vector.map(|v| v.size_in_bytes.into()));
            self.cardinality.append_option(vector.map(|v| v.cardinality.cast_signed()));
            self.base_row_id.append_option(file.base_row_id);
            self.default_row_commit_version.append_option(file.default_row_commit_version);
            self.clustering_provider.append_option(file.clustering_provider.as_ref());
        }
        Ok(())
    }

    /// Most files have none of these fields, so their nulls are added in bulk.
    fn pad_rare_columns(&mut self, rows: usize) {
        let missing = rows - self.offset.len();
        for text in
            [&mut self.storage_type, &mut self.path_or_inline, &mut self.clustering_provider]
        {
            text.append_nulls(missing);
        }
        for integers in [
            &mut self.offset,
            &mut self.size_in_bytes,
            &mut self.cardinality,
            &mut self.base_row_id,
            &mut self.default_row_commit_version,
        ] {
            integers.append_nulls(missing);
        }
    }

    pub(super) fn finish(mut self) -> FileList {
        if !self.offset.is_empty() {
            self.pad_rare_columns(self.len());
        }
        let vectors = used(self.storage_type.finish()).map(|storage_type| Vectors {
            storage_type,
            path_or_inline: self.path_or_inline.finish(),
            offset: used(self.offset.finish()),
            size_in_bytes: used(self.size_in_bytes.finish()),
            cardinality: used(self.cardinality.finish()),
        });
        FileList {
            kinds: self.kinds.into(),
            path: trimmed(self.path.finish()),
            partition_values: used_map(self.partition_values.finish()),
            size: used(self.size.finish()),
            time_ms: used(self.time_ms.finish()),
            data_change: used(self.data_change.finish()),
            stats: used(self.stats.finish()).map(Texts::Plain),
            stats_parsed: None,
            tags: used_map(self.tags.finish()),
            vectors,
            base_row_id: used(self.base_row_id.finish()),
            default_row_commit_version: used(self.default_row_commit_version.finish()),
            clustering_provider: used(self.clustering_provider.finish()),
        }
    }
}

fn push_pairs(builder: &mut TextMapBuilder, pairs: &Option<TextPairs<'_>>) -> Result<()> {
    for (key, value) in pairs.iter().flat_map(|pairs| &pairs.0) {
        builder.keys().append_value(key);
        builder.values().append_option(value.as_ref());
    }
    Ok(builder.append(true)?)
}

/// A snapshot keeps its lists, so a builder's spare room would stay allocated.
fn trimmed<A: Array>(mut column: A) -> A {
    column.shrink_to_fit();
    column
}

fn used<A: Array>(column: A) -> Option<A> {
    (column.null_count() < column.len()).then(|| trimmed(column))
}

fn used_map(column: MapArray) -> Option<MapArray> {
    (!column.keys().is_empty()).then(|| trimmed(column))
}
