//! A row that the table refused, as JSON.

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use prodelta::Result;
use prodelta::connector::Cells;

/// The one row of `batch`, as `scan` would print it.
pub(super) fn to_json(batch: &RecordBatch) -> Result<String> {
    let row = StructArray::from(batch.clone());
    let row = cast(&row, &printable_type(&DataType::Struct(row.fields().clone())))?;
    let mut json = Vec::new();
    Cells::new(&row)?.write_json(0, &mut json)?;
    Ok(String::from_utf8_lossy(&json).into_owned())
}

/// A type that [`Cells`] prints as JSON, for any that an input file may have. It is not the table's
/// type, as the row may have been refused for a value that this cannot hold.
fn printable_type(data_type: &DataType) -> DataType {
    use DataType as T;
    let field = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(printable_type(field.data_type())))
    };
    match data_type {
        T::Dictionary(_, values) => printable_type(values),
        T::RunEndEncoded(_, values) => printable_type(values.data_type()),
        T::Struct(fields) => T::Struct(fields.iter().map(field).collect()),
        T::List(item)
        | T::LargeList(item)
        | T::ListView(item)
        | T::LargeListView(item)
        | T::FixedSizeList(item, _) => T::List(field(item)),
        T::Map(entries, is_sorted) => T::Map(field(entries), *is_sorted),
        // Arrow prints a named zone only with a database of zones.
        T::Timestamp(unit, Some(_)) => T::Timestamp(*unit, Some("+00:00".into())),
        other => other.clone(),
    }
}
