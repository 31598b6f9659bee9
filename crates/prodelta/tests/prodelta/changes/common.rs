//! Small tables, and feeds in short words.

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use prodelta::{Algorithm, Changes, Error, RowStream, Table};

use crate::support::{Folder, Kind, Place, batch, longs};

pub(super) const FEED: &str = "delta.enableChangeDataFeed=true";
pub(super) const MAPPING: &str = "delta.columnMapping.mode=name";
pub(super) const TRACKING: &str = "delta.enableRowTracking=true";
pub(super) const VECTORS: &str = "delta.enableDeletionVectors=true";

pub(super) const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::Auto, Algorithm::Full, Algorithm::Files, Algorithm::Log];

/// A batch of the columns `id` and `n`.
pub(super) fn pairs(rows: impl IntoIterator<Item = (i64, i64)>) -> RecordBatch {
    let (ids, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    batch([("id", longs(ids)), ("n", longs(values))])
}

/// A table in memory whose version 0 has `rows`.
pub(super) async fn table_of(rows: RecordBatch, properties: &[&str]) -> (Folder, Table) {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let settings = properties.iter().map(|property| property.split_once('=').unwrap());
    settings
        .fold(table.append(rows), |write, (key, value)| write.property(key, value))
        .await
        .unwrap();
    (folder, table)
}

/// A table whose version 0 has the rows (1, 10), (2, 20) and (3, 30).
pub(super) async fn three_rows(properties: &[&str]) -> (Folder, Table) {
    table_of(pairs([(1, 10), (2, 20), (3, 30)]), properties).await
}

pub(super) async fn set(table: &Table, value: &str, filter: &str) {
    table.update().set("n", value).filter(filter).await.unwrap();
}

/// Each row as its values between spaces, such as `1 10 insert 0`, without the commit's time.
pub(super) fn words(batches: &[RecordBatch]) -> Vec<String> {
    let mut lines = Vec::new();
    for batch in batches {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let shown = columns.filter(|(field, _)| field.name() != "_commit_timestamp");
        lines.extend((0..batch.num_rows()).map(|row| {
            let cells = shown.clone().map(|(_, values)| match values.is_null(row) {
                true => "null".to_owned(),
                false => array_value_to_string(values, row).unwrap(),
            });
            cells.collect::<Vec<_>>().join(" ")
        }));
    }
    lines
}

pub(super) async fn sorted(rows: RowStream) -> Vec<String> {
    let mut lines = words(&rows.into_batches().await.unwrap());
    lines.sort();
    lines
}

pub(super) async fn feed(changes: Changes) -> Vec<String> {
    sorted(changes.stream().await.unwrap()).await
}

/// The feed, on which every algorithm must agree.
pub(super) async fn agreed(changes: Changes) -> Vec<String> {
    let first = feed(changes.clone()).await;
    for algorithm in &ALGORITHMS[1..] {
        assert_eq!(feed(changes.clone().algorithm(*algorithm)).await, first, "{algorithm:?}");
    }
    first
}

/// The error that comes before any row.
pub(super) async fn refusal(changes: Changes) -> Error {
    changes.plan().await.unwrap_err()
}

/// The data files that were read since the spy was last asked.
pub(super) fn data_reads(folder: &Folder) -> Vec<(String, u64)> {
    let reads = folder.spy().take_requests().into_iter().filter(|r| r.kind == Kind::Get);
    let data = reads.filter(|r| r.path.ends_with(".parquet") && !r.path.contains("_delta_log"));
    data.map(|request| (request.path, request.bytes)).collect()
}
