//! Encoding one row group, as a job for each column.

use std::collections::HashSet;
use std::io;
use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Float32Type, Float64Type, SchemaRef,
};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Type as Stored};
use parquet::file::metadata::SortingColumn;
use parquet::file::properties::{
    DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties, WriterPropertiesBuilder,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor};
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, Result};
use prodelta_zset::hash_rows;

use super::bloom::build_filter;
use super::flat::{FlatChunk, FlatColumn};
use super::{Chunk, FileEncoder, close_column};

const SAMPLE_ROWS: usize = 2048;

/// One column of a row group, with a writer for each Parquet column below it.
#[derive(Debug)]
pub struct ColumnJob {
    field: Arc<ArrowField>,
    values: Vec<ArrayRef>,
    first_leaf: usize,
    tries_dictionary: bool,
    writers: Vec<ArrowColumnWriter>,
}

/// How the columns of a kind of file are stored.
#[derive(Debug)]
pub struct FileFormat {
    stored_schema: SchemaRef,
    parquet_schema: SchemaDescriptor,
    codec: Compression,
    page_rows: usize,
    /// The Parquet columns that get a bloom filter.
    bloom_leaves: Vec<usize>,
    sorted_by: Vec<SortingColumn>,
}

impl FileFormat {
    /// Files with the columns of `schema`, and at most `page_rows` rows in a page.
    pub fn new(
        schema: SchemaRef,
        codec: Compression,
        page_rows: Option<NonZero<usize>>,
    ) -> Result<Self> {
        Ok(Self {
            parquet_schema: ArrowSchemaConverter::new().schema_root("schema").convert(&schema)?,
            stored_schema: schema,
            codec,
            page_rows: page_rows.map_or(DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, NonZero::get),
            bloom_leaves: Vec::new(),
            sorted_by: Vec::new(),
        })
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
        FileEncoder::new(&self.parquet_schema, self.properties().set_sorting_columns(sorted_by))
    }

    /// The jobs that encode `batches` as one row group, in the order of the columns.
    pub fn column_jobs(&self, batches: &[RecordBatch]) -> Result<Vec<ColumnJob>> {
        plan(self, batches)
    }

    fn properties(&self) -> WriterPropertiesBuilder {
        WriterProperties::builder()
            .set_compression(self.codec)
            .set_data_page_row_count_limit(self.page_rows)
    }
}

fn plan(format: &FileFormat, batches: &[RecordBatch]) -> Result<Vec<ColumnJob>> {
    let mut properties = format.properties();
    let mut jobs = Vec::new();
    for (column, field) in format.stored_schema.fields().iter().enumerate() {
        let values: Vec<ArrayRef> =
            batches.iter().map(|rows| rows.column(column).clone()).collect();
        let tries_dictionary = !is_mostly_distinct(&values)?;
        if !tries_dictionary {
            let path = ColumnPath::new(vec![field.name().clone()]);
            properties = properties.set_column_dictionary_enabled(path, false);
        }
        let (field, writers) = (field.clone(), Vec::new());
        jobs.push(ColumnJob { field, values, first_leaf: 0, tries_dictionary, writers });
    }
    let has_negative_zero =
        Vec::from_iter(jobs.iter().map(|job| job.values.iter().any(holds_negative_zero)));
    for (leaf, column) in format.parquet_schema.columns().iter().enumerate() {
        if matches!(column.physical_type(), Stored::FLOAT | Stored::DOUBLE)
            && has_negative_zero[format.parquet_schema.get_column_root_idx(leaf)]
        {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
        }
    }
    let root = format.parquet_schema.root_schema_ptr();
    let unused = SerializedFileWriter::new(io::sink(), root, Arc::new(properties.build()))?;
    let factory = ArrowRowGroupWriterFactory::try_new(&unused, format.stored_schema.clone())?;
    for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
        let job = &mut jobs[format.parquet_schema.get_column_root_idx(leaf)];
        job.first_leaf = leaf - job.writers.len();
        job.writers.push(writer);
    }
    Ok(jobs)
}

/// Spark seeks 0.0 in a dictionary by its bits, and skips a row group that has only -0.0. It does
/// not filter within lists and maps.
fn holds_negative_zero(values: &ArrayRef) -> bool {
    match values.data_type() {
        ArrowType::Float32 => (values.as_primitive::<Float32Type>().values().iter())
            .fold(false, |any, value| any | (value.to_bits() == (-0_f32).to_bits())),
        ArrowType::Float64 => (values.as_primitive::<Float64Type>().values().iter())
            .fold(false, |any, value| any | (value.to_bits() == (-0_f64).to_bits())),
        ArrowType::Struct(_) => values.as_struct().columns().iter().any(holds_negative_zero),
        _ => false,
    }
}

/// Whether a dictionary would cost time and save no space, judging by an even sample.
fn is_mostly_distinct(values: &[ArrayRef]) -> Result<bool> {
    let rows: usize = values.iter().map(|array| array.len()).sum();
    let is_plain = |data_type: &ArrowType| !data_type.is_nested();
    if rows < 2 * SAMPLE_ROWS || !values.iter().all(|array| is_plain(array.data_type())) {
        return Ok(false);
    }
    let stride = rows / SAMPLE_ROWS;
    let places = values.iter().enumerate().flat_map(|(batch, array)| {
        (0..array.len())
            .step_by(stride)
            .filter(|&row| array.is_valid(row))
            .map(move |row| (batch, row))
    });
    let places: Vec<(usize, usize)> = places.collect();
    let arrays: Vec<&dyn Array> = values.iter().map(AsRef::as_ref).collect();
    let hashes = hash_rows(&[interleave(&arrays, &places)?], places.len())?;
    let repeats = places.len() - hashes.into_iter().collect::<HashSet<u64>>().len();
    // Among n samples of d equally common values, about n² / 2d repeat an earlier one.
    let distinct = places.len().pow(2) / (2 * repeats).max(1);
    Ok(2 * repeats < places.len() && distinct > rows / 4)
}

impl ColumnJob {
    /// A chunk for each Parquet column below this one.
    pub fn run(mut self, format: &FileFormat) -> Result<Vec<Chunk>> {
        for values in &mut self.values {
            *values = as_stored(values, self.field.data_type())?;
        }
        let mut filters = Vec::new();
        for leaf in self.first_leaf..self.first_leaf + self.writers.len() {
            let build = || build_filter(&self.values, &format.parquet_schema.column(leaf));
            filters.push(format.bloom_leaves.contains(&leaf).then(build).transpose()?);
        }
        let mut chunks = self.encode(format)?;
        for (chunk, filter) in chunks.iter_mut().zip(filters) {
            chunk.close.bloom_filter = filter;
        }
        Ok(chunks)
    }

    fn encode(mut self, format: &FileFormat) -> Result<Vec<Chunk>> {
        if format.codec == Compression::SNAPPY && self.writers.len() == 1 {
            let flat = FlatColumn {
                column: format.parquet_schema.column(self.first_leaf),
                arrays: &self.values,
                page_rows: format.page_rows,
                tries_dictionary: self.tries_dictionary,
            };
            if let Some(chunk) = flat.encode() {
                let FlatChunk { bytes, close } = chunk?;
                return Ok(vec![Chunk::new(&bytes, close)?]);
            }
        }
        for values in self.values {
            let leaves = compute_leaves(&self.field, &values)?;
            self.writers
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        close_column(format.parquet_schema.get_column_root_ptr(self.first_leaf), self.writers)
    }
}

/// `values` under the names of `stored`, and without the void fields that it leaves out.
fn as_stored(values: &ArrayRef, stored: &ArrowType) -> Result<ArrayRef> {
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
