//! Encoding one row group, a column to a core.

use std::collections::HashSet;
use std::io;
use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Float32Type, Float64Type};
use futures::future::try_join_all;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Type as Stored};
use parquet::file::properties::{
    DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, WriterProperties, WriterPropertiesBuilder,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use prodelta_log::Result;
use prodelta_log::tasks::{compute, spawn};
use prodelta_zset::hash_rows;

use super::flat::{FlatChunk, FlatColumn};
use super::format::{Format, as_stored};
use super::lane::Workshop;
use super::parquet_file::{Chunk, close_column};

/// Below this, handing columns to other threads costs more than it gives.
const LEAST_BYTES_TO_SHARE: usize = 256 << 10;
const SAMPLE_ROWS: usize = 2048;

/// One column of a row group, with a writer for each Parquet column below it.
struct ColumnJob {
    field: Arc<ArrowField>,
    values: Vec<ArrayRef>,
    first_leaf: usize,
    tries_dictionary: bool,
    writers: Vec<ArrowColumnWriter>,
}

pub(super) fn writer_properties(format: &Format) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(format.codec)
        .set_data_page_row_count_limit(page_rows(format))
}

fn page_rows(format: &Format) -> usize {
    format.page_rows.map_or(DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, NonZero::get)
}

/// The column chunks for `batches`, which take about `bytes` in memory.
pub(super) async fn encode(
    workshop: Arc<Workshop>,
    batches: Vec<RecordBatch>,
    bytes: usize,
) -> Result<Vec<Chunk>> {
    let planner = workshop.clone();
    let jobs = compute(move || plan(&planner.format, &batches)).await?;
    let shares = match bytes < LEAST_BYTES_TO_SHARE {
        true => vec![jobs],
        false => jobs.into_iter().map(|job| vec![job]).collect(),
    };
    let running = shares.into_iter().map(|jobs| {
        let workshop = workshop.clone();
        spawn(async move {
            let (_core, workshop) = (workshop.cores.acquire().await, workshop.clone());
            let run = move |job: ColumnJob| job.run(&workshop.format);
            compute(|| jobs.into_iter().map(run).collect::<Result<Vec<_>>>()).await
        })
    });
    Ok(try_join_all(running).await?.into_iter().flatten().flatten().collect())
}

fn plan(format: &Format, batches: &[RecordBatch]) -> Result<Vec<ColumnJob>> {
    let mut properties = writer_properties(format);
    let mut jobs = Vec::new();
    for (&column, field) in format.stored.iter().zip(format.stored_schema.fields()) {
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
    fn run(mut self, format: &Format) -> Result<Vec<Chunk>> {
        if format.codec == Compression::SNAPPY && self.writers.len() == 1 {
            let flat = FlatColumn {
                column: format.parquet_schema.column(self.first_leaf),
                arrays: &self.values,
                page_rows: page_rows(format),
                tries_dictionary: self.tries_dictionary,
            };
            if let Some(chunk) = flat.encode() {
                let FlatChunk { bytes, close } = chunk?;
                return Ok(vec![Chunk::new(&bytes, close)?]);
            }
        }
        for values in self.values {
            let leaves = compute_leaves(&self.field, &as_stored(&values, self.field.data_type())?)?;
            self.writers
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        close_column(format.parquet_schema.get_column_root_ptr(self.first_leaf), self.writers)
    }
}
