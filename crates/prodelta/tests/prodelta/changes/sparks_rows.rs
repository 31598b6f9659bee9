//! With the change data feed enabled, a commit gives exactly the rows that Spark does.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use prodelta::{ErrorKind, Ref};
use prodelta_log::deletion_vector::DeletionVectorFile;
use serde_json::{Value, json};

use super::common::{feed, words};
use crate::support::actions::{Edit, features, log_file, metadata, remove};
use crate::support::{
    Folder, Place, answer, assert_error, assert_same_rows, batch, ids, longs, strings,
};

#[tokio::test]
async fn feeds_match_those_that_spark_gave() {
    for (name, first, last) in [
        ("deletion_vectors", 0_u64, 6),
        ("deletion_vectors", 2, 4),
        ("deletion_vectors", 5, 5),
        ("row_tracking", 0, 4),
        ("column_mapping_name", 1, 2),
        ("column_mapping_name", 7, 8),
    ] {
        let folder = Folder::copy_of(name, Place::Disk);
        let since = first.checked_sub(1).map_or(Ref::empty(), Ref::version);
        let rows = folder.table().changes().since(since).until(last).stream().await.unwrap();
        let mut found = rows.into_batches().await.unwrap();
        found.iter_mut().for_each(|rows| drop(rows.remove_column(rows.num_columns() - 1)));
        assert_same_rows(&found, &answer(name, &format!("feed-{first}-{last}")), name);
    }
}

/// A table with the feed on, whose version 0 adds the IDs 0 to 3 in one file.
fn with_feed(place: Place) -> (Folder, Value) {
    let folder = Folder::empty(place);
    let on = json!({"delta.enableChangeDataFeed": "true"});
    let add = folder.data_file("a.parquet", &ids(0..4));
    let protocol = features(&["deletionVectors"], &["changeDataFeed"]);
    folder
        .commit(0, &[protocol, metadata(&[("id", "long")]).with("configuration", on), add.clone()]);
    (folder, add)
}

fn masked(folder: &Folder, add: &Value, rows: &[u64]) -> Value {
    let mut file = DeletionVectorFile::new(prodelta_core::Context::default().new_id());
    let vector = file.push(rows.iter().copied().collect()).unwrap();
    let (name, bytes) = file.finish();
    folder.write(&name, bytes);
    add.clone().with("deletionVector", json!(vector))
}

fn change_data(folder: &Folder, id: i64, change: &str) -> Value {
    let rows = batch([("id", longs([id])), ("_change_type", strings([change]))]);
    json!({"cdc": folder.data_file("_change_data/c.parquet", &rows)["add"]})
}

#[tokio::test]
async fn change_data_files_replace_the_commits_other_files() {
    let (folder, a) = with_feed(Place::Memory);
    let b = folder.data_file("b.parquet", &ids(1..4));
    folder.commit(1, &[remove(&a), b.clone(), change_data(&folder, 0, "delete")]);
    let quiet = |action: Value| action.with("dataChange", json!(false));
    folder.commit(2, &[quiet(remove(&b)), quiet(folder.data_file("c.parquet", &ids(1..4)))]);
    assert_eq!(feed(folder.table().changes().since(0)).await, ["0 delete 1"]);
}

#[tokio::test]
async fn two_deletion_vectors_of_a_file_give_only_their_difference() {
    let (folder, add) = with_feed(Place::Memory);
    let (first, second) = (masked(&folder, &add, &[1, 2]), masked(&folder, &add, &[2, 3]));
    folder.commit(1, &[remove(&add), first.clone()]);
    folder.commit(2, &[second, remove(&first)]);
    let expected = ["1 delete 1", "1 insert 2", "2 delete 1", "3 delete 2"];
    assert_eq!(feed(folder.table().changes().since(0)).await, expected);
}

#[tokio::test]
async fn a_lone_add_or_remove_gives_the_rows_that_its_vector_leaves() {
    let (folder, _) = with_feed(Place::Memory);
    let add = masked(&folder, &folder.data_file("b.parquet", &ids(7..9)), &[1]);
    folder.commit(1, std::slice::from_ref(&add));
    folder.commit(2, &[remove(&add)]);
    assert_eq!(feed(folder.table().changes().since(0)).await, ["7 delete 2", "7 insert 1"]);
}

#[tokio::test]
async fn a_merge_that_counts_no_rows_gives_none_unless_a_count_is_missing() {
    let mut metrics = json!({"numTargetRowsInserted": "0", "numTargetRowsUpdated": "0"});
    for (deleted, rows) in [(Value::Null, 8), (json!("0"), 0)] {
        metrics["numTargetRowsDeleted"] = deleted;
        let (folder, a) = with_feed(Place::Memory);
        let info = json!({"commitInfo": {"operation": "MERGE", "operationMetrics": metrics}});
        folder.commit(1, &[info, remove(&a), folder.data_file("b.parquet", &ids(0..4))]);
        assert_eq!(feed(folder.table().changes().since(0)).await.len(), rows);
    }
}

#[tokio::test]
async fn an_update_that_changes_nothing_shows_unless_a_key_is_given() {
    let table = Folder::copy_of("deletion_vectors", Place::Memory).table();
    let row = table.changes().since(1).until(2).filter("id = 41").columns(["id", "amount"]);
    assert_eq!(
        feed(row.clone()).await,
        ["41 null update_postimage 2", "41 null update_preimage 2"]
    );
    assert!(feed(row.key(["id"])).await.is_empty());
}

#[tokio::test]
async fn an_unknown_change_type_is_an_error() {
    let (folder, _) = with_feed(Place::Memory);
    folder.commit(1, &[change_data(&folder, 0, "upsert")]);
    let rows = folder.table().changes().since(0).stream().await.unwrap();
    assert_error(
        &rows.into_batches().await.unwrap_err(),
        ErrorKind::Corrupt,
        &["upsert", "version 1"],
    );
}

#[tokio::test]
async fn commits_come_in_order_and_are_dated_as_in_time_travel() {
    let (folder, _) = with_feed(Place::Disk);
    for (version, time_ms) in [(0, 100), (1, 90), (2, 90)] {
        if version > 0 {
            folder.commit(version, &[folder.data_file(&format!("{version}.parquet"), &ids([9]))]);
        }
        let file = File::options().write(true).open(folder.path_of(&log_file(version, "json")));
        file.unwrap().set_modified(UNIX_EPOCH + Duration::from_millis(time_ms)).unwrap();
    }
    let rows = folder.table().changes().since(0).stream().await.unwrap();
    let batches = rows.into_batches().await.unwrap();
    let time = |rows: &RecordBatch| {
        rows["_commit_timestamp"].as_primitive::<TimestampMicrosecondType>().value(0)
    };
    assert_eq!(words(&batches), ["9 insert 1", "9 insert 2"]);
    assert_eq!(batches.iter().map(time).collect::<Vec<_>>(), [101_000, 102_000]);
}
