//! Building small batches, and comparing rows by their values alone.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::util::display::array_value_to_string;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use prodelta::{Result, Table};

/// A batch of nullable columns.
pub(crate) fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let nullable = columns.into_iter().map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

/// A batch with the one column `id`.
pub(crate) fn ids(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    batch([("id", longs(values))])
}

pub(crate) fn longs(values: impl IntoIterator<Item = impl Into<Option<i64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Int64Array>())
}

pub(crate) fn doubles(values: impl IntoIterator<Item = impl Into<Option<f64>>>) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<Float64Array>())
}

pub(crate) fn strings<'a>(
    values: impl IntoIterator<Item = impl Into<Option<&'a str>>>,
) -> ArrayRef {
    Arc::new(values.into_iter().map(Into::into).collect::<StringArray>())
}

pub(crate) fn parquet_bytes(rows: &RecordBatch, properties: WriterProperties) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// All the rows of the table's latest state.
pub(crate) async fn scan(table: &Table) -> Result<Vec<RecordBatch>> {
    table.snapshot().await?.scan().stream().await?.into_batches().await
}

/// The values of an integer column without nulls, sorted.
pub(crate) fn int64s(batches: &[RecordBatch], column: &str) -> Vec<i64> {
    let mut values = Vec::new();
    for batch in batches {
        let column = cast(&batch[column], &DataType::Int64).unwrap();
        values.extend(column.as_primitive::<Int64Type>().iter().map(Option::unwrap));
    }
    values.sort_unstable();
    values
}

/// Each row as text such as `id=1 name="a" score=null`, sorted.
///
/// Nullability, the layout of strings and the order of a map's entries do not show.
pub(crate) fn rows(batches: &[RecordBatch]) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in batches {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        rows.extend((0..batch.num_rows()).map(|row| fields(names.clone(), batch.columns(), row)));
    }
    rows.sort();
    rows
}

/// Asserts that both sides have the same [`rows`], each as many times.
#[track_caller]
pub(crate) fn assert_same_rows(found: &[RecordBatch], expected: &[RecordBatch], case: &str) {
    let (mut extra, mut missing) = (rows(found), Vec::new());
    for row in rows(expected) {
        match extra.binary_search(&row) {
            Ok(at) => drop(extra.remove(at)),
            Err(_) => missing.push(row),
        }
    }
    assert!(
        extra.is_empty() && missing.is_empty(),
        "{case}\nextra {extra:#?}\nmissing {missing:#?}"
    );
}

fn fields<'a>(names: impl Iterator<Item = &'a str>, columns: &[ArrayRef], row: usize) -> String {
    let pairs = names.zip(columns).map(|(name, column)| format!("{name}={}", cell(column, row)));
    pairs.collect::<Vec<_>>().join(" ")
}

fn cell(column: &dyn Array, row: usize) -> String {
    if column.is_null(row) || column.data_type().is_null() {
        return "null".to_owned();
    }
    let cells = |values: &dyn Array| (0..values.len()).map(|at| cell(values, at)).collect();
    match column.data_type() {
        DataType::Struct(_) => {
            let inner = column.as_struct();
            format!("{{{}}}", fields(inner.column_names().into_iter(), inner.columns(), row))
        }
        DataType::List(_) => {
            let elements: Vec<_> = cells(&column.as_list::<i32>().value(row));
            format!("[{}]", elements.join(", "))
        }
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            let pairs = cells(entries.column(0)).into_iter().zip(cells(entries.column(1)));
            let mut pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}: {value}")).collect();
            pairs.sort();
            format!("{{{}}}", pairs.join(", "))
        }
        text if text.is_string() => format!("{:?}", array_value_to_string(column, row).unwrap()),
        _ => array_value_to_string(column, row).unwrap(),
    }
}
