//! Listing and replaying commits, and what a damaged log gives.

use futures::TryStreamExt;
use prodelta::ErrorKind;
use serde_json::json;

use super::common::*;
use crate::support::actions::{Edit, lines, log_file, protocol, remove};
use crate::support::{Folder, Kind, Place, When};

#[tokio::test]
async fn a_missing_table_is_named() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        assert_error(&failure(&folder).await, ErrorKind::NotFound, &["no Delta table", "/table"]);
        folder.write("_delta_log/notes.txt", "no commit");
        assert!(!folder.table().exists().await.unwrap());
    }
}

#[tokio::test]
async fn staged_and_temporary_commits_are_not_versions() {
    for place in Place::ALL {
        let folder = counting_table(place, 4);
        let unfinished = lines(&[numbered_file(&folder, 5)]);
        folder.write(&format!("_delta_log/.tmp/{:020}.json", 5), unfinished.clone());
        folder.write(&log_file(5, "3a0d65cd-4056-49b8-937b-95f9e3ee90e5.json"), unfinished);
        assert_eq!(latest(&folder).await.version(), 4);
        assert_eq!(all_ids(&folder).await, [0, 1, 2, 3, 4]);
    }
}

#[tokio::test]
async fn a_gap_is_an_error_and_not_an_older_version() {
    for place in Place::ALL {
        let folder = counting_table(place, 4);
        folder.delete(&log_file(2, "json"));
        assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["commit 2", "earlier version"]);
        assert_eq!(ids_of(folder.table().at(1).await.unwrap().scan()).await, [0, 1]);
    }
}

#[tokio::test]
async fn a_commit_cut_anywhere_within_an_action_is_an_error() {
    let (folder, file) = (counting_table(Place::Memory, 2), log_file(2, "json"));
    let whole = folder.read(&file);
    for length in 0..whole.trim_ascii_end().len() {
        folder.write(&file, &whole[..length]);
        assert_error(&failure(&folder).await, ErrorKind::Corrupt, &[&file, "read version 1"]);
    }
}

#[tokio::test]
async fn a_log_without_protocol_or_metadata_says_which_it_lacks() {
    let folder = Folder::empty(Place::Memory);
    for (only, lacking) in [(protocol(), "`metaData`"), (id_column(), "`protocol`")] {
        folder.commit(0, &[only]);
        assert_error(&failure(&folder).await, ErrorKind::Corrupt, &[lacking]);
    }
}

#[tokio::test]
async fn unknown_actions_and_fields_and_any_commit_info_are_tolerated() {
    let folder = counting_table(Place::Memory, 0);
    let info = json!({"commitInfo": {
        "operation": "WRITE",
        "operationParameters": {"by": ["a"]},
        "operationMetrics": {"sizes": {"most": [1, 2]}},
    }});
    let file = numbered_file(&folder, 1).with("novelty", json!({"deep": [null]}));
    folder.commit(1, &[info, json!({"hologram": {"path": 7}}), file]);
    assert_eq!(all_ids(&folder).await, [0, 1]);
    let history = latest(&folder).await.history().await.unwrap();
    let history: Vec<_> = history.try_collect().await.unwrap();
    assert_eq!(history[0].metrics["sizes"], r#"{"most":[1,2]}"#);
    assert_eq!(history[0].parameters["by"], r#"["a"]"#);
    assert_eq!((history[1].version, &history[1].operation), (0, &None));
}

#[tokio::test]
async fn the_last_action_on_a_file_or_an_application_stands() {
    let folder = counting_table(Place::Memory, 1);
    let txn = |version| json!({"txn": {"appId": "ingest", "version": version}});
    let (first, second) = (numbered_file(&folder, 0), numbered_file(&folder, 1));
    let feed = json!({"cdc": {"path": "_change_data/c", "size": 1, "dataChange": false}});
    folder.commit(2, &[remove(&first), remove(&second), txn(9), feed]);
    folder.commit(3, &[second.clone(), txn(5)]);
    folder.commit(4, &[second]);
    assert_eq!(ids_of(folder.table().at(2).await.unwrap().scan()).await, [0; 0]);
    assert_eq!(all_ids(&folder).await, [1]);
    assert_eq!(latest(&folder).await.app_version("ingest").await.unwrap(), Some(5));
    assert_eq!(latest(&folder).await.app_version("other").await.unwrap(), None);
}

#[tokio::test]
async fn a_compaction_file_replaces_the_commits_that_it_covers() {
    let folder = counting_table(Place::Memory, 4);
    let compaction = log_file(1, &format!("{:020}.compacted.json", 3));
    folder.write(&compaction, lines(&[1, 2, 3].map(|number| numbered_file(&folder, number))));
    assert_eq!(all_ids(&folder).await, [0, 1, 2, 3, 4]);
    let requests = folder.spy().take_requests();
    assert!(!requests.iter().any(|request| request.path.ends_with(&log_file(2, "json"))));
    assert_eq!(ids_of(folder.table().at(2).await.unwrap().scan()).await, [0, 1, 2]);

    folder.write(&compaction, "{\"add\":");
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &[&compaction, "Delete it"]);
}

#[tokio::test]
async fn a_failed_request_is_an_error_and_the_next_try_works() {
    let folder = counting_table(Place::Memory, 2);
    for (kind, path) in [(Kind::List, "_delta_log"), (Kind::Get, "1.json")] {
        folder.spy().fail_next(When::Before, kind, path);
        assert_error(&failure(&folder).await, ErrorKind::Unavailable, &[path]);
    }
    assert_eq!(all_ids(&folder).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_held_table_notices_that_it_was_made_anew() {
    for place in Place::ALL {
        let folder = counting_table(place, 1);
        let table = folder.table();
        table.snapshot().await.unwrap();
        folder.commit(0, &[protocol(), id_column()]);
        folder.commit(1, &[numbered_file(&folder, 100)]);
        folder.commit(2, &[numbered_file(&folder, 200)]);
        assert_eq!(ids_of(table.snapshot().await.unwrap().scan()).await, [100, 200]);
    }
}
