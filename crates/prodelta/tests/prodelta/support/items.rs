//! Small tables of `id`, `p` and `n`, and the properties to make them with.

use arrow::array::RecordBatch;
use prodelta::{Error, ErrorKind, Outcome, Result, Table};
use serde_json::Value;

use super::{Folder, Kind, Place, When, batch, longs, rows, scan, strings};

pub(crate) const VECTORS: (&str, &str) = ("delta.enableDeletionVectors", "true");
pub(crate) const TRACKING: (&str, &str) = ("delta.enableRowTracking", "true");
pub(crate) const FEED: (&str, &str) = ("delta.enableChangeDataFeed", "true");
pub(crate) const MAPPING: (&str, &str) = ("delta.columnMapping.mode", "name");
pub(crate) const TIMESTAMPS: (&str, &str) = ("delta.enableInCommitTimestamps", "true");

/// Rows of `id`, `p` and `n`.
pub(crate) fn items(rows: &[(i64, &str, i64)]) -> RecordBatch {
    batch([
        ("id", longs(rows.iter().map(|row| row.0))),
        ("p", strings(rows.iter().map(|row| row.1))),
        ("n", longs(rows.iter().map(|row| row.2))),
    ])
}

/// A table in memory whose version 0 has `first`.
pub(crate) async fn table_of(
    first: RecordBatch,
    partition_by: &[&str],
    properties: &[(&str, &str)],
) -> (Folder, Table) {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let write = table.append(first).partition_by(partition_by.iter().copied());
    properties
        .iter()
        .fold(write, |write, (key, value)| write.property(*key, *value))
        .await
        .unwrap();
    (folder, table)
}

pub(crate) async fn rows_of(table: &Table) -> Vec<String> {
    rows(&scan(table).await.unwrap())
}

pub(crate) async fn assert_items(table: &Table, expected: &[(i64, &str, i64)]) {
    assert_eq!(rows_of(table).await, rows(&[items(expected)]));
}

/// The bodies of the actions of one kind in a commit.
pub(crate) fn logged(folder: &Folder, version: u64, kind: &str) -> Vec<Value> {
    folder.actions(version).iter().filter_map(|action| action.get(kind).cloned()).collect()
}

#[track_caller]
pub(crate) fn refused<T: std::fmt::Debug>(
    result: Result<T>,
    kind: ErrorKind,
    cause: &str,
) -> Error {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.message().contains(cause), "{error:?} lacks `{cause}`");
    error
}

/// Runs `winner` when `loser` is about to commit.
pub(crate) async fn race(
    folder: &Folder,
    winner: impl IntoFuture<Output = Result<Outcome>, IntoFuture: Send> + Send + 'static,
    loser: impl IntoFuture<Output = Result<Outcome>>,
) -> Result<Outcome> {
    folder.spy().on_next(When::Before, Kind::Put, ".json", async move {
        assert!(winner.await.unwrap().committed);
        Ok(())
    });
    let outcome = loser.await;
    assert!(folder.spy().all_hooks_ran());
    outcome
}
