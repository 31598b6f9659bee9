//! Log clean-up and compaction.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use prodelta::Table;
use serde_json::{Value, json};

use super::{DAY_MS, assert_sound, days_later, now_ms, with_properties};
use crate::support::actions::{add, features, log_file, remove};
use crate::support::{Folder, Kind, Place, When, assert_same_rows, ids, scan};

/// Commits 0 to 20 with V2 checkpoints at 5, 10 and 20. What is older than commit 16 has expired.
async fn aged_log(mut properties: Value) -> Folder {
    let folder = Folder::empty(Place::Disk);
    properties["delta.checkpointPolicy"] = json!("v2");
    folder.commit(0, &[features(&["v2Checkpoint"], &[]), with_properties(properties)]);
    for version in 1..=20 {
        folder.commit(version, &[add(&format!("f{version}"), 1)]);
        if [5, 10, 20].contains(&version) {
            folder.table().checkpoint().await.unwrap();
        }
    }
    for versions in [10..=12, 11..=13] {
        folder.table().compact_log().versions(versions).await.unwrap();
    }
    let long_ago = UNIX_EPOCH + Duration::from_millis((now_ms() - 40 * DAY_MS) as u64);
    for file in folder.files().iter().filter(|f| **f < log_file(16, "") || f.contains("_sidecars"))
    {
        let file = File::options().write(true).open(folder.path_of(file));
        file.unwrap().set_modified(long_ago).unwrap();
    }
    folder
}

fn count(folder: &Folder, part: &str) -> usize {
    folder.files().iter().filter(|file| file.contains(part)).count()
}

#[tokio::test]
async fn clean_up_stops_at_the_checkpoint_before_the_last_expired_commit() {
    let folder = aged_log(json!({})).await;
    folder.write("_delta_log/_sidecars/being-written.parquet", "x");
    // Ten commits, a checkpoint with its sidecar, and a compaction.
    assert_eq!(folder.table().checkpoint().await.unwrap().log_files_deleted, 13);
    assert!(folder.files()[0].starts_with(&log_file(10, "checkpoint")));
    assert_eq!((count(&folder, "_sidecars"), count(&folder, "compacted")), (3, 1));
    assert_eq!(folder.table().at(10).await.unwrap().summary().await.unwrap().num_files, 10);
    assert_eq!(folder.actions(10).len(), 1);
    assert!(folder.table().at(9).await.is_err());
}

#[tokio::test]
async fn clean_up_follows_the_properties() {
    let off = aged_log(json!({"delta.enableExpiredLogCleanup": "false"})).await;
    assert_eq!(days_later(&off, 99).checkpoint().await.unwrap().log_files_deleted, 0);
    let long = aged_log(json!({"delta.logRetentionDuration": "interval 60 days"})).await;
    assert_eq!(long.table().checkpoint().await.unwrap().log_files_deleted, 0);
    assert_eq!(days_later(&long, 99).checkpoint().keep_log().await.unwrap().log_files_deleted, 0);
    days_later(&long, 99).checkpoint().await.unwrap();
    assert!(long.files()[0].starts_with(&log_file(20, "checkpoint")));
}

#[tokio::test]
async fn protected_checkpoints_go_only_all_at_once() {
    for (before, deleted) in [("11", 0), ("10", 13)] {
        let properties = json!({"delta.requireCheckpointProtectionBeforeVersion": before});
        let folder = aged_log(properties).await;
        folder.commit(21, &[features(&["v2Checkpoint"], &["checkpointProtection"])]);
        assert_eq!(folder.table().checkpoint().await.unwrap().log_files_deleted, deleted);
    }
}

#[tokio::test]
async fn the_commits_before_a_damaged_checkpoint_are_not_deleted() {
    let folder = aged_log(json!({})).await;
    let damaged = folder.files().into_iter().find(|f| f.contains("10.checkpoint")).unwrap();
    folder.write(&damaged, "{");
    assert_eq!(folder.table().checkpoint().await.unwrap_err().file(), Some(damaged.as_str()));
    assert_eq!(folder.files()[0], log_file(0, "json"));
}

