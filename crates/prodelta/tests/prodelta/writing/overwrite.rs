//! Replacing all of a table, a region of it, or some partitions.

use prodelta::{ErrorKind, WriteMode};

use super::*;
use crate::support::ids;

const START: [(i64, &str, i64); 3] = [(1, "a", 0), (2, "a", 1), (3, "b", 0)];

#[tokio::test]
async fn an_overwrite_replaces_every_row_and_create_refuses_to() {
    let (_, table) = table_of(items(&START), &["p"], &[]).await;
    refused(
        table.write(items(&[])).mode(WriteMode::Create).await,
        ErrorKind::AlreadyExists,
        "exists",
    );
    table.overwrite(items(&[(9, "c", 0)])).await.unwrap();
    assert_items(&table, &[(9, "c", 0)]).await;
    table.overwrite(items(&[])).await.unwrap();
    assert_items(&table, &[]).await;
}

#[tokio::test]
async fn a_region_is_replaced_by_partition_or_by_row() {
    for (predicate, change_files) in [("p = 'a'", 0), ("id < 3", 1)] {
        let (folder, table) = table_of(items(&START), &["p"], &[FEED]).await;
        let outcome = table.write(items(&[(0, "a", 7)])).replace_where(predicate).await.unwrap();
        assert_eq!(outcome.metrics["numDeletedRows"], 2);
        assert_items(&table, &[(0, "a", 7), (3, "b", 0)]).await;
        assert_eq!(logged(&folder, 1, "cdc").len(), change_files);
        let feed = table.changes().since(0).stream().await.unwrap().into_batches().await.unwrap();
        assert_eq!(rows(&feed).len(), 3, "{predicate}");
    }
}

#[tokio::test]
async fn a_row_outside_the_region_is_refused() {
    let (folder, table) = table_of(items(&START), &["p"], &[]).await;
    let files = folder.files();
    let write = table.write(items(&[(4, "a", 0), (5, "b", 0)])).replace_where("p = 'a'");
    refused(write.await, ErrorKind::Invalid, "p = 'b'");
    assert_eq!(folder.files(), files);
}

#[tokio::test]
async fn a_dynamic_overwrite_replaces_exactly_the_partitions_written() {
    let start = [(1, "a", 0), (2, "a", 1), (3, "b", 0), (4, "b", 1), (5, "", 0)];
    let (_, table) = table_of(items(&start), &["p", "n"], &[]).await;
    let write = |rows| table.write(items(rows)).mode(WriteMode::OverwritePartitions);
    assert!(!write(&[]).await.unwrap().committed);
    write(&[(6, "a", 0), (7, "b", 1), (8, "", 0)]).await.unwrap();
    assert_eq!(crate::support::int64s(&scan(&table).await.unwrap(), "id"), [2, 3, 6, 7, 8]);
}

#[tokio::test]
async fn the_schema_is_overwritten_only_with_the_whole_table() {
    let (folder, table) = table_of(items(&START), &["p"], &[MAPPING]).await;
    let other = batch([("n", strings(["x"])), ("id", longs([1]))]);
    refused(
        table.append(other.clone()).overwrite_schema().await,
        ErrorKind::Invalid,
        "whole table",
    );
    refused(table.overwrite(other.clone()).overwrite_schema().await, ErrorKind::Invalid, "`p`");
    table.overwrite(other).overwrite_schema().partition_by(["id"]).await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"n="x" id=1"#]);
    let [before, after] = [0, 1].map(|version| logged(&folder, version, "metaData").remove(0));
    assert_eq!(before["id"], after["id"]);
    assert_eq!(after["configuration"]["delta.columnMapping.maxColumnId"], "4");
}

#[tokio::test]
async fn a_layout_that_the_table_lacks_is_refused_and_one_that_it_has_is_not() {
    let (_, table) = table_of(items(&START), &["p"], &[FEED]).await;
    let append = || table.append(ids([7]));
    refused(append().partition_by(["n"]).await, ErrorKind::Invalid, "partitioned by");
    refused(append().property(VECTORS.0, "true").await, ErrorKind::Invalid, VECTORS.0);
    append().partition_by(["P"]).property(FEED.0, "TRUE").await.unwrap();
}
