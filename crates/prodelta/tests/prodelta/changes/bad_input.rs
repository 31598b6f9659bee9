//! What cannot be answered is refused, with what would work.

use prodelta::{Algorithm, ErrorKind, Ref};

use super::common::*;
use crate::support::actions::log_file;
use crate::support::{Folder, assert_error, batch, longs};

#[tokio::test]
async fn wrong_options_are_refused_before_any_row() {
    let (_folder, table) = three_rows(&[]).await;
    table.delete("id = 1").await.unwrap();
    for changes in [table.changes(), table.changes().net()] {
        let ask = || changes.clone();
        for (wrong, kind, parts) in [
            (ask().key(["nope"]), ErrorKind::Invalid, ["`nope`", "`id`, `n`"]),
            (ask().key([""; 0]), ErrorKind::Invalid, ["key", "no columns"]),
            (ask().columns(["nope"]), ErrorKind::Invalid, ["`nope`", "`id`, `n`"]),
            (ask().since(1).filter("nope = 1"), ErrorKind::Invalid, ["`nope`", "`id`, `n`"]),
            (ask().row_ids(), ErrorKind::Invalid, ["no row IDs", "Give a key"]),
            (ask().since(1).until(0), ErrorKind::Invalid, ["`since` (1)", "`until` (0)"]),
            (ask().since(0).until(Ref::empty()), ErrorKind::Invalid, ["(0)", "(empty)"]),
            (ask().since(9), ErrorKind::NotFound, ["version 9", "0 to 1"]),
            (ask().until(9), ErrorKind::NotFound, ["version 9", "0 to 1"]),
        ] {
            assert_error(&refusal(wrong).await, kind, &parts);
        }
        assert!(feed(ask().since(1)).await.is_empty());
        assert!(feed(ask().until(Ref::empty())).await.is_empty());
    }
}

#[tokio::test]
async fn a_key_that_stands_twice_after_equal_rows_cancel_is_shown() {
    let (_folder, table) = table_of(pairs([(1, 10), (1, 11), (2, 20)]), &[]).await;
    set(&table, "21", "id = 2").await;
    assert_eq!(agreed(table.changes().since(0).net().key(["id"])).await.len(), 2);
    let rows = table.changes().net().key(["id"]).stream().await.unwrap();
    assert_error(
        &rows.into_batches().await.unwrap_err(),
        ErrorKind::Invalid,
        &["id = 1", "Add columns"],
    );
}

#[tokio::test]
async fn a_column_named_like_one_of_the_feeds_is_refused() {
    let rows = batch([("id", longs([1])), ("_Commit_Version", longs([5]))]);
    let (_folder, table) = table_of(rows, &[]).await;
    assert_error(&refusal(table.changes()).await, ErrorKind::Invalid, &["`_commit_version`"]);
    assert_eq!(feed(table.changes().net()).await, ["1 5 insert"]);
    assert_eq!(feed(table.changes().columns(["id"])).await, ["1 insert 0"]);
}

fn delete_files_of(folder: &Folder, version: u64, action: &str) {
    let actions = folder.actions(version);
    let paths: Vec<_> = actions.iter().filter_map(|line| line[action]["path"].as_str()).collect();
    assert!(!paths.is_empty());
    paths.into_iter().for_each(|path| folder.delete(path));
}

#[tokio::test]
async fn vacuumed_history_names_the_oldest_state_that_works() {
    let (folder, table) = three_rows(&[]).await;
    for _ in 1..=3 {
        set(&table, "n + 1", "id = 1").await;
    }
    (1..=2).for_each(|version| delete_files_of(&folder, version, "remove"));
    for changes in [table.changes(), table.changes().net()] {
        let error = refusal(changes.clone().since(0)).await;
        assert_error(&error, ErrorKind::NotFound, &["vacuum", ".parquet", "is version 2."]);
        assert_eq!(feed(changes.since(2)).await.len(), 2);
    }
}

#[tokio::test]
async fn the_planner_turns_to_files_that_still_exist() {
    for gone in ["remove", "cdc"] {
        let (folder, table) = three_rows(&[FEED]).await;
        set(&table, "0", "id = 1").await;
        delete_files_of(&folder, 1, gone);
        let changes = table.changes().since(0).key(["id"]);
        assert_eq!(
            feed(changes.clone()).await,
            ["1 0 update_postimage 1", "1 10 update_preimage 1"]
        );
        let plan = changes.net().plan().await.unwrap();
        assert_eq!(plan.algorithm() == Algorithm::Log, gone == "remove");
        assert_eq!(sorted(plan.stream()).await.len(), 2);
    }
}

#[tokio::test]
async fn a_net_change_does_without_a_file_that_came_and_went() {
    let (folder, table) = three_rows(&[]).await;
    table.append(pairs([(9, 90)])).await.unwrap();
    table.delete("id = 9").await.unwrap();
    delete_files_of(&folder, 2, "remove");
    let changes = table.changes().since(0).net();
    assert!(feed(changes.clone()).await.is_empty());
    assert!(feed(changes.filter("id = 1")).await.is_empty());
}

#[tokio::test]
async fn a_feed_needs_the_commits_after_since_but_not_that_state() {
    let (folder, table) = three_rows(&[]).await;
    for id in 4..=6 {
        table.append(pairs([(id, 0)])).await.unwrap();
    }
    table.checkpoint().await.unwrap();
    (0..=1).for_each(|version| folder.delete(&log_file(version, "json")));
    let changes = folder.table().changes();
    assert_eq!(feed(changes.clone().since(1)).await, ["5 0 insert 2", "6 0 insert 3"]);
    assert_error(&refusal(changes).await, ErrorKind::NotFound, &["commit 1", "is version 1."]);
}
