use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{
    DAY_MS, assert_sound, checkpointed, now_ms, numbers, table_of, test_tables, with_properties,
};
use crate::support::actions::{Edit, add, features, log_file, metadata, protocol, remove};
use crate::support::{Folder, Kind, Place, When, assert_same_rows, ids, int64s, scan};

fn classic(version: u64) -> String {
    log_file(version, "checkpoint.parquet")
}

/// Leaves the newest checkpoint as the only way to the latest state.
fn drop_log_before(folder: &Folder, version: u64) {
    let is_older =
        |file: &String| file.starts_with("_delta_log/0") && *file < log_file(version, "");
    folder.files().into_iter().filter(is_older).for_each(|file| folder.delete(&file));
}

fn vector(name: &str, offset: Option<u32>) -> Value {
    json!({"storageType": "i", "pathOrInlineDv": name, "offset": offset, "sizeInBytes": 4, "cardinality": 1})
}

#[tokio::test]
async fn a_checkpoint_of_any_table_stands_for_its_commits() {
    for name in test_tables() {
        let folder = Folder::copy_of(&name, Place::Memory);
        let before = scan(&folder.table()).await.unwrap();
        let version = folder.table().checkpoint().await.unwrap().version;
        assert_sound(&folder.table(), &name).await;
        drop_log_before(&folder, version);
        assert_same_rows(&scan(&folder.table()).await.unwrap(), &before, &name);
    }
}

#[tokio::test]
async fn a_file_and_its_tombstone_each_keep_their_own_deletion_vector() {
    let folder = Folder::empty(Place::Disk);
    let old = add("f", 9).with("deletionVector", vector("one", None));
    let new = add("f", 9).with("deletionVector", vector("two", Some(1)));
    folder
        .commit(0, &[features(&["deletionVectors"], &[]), with_properties(json!({})), old.clone()]);
    folder.commit(1, &[new, remove(&old).with("deletionTimestamp", now_ms().into())]);
    folder.table().checkpoint().await.unwrap();

    let (live, dead) =
        (checkpointed(&folder, &classic(1), "add"), checkpointed(&folder, &classic(1), "remove"));
    assert_eq!((live.len(), dead.len()), (1, 1));
    assert_eq!(live[0]["deletionVector"], vector("two", Some(1)));
    assert_eq!(dead[0]["deletionVector"]["pathOrInlineDv"], "one");
    assert_eq!(dead[0]["deletionVector"].get("offset"), None);
}

#[tokio::test]
async fn what_has_expired_or_was_removed_is_left_out() {
    let folder = Folder::empty(Place::Disk);
    let ago = |days: i64| json!(now_ms() - days * DAY_MS);
    let txn = |app: &str, time| json!({"txn": {"appId": app, "version": 1, "lastUpdated": time}});
    let domain = |name: &str, removed: bool| json!({"domainMetadata": {"domain": name, "configuration": "c", "removed": removed}});
    let retention = json!({"delta.setTransactionRetentionDuration": "interval 2 days"});
    folder.commit(
        0,
        &[features(&[], &["domainMetadata"]), with_properties(retention), domain("gone", false)],
    );
    folder.commit(
        1,
        &[
            remove(&add("recent", 1)).with("deletionTimestamp", ago(6)),
            remove(&add("expired", 1)).with("deletionTimestamp", ago(8)),
            txn("recent", ago(1)),
            txn("expired", ago(3)),
            domain("recent", false),
            domain("gone", true),
        ],
    );
    folder.table().checkpoint().await.unwrap();
    for (action, key) in [("remove", "path"), ("txn", "appId"), ("domainMetadata", "domain")] {
        let kept = checkpointed(&folder, &classic(1), action);
        assert_eq!(kept.iter().map(|row| &row[key]).collect::<Vec<_>>(), ["recent"], "{action}");
    }
}

#[tokio::test]
async fn statistics_take_the_forms_that_the_properties_ask_for() {
    let stats = json!({"numRecords": 2, "minValues": {"id": 1}, "maxValues": {"id": 5}, "nullCount": {"id": 0}});
    for (as_json, as_struct) in [(None, None), (Some("false"), None), (None, Some("false"))] {
        let folder = Folder::empty(Place::Memory);
        let table = metadata(&[("id", "long"), ("p", "integer")]).with("partitionColumns", json!(["p"])).with(
            "configuration",
            json!({"delta.checkpoint.writeStatsAsJson": as_json, "delta.checkpoint.writeStatsAsStruct": as_struct}),
        );
        let file = add("f", 9).with("partitionValues", json!({"p": "7"})).with_stats(stats.clone());
        folder.commit(0, &[protocol(), table, file]);
        folder.table().checkpoint().await.unwrap();

        let written = &checkpointed(&folder, &classic(0), "add")[0];
        assert_eq!(written.get("stats").is_some(), as_json.is_none());
        assert_eq!(written.get("stats_parsed"), as_struct.is_none().then_some(&stats));
        assert_eq!(
            written.get("partitionValues_parsed"),
            as_struct.is_none().then_some(&json!({"p": 7}))
        );
        let snapshot = folder.table().snapshot().await.unwrap();
        let matching: Vec<_> =
            snapshot.files_matching("id > 5").unwrap().try_collect().await.unwrap();
        assert_eq!(matching, []);
    }
}

