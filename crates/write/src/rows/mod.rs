//! From the rows that a caller brings to rows that the table accepts.

mod checks;
mod convert;
mod identity;
mod input;
mod rules;

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use prodelta_log::Result;

pub use self::convert::convert;
pub use self::input::Input;
pub(crate) use self::input::{Intake, not_in_table};
pub use self::rules::RowRules;

/// A batch of `columns` for evaluating expressions. Those that are `None` must not be used.
pub(crate) fn unnamed_batch(
    columns: impl IntoIterator<Item = Option<ArrayRef>>,
    rows: usize,
) -> Result<RecordBatch> {
    let unused: ArrayRef = Arc::new(NullArray::new(rows));
    let columns: Vec<_> =
        columns.into_iter().map(|c| c.unwrap_or_else(|| unused.clone())).collect();
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

/// `batch` with more columns after its own.
pub(crate) fn widened(
    batch: &RecordBatch,
    more: impl IntoIterator<Item = ArrayRef>,
) -> Result<RecordBatch> {
    unnamed_batch(batch.columns().iter().cloned().chain(more).map(Some), batch.num_rows())
}
