//! Setting properties, which turns features on for an existing table.

use prodelta::{DataType, ErrorKind};
use serde_json::json;

use super::{
    TRACKING, VECTORS, assert_refused, assert_sound, logged, numbers, race, rows_of, table_of,
    test_tables, tracked_rows, with_properties,
};
use crate::support::actions::protocol;
use crate::support::{Folder, Place, batch, ids, longs};

#[tokio::test]
async fn any_table_takes_every_feature_and_keeps_its_rows() {
    let features =
        ["DeletionVectors", "RowTracking", "InCommitTimestamps", "TypeWidening", "ChangeDataFeed"];
    for name in test_tables() {
        let folder = Folder::copy_of(&name, Place::Memory);
        let (table, before) = (folder.table(), rows_of(&folder.table()).await);
        let mut alter = table.alter().set_property("delta.checkpointPolicy", "v2");
        for feature in features {
            alter = alter.set_property(format!("delta.enable{feature}"), "true");
        }
        if name != "column_mapping_id" {
            alter = alter.set_property("delta.columnMapping.mode", "name");
        }
        alter.await.expect(&name);
        table.checkpoint().await.unwrap();
        assert_eq!(rows_of(&folder.table()).await, before, "{name}");
        assert_sound(&table, &name).await;
    }
}

#[tokio::test]
async fn row_tracking_numbers_the_existing_rows_even_without_statistics() {
    let folder = Folder::empty(Place::Memory);
    let files = [folder.data_file("a", &ids([1, 2])), folder.data_file("b", &ids([3]))];
    folder.commit(0, &[&[protocol(), with_properties(json!({}))][..], &files].concat());
    let table = folder.table();
    table.alter().set_property(TRACKING.0, TRACKING.1).await.unwrap();
    table.append(ids([4])).await.unwrap();

    let expected = [(1, 0, 1), (2, 1, 1), (3, 2, 1), (4, 3, 2)].map(|(id, row_id, version)| {
        format!("id={id} _row_id={row_id} _row_commit_version={version}")
    });
    assert_eq!(tracked_rows(&table).await, expected);
    assert!(logged(&folder, 1, "add").iter().all(|file| file["dataChange"] == false));
    assert_sound(&table, "backfilled").await;
}

#[tokio::test]
async fn a_file_that_arrives_during_the_backfill_is_a_conflict() {
    let (folder, table) = table_of(numbers(0..3), &[VECTORS]).await;
    table.delete("id = 0").await.unwrap();
    let enable = || table.alter().set_property(TRACKING.0, TRACKING.1);
    race(&folder, folder.table().append(numbers(3..4)));
    assert_eq!(enable().retries(0).await.unwrap_err().kind(), ErrorKind::Conflict);
    enable().await.unwrap();
    assert_eq!(tracked_rows(&table).await[0], "id=1 n=1 _row_id=1 _row_commit_version=3");
    assert_sound(&table, "backfilled").await;
}

#[tokio::test]
async fn in_commit_timestamps_record_where_they_start() {
    let (folder, table) = table_of(ids([1]), &[]).await;
    table.alter().set_property("delta.enableInCommitTimestamps", "true").await.unwrap();
    let time = logged(&folder, 1, "commitInfo")[0]["inCommitTimestamp"].to_string();
    let snapshot = table.snapshot().await.unwrap();
    assert_eq!(snapshot.properties()["delta.inCommitTimestampEnablementVersion"], "1");
    assert_eq!(snapshot.properties()["delta.inCommitTimestampEnablementTimestamp"], time);
}

#[tokio::test]
async fn the_feed_and_a_column_of_its_name_exclude_each_other() {
    let feed = ("delta.enableChangeDataFeed", "true");
    let (_folder, table) = table_of(batch([("_change_type", longs([1]))]), &[]).await;
    assert_refused(&table, table.alter().set_property(feed.0, feed.1), "`_change_type`").await;
    let (_folder, table) = table_of(ids([1]), &[feed]).await;
    let add = table.alter().add_column("_change_type", DataType::String);
    assert_refused(&table, add, "`_change_type`").await;
}

#[tokio::test]
async fn a_change_to_what_is_there_already_commits_nothing() {
    let (_folder, table) = table_of(ids([1]), &[("owner", "me")]).await;
    let same =
        table.alter().set_property("owner", "me").unset_property("other").cluster_by([""; 0]);
    let outcome = same.await.unwrap();
    assert!(!outcome.committed && outcome.warnings == ["the table has no property `other`"]);
    table.alter().unset_property("owner").await.unwrap();
    assert!(table.snapshot().await.unwrap().properties().is_empty());
    let bad = table.alter().set_property("delta.checkpointInterval", "often");
    assert_refused(&table, bad, "`often`").await;
}
