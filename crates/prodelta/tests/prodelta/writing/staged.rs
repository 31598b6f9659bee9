//! Files that are written first and committed later.

use prodelta::{ErrorKind, StagedFiles};

use super::*;
use crate::support::{doubles, ids};

#[tokio::test]
async fn workers_feed_one_commit_which_cannot_be_repeated() {
    let (folder, table) = table_of(items(&[(0, "a", 0)]), &["p"], &[TRACKING]).await;
    let mut messages = Vec::new();
    for row in [(1, "a", 0), (2, "b", 0)] {
        let staged = folder.table().stage(items(&[row])).await.unwrap();
        messages.push(serde_json::to_string(&staged).unwrap());
    }
    table.append(items(&[(3, "c", 0)])).await.unwrap();
    let commit = || {
        let staged = messages.iter().map(|text| serde_json::from_str::<StagedFiles>(text).unwrap());
        staged.fold(table.transaction(), prodelta::Transaction::add_files)
    };
    assert_eq!(commit().await.unwrap().version, 2);
    refused(commit().await, ErrorKind::Conflict, "changed file");
    assert_items(&table, &[(0, "a", 0), (1, "a", 0), (2, "b", 0), (3, "c", 0)]).await;
}

#[tokio::test]
async fn staged_files_are_refused_by_a_changed_table_or_another() {
    let (_, table) = table_of(ids([0]), &[], &[]).await;
    let staged = table.stage(ids([1])).await.unwrap();
    let (_, other) = table_of(ids([0]), &[], &[]).await;
    refused(
        other.transaction().add_files(staged.clone()).await,
        ErrorKind::Invalid,
        "another table",
    );
    table.append(items(&[(2, "a", 0)])).merge_schema().await.unwrap();
    refused(table.transaction().add_files(staged).await, ErrorKind::Conflict, "schema");
}

#[tokio::test]
async fn a_job_swaps_a_file_for_one_of_its_own() {
    let (folder, table) =
        table_of(items(&[(0, "a", 0)]), &["p"], &[("delta.constraints.c", "n < 9")]).await;
    let old = logged(&folder, 0, "add")[0]["path"].as_str().unwrap().to_owned();
    folder.data_file("p=x%3Ay/own.parquet", &batch([("id", longs([1, 2])), ("n", longs([3, 4]))]));
    let staged = table.stage_parquet(["p=x%3Ay/own.parquet"]).await.unwrap();
    assert_eq!(staged.num_rows(), 2);
    let swap = |path: &str| table.transaction().add_files(staged.clone()).remove_file(path);
    refused(swap("none.parquet").await, ErrorKind::NotFound, "no such live file");
    swap(&old).await.unwrap();
    assert_items(&table, &[(1, "x:y", 3), (2, "x:y", 4)]).await;
    assert_eq!(stats(&logged(&folder, 1, "add")[0])["maxValues"]["n"], 4);

    folder.data_file("p=a/type.parquet", &batch([("n", doubles([1.0]))]));
    folder.data_file("p=a/rule.parquet", &batch([("n", longs([9]))]));
    folder.data_file("flat.parquet", &batch([("n", longs([1]))]));
    let cases = [
        ("p=x%3Ay/own.parquet", "already"),
        ("p=a/type.parquet", "double"),
        ("p=a/rule.parquet", "constraint `c`"),
        ("flat.parquet", "no folder `p="),
        ("../other/f.parquet", "outside"),
    ];
    for (path, cause) in cases {
        let error = table.stage_parquet([path]).await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_rewrite_does_not_undo_a_delete_that_landed_after_it_was_staged() {
    let (folder, table) = table_of(ids([1, 2]), &[], &[VECTORS]).await;
    let path = logged(&folder, 0, "add")[0]["path"].as_str().unwrap().to_owned();
    let rewrite = |staged| table.transaction().add_files(staged).remove_file(&path);
    let staged = table.stage(ids([1, 2])).await.unwrap();
    table.delete("id = 2").await.unwrap();
    refused(rewrite(staged).await, ErrorKind::Conflict, "changed file");

    let staged = table.stage(ids([1])).await.unwrap();
    table.append(ids([3])).await.unwrap();
    rewrite(staged).await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1", "id=3"]);
}
