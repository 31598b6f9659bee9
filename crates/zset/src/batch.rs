//! Small operations on record batches, all of which work without columns too.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Schema, SchemaRef};
use prodelta_core::arrays::assemble;
use prodelta_core::{Error, Result};

/// The same rows under `schema`.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    assemble(schema, batch.columns().to_vec(), batch.num_rows())
}

pub(crate) fn take_rows(batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let rows = UInt32Array::from(rows);
    assemble(batch.schema_ref(), take_arrays(batch.columns(), &rows, None)?, rows.len())
}

pub(crate) fn check_key(schema: &Schema, key: &[usize]) -> Result<()> {
    let width = schema.fields().len();
    match key.iter().find(|&&column| column >= width) {
        Some(column) => Err(Error::invalid(format!(
            "the key names column {column}, but there are only {width} columns"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn key_columns(batch: &RecordBatch, key: &[usize]) -> Result<Vec<ArrayRef>> {
    check_key(batch.schema_ref(), key)?;
    Ok(key.iter().map(|&column| batch.column(column).clone()).collect())
}
