//! Operations on Arrow arrays and batches that the `arrow` crate lacks. All work on a batch
//! without columns too.

mod nanoseconds;
mod nested;
mod split;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, NullArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};

pub use self::nanoseconds::truncate_nanoseconds;
pub use self::nested::map_nested;
pub use self::split::{spelled_out_bytes, split_batches, split_by_bytes};
use crate::Result;

/// Fails unless `columns` have the types, and keep the nullability, of `schema`.
pub fn assemble(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// A batch of `columns` for evaluating expressions. Those that are `None` must not be used.
pub fn unnamed_batch(
    columns: impl IntoIterator<Item = Option<ArrayRef>>,
    rows: usize,
) -> Result<RecordBatch> {
    let unused: ArrayRef = Arc::new(NullArray::new(rows));
    let columns: Vec<_> =
        columns.into_iter().map(|c| c.unwrap_or_else(|| unused.clone())).collect();
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    assemble(&schema, columns, rows)
}

/// `batch` with more columns after its own.
pub fn with_columns_appended(
    batch: &RecordBatch,
    more: impl IntoIterator<Item = ArrayRef>,
) -> Result<RecordBatch> {
    unnamed_batch(batch.columns().iter().cloned().chain(more).map(Some), batch.num_rows())
}

/// The field `name` of a struct, null where the struct is.
pub fn struct_child(parent: &ArrayRef, name: &str) -> Option<ArrayRef> {
    let child = parent.as_struct_opt()?.column_by_name(name)?;
    if parent.null_count() == 0 || child.data_type().is_null() {
        return Some(child.clone());
    }
    let nulls = NullBuffer::union(parent.nulls(), child.nulls());
    child.to_data().into_builder().nulls(nulls).build().ok().map(make_array)
}
