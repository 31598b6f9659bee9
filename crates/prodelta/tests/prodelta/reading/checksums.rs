//! The `.crc` file: what is taken from it, and what it catches.

use prodelta::{ErrorKind, Version};
use prodelta_log::checksum::{Checksum, Digest};
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{log_file, protocol};
use crate::support::{Folder, Place};

/// What another engine writes for version `last` of a [`counting_table`].
fn summary(folder: &Folder, last: Version) -> Value {
    let sizes = (0..=last).map(|number| folder.read(&format!("{number}.parquet")).len());
    json!({
        "tableSizeBytes": sizes.sum::<usize>(),
        "numFiles": last + 1,
        "numMetadata": 1,
        "numProtocol": 1,
        "metadata": id_column()["metaData"],
        "protocol": protocol()["protocol"],
    })
}

fn write_our_companion(folder: &Folder, last: Version) {
    let foreign = summary(folder, last).to_string();
    let mut checksum = Checksum::parse(last, foreign.as_bytes()).unwrap().unwrap();
    let digest = |version| (version, Digest::of(&folder.read(&log_file(version, "json"))));
    checksum.digests = (0..=last).map(digest).collect();
    folder.write(&log_file(last, "crc"), checksum.to_bytes().unwrap());
}

fn commits_read(folder: &Folder) -> usize {
    folder.spy().take_requests().iter().filter(|request| request.path.ends_with(".json")).count()
}

#[tokio::test]
async fn unknown_fields_and_either_histogram_are_ignored() {
    let folder = counting_table(Place::Memory, 2);
    for field in ["novelty", "histogramOpt", "fileSizeHistogram"] {
        let mut checksum = summary(&folder, 2);
        checksum[field] = json!({"sortedBinBoundaries": [0], "fileCounts": [3]});
        folder.write(&log_file(2, "crc"), checksum.to_string());
        let snapshot = latest(&folder).await;
        assert_eq!(commits_read(&folder), 0, "{field}");
        assert_eq!(ids_of(snapshot.scan()).await, [0, 1, 2]);
        assert_eq!(commits_read(&folder), 3);
    }
}

#[tokio::test]
async fn an_empty_or_broken_companion_is_passed_over() {
    let (folder, file) = (counting_table(Place::Memory, 2), log_file(2, "crc"));
    write_our_companion(&folder, 2);
    let whole = String::from_utf8(folder.read(&file)).unwrap();
    let edited = whole.replace(r#""numFiles":3"#, r#""numFiles":2"#);
    assert_ne!(edited, whole);
    for broken in ["", "{", "[]", r#"{"numFiles":7}"#, &whole[..whole.len() / 2], &edited] {
        folder.write(&file, broken);
        assert_eq!(all_ids(&folder).await, [0, 1, 2], "{broken}");
    }
}

#[tokio::test]
async fn absent_transactions_are_replayed_and_listed_ones_are_not() {
    let folder = counting_table(Place::Memory, 1);
    let txn = json!({"appId": "ingest", "version": 7});
    folder.commit(1, &[numbered_file(&folder, 1), json!({"txn": txn})]);
    let cases = [(json!(null), Some(7), 2), (json!([txn]), Some(7), 0), (json!([]), None, 0)];
    for (listed, version, commits) in cases {
        let mut checksum = summary(&folder, 1);
        if !listed.is_null() {
            checksum["setTransactions"] = listed;
        }
        folder.write(&log_file(1, "crc"), checksum.to_string());
        assert_eq!(latest(&folder).await.app_version("ingest").await.unwrap(), version);
        assert_eq!(commits_read(&folder), commits);
    }
}

#[tokio::test]
async fn absent_domains_are_replayed() {
    let folder = counting_table(Place::Memory, 1);
    let domain = json!({"domainMetadata": {"domain": "d", "configuration": "", "removed": false}});
    folder.commit(1, &[numbered_file(&folder, 1), domain]);
    folder.write(&log_file(1, "crc"), summary(&folder, 1).to_string());
    assert!(latest(&folder).await.domains().await.unwrap().contains_key("d"));
}

#[tokio::test]
async fn any_engines_companion_catches_a_commit_that_lost_a_whole_action() {
    let folder = counting_table(Place::Memory, 2);
    folder.write(&log_file(2, "crc"), summary(&folder, 2).to_string());
    folder.commit(1, &[json!({"commitInfo": {}})]);
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["3 files", "has 2", "2.crc"]);
}

#[tokio::test]
async fn our_companion_names_the_commit_that_changed() {
    for place in Place::ALL {
        let folder = counting_table(place, 2);
        write_our_companion(&folder, 2);
        assert_eq!(all_ids(&folder).await, [0, 1, 2]);
        folder.commit(1, &[numbered_file(&folder, 9)]);
        let parts = [&log_file(1, "json"), "has changed", "delete the .crc files"];
        assert_error(&failure(&folder).await, ErrorKind::Corrupt, &parts);
    }
}
