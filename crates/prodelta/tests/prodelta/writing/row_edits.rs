//! Delete and update, by deletion vector and by copying.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::buffer::NullBuffer;
use prodelta::ErrorKind;
use serde_json::json;

use super::*;
use crate::support::{Kind, ids, int64s};

async fn tracked(table: &Table) -> Vec<String> {
    let scan = table.snapshot().await.unwrap().scan().columns(["id"]).row_ids();
    rows(&scan.stream().await.unwrap().into_batches().await.unwrap())
}

#[tokio::test]
async fn null_does_not_match_and_no_match_is_no_commit() {
    for properties in [&[][..], &[VECTORS]] {
        let (_, table) =
            table_of(batch([("x", longs([Some(1), Some(2), None]))]), &[], properties).await;
        assert_eq!(table.delete("x = 1").await.unwrap().metrics["numDeletedRows"], 1);
        assert_eq!(rows_of(&table).await, ["x=2", "x=null"]);
        assert!(!table.delete("x = 1").await.unwrap().committed);
        assert_eq!(table.update().set("x", "0").filter("x % 2 = 2").await.unwrap().version, 1);
    }
}

#[tokio::test]
async fn deletion_vectors_accumulate_until_the_file_is_removed() {
    let (folder, table) = table_of(ids(0..4), &[], &[VECTORS, TRACKING]).await;
    for predicate in ["id = 0", "id = 2", "id >= 0"] {
        table.delete(predicate).await.unwrap();
    }
    let [first, second] = [1, 2].map(|version| logged(&folder, version, "add").remove(0));
    assert_eq!(second["deletionVector"]["cardinality"], 2);
    assert_eq!(second["deletionVector"]["offset"], 1);
    assert_eq!((&second["baseRowId"], &second["defaultRowCommitVersion"]), (&json!(0), &json!(0)));
    let loose = stats(&second);
    assert_eq!((&loose["numRecords"], &loose["tightBounds"]), (&json!(4), &json!(false)));
    let remove = &logged(&folder, 2, "remove")[0];
    assert_eq!(remove["deletionVector"], first["deletionVector"]);
    assert_eq!((&remove["extendedFileMetadata"], &remove["size"]), (&json!(true), &first["size"]));
    assert_eq!((logged(&folder, 3, "remove").len(), logged(&folder, 3, "add").len()), (1, 0));
}

#[tokio::test]
async fn a_remove_repeats_the_spelling_of_the_add() {
    let folder = Folder::empty(Place::Memory);
    let mut add = folder.data_file("a b+c.parquet", &ids(0..2));
    add["add"]["path"] = json!("a%20b+c.parquet");
    let start = crate::support::actions::metadata(&[("id", "long")]);
    folder.commit(0, &[crate::support::actions::protocol(), start, add]);
    assert_eq!(folder.table().delete("true").await.unwrap().metrics["numDeletedRows"], 2);
    assert_eq!(logged(&folder, 1, "remove")[0]["path"], "a%20b+c.parquet");
}

#[tokio::test]
async fn deleting_a_partition_opens_no_data_file() {
    let (folder, table) = table_of(items(&[(1, "a", 0), (2, "b", 0)]), &["p"], &[FEED]).await;
    folder.spy().take_requests();
    table.delete("upper(p) = 'A'").await.unwrap();
    assert!(folder.spy().take_requests().iter().all(|request| !request.path.ends_with(".parquet")));
    assert_items(&table, &[(2, "b", 0)]).await;
}

#[tokio::test]
async fn only_the_updated_row_gets_a_new_commit_version() {
    for properties in [&[TRACKING][..], &[TRACKING, VECTORS]] {
        let (_, table) =
            table_of(items(&[(0, "a", 0), (1, "a", 0), (2, "a", 0)]), &["p"], properties).await;
        table.update().set("p", "'b'").filter("id = 1").await.unwrap();
        table.delete("_row_id = 0").await.unwrap();
        let expected =
            ["id=1 _row_id=1 _row_commit_version=1", "id=2 _row_id=2 _row_commit_version=0"];
        assert_eq!(tracked(&table).await, expected);
    }
}

#[tokio::test]
async fn a_scan_by_row_id_skips_the_files_that_we_wrote() {
    let (folder, table) = table_of(ids(0..5), &[], &[TRACKING]).await;
    table.append(ids(5..10)).await.unwrap();
    table.append(ids(10..15)).await.unwrap();
    table.update().set("id", "-id").filter("id = 1").await.unwrap();
    folder.spy().take_requests();
    let found = table.snapshot().await.unwrap().scan().row_id_range(6..8).stream().await.unwrap();
    assert_eq!(int64s(&found.into_batches().await.unwrap(), "id"), [6, 7]);
    let requests = folder.spy().take_requests().into_iter();
    let mut opened: Vec<_> =
        requests.filter(|r| r.kind == Kind::Get && r.path.ends_with(".parquet")).collect();
    opened.dedup_by_key(|request| request.path.clone());
    assert_eq!(opened.len(), 1);
}

#[tokio::test]
async fn every_value_sees_the_old_row_and_an_equal_one_is_still_reported() {
    let (_, table) = table_of(items(&[(1, "a", 2)]), &[], &[FEED]).await;
    table.update().set("id", "n").set("n", "id").await.unwrap();
    assert_items(&table, &[(2, "a", 1)]).await;
    table.update().set("n", "n").await.unwrap();
    let feed = table.changes().since(1).stream().await.unwrap().into_batches().await.unwrap();
    assert_eq!(int64s(&feed, "id"), [2, 2]);
}

#[tokio::test]
async fn a_field_of_a_struct_can_be_set_on_its_own() {
    let (fields, columns, _) = StructArray::from(items(&[(1, "a", 1), (2, "b", 2)])).into_parts();
    let home = StructArray::new(fields, columns, Some(NullBuffer::from(vec![true, false])));
    let (_, table) = table_of(batch([("home", Arc::new(home) as _)]), &[], &[]).await;
    table.update().set("home.n", "9").await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"home={id=1 p="a" n=9}"#, "home={id=null p=null n=9}"]);
    let twice = table.update().set("home", "NULL").set("home.n", "1");
    refused(twice.await, ErrorKind::Invalid, "set twice");
}

#[tokio::test]
async fn mistakes_are_named_and_commit_nothing() {
    let (folder, table) = table_of(items(&[(1, "a", 0)]), &[], &[]).await;
    let files = folder.files();
    refused(table.delete("idd = 1").await, ErrorKind::Invalid, "`idd`");
    refused(table.update().set("m", "1").await, ErrorKind::Invalid, "`m`");
    refused(table.update().set("n", "p").await, ErrorKind::Invalid, "cannot store string");
    refused(table.update().set("n", "id div n").await, ErrorKind::Invalid, "zero");
    refused(table.update().await, ErrorKind::Invalid, "no column");
    assert_eq!(folder.files(), files);
}
