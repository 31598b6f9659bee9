//! Encoding one row group, a column to a core.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField};
use futures::future::try_join_all;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use prodelta_log::tasks::{compute, spawn};
use prodelta_log::{Error, Result};
use prodelta_zset::hash_rows;

use super::format::{Format, as_stored};
use super::lane::Workshop;

/// Below this, handing columns to other threads costs more than it gives.
const LEAST_BYTES_TO_SHARE: usize = 256 << 10;
const SAMPLE_ROWS: usize = 2048;

/// One column of a row group, with a writer for each Parquet column below it.
struct ColumnJob {
    field: Arc<ArrowField>,
    values: Vec<ArrayRef>,
    writers: Vec<ArrowColumnWriter>,
}

pub(super) fn writer_properties(format: &Format) -> WriterPropertiesBuilder {
    let properties = WriterProperties::builder().set_compression(format.codec);
    let paged = format
        .page_rows
        .iter()
        .fold(properties, |properties, rows| properties.set_data_page_row_count_limit(rows.get()));
    paged.set_created_by(crate::ENGINE.into())
}

/// The column chunks for `batches`, which take about `bytes` in memory.
pub(super) async fn encode(
    workshop: Arc<Workshop>,
    batches: Vec<RecordBatch>,
    bytes: usize,
) -> Result<Vec<ArrowColumnChunk>> {
    let planner = workshop.clone();
    let jobs = compute(move || plan(&planner.format, &batches)).await?;
    let shares = match bytes < LEAST_BYTES_TO_SHARE {
        true => vec![jobs],
        false => jobs.into_iter().map(|job| vec![job]).collect(),
    };
    let running = shares.into_iter().map(|jobs| {
        let workshop = workshop.clone();
        spawn(async move {
            let _core = workshop.cores.acquire().await;
            compute(|| jobs.into_iter().map(ColumnJob::run).collect::<Result<Vec<_>>>()).await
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
        if is_mostly_distinct(&values)? {
            let path = ColumnPath::new(vec![field.name().clone()]);
            properties = properties.set_column_dictionary_enabled(path, false);
        }
        jobs.push(ColumnJob { field: field.clone(), values, writers: Vec::new() });
    }
    let root = format.parquet_schema.root_schema_ptr();
    let unused = SerializedFileWriter::new(io::sink(), root, Arc::new(properties.build()))?;
    let factory = ArrowRowGroupWriterFactory::try_new(&unused, format.stored_schema.clone())?;
    for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
        jobs[format.parquet_schema.get_column_root_idx(leaf)].writers.push(writer);
    }
    Ok(jobs)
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
    fn run(mut self) -> Result<Vec<ArrowColumnChunk>> {
        for values in self.values {
            let leaves = compute_leaves(&self.field, &as_stored(&values, self.field.data_type())?)?;
            self.writers
                .iter_mut()
                .zip(&leaves)
                .try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        self.writers.into_iter().map(|writer| without_bounds_if_nan(writer.close()?)).collect()
    }
}

/// Parquet's bounds leave NaN out, and a reader that trusts them would skip it. In Spark's order
/// it is the highest value.
fn without_bounds_if_nan(mut chunk: ArrowColumnChunk) -> Result<ArrowColumnChunk, Error> {
    let closed = chunk.close_mut();
    let unbounded = match closed.metadata.statistics() {
        Some(known) if known.nan_count_opt().unwrap_or(0) == 0 => return Ok(chunk),
        Some(Statistics::Float(s)) => {
            Statistics::float(None, None, None, s.null_count_opt(), false)
        }
        Some(Statistics::Double(s)) => {
            Statistics::double(None, None, None, s.null_count_opt(), false)
        }
        _ => return Ok(chunk),
    };
    closed.metadata = closed.metadata.clone().into_builder().set_statistics(unbounded).build()?;
    closed.column_index = None;
    Ok(chunk)
}
