//! Checkpoints, log clean-up, vacuum, optimize, restore, convert, alter and deep verification.

mod checkpoint;
mod log;
mod vacuum;
mod verify;

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StructArray};
use arrow::compute::{concat_batches, filter, is_not_null};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use prodelta::chrono::Utc;
use prodelta::{Table, TableOptions};
use serde_json::Value;

use crate::support::actions::{Edit, metadata};
use crate::support::{Folder, testdata};

const DAY_MS: i64 = 86_400_000;

#[expect(clippy::disallowed_methods, reason = "stores date their files by the real clock")]
fn now_ms() -> i64 {
    Utc::now().timestamp_millis()
}

/// The table, seen from some days after its files were written.
fn days_later(folder: &Folder, days: i64) -> Table {
    folder.table_with(TableOptions::new().clock(move || now_ms() + days * DAY_MS))
}

/// The metadata of a table with the one column `id`.
fn with_properties(properties: Value) -> Value {
    metadata(&[("id", "long")]).with("configuration", properties)
}

fn test_tables() -> Vec<String> {
    let tables = std::fs::read_dir(testdata("tables")).unwrap();
    tables.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn read_parquet(folder: &Folder, file: &str) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(folder.read(file))).unwrap();
    let schema = Arc::clone(reader.schema());
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

/// The actions of one kind in a Parquet checkpoint, as JSON.
fn checkpointed(folder: &Folder, file: &str, action: &str) -> Vec<Value> {
    let column = read_parquet(folder, file)[action].clone();
    let present = filter(&column, &is_not_null(&column).unwrap()).unwrap();
    let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
    writer.write(&StructArray::from(present.to_data()).into()).unwrap();
    let lines = writer.into_inner();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

/// Asserts that a deep verification finds nothing.
async fn assert_sound(table: &Table, case: &str) {
    let problems = table.verify().deep().await.unwrap().problems;
    assert!(problems.is_empty(), "{case}: {problems:#?}");
}
