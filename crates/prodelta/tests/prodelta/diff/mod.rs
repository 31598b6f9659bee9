//! Diffs, their reports, and the cache.

mod bad_input;
mod cache;
mod compare;
mod model;
mod rendering;
mod semantics;

use arrow::array::RecordBatch;
use prodelta::{Diff, DiffReport, Table};

use crate::support::{Folder, Place, batch, longs, rows, strings};

const MAPPED: (&str, &str) = ("delta.columnMapping.mode", "name");

/// Rows with the columns `id`, `name` and `n`.
fn people(rows: &[(i64, &str, i64)]) -> RecordBatch {
    batch([
        ("id", longs(rows.iter().map(|row| row.0))),
        ("name", strings(rows.iter().map(|row| row.1))),
        ("n", longs(rows.iter().map(|row| row.2))),
    ])
}

/// Version 0 has three rows. Version 1 modifies row 2, 2 deletes row 3, and 3 adds row 4.
async fn edited((key, value): (&str, &str)) -> (Folder, Table) {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let first = people(&[(1, "a", 1), (2, "b", 9), (3, "c", 5)]);
    table.append(first).property(key, value).await.unwrap();
    table.update().set("n", "1").filter("id = 2").await.unwrap();
    table.delete("id = 3").await.unwrap();
    table.append(people(&[(4, "d", 7)])).await.unwrap();
    (folder, table)
}

async fn changes(diff: Diff) -> Vec<String> {
    rows(&diff.stream().await.unwrap().into_batches().await.unwrap())
}

/// Added, modified, deleted and unchanged.
fn sums(report: &DiffReport) -> [u64; 4] {
    [report.counts.added, report.counts.modified, report.counts.deleted, report.unchanged]
}
