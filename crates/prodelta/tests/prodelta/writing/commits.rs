//! What a commit holds, and what happens when storage fails around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use prodelta::{ErrorKind, TableOptions};
use serde_json::{Value, json};

use super::*;
use crate::support::actions::{self, log_file};
use crate::support::{Kind, When, ids, int64s};

fn companion(folder: &Folder, version: u64) -> Value {
    serde_json::from_slice(&folder.read(&log_file(version, "crc"))).unwrap()
}

#[tokio::test]
async fn a_new_table_gets_the_lowest_protocol_that_it_needs() {
    let cases = [
        (vec![], json!({"minReaderVersion": 1, "minWriterVersion": 2})),
        (vec![FEED], json!({"minReaderVersion": 1, "minWriterVersion": 4})),
        (vec![MAPPING], json!({"minReaderVersion": 2, "minWriterVersion": 5})),
        (
            vec![VECTORS],
            json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"],
                "writerFeatures": ["appendOnly", "invariants", "deletionVectors"]}),
        ),
    ];
    for (properties, protocol) in cases {
        let (folder, _) = table_of(ids([1]), &[], &properties).await;
        assert_eq!(logged(&folder, 0, "protocol"), [protocol]);
    }
}

#[tokio::test]
async fn metrics_and_tags_are_text_and_only_a_pure_append_is_blind() {
    let (folder, table) = table_of(ids(0..3), &[], &[TRACKING]).await;
    table.delete("id = 1").message("tidy up").await.unwrap();
    let [write, delete] = [0, 1].map(|version| logged(&folder, version, "commitInfo").remove(0));
    assert_eq!((&write["isBlindAppend"], &delete["isBlindAppend"]), (&json!(true), &json!(false)));
    assert_eq!(write["operationMetrics"]["numOutputRows"], "3");
    assert!(delete["operationMetrics"].as_object().unwrap().values().all(Value::is_string));
    assert_eq!(delete["tags"], json!({"delta.rowTracking.preserved": "true"}));
    assert_eq!(delete["userMetadata"], "tidy up");
}

#[tokio::test]
async fn the_companion_has_exact_totals_with_or_without_the_one_before() {
    let (folder, table) = table_of(ids(0..10), &[], &[VECTORS]).await;
    table.append(ids(10..20)).txn("job", 1).await.unwrap();
    table.delete("id IN (1, 11)").await.unwrap();
    folder.delete_matching(".crc");
    folder.table().delete("id = 2").await.unwrap();
    table.delete("id >= 10").await.unwrap();
    for version in [3, 4] {
        let summary = table.at(version).await.unwrap().summary().await.unwrap();
        let crc = companion(&folder, version);
        assert_eq!(crc["numFiles"], summary.num_files);
        assert_eq!(crc["tableSizeBytes"], summary.size);
        assert_eq!(crc["numDeletedRecordsOpt"], 6 - version);
        assert_eq!(crc["setTransactions"][0]["appId"], "job");
        assert_eq!((crc.get("histogramOpt"), crc.get("fileSizeHistogram")), (None, None));
    }
}

#[tokio::test]
async fn an_append_reads_no_file_list_and_makes_few_requests() {
    let (folder, table) = table_of(ids([0]), &[], &[TRACKING, TIMESTAMPS]).await;
    table.append(ids([1])).await.unwrap();
    folder.spy().take_requests();
    folder.table().append(ids([2])).txn("job", 1).await.unwrap();
    let requests = folder.spy().take_requests();
    let reads: Vec<_> = requests.iter().filter(|request| request.kind == Kind::Get).collect();
    assert!(reads.iter().all(|read| !read.path.ends_with(".json")), "{reads:?}");
    assert_eq!(requests.iter().filter(|request| request.kind == Kind::Put).count(), 3);
}

#[tokio::test]
async fn a_replayed_application_version_writes_nothing() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    assert!(table.append(ids([1])).txn("job", 5).await.unwrap().committed);
    let files = folder.files();
    for version in [5, 4] {
        let outcome = table.append(ids([9])).txn("job", version).await.unwrap();
        assert_eq!((outcome.version, outcome.committed), (1, false));
    }
    assert_eq!(folder.files(), files);
    assert!(table.append(ids([2])).txn("job", 6).await.unwrap().committed);
    assert!(table.append(ids([3])).txn("other", 1).await.unwrap().committed);
}

#[tokio::test]
async fn a_commit_lands_once_whether_its_request_or_its_reply_is_lost() {
    for when in [When::Before, When::After] {
        let (folder, table) = table_of(ids([0]), &[], &[]).await;
        folder.spy().fail_next(when, Kind::Put, "1.json");
        assert_eq!(table.append(ids([1])).await.unwrap().version, 1);
        assert!(folder.spy().all_hooks_ran());
        assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [0, 1]);
    }
}

