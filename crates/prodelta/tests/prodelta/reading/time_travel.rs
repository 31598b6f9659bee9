//! Finding a state by its version or its time.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use futures::TryStreamExt;
use prodelta::chrono::DateTime;
use prodelta::{ErrorKind, Ref, Result, Version};
use serde_json::json;

use super::common::*;
use crate::support::actions::{Edit, features, log_file};
use crate::support::{Folder, Place};

fn set_file_times(folder: &Folder, times_ms: &[u64]) {
    for (version, time) in (0..).zip(times_ms) {
        let path = folder.path_of(&log_file(version, "json"));
        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_millis(*time)).unwrap();
    }
}

async fn version_at(folder: &Folder, time_ms: i64) -> Result<Version> {
    Ok(folder.table().at(DateTime::from_timestamp_millis(time_ms).unwrap()).await?.version())
}

/// Newest first.
async fn commit_times(folder: &Folder) -> Vec<i64> {
    let history = latest(folder).await.history().await.unwrap();
    history.map_ok(|entry| entry.time.timestamp_millis()).try_collect().await.unwrap()
}

#[tokio::test]
async fn file_times_are_made_to_increase_and_commit_info_does_not_count() {
    let folder = counting_table(Place::Disk, 2);
    folder.commit(1, &[json!({"commitInfo": {"timestamp": 5}})]);
    set_file_times(&folder, &[100, 90, 90]);
    assert_eq!(commit_times(&folder).await, [102, 101, 100]);
    for (time, version) in [(100, 0), (101, 1), (102, 2)] {
        assert_eq!(version_at(&folder, time).await.unwrap(), version);
    }
}

#[tokio::test]
async fn in_commit_timestamps_count_from_the_version_that_enabled_them() {
    let folder = counting_table(Place::Disk, 1);
    let dated = |time: i64| json!({"commitInfo": {"inCommitTimestamp": time}});
    let enabling = id_column().with(
        "configuration",
        json!({
            "delta.enableInCommitTimestamps": "true",
            "delta.inCommitTimestampEnablementVersion": "2",
            "delta.inCommitTimestampEnablementTimestamp": "300",
        }),
    );
    folder.commit(2, &[dated(300), features(&[], &["inCommitTimestamp"]), enabling]);
    folder.commit(3, &[dated(400)]);
    set_file_times(&folder, &[100, 200, 9000, 9000]);
    assert_eq!(commit_times(&folder).await, [400, 300, 200, 100]);
    for (time, version) in [(199, 0), (299, 1), (300, 2), (399, 2), (400, 3)] {
        assert_eq!(version_at(&folder, time).await.unwrap(), version);
    }
}

#[tokio::test]
async fn a_time_out_of_range_names_the_nearest_version() {
    let folder = counting_table(Place::Disk, 1);
    set_file_times(&folder, &[1000, 2000]);
    let early = version_at(&folder, 999).await.unwrap_err();
    assert_error(&early, ErrorKind::NotFound, &["oldest version is 0", "00:00:01.000Z"]);
    let late = version_at(&folder, 2001).await.unwrap_err();
    assert_error(&late, ErrorKind::NotFound, &["latest version is 1", "00:00:02.000Z"]);
}

#[tokio::test]
async fn a_version_out_of_range_names_those_that_exist() {
    let table = counting_table(Place::Memory, 2).table();
    for version in [3, Version::MAX] {
        let error = table.at(version).await.unwrap_err();
        assert_error(&error, ErrorKind::NotFound, &[&version.to_string(), "Versions 0 to 2"]);
    }
    let error = table.at(Ref::empty()).await.unwrap_err();
    assert_error(&error, ErrorKind::Invalid, &["first version is 0"]);
}
