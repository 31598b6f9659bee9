//! Row tracking: stable IDs, commit versions and scans by ID.

use prodelta::ErrorKind;
use serde_json::{Value, json};

use super::common::*;
use super::deletion_vectors::vector;
use crate::support::actions::{Edit, features};
use crate::support::{Folder, Place, batch, ids, longs, rows};

fn commit_tracked(folder: &Folder, files: &[Value]) {
    let properties = json!({
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "kept-id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "kept-version",
    });
    let protocol = features(&["deletionVectors"], &["rowTracking", "domainMetadata"]);
    folder.commit(0, &[&[protocol, id_column().with("configuration", properties)], files].concat());
}

fn based(file: Value, base: i64) -> Value {
    file.with("baseRowId", json!(base)).with("defaultRowCommitVersion", json!(4))
}

#[tokio::test]
async fn an_id_is_the_base_plus_the_position_unless_one_is_stored() {
    let folder = Folder::empty(Place::Memory);
    let stored = batch([
        ("id", longs(0..4)),
        ("kept-id", longs([None, None, None, Some(5)])),
        ("kept-version", longs([None, None, Some(1), None])),
    ]);
    let file = folder.data_file("f", &stored).with("deletionVector", vector(&folder, [0]).1);
    commit_tracked(&folder, &[based(file, 10)]);
    let scan = latest(&folder).await.scan();
    assert_eq!(
        rows(&read(scan.clone().row_ids()).await.unwrap()),
        [
            "id=1 _row_id=11 _row_commit_version=4",
            "id=2 _row_id=12 _row_commit_version=1",
            "id=3 _row_id=5 _row_commit_version=4",
        ]
    );
    assert_eq!(ids_of(scan.clone().row_id_range(5..12)).await, [1, 3]);
    assert_eq!(rows(&read(scan).await.unwrap()), ["id=1", "id=2", "id=3"]);
}

#[tokio::test]
async fn a_scan_by_id_ranges_skips_the_other_files() {
    let folder = Folder::empty(Place::Memory);
    let files = [0, 10, 20].map(|base| {
        let file = folder.data_file(&base.to_string(), &ids(base..base + 10));
        based(file, base).with_stats(json!({"numRecords": 10, "nullCount": {"kept-id": 10}}))
    });
    commit_tracked(&folder, &files);
    folder.delete("10");
    let scan = latest(&folder).await.scan().row_id_range(8..10).row_id_range(20..22);
    assert_eq!(ids_of(scan).await, [8, 9, 20, 21]);
}

#[tokio::test]
async fn ids_are_refused_where_the_table_or_a_file_has_none() {
    let folder = counting_table(Place::Memory, 0);
    let error = read(latest(&folder).await.scan().row_ids()).await.unwrap_err();
    assert_error(&error, ErrorKind::Invalid, &["delta.enableRowTracking"]);
    commit_tracked(&folder, &[numbered_file(&folder, 0)]);
    let error = read(latest(&folder).await.scan().row_ids()).await.unwrap_err();
    assert_error(&error, ErrorKind::Corrupt, &["no row IDs", "0.parquet"]);
}
