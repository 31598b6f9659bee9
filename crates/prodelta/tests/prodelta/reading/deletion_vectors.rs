//! Deletion vectors: where they are stored, what they mask, and what damage gives.

use prodelta::ErrorKind;
use prodelta_core::Context;
use prodelta_log::deletion_vector::DeletionVectorFile;
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{Edit, features, metadata, remove};
use crate::support::{Folder, Place, batch, ids, longs};

/// Writes a vector's file, and returns its name and the descriptor.
pub(super) fn vector(folder: &Folder, positions: impl IntoIterator<Item = u64>) -> (String, Value) {
    let mut file = DeletionVectorFile::new(Context::default().new_id());
    let descriptor = file.push(positions.into_iter().collect()).unwrap();
    let (name, bytes) = file.finish();
    folder.write(&name, bytes);
    (name, json!(descriptor))
}

/// Commits a table of the IDs 0 to 5, in row groups of two, and returns the action that adds them.
fn commit_masked(folder: &Folder, descriptor: Value) -> Value {
    let file = file_with(folder, "f", &ids(0..6), split(2, 1)).with("deletionVector", descriptor);
    folder.commit(0, &[features(&["deletionVectors"], &[]), id_column(), file.clone()]);
    file
}

fn edited(mut descriptor: Value, key: &str, value: Value) -> Value {
    descriptor[key] = value;
    descriptor
}

fn inline(bitmap: &[u8], cardinality: u64) -> Value {
    let mut padded = bitmap.to_vec();
    padded.resize(bitmap.len().next_multiple_of(4), 0);
    json!({
        "storageType": "i",
        "pathOrInlineDv": z85::encode(padded),
        "sizeInBytes": bitmap.len(),
        "cardinality": cardinality,
    })
}

#[tokio::test]
async fn positions_count_from_the_files_start_whatever_is_skipped() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        commit_masked(&folder, vector(&folder, [0, 1, 4]).1);
        assert_eq!(all_ids(&folder).await, [2, 3, 5]);
        assert_eq!(ids_where(&folder, "id >= 2").await, [2, 3, 5]);
        assert_eq!(ids_where(&folder, "id > 2").await, [3, 5]);
        assert_eq!(ids_of(latest(&folder).await.scan().limit(3)).await, [2, 3, 5]);
    }
}

#[tokio::test]
async fn a_file_is_known_by_its_path_and_its_vector() {
    let folder = Folder::empty(Place::Memory);
    let old = commit_masked(&folder, vector(&folder, [1]).1);
    let new = old.clone().with("deletionVector", vector(&folder, [1, 2]).1);
    folder.commit(1, &[new, remove(&old)]);
    assert_eq!(all_ids(&folder).await, [0, 3, 4, 5]);
}

#[tokio::test]
async fn a_vector_may_be_inline_under_a_prefix_or_without_an_offset() {
    let folder = Folder::empty(Place::Memory);
    let (name, plain) = vector(&folder, [3]);
    let bytes = folder.read(&name);
    folder.write(&format!("ab/{name}"), bytes.clone());
    let prefixed = format!("ab{}", plain["pathOrInlineDv"].as_str().unwrap());
    for descriptor in [
        inline(&bytes[5..bytes.len() - 4], 1),
        edited(plain.clone(), "pathOrInlineDv", json!(prefixed)),
        edited(plain, "offset", json!(null)),
    ] {
        commit_masked(&folder, descriptor);
        assert_eq!(all_ids(&folder).await, [0, 1, 2, 4, 5]);
    }
}

#[tokio::test]
async fn a_shallow_clone_reads_its_sources_file_and_vector() {
    let (source, clone) = (Folder::empty(Place::Disk), Folder::empty(Place::Disk));
    let (name, descriptor) = vector(&source, [0, 5]);
    let file = commit_masked(&source, descriptor.clone());
    let descriptor = edited(descriptor, "pathOrInlineDv", json!(source.url() + &name));
    let file = (file.with("path", json!(source.url() + "f")))
        .with("deletionVector", edited(descriptor, "storageType", json!("p")));
    clone.commit(0, &[features(&["deletionVectors"], &[]), id_column(), file]);
    assert_eq!(all_ids(&clone).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn an_inline_vector_with_a_big_endian_magic_number_is_refused() {
    let folder = Folder::empty(Place::Memory);
    commit_masked(&folder, inline(&[&1_681_511_376_u32.to_be_bytes()[..], &[0; 8]].concat(), 0));
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["magic number"]);
}

#[tokio::test]
async fn a_damaged_cut_or_missing_vector_is_an_error_that_names_its_file() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        let (name, descriptor) = vector(&folder, [1, 2]);
        commit_masked(&folder, descriptor);
        let whole = folder.read(&name);
        for at in 1..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &whole[..at]] {
                folder.write(&name, damaged);
                assert_error(&failure(&folder).await, ErrorKind::Corrupt, &[&name, "backup"]);
            }
        }
        folder.delete(&name);
        assert_error(&failure(&folder).await, ErrorKind::NotFound, &[&name, "vacuum"]);
    }
}

#[tokio::test]
async fn a_vector_that_disagrees_with_the_log_or_the_file_is_an_error() {
    let folder = Folder::empty(Place::Memory);
    commit_masked(&folder, edited(vector(&folder, [1]).1, "cardinality", json!(2)));
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["the log says 2"]);
    commit_masked(&folder, vector(&folder, [6]).1);
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["row 6"]);
}

#[tokio::test]
async fn statistics_under_a_vector_describe_the_deleted_rows_too() {
    let folder = Folder::empty(Place::Memory);
    let rows = batch([("id", longs(0..3)), ("x", longs([Some(1), None, Some(3)]))]);
    let stats = json!({
        "numRecords": 3,
        "minValues": {"x": 1},
        "maxValues": {"x": 3},
        "nullCount": {"x": 1},
        "tightBounds": false,
    });
    let file = folder.data_file("f", &rows).with_stats(stats);
    let file = file.with("deletionVector", vector(&folder, [0, 1]).1);
    let columns = metadata(&[("id", "long"), ("x", "long")]);
    folder.commit(0, &[features(&["deletionVectors"], &[]), columns, file]);
    assert_eq!(latest(&folder).await.summary().await.unwrap().num_rows, Some(1));
    assert_eq!(ids_where(&folder, "x IS NOT NULL").await, [2]);
    assert_eq!(ids_where(&folder, "x = 1 OR x IS NULL").await, [0; 0]);
}
