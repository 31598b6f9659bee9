//! Commits after which columns have other physical names: Spark's removal of column mapping, and its
//! `REPLACE TABLE`.

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use prodelta::{Algorithm, Ref, Table};
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{Edit, field, metadata_of, protocol, remove};
use crate::support::{Folder, Place, batch, longs};

/// The columns `id` and a struct with one field, each as its name and its physical name.
type Names = [(&'static str, &'static str); 3];

const MAPPED: Names = [("id", "col-1"), ("s", "col-2"), ("n", "col-3")];
const RENAMED: Names = [("key", "col-1"), ("s", "col-2"), ("n", "col-3")];
const UNMAPPED: Names = [("key", "key"), ("s", "s"), ("n", "n")];
const REMAPPED: Names = [("key", "col-4"), ("s", "col-5"), ("n", "col-6")];
/// Mapping was enabled on an existing table, so the physical names are the first logical ones.
const UPGRADED: Names = [("key", "key"), ("a", "a"), ("n", "n")];
const UPGRADED_RENAMED: Names = [("key", "key"), ("s", "a"), ("n", "n")];

fn metadata(names: Names) -> Value {
    let is_mapped = names != UNMAPPED;
    let column = |at: usize, data_type| {
        let (name, physical) = names[at];
        let mapping =
            json!({"delta.columnMapping.id": at, "delta.columnMapping.physicalName": physical});
        field(name, data_type, if is_mapped { mapping } else { json!({}) })
    };
    let inner = json!({"type": "struct", "fields": [column(2, json!("long"))]});
    let mode = json!({"delta.columnMapping.mode": if is_mapped { "name" } else { "none" }});
    metadata_of(vec![column(0, json!("long")), column(1, inner)]).with("configuration", mode)
}

fn stored(names: Names, values: [i64; 2]) -> RecordBatch {
    let inner = StructArray::from(batch([(names[2].1, longs(values))]));
    batch([(names[0].1, longs([1, 2])), (names[1].1, Arc::new(inner) as _)])
}

/// Version 1 renames a column, and version 2 writes the table anew under `names`.
fn rewritten(names: Names, values: [i64; 2]) -> Table {
    with_history([MAPPED, RENAMED, names], values)
}

/// Versions 0, 1 and 2 have these names. Version 2 also rewrites the table, with `values`.
fn with_history([original, renamed, names]: [Names; 3], values: [i64; 2]) -> Table {
    let folder = Folder::empty(Place::Memory);
    let first = folder.data_file("a", &stored(original, [10, 20]));
    let protocol = protocol().with("minReaderVersion", json!(2)).with("minWriterVersion", json!(5));
    folder.commit(0, &[protocol, metadata(original), first.clone()]);
    folder.commit(1, &[metadata(renamed)]);
    let files = [remove(&first), folder.data_file("b", &stored(names, values))];
    let [removed, added] = files.map(|file| file.with("dataChange", json!(values != [10, 20])));
    folder.commit(2, &[metadata(names), removed, added]);
    folder.table()
}

async fn feed(changes: prodelta::Changes) -> Vec<String> {
    sorted(changes.key(["key"]).stream().await.unwrap()).await
}

#[tokio::test]
async fn removing_column_mapping_changes_no_row_and_no_column() {
    let table = rewritten(UNMAPPED, [10, 20]);
    assert_eq!(feed(table.changes()).await, ["1 {n: 10} insert 0", "2 {n: 20} insert 0"]);
    for since in [0, 1] {
        for algorithm in [Algorithm::Auto, Algorithm::Full, Algorithm::Files] {
            assert!(feed(table.changes().since(since).net().algorithm(algorithm)).await.is_empty());
        }
    }
    for (from, to) in [(1, 2), (2, 1)] {
        let report = table.diff(from, to).key(["key"]).report().await.unwrap();
        assert_eq!((report.unchanged, report.schema_changes), (2, Vec::new()));
    }
}

#[tokio::test]
async fn a_replaced_table_is_compared_by_the_names_of_its_columns() {
    for names in [UNMAPPED, REMAPPED] {
        let table = rewritten(names, [10, 21]);
        let update = ["2 {n: 20} update_preimage", "2 {n: 21} update_postimage"];
        assert_eq!(feed(table.changes().since(0).net()).await, update);
        assert_eq!(feed(table.changes().since(0)).await, update.map(|row| format!("{row} 2")));
        let report = table.diff(2, 0).key(["id"]).report().await.unwrap();
        assert_eq!((report.counts.modified, report.unchanged), (1, 1));

        table.restore(Ref::version(1)).await.unwrap();
        assert!(feed(table.changes().since(1).net()).await.is_empty());
        let back = ["2 {n: 20} update_postimage 3", "2 {n: 21} update_preimage 3"];
        assert_eq!(feed(table.changes().since(2)).await, back);
        assert_eq!(feed(table.changes()).await[0], "1 {n: 10} insert 0");
    }
}

#[tokio::test]
async fn a_renamed_column_is_followed_through_a_restore_of_column_mapping() {
    for restored in [1, 0] {
        let table = with_history([UPGRADED, UPGRADED_RENAMED, UNMAPPED], [10, 21]);
        table.restore(Ref::version(restored)).await.unwrap();
        let all = [
            "1 {n: 10} insert 0",
            "2 {n: 20} insert 0",
            "2 {n: 20} update_postimage 3",
            "2 {n: 20} update_preimage 2",
            "2 {n: 21} update_postimage 2",
            "2 {n: 21} update_preimage 3",
        ];
        assert_eq!(feed(table.changes()).await, all, "restored {restored}");
        for since in [0, 1] {
            assert_eq!(feed(table.changes().since(since)).await, all[2..], "restored {restored}");
            assert!(feed(table.changes().since(since).net()).await.is_empty());
            assert_eq!(table.diff(3, since).key(["key"]).report().await.unwrap().unchanged, 2);
        }
    }
}

#[tokio::test]
async fn a_restore_of_column_mapping_from_before_the_range_falls_back_to_names() {
    let table = with_history([UPGRADED, UPGRADED_RENAMED, UNMAPPED], [10, 21]);
    table.restore(Ref::version(1)).await.unwrap();
    let back = ["2 {n: 20} update_postimage", "2 {n: 21} update_preimage"];
    assert_eq!(feed(table.changes().since(2).net()).await, back);
    assert_eq!(feed(table.changes().since(2)).await, back.map(|row| format!("{row} 3")));
    let report = table.diff(3, 2).key(["key"]).report().await.unwrap();
    assert_eq!((report.counts.modified, report.unchanged), (1, 1));
}
