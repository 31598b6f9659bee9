//! Application transactions, and builder methods that are called more than once.

use prodelta::{ErrorKind, WriteMode};

use super::*;
use crate::support::{Kind, When, ids};

async fn app_version(table: &Table, app_id: &str) -> Option<i64> {
    table.snapshot().await.unwrap().app_version(app_id).await.unwrap()
}

#[tokio::test]
async fn every_txn_is_recorded_and_a_partial_replay_is_refused() {
    let (_, table) = table_of(ids([0]), &[], &[]).await;
    let write = |left, right| table.append(ids([1])).txn("left", left).txn("right", right);
    assert!(write(1, 5).await.unwrap().committed);
    assert_eq!(
        [app_version(&table, "left").await, app_version(&table, "right").await],
        [Some(1), Some(5)]
    );
    assert!(!write(1, 5).await.unwrap().committed);
    refused(write(1, 6).await, ErrorKind::Invalid, "version 1 of application `left` is committed");
    assert_eq!(rows_of(&table).await, ["id=0", "id=1"]);

    table.append(ids([2])).txn("left", 9).txn("left", 3).await.unwrap();
    assert_eq!(app_version(&table, "left").await, Some(9));
}

#[tokio::test]
async fn many_txns_leave_the_crc_file_and_still_count() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let many = (0..100).fold(table.append(ids([1])), |write, app| write.txn(app.to_string(), 7));
    many.await.unwrap();
    table.append(ids([2])).txn("one more", 1).await.unwrap();
    table.append(ids([3])).await.unwrap();
    let listed = [1, 2, 3].map(|version| {
        let file = folder.read(&format!("_delta_log/{version:020}.crc"));
        serde_json::from_slice::<Value>(&file).unwrap()["setTransactions"].as_array().map(Vec::len)
    });
    assert_eq!(listed, [Some(100), None, None]);
    assert!(!folder.table().append(ids([1])).txn("42", 7).await.unwrap().committed);
}

#[tokio::test]
async fn an_operation_that_changes_nothing_still_records_its_txn() {
    let (_, table) = table_of(ids([0]), &[], &[]).await;
    table.create_branch("same").await.unwrap();
    table.delete("id = 2").txn("delete", 1).await.unwrap();
    table.update().set("id", "3").filter("id = 2").txn("update", 1).await.unwrap();
    table.upsert(ids([]), ["id"]).txn("upsert", 1).await.unwrap();
    table.append(ids([])).txn("append", 1).await.unwrap();
    table.optimize().txn("optimize", 1).await.unwrap();
    table.alter().unset_property("none").txn("alter", 1).await.unwrap();
    table.restore(0).txn("restore", 1).await.unwrap();
    table.transaction().txn("transaction", 1).await.unwrap();
    table.merge_branch(prodelta::Ref::named("same")).txn("merge", 1).await.unwrap();
    for app in "delete update upsert append optimize alter restore transaction merge".split(' ') {
        assert_eq!(app_version(&table, app).await, Some(1), "{app}");
    }
    let history = table.snapshot().await.unwrap().history().await.unwrap();
    let history: Vec<_> = futures::TryStreamExt::try_collect(history).await.unwrap();
    assert!(
        history.iter().all(|commit| commit.operation.as_ref().is_some_and(|it| !it.is_empty()))
    );

    table.append(ids([2])).await.unwrap();
    assert!(!table.delete("id = 2").txn("delete", 1).await.unwrap().committed);
    assert_eq!(rows_of(&table).await, ["id=0", "id=2"]);
}

#[tokio::test]
async fn a_merge_that_is_only_tried_records_no_txn() {
    let (_, table) = table_of(items(&[(1, "a", 0)]), &[], &[]).await;
    table.create_branch("b").await.unwrap();
    table.branch("b").unwrap().update().set("n", "1").await.unwrap();
    let merge = || table.merge_branch(prodelta::Ref::named("b")).key(["id"]).txn("job", 1);
    merge().dry_run().await.unwrap();
    table.update().set("n", "2").await.unwrap();
    assert_eq!(merge().await.unwrap_err().kind(), ErrorKind::MergeConflict);
    assert_eq!(app_version(&table, "job").await, None);
}

#[tokio::test]
async fn staged_files_are_not_committed_over_a_rivals_txn() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let staged = table.stage(ids([1])).await.unwrap();
    table.append(ids([2])).txn("job", 1).await.unwrap();
    let rival = folder.table();
    let rival = async move {
        rival.append(ids([1])).txn("job", 2).await.unwrap();
        Ok(())
    };
    // The state that the files were staged on is read after the txn has been looked up.
    folder.spy().on_next(When::Before, Kind::Get, "00000000000000000000.crc", rival);
    refused(
        table.transaction().add_files(staged).txn("job", 2).await,
        ErrorKind::Conflict,
        "`job`",
    );
    assert_eq!(rows_of(&table).await, ["id=0", "id=1", "id=2"]);
}

#[tokio::test]
async fn all_predicates_of_a_replacement_must_hold() {
    let (_, table) = table_of(items(&[(1, "a", 0), (2, "a", 1), (3, "b", 1)]), &[], &[]).await;
    let write = || table.write(items(&[(4, "a", 1)]));
    write().replace_where("p = 'a'").replace_where("n = 1").await.unwrap();
    assert_items(&table, &[(1, "a", 0), (3, "b", 1), (4, "a", 1)]).await;
    for mode in [WriteMode::Create, WriteMode::OverwritePartitions] {
        refused(
            write().mode(mode).replace_where("n = 1").await,
            ErrorKind::Invalid,
            "overwrite mode",
        );
    }
}

#[tokio::test]
async fn all_filters_of_an_optimize_must_hold() {
    let (_, table) =
        table_of(items(&[(1, "a", 0), (2, "a", 1), (3, "b", 1)]), &["p", "n"], &[]).await;
    let outcome = table.optimize().full().filter("p = 'a'").filter("n = 1").await.unwrap();
    assert_eq!(outcome.metrics["numRemovedFiles"], 1);
}