#[tokio::test]
async fn a_retry_that_finds_our_own_commit_is_a_success() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let exists = object_store::Error::AlreadyExists { path: String::new(), source: "412".into() };
    folder.spy().on_next(When::After, Kind::Put, "1.json", async { Err(exists) });
    assert_eq!(table.append(ids([1])).await.unwrap().version, 1);
    assert_eq!(folder.table().snapshot().await.unwrap().version(), 1);
}

#[tokio::test]
async fn a_commit_of_unknown_fate_keeps_its_files_and_says_so() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    folder.spy().fail_next(When::After, Kind::Put, "1.json");
    (0..3).for_each(|_| folder.spy().fail_next(When::Before, Kind::Get, "1.json"));
    refused(table.append(ids([1])).await, ErrorKind::Unavailable, "may or may not have landed");
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [0, 1]);
}

#[tokio::test]
async fn a_failed_companion_or_checkpoint_is_a_warning() {
    for file in [".crc", ".checkpoint."] {
        let (folder, table) = table_of(ids([0]), &[], &[("delta.checkpointInterval", "1")]).await;
        folder.spy().fail_next(When::Before, Kind::Put, file);
        let outcome = table.append(ids([1])).await.unwrap();
        assert_eq!((outcome.version, outcome.warnings.len()), (1, 1), "{file}");
        assert_eq!(table.append(ids([2])).await.unwrap().warnings, Vec::<String>::new());
    }
}

#[tokio::test]
async fn a_failed_data_file_leaves_the_table_as_it_was() {
    let (folder, table) = table_of(items(&[(0, "a", 0)]), &["p"], &[]).await;
    let files = folder.files();
    folder.spy().fail_next(When::Before, Kind::Put, "p=c");
    let write = table.append(items(&[(1, "b", 0), (2, "c", 0), (3, "d", 0)]));
    refused(write.await, ErrorKind::Unavailable, "reset");
    assert_eq!(folder.files(), files);
}

#[tokio::test]
async fn in_commit_timestamps_rise_when_the_clock_does_not() {
    let (folder, now) = (Folder::empty(Place::Memory), Arc::new(AtomicI64::new(5000)));
    let clock = now.clone();
    let options = TableOptions::new().clock(move || clock.load(Ordering::Relaxed));
    let (table, rival) = (folder.table_with(options.clone()), folder.table_with(options));
    table.append(ids([0])).property(TIMESTAMPS.0, TIMESTAMPS.1).await.unwrap();
    now.store(1000, Ordering::Relaxed);
    folder.spy().on_next(When::Before, Kind::Put, "1.json", async move {
        rival.append(ids([1])).await.unwrap();
        Ok(())
    });
    table.append(ids([2])).await.unwrap();
    let time = |version| folder.actions(version)[0]["commitInfo"]["inCommitTimestamp"].clone();
    assert_eq!([0, 1, 2].map(time), [5000, 5001, 5002]);
}

#[tokio::test]
async fn an_unknown_writer_feature_refuses_the_write_before_any_file() {
    let folder = Folder::empty(Place::Memory);
    let protocol = actions::features(&[], &["icebergCompatV2"]);
    folder.commit(0, &[protocol, actions::metadata(&[("id", "long")])]);
    refused(folder.table().append(ids([1])).await, ErrorKind::Unsupported, "`icebergCompatV2`");
    assert_eq!(folder.files().len(), 1);
}

#[tokio::test]
async fn only_a_write_or_an_upsert_creates_a_missing_table() {
    let table = Folder::empty(Place::Memory).table();
    refused(table.delete("true").await, ErrorKind::NotFound, "no Delta table");
    let merge =
        table.merge(ids([1]), "t.id = s.id").when_not_matched(prodelta::Clause::insert_all());
    refused(merge.await, ErrorKind::NotFound, "no Delta table");
    assert!(table.append(ids([])).await.unwrap().committed);
    assert!(!table.append(ids([])).await.unwrap().committed);
    assert!(!table.append(Vec::new()).await.unwrap().committed);

    let table = Folder::empty(Place::Memory).table();
    table.upsert(ids([1]), ["id"]).await.unwrap();
    assert_eq!(table.snapshot().await.unwrap().properties()["prodelta.key"], "id");
}

#[tokio::test]
async fn no_commit_goes_on_top_of_a_cut_or_lost_one() {
    let (folder, table) = table_of(items(&[(1, "a", 0)]), &[], &[]).await;
    table.append(items(&[(2, "a", 0)])).await.unwrap();
    let (append, last) =
        (|| folder.table().append(items(&[(3, "a", 0)])), "_delta_log/00000000000000000001");
    folder.write(&format!("{last}.json"), &folder.read(&format!("{last}.json"))[..200]);
    refused(append().await, ErrorKind::Corrupt, "has changed since it was written");
    folder.delete(&format!("{last}.json"));
    refused(append().await, ErrorKind::Corrupt, "the newest commit is missing");
    folder.delete(&format!("{last}.crc"));
    assert_eq!(append().await.unwrap().version, 1);
}