#[tokio::test]
async fn a_compaction_holds_the_last_action_on_each_thing() {
    let folder = Folder::empty(Place::Memory);
    let txn = |version: i64| json!({"txn": {"appId": "job", "version": version}});
    let gone = json!({"domainMetadata": {"domain": "d", "configuration": "", "removed": true}});
    folder
        .commit(0, &[features(&[], &["domainMetadata"]), with_properties(json!({})), add("a", 1)]);
    folder.commit(1, &[json!({"commitInfo": {}}), remove(&add("a", 1)), add("b", 1), txn(7)]);
    folder.commit(2, &[remove(&add("b", 1)), add("c", 1), txn(6), gone.clone()]);
    assert_eq!(folder.table().compact_log().versions(1..=2).await.unwrap(), Some(1..=2));

    let written = folder.read(&log_file(1, &format!("{:020}.compacted.json", 2)));
    let lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&written).into_iter().map(Result::unwrap).collect();
    assert_eq!(lines, [txn(6), gone, remove(&add("a", 1)), remove(&add("b", 1)), add("c", 1)]);
    assert!(
        folder.table().compact_log().versions(1..=3).await.unwrap_err().message().contains('3')
    );
}

#[tokio::test]
async fn a_compacted_log_gives_the_same_rows() {
    let folder = Folder::copy_of("deletion_vectors", Place::Memory);
    let before = scan(&folder.table()).await.unwrap();
    folder.delete_matching("checkpoint");
    assert!(folder.table().compact_log().await.unwrap().is_some());
    assert_same_rows(&scan(&folder.table()).await.unwrap(), &before, "compacted");
    assert_sound(&folder.table(), "compacted").await;
}

#[tokio::test]
async fn a_gap_is_no_damage_where_a_clean_up_was_interrupted() {
    let folder = aged_log(json!({})).await;
    folder.delete(&log_file(7, "json"));
    assert_eq!(folder.table().verify().await.unwrap().problems.len(), 0);
    assert_eq!(
        folder.table().at(8).await.unwrap_err().message(),
        "version 8 is no longer in the log"
    );
    folder.delete(&log_file(14, "json"));
    let problems = folder.table().verify().await.unwrap().problems;
    assert_eq!(
        Vec::from_iter(problems.iter().map(|p| p.message())),
        ["the log has a gap: commit 14 is missing"]
    );
}

#[tokio::test]
async fn a_held_state_outlives_the_clean_up_behind_a_checkpoint_that_was_finished_late() {
    let folder = Folder::empty(Place::Memory);
    folder.commit(0, &[features(&[], &[]), with_properties(json!({}))]);
    folder.commit(1, &[add("f1", 1)]);
    folder.table().checkpoint().await.unwrap();
    let late = log_file(1, "checkpoint.parquet");
    let bytes = folder.read(&late);
    folder.delete_matching("checkpoint");
    folder.commit(2, &[add("f2", 1)]);
    folder.table().alter().set_property("has", "a companion").await.unwrap();
    // From the version checksum, this state has read no commit yet.
    let held = folder.table();
    assert_eq!(held.snapshot().await.unwrap().version(), 3);

    folder.write(&late, bytes);
    folder.delete(&log_file(0, "json"));
    assert_eq!(held.snapshot().await.unwrap().summary().await.unwrap().num_files, 2);
}

#[tokio::test]
async fn a_sidecar_outlasts_its_checkpoint() {
    let folder = Folder::empty(Place::Memory);
    let table = with_properties(json!({"delta.checkpointPolicy": "v2"}));
    folder.commit(0, &[features(&["v2Checkpoint"], &[]), table, add("f0", 1)]);
    folder.table().checkpoint().await.unwrap();
    folder.commit(1, &[add("f1", 1)]);
    folder.spy().fail_next(When::Before, Kind::Delete, "0.checkpoint.");
    assert!(days_later(&folder, 99).checkpoint().await.is_err());
    assert_eq!(count(&folder, "_sidecars"), 2);
    days_later(&folder, 99).checkpoint().await.unwrap();
    assert_eq!(count(&folder, "_sidecars"), 1);
}

#[tokio::test]
async fn only_the_first_checkpoint_of_a_day_lists_the_whole_log() {
    let folder = Folder::empty(Place::Memory);
    let cleans_in_ten_commits = async |table: &Table| {
        table.snapshot().await.unwrap();
        folder.spy().take_requests();
        for id in 0..10 {
            table.append(ids([id])).await.unwrap();
        }
        let lists = folder.spy().take_requests().into_iter().filter(|it| it.kind == Kind::List);
        // Each append lists what is new.
        lists.filter(|request| request.path.contains("_delta_log")).count() > 10
    };
    let table = folder.table();
    table.append(ids([0])).await.unwrap();
    assert!(cleans_in_ten_commits(&table).await);
    assert!(!cleans_in_ten_commits(&table).await);
    assert!(cleans_in_ten_commits(&days_later(&folder, 40)).await);
    assert!(folder.files()[0].starts_with(&log_file(30, "")), "{:?}", folder.files());
}