#[tokio::test]
async fn statistics_that_were_only_structs_reach_the_next_checkpoint() {
    let folder = Folder::copy_of("checkpoint_struct_stats", Place::Memory);
    let next = folder.table().snapshot().await.unwrap().version() + 1;
    let as_both = folder.actions(0).into_iter().find(|action| action.get("metaData").is_some());
    folder.commit(next, &[as_both.unwrap().with("configuration", json!({}))]);
    folder.table().checkpoint().await.unwrap();
    for file in checkpointed(&folder, &classic(next), "add") {
        let stats: Value = serde_json::from_str(file["stats"].as_str().unwrap()).unwrap();
        assert!(stats["minValues"]["id"].is_i64(), "{stats}");
        assert_eq!(stats["minValues"]["id"], file["stats_parsed"]["minValues"]["id"]);
    }
}

#[tokio::test]
async fn the_v2_policy_puts_the_files_in_sidecars() {
    let folder = Folder::empty(Place::Disk);
    let table = with_properties(json!({"delta.checkpointPolicy": "v2"}));
    folder.commit(0, &[features(&["v2Checkpoint"], &[]), table]);
    folder.table().checkpoint().await.unwrap();
    folder.commit(1, &[folder.data_file("a.parquet", &ids([1, 2]))]);
    folder.table().checkpoint().await.unwrap();

    let hint: Value = serde_json::from_slice(&folder.read("_delta_log/_last_checkpoint")).unwrap();
    assert_eq!((&hint["version"], &hint["numOfAddFiles"]), (&json!(1), &json!(1)));
    let top =
        folder.read(&format!("_delta_log/{}", hint["v2Checkpoint"]["path"].as_str().unwrap()));
    let lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&top).into_iter().map(Result::unwrap).collect();
    assert_eq!(lines[0], json!({"checkpointMetadata": {"version": 1}}));
    let sidecar = &lines.last().unwrap()["sidecar"];
    let path = format!("_delta_log/_sidecars/{}", sidecar["path"].as_str().unwrap());
    assert_eq!(sidecar["sizeInBytes"], folder.read(&path).len());
    drop_log_before(&folder, 1);
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [1, 2]);
}

#[tokio::test]
async fn of_two_racing_checkpoints_the_first_stays() {
    let folder = Folder::copy_of("copy_on_write", Place::Memory);
    let rival = folder.table();
    folder.spy().on_next(When::Before, Kind::Put, "checkpoint.parquet", async move {
        assert!(rival.checkpoint().await.unwrap().written);
        Ok(())
    });
    assert!(!folder.table().checkpoint().await.unwrap().written);
    assert!(folder.spy().all_hooks_ran());
    assert_sound(&folder.table(), "after the race").await;
}

#[tokio::test]
async fn an_empty_checkpoint_is_replaced_and_the_hint_never_goes_back() {
    let folder = Folder::empty(Place::Disk);
    folder.commit(0, &[protocol(), with_properties(json!({})), add("f", 1)]);
    folder.write(&classic(0), "");
    folder.write("_delta_log/_last_checkpoint", r#"{"version":9,"size":1}"#);
    assert!(folder.table().checkpoint().await.unwrap().written);
    assert_eq!(checkpointed(&folder, &classic(0), "add").len(), 1);
    assert_eq!(folder.read("_delta_log/_last_checkpoint"), br#"{"version":9,"size":1}"#);
}

#[tokio::test]
async fn an_unknown_writer_feature_refuses_the_checkpoint() {
    let folder = Folder::empty(Place::Disk);
    folder.commit(0, &[features(&[], &["hologram"]), with_properties(json!({}))]);
    assert!(folder.table().checkpoint().await.unwrap_err().message().contains("`hologram`"));
    assert_eq!(folder.files().len(), 1);
}

#[tokio::test]
async fn an_append_that_read_no_file_list_still_checkpoints_every_file_and_tombstone() {
    let (folder, table) = table_of(numbers(0..2), &[("delta.checkpointInterval", "3")]).await;
    table.append(numbers(2..4)).await.unwrap();
    table.delete("id < 2").await.unwrap();
    assert_eq!(folder.table().append(numbers(4..6)).await.unwrap().warnings, [""; 0]);
    assert_eq!(checkpointed(&folder, &classic(3), "remove").len(), 1);
    drop_log_before(&folder, 3);
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [2, 3, 4, 5]);
}

#[tokio::test]
async fn a_failed_checkpoint_is_a_warning_of_the_commit_that_called_for_it() {
    let (folder, table) = table_of(numbers(0..2), &[("delta.checkpointInterval", "1")]).await;
    folder.spy().fail_next(When::Before, Kind::Put, "checkpoint.parquet");
    let outcome = table.append(numbers(2..3)).await.unwrap();
    assert!(outcome.committed && outcome.warnings[0].contains("checkpoint"));
    assert!(table.checkpoint().await.unwrap().written);
}
