//! What opening and reading a table costs in requests to its store.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Barrier;

use super::common::*;
use crate::support::actions::{Edit, log_file, protocol};
use crate::support::{Folder, Kind, Place, When, ids, int64s};

/// The requests since the last call, as `Get 3.json`, sorted. Those that a race decides are left out:
/// the hint, and a second listing from its checkpoint.
fn requests(folder: &Folder) -> Vec<String> {
    let described = folder.spy().take_requests().into_iter().map(|request| {
        let name = request.path.rsplit('/').next().unwrap().trim_start_matches('0');
        format!("{:?} {name}", request.kind)
    });
    let mut described: Vec<_> = described.filter(|it| it != "Get _last_checkpoint").collect();
    described.sort();
    described.dedup_by(|a, b| a == b && a.starts_with("List"));
    described
}

/// A checkpoint of version 2 and 50 newer commits, without version checksums.
fn checkpoint_and_fifty_commits() -> Folder {
    let folder = Folder::copy_of("checkpoint_struct_stats", Place::Memory);
    folder.delete_matching(".crc");
    (4..=52).for_each(|version| folder.commit(version, &[serde_json::json!({"commitInfo": {}})]));
    folder
}

#[tokio::test]
async fn with_a_companion_opening_reads_no_commit_and_no_checkpoint() {
    let folder = Folder::copy_of("checkpoint_multipart", Place::Memory);
    assert_eq!(latest(&folder).await.partition_columns(), ["part"]);
    assert_eq!(requests(&folder), ["Get 3.crc", "List _delta_log"]);
}

#[tokio::test]
async fn with_an_older_companion_opening_reads_only_the_commits_since() {
    let folder = Folder::copy_of("checkpoint_multipart", Place::Memory);
    folder.delete(&log_file(3, "crc"));
    assert_eq!(latest(&folder).await.version(), 3);
    let expected = ["Get 2.crc", "Get 3.json", "List _delta_log"];
    assert_eq!(requests(&folder), expected);
}

#[tokio::test]
async fn opening_waits_neither_for_a_long_listing_nor_for_the_hint() {
    for (kind, path) in [(Kind::List, "_delta_log"), (Kind::Get, "_last_checkpoint")] {
        let folder = Folder::copy_of("checkpoint_multipart", Place::Memory);
        folder.spy().on_next(When::Before, kind, path, std::future::pending());
        let opened = tokio::time::timeout(Duration::from_secs(120), latest(&folder)).await;
        assert_eq!(opened.unwrap().version(), 3);
    }
}

#[tokio::test]
async fn a_held_table_reads_only_newer_commits() {
    let folder = counting_table(Place::Memory, 3);
    let table = folder.table();
    table.snapshot().await.unwrap();
    requests(&folder);
    table.snapshot().await.unwrap();
    assert_eq!(requests(&folder), ["List _delta_log"]);

    folder.commit(4, &[numbered_file(&folder, 4)]);
    assert_eq!(table.snapshot().await.unwrap().summary().await.unwrap().num_files, 5);
    assert_eq!(requests(&folder), ["Get 4.json", "List _delta_log"]);
}

#[tokio::test]
async fn a_checkpoint_and_fifty_commits_are_each_read_once() {
    let folder = checkpoint_and_fifty_commits();
    latest(&folder).await.summary().await.unwrap();
    let others = ["Get 2.checkpoint.parquet", "List _delta_log"];
    let commits = (3..=52).map(|version| format!("Get {version}.json"));
    let mut expected: Vec<_> = commits.chain(others.map(String::from)).collect();
    expected.sort();
    assert_eq!(requests(&folder), expected);
}

/// With the listing before them, that makes two round trips.
#[tokio::test]
async fn a_checkpoint_and_fifty_commits_are_requested_at_once() {
    let folder = checkpoint_and_fifty_commits();
    let all_requested = Arc::new(Barrier::new(51));
    let commits = (3..=52).map(|version| log_file(version, "json"));
    for file in commits.chain([log_file(2, "checkpoint.parquet")]) {
        let all_requested = all_requested.clone();
        folder.spy().on_next(When::Before, Kind::Get, &file, async move {
            all_requested.wait().await;
            Ok(())
        });
    }
    let deadlock = Duration::from_secs(120);
    let opened = tokio::time::timeout(deadlock, latest(&folder)).await;
    assert_eq!(opened.expect("a request waited for another's reply").version(), 52);
    assert!(folder.spy().all_hooks_ran());
}

#[tokio::test]
async fn a_filter_downloads_only_the_files_row_groups_and_pages_that_it_needs() {
    let folder = Folder::empty(Place::Memory);
    let layout = split(100_000, 1000).into_builder().set_dictionary_enabled(false).build();
    let large = file_with(&folder, "large", &ids(0..200_000), layout);
    let stats = serde_json::json!({"numRecords": 1, "maxValues": {"id": 7}});
    folder
        .commit(0, &[protocol(), id_column(), large, numbered_file(&folder, 7).with_stats(stats)]);
    let snapshot = latest(&folder).await;
    requests(&folder);
    assert_eq!(ids_of(snapshot.scan().filter("id = 12345")).await, [12_345]);
    let made = folder.spy().take_requests();
    assert!(made.iter().all(|request| request.path.ends_with("large")), "{made:?}");
    // The file's tail, with the footer and the page index, and one page of 8,000 bytes.
    assert_eq!(made.len(), 2, "{made:?}");
    assert!(made[1].bytes < 9000, "{made:?}");
}

#[tokio::test]
async fn a_large_column_comes_in_several_requests() {
    let values = || (0..1_500_000_i64).map(|id| id.wrapping_mul(0x2545_f491_4f6c_dd1d));
    let folder = Folder::empty(Place::Memory);
    let file = file_with(&folder, "f", &ids(values()), split(2_000_000, 20_000));
    folder.commit(0, &[protocol(), id_column(), file]);
    let found = read(latest(&folder).await.scan()).await.unwrap();
    assert!(int64s(&found, "id") == int64s(&[ids(values())], "id"));
    let sizes = Vec::from_iter(folder.spy().take_requests().iter().map(|request| request.bytes));
    assert!(sizes.iter().all(|bytes| *bytes <= 4 << 20) && sizes.iter().sum::<u64>() > 12_000_000);
}
