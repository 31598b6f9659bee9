//! Checkpoints of every kind, and doing without those that are broken.

use prodelta::ErrorKind;

use super::common::*;
use crate::support::actions::log_file;
use crate::support::{Folder, Place, answer, assert_same_rows};

const LAST_CHECKPOINT: &str = "_delta_log/_last_checkpoint";

/// A copy of a test table that can only be opened by replay.
fn without_checksums(name: &str, place: Place) -> Folder {
    let folder = Folder::copy_of(name, place);
    folder.delete_matching(".crc");
    folder
}

async fn assert_latest_rows(folder: &Folder, name: &str, version: u64) {
    let found = read(latest(folder).await.scan()).await.unwrap();
    assert_same_rows(&found, &answer(name, &format!("v{version}")), name);
}

#[tokio::test]
async fn each_kind_of_checkpoint_stands_for_the_commits_before_it() {
    let tables = [
        ("checkpoint_no_stats", 2),
        ("checkpoint_struct_stats", 2),
        ("checkpoint_multipart", 2),
        ("checkpoint_v2_json", 3),
        ("checkpoint_v2_parquet", 3),
        ("deletion_vectors", 5),
    ];
    for (place, (name, checkpoint)) in Place::ALL.into_iter().flat_map(|p| tables.map(|t| (p, t))) {
        let folder = without_checksums(name, place);
        let expired = |file: &String| (0..=checkpoint).any(|old| *file == log_file(old, "json"));
        folder.files().into_iter().filter(expired).for_each(|file| folder.delete(&file));
        assert_latest_rows(&folder, name, checkpoint + 1).await;
    }
}

#[tokio::test]
async fn the_last_checkpoint_file_is_only_a_hint() {
    let hints = ["", "garbage", r#"{"version":1}"#, r#"{"version":3}"#, r#"{"version":99}"#, "[]"];
    let folder = without_checksums("checkpoint_multipart", Place::Memory);
    for hint in hints {
        folder.write(LAST_CHECKPOINT, hint);
        assert_latest_rows(&folder, "checkpoint_multipart", 3).await;
    }
    let folder = without_checksums("checkpoint_no_stats", Place::Memory);
    folder.delete_matching("checkpoint.parquet");
    assert_latest_rows(&folder, "checkpoint_no_stats", 3).await;
}

#[tokio::test]
async fn an_empty_incomplete_or_unreadable_checkpoint_gives_way_to_an_older_one() {
    let part = |number: u32| format!("checkpoint.{number:010}.{:010}.parquet", 3);
    let cases = [
        vec![("checkpoint.parquet".to_owned(), "")],
        vec![("checkpoint.parquet".to_owned(), "PAR1 and no more")],
        vec![(part(1), "PAR1"), (part(3), "PAR1")],
    ];
    for files in cases {
        let folder = without_checksums("checkpoint_multipart", Place::Memory);
        files.iter().for_each(|(suffix, bytes)| folder.write(&log_file(3, suffix), *bytes));
        folder.write(LAST_CHECKPOINT, r#"{"version":3}"#);
        assert_latest_rows(&folder, "checkpoint_multipart", 3).await;
    }
}

#[tokio::test]
async fn an_incomplete_checkpoint_that_is_the_only_way_in_is_an_error() {
    let folder = Folder::copy_of("checkpoint_multipart", Place::Memory);
    folder.delete_matching("checkpoint.0000000002");
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["commit 1 is missing"]);
}

#[tokio::test]
async fn a_missing_sidecar_is_an_error_and_not_fewer_rows() {
    for name in ["checkpoint_v2_json", "checkpoint_v2_parquet"] {
        let folder = without_checksums(name, Place::Memory);
        folder.delete_matching("checkpoint.0000000002");
        assert_error(&failure(&folder).await, ErrorKind::NotFound, &["sidecar", "_sidecars/"]);
    }
}

#[tokio::test]
async fn files_are_skipped_by_statistics_in_either_form() {
    for name in ["checkpoint_struct_stats", "checkpoint_multipart", "checkpoint_v2_parquet"] {
        let folder = Folder::copy_of(name, Place::Memory);
        assert_eq!(files_where(&folder, "id = 8").await.len(), 1, "{name}");
        assert_eq!(ids_where(&folder, "id = 8").await, [8], "{name}");
        let rows = all_ids(&folder).await.len() as u64;
        assert_eq!(latest(&folder).await.summary().await.unwrap().num_rows, Some(rows));
    }
}

#[tokio::test]
async fn a_checkpoint_without_statistics_keeps_its_files() {
    let folder = Folder::copy_of("checkpoint_no_stats", Place::Memory);
    assert_eq!(ids_where(&folder, "id = 8").await, [8]);
    assert_eq!(latest(&folder).await.summary().await.unwrap().num_rows, None);
}

#[tokio::test]
async fn a_version_before_the_log_names_those_that_are_left() {
    let folder = Folder::copy_of("checkpoint_multipart", Place::Memory);
    let error = folder.table().at(1).await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["version 1", "Versions 2 to 3"]);
}
