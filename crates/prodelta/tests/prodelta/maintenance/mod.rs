//! Checkpoints, log clean-up, vacuum, optimize, restore, convert, alter and deep verification.

mod alter;
mod checkpoint;
mod convert;
mod drop_feature;
mod features;
mod log;
mod optimize;
mod restore;
mod vacuum;
mod verify;

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StructArray};
use arrow::compute::{concat_batches, filter, is_not_null};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use prodelta::chrono::Utc;
use prodelta::{Outcome, Result, Table, TableOptions};
use serde_json::Value;

use crate::support::actions::{Edit, metadata};
use crate::support::{Folder, Kind, Place, When, batch, longs, rows, scan, testdata};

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

const VECTORS: (&str, &str) = ("delta.enableDeletionVectors", "true");
const TRACKING: (&str, &str) = ("delta.enableRowTracking", "true");
const MAPPING: (&str, &str) = ("delta.columnMapping.mode", "name");
const WIDENING: (&str, &str) = ("delta.enableTypeWidening", "true");

/// Rows with these values in both `id` and `n`.
fn numbers(values: std::ops::Range<i64>) -> RecordBatch {
    batch([("id", longs(values.clone())), ("n", longs(values))])
}

/// A new table in memory, whose version 0 has `rows`.
async fn table_of(rows: RecordBatch, properties: &[(&str, &str)]) -> (Folder, Table) {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let write = properties.iter().fold(table.append(rows), |write, (k, v)| write.property(*k, *v));
    write.await.unwrap();
    (folder, table)
}

async fn rows_of(table: &Table) -> Vec<String> {
    rows(&scan(table).await.unwrap())
}

/// The rows with their IDs and commit versions, if the table tracks those.
async fn tracked_rows(table: &Table) -> Vec<String> {
    match table.snapshot().await.unwrap().scan().row_ids().stream().await {
        Ok(stream) => rows(&stream.into_batches().await.unwrap()),
        Err(_) => rows_of(table).await,
    }
}

/// The bodies of one kind of action in a commit.
fn logged(folder: &Folder, version: u64, action: &str) -> Vec<Value> {
    folder.actions(version).iter().filter_map(|line| line.get(action).cloned()).collect()
}

/// Asserts that `operation` fails with `words` in its message, and commits nothing.
async fn assert_refused(
    table: &Table,
    operation: impl IntoFuture<Output = Result<Outcome>>,
    words: &str,
) {
    let before = table.snapshot().await.unwrap().version();
    let error = operation.await.expect_err(words);
    assert!(error.message().contains(words), "`{words}` is not in: {error}");
    assert_eq!(table.snapshot().await.unwrap().version(), before);
}

/// Runs `rival` just before the next commit to the table in `folder` is sent.
fn race(
    folder: &Folder,
    rival: impl IntoFuture<Output = Result<Outcome>, IntoFuture: Send + 'static>,
) {
    let rival = rival.into_future();
    folder.spy().on_next(When::Before, Kind::Put, ".json", async move {
        assert!(rival.await.unwrap().committed);
        Ok(())
    });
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
