mod actions;
mod changes;
mod configuration;
mod planted;
mod rows;
mod tracking;

use serde_json::{Value, json};

use super::{assert_sound, test_tables, with_properties};
use crate::support::actions::{Edit, add, features, lines, log_file, protocol};
use crate::support::{Folder, Place, batch, ids, longs};

/// Each problem as "file: message", sorted. Only a deep run may find them.
async fn deep_problems(folder: &Folder) -> Vec<String> {
    let shallow = folder.table().verify().await.unwrap().problems;
    assert!(shallow.is_empty(), "{shallow:?}");
    let found = folder.table().verify().deep().await.unwrap().problems;
    let mut lines: Vec<_> =
        found.iter().map(|e| format!("{}: {}", e.file().unwrap(), e.message())).collect();
    lines.sort();
    lines
}

fn assert_found(found: &[String], expected: &[(&str, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (line, (file, words)) in found.iter().zip(expected) {
        assert!(line.starts_with(file) && line.contains(words), "{line}");
    }
}

#[tokio::test]
async fn every_test_table_is_sound() {
    for name in test_tables() {
        assert_sound(&Folder::copy_of(&name, Place::Disk).table(), &name).await;
    }
}

#[tokio::test]
async fn every_bad_data_file_is_named() {
    let folder = Folder::empty(Place::Memory);
    let rows = batch([("id", longs([Some(1), Some(5), None]))]);
    let file = |name: &str, stats: Value| folder.data_file(name, &rows).with_stats(stats);
    let true_stats = json!({"numRecords": 3, "minValues": {"id": 0}, "maxValues": {"id": 5}, "nullCount": {"id": 1}});
    folder.write("garbage", "not Parquet");
    folder.commit(
        0,
        &[
            protocol(),
            with_properties(json!({})),
            add("absent", 1),
            file("count", json!({"numRecords": 4})),
            file("fine", true_stats),
            add("garbage", 11),
            file("max", json!({"maxValues": {"id": 4}})),
            file("min", json!({"minValues": {"id": 2}})),
            file("nulls", json!({"nullCount": {"id": 0}})),
            file("size", json!({})).with("size", json!(7)),
        ],
    );
    assert_found(
        &deep_problems(&folder).await,
        &[
            ("absent", "is missing"),
            ("count", "has 3 rows, but the log says 4"),
            ("garbage", "is damaged"),
            ("max", "`id` has a value above"),
            ("min", "`id` has a value below"),
            ("nulls", "number of nulls"),
            ("size", "the log says 7"),
        ],
    );
}

#[tokio::test]
async fn row_ids_must_be_unique_and_given_out() {
    let folder = Folder::empty(Place::Memory);
    let file = |name: &str, base: i64| {
        let file = folder.data_file(name, &ids([1, 2])).with("baseRowId", base.into());
        file.with("defaultRowCommitVersion", json!(0))
    };
    let mark = json!({"rowIdHighWaterMark": 5}).to_string();
    folder.commit(0, &[
        features(&[], &["rowTracking", "domainMetadata"]),
        planted::tracked(),
        json!({"domainMetadata": {"domain": "delta.rowTracking", "configuration": mark, "removed": false}}),
        file("a", 0),
        file("b", 1),
        file("c", 5),
    ]);
    let expected = [("b", "row ID 1 belongs to more than one"), ("c", "row ID 6 is above")];
    assert_found(&deep_problems(&folder).await, &expected);
}

#[tokio::test]
async fn old_summaries_are_held_against_the_commits() {
    let folder = Folder::empty(Place::Memory);
    let table = with_properties(json!({}));
    let [a, b] = ["a", "b"].map(|name| folder.data_file(name, &ids([1])));
    folder.commit(0, &[protocol(), table.clone()]);
    folder.commit(1, std::slice::from_ref(&a));
    folder.table().checkpoint().await.unwrap();
    folder.commit(1, &[a.clone(), b]);
    let crc = json!({
        "tableSizeBytes": 0, "numFiles": 3, "numMetadata": 1, "numProtocol": 1,
        "metadata": table["metaData"], "protocol": protocol()["protocol"],
    });
    folder.write(&log_file(0, "crc"), crc.to_string());
    let compaction = log_file(0, &format!("{:020}.compacted.json", 1));
    folder.write(&compaction, lines(&[protocol(), with_properties(json!({"k": "v"})), a]));
    assert_found(
        &deep_problems(&folder).await,
        &[
            (&compaction, "other metadata"),
            (&log_file(0, "crc"), "records 3 files, but the log has 0"),
            (&log_file(1, "checkpoint"), "lacks 1 of their files, and has 0 others"),
        ],
    );
}
