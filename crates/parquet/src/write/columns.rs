//! Encoding one row group, as a job for each column.

use std::num::NonZero;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Compression;
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties};
use parquet::schema::types::SchemaDescriptor;
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::is_variant;
use prodelta_core::{DataType, Error, Result};

use super::bloom::build_filter;
use super::copy::CopiedColumn;
use super::leaf::{ChunkFormat, shred};
use super::{Chunk, FileEncoder};
use crate::annotations::with_spatial_types;
use crate::stored_types::relabelled;

/// The work that gives the chunks of one column of a row group.
#[derive(Debug)]
pub struct ColumnJob {
    pub(super) column: usize,
    pub(super) source: Source,
}

#[derive(Debug)]
pub(super) enum Source {
    Arrays(Vec<ArrayRef>),
    File(CopiedColumn),
}

/// How the columns of a kind of file are stored.
#[derive(Debug)]
pub struct FileFormat {
    pub(super) stored_schema: SchemaRef,
    pub(super) parquet_schema: SchemaDescriptor,
    /// The Parquet columns below each column.
    pub(super) leaves: Vec<Range<usize>>,
    pub(super) codec: Compression,
    pub(super) page_rows: Option<NonZero<usize>>,
    /// The Parquet columns that get a bloom filter.
    pub(super) bloom_leaves: Vec<usize>,
    sorted_by: Vec<SortingColumn>,
}

impl FileFormat {
    /// Files with the columns of `schema`, which has canonical types, and at most `page_rows` rows in a page.
    pub fn new(
        schema: SchemaRef,
        codec: Compression,
        page_rows: Option<NonZero<usize>>,
    ) -> Result<Self> {
        let parquet_schema = ArrowSchemaConverter::new().schema_root("schema").convert(&schema)?;
        Ok(Self {
            leaves: leaves_by_root(&parquet_schema),
            parquet_schema,
            stored_schema: schema,
            codec,
            page_rows,
            bloom_leaves: Vec::new(),
            sorted_by: Vec::new(),
        })
    }

    /// Marks the geometries and geographies among `leaves`, the types of all Parquet columns.
    pub fn mark_spatial_types(&mut self, leaves: &[&DataType]) -> Result<()> {
        self.parquet_schema = with_spatial_types(&self.parquet_schema, leaves)?;
        Ok(())
    }

    /// Gives each row group a bloom filter for the column or struct field at `path`.
    pub fn add_bloom_filter(&mut self, path: &[String]) -> Result<()> {
        self.bloom_leaves.push(self.leaf_at(path)?);
        Ok(())
    }

    /// Declares that rows come sorted by these paths, each descending or not. As in Spark, null is
    /// the least value.
    pub fn declare_order<'a>(
        &mut self,
        columns: impl IntoIterator<Item = (&'a [String], bool)>,
    ) -> Result<()> {
        let columns = columns.into_iter().map(|(path, descending)| {
            let column_idx = self.leaf_at(path)? as i32;
            Ok(SortingColumn { column_idx, descending, nulls_first: !descending })
        });
        self.sorted_by = columns.collect::<Result<_>>()?;
        Ok(())
    }

    fn leaf_at(&self, path: &[String]) -> Result<usize> {
        let found = self.parquet_schema.columns().iter().position(|it| it.path().parts() == path);
        found.ok_or_else(|| Error::internal(format!("files have no column `{}`", path.join("."))))
    }

    /// What the name of such a file ends with, as Spark's do.
    pub fn extension(&self) -> &'static str {
        match self.codec {
            Compression::SNAPPY => ".snappy.parquet",
            Compression::ZSTD(_) => ".zstd.parquet",
            Compression::GZIP(_) => ".gz.parquet",
            _ => ".parquet",
        }
    }

    /// A file without row groups.
    pub fn start_file(&self) -> Result<FileEncoder> {
        let sorted_by = Some(self.sorted_by.clone()).filter(|columns| !columns.is_empty());
        let properties = WriterProperties::builder().set_sorting_columns(sorted_by);
        FileEncoder::new(&self.parquet_schema, properties)
    }

    pub(super) fn chunk_format(&self, leaf: usize) -> ChunkFormat {
        let page_rows = self.page_rows.map_or(DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, NonZero::get);
        ChunkFormat { column: self.parquet_schema.column(leaf), codec: self.codec, page_rows }
    }
}

/// For each top-level column of `schema`, the Parquet columns below it.
pub(super) fn leaves_by_root(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let mut leaves = vec![0..0; schema.root_schema().get_fields().len()];
    for leaf in 0..schema.num_columns() {
        let known = &mut leaves[schema.get_column_root_idx(leaf)];
        *known = leaf - known.len()..leaf + 1;
    }
    leaves
}

impl ColumnJob {
    /// Encodes `arrays`, one after another, as the file's column at position `column`.
    pub fn encoding(column: usize, arrays: Vec<ArrayRef>) -> Self {
        Self { column, source: Source::Arrays(arrays) }
    }

    /// The position of its column in the file.
    pub fn column(&self) -> usize {
        self.column
    }

    /// A chunk for each Parquet column below this one.
    pub fn run(self, format: &FileFormat) -> Result<Vec<Chunk>> {
        let arrays = match self.source {
            Source::Arrays(arrays) => arrays,
            Source::File(copied) => return copied.run(self.column, format),
        };
        let field = format.stored_schema.field(self.column);
        let arrays = arrays.iter().map(|values| as_stored(values, field.data_type()));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let leaves = format.leaves[self.column].clone().zip(shred(field, &arrays)?);
        let chunks = leaves.map(|(position, leaf)| {
            let mut chunk = leaf.encode(format.chunk_format(position))?;
            if format.bloom_leaves.contains(&position) {
                let filter = build_filter(&arrays, &format.parquet_schema.column(position))?;
                chunk.close.bloom_filter = Some(filter);
            }
            Ok(chunk)
        });
        chunks.collect()
    }
}

/// `values` under the names of `stored`, and without the void fields that it leaves out.
fn as_stored(values: &ArrayRef, stored: &ArrowType) -> Result<ArrayRef> {
    if matches!(values.data_type(), ArrowType::Interval(_) | ArrowType::Duration(_)) {
        return relabelled(values, stored.clone());
    }
    if values.data_type() == stored || !stored.is_nested() || is_variant(stored) {
        return Ok(values.clone());
    }
    let is_struct = matches!(stored, ArrowType::Struct(_));
    map_nested(values, stored, |at, field, parts| {
        let mut kept = parts.iter().filter(|part| !(is_struct && part.data_type().is_null()));
        let part = kept.nth(at).ok_or_else(|| Error::internal("a struct lacks a stored field"))?;
        as_stored(part, field.data_type())
    })
}
