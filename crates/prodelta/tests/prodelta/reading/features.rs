//! Protocols, table features and column mapping.

use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use prodelta::ErrorKind;
use prodelta::arrow::array::RecordBatch;
use prodelta::arrow::datatypes::{DataType, Field, Schema};
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{Edit, features, field, metadata_of, protocol};
use crate::support::{Folder, Place, batch, longs, rows, scan};

fn mapped(name: &str, id: i64, physical: &str) -> Value {
    let mapping =
        json!({"delta.columnMapping.id": id, "delta.columnMapping.physicalName": physical});
    field(name, json!("long"), mapping)
}

fn mapped_by(mode: &str, fields: Vec<Value>) -> Value {
    metadata_of(fields).with("configuration", json!({"delta.columnMapping.mode": mode}))
}

#[tokio::test]
async fn every_supported_reader_feature_is_accepted_in_both_spellings() {
    let folder = counting_table(Place::Memory, 0);
    let names = [
        "columnMapping",
        "deletionVectors",
        "timestampNtz",
        "typeWidening",
        "typeWidening-preview",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantShredding",
        "variantShredding-preview",
        "variantType",
        "variantType-preview",
    ];
    folder.commit(1, &[features(&names, &["someWriterFeature"])]);
    assert_eq!(all_ids(&folder).await, [0]);
}

#[tokio::test]
async fn any_other_reader_feature_is_refused_by_name_from_its_version_on() {
    let folder = counting_table(Place::Memory, 0);
    for name in ["catalogManaged", "catalogOwned-preview", "teleportation"] {
        folder.commit(1, &[features(&[name], &[])]);
        assert_error(&failure(&folder).await, ErrorKind::Unsupported, &[name]);
        assert_eq!(ids_of(folder.table().at(0).await.unwrap().scan()).await, [0]);
    }
    folder.commit(1, &[protocol().with("minReaderVersion", json!(4))]);
    assert_error(&failure(&folder).await, ErrorKind::Unsupported, &["reader version 4"]);
}

#[tokio::test]
async fn an_old_protocol_with_empty_feature_lists_is_read() {
    let folder = counting_table(Place::Memory, 0);
    folder.commit(1, &[protocol().with("readerFeatures", json!([]))]);
    assert_eq!(all_ids(&folder).await, [0]);
}

#[tokio::test]
async fn partition_values_and_statistics_go_by_physical_name_in_both_modes() {
    for mode in ["name", "id"] {
        let folder = Folder::empty(Place::Memory);
        // In `id` mode the stored name does not matter.
        let stored =
            Field::new(if mode == "id" { "other" } else { "col-2" }, DataType::Int64, true)
                .with_metadata([(PARQUET_FIELD_ID_META_KEY, "2")]);
        let file = |number: i64| {
            let schema = Schema::new(vec![stored.clone()]).into();
            let rows = RecordBatch::try_new(schema, vec![longs([number])]).unwrap();
            (folder.data_file(&number.to_string(), &rows))
                .with("partitionValues", json!({"col-1": (number * 10).to_string()}))
                .with_stats(json!({"numRecords": 1, "minValues": {"col-2": number}}))
        };
        let columns = mapped_by(mode, vec![mapped("p", 1, "col-1"), mapped("id", 2, "col-2")]);
        let columns = columns.with("partitionColumns", json!(["p"]));
        folder.commit(0, &[features(&["columnMapping"], &[]), columns, file(1), file(2)]);
        assert_eq!(rows(&scan(&folder.table()).await.unwrap()), ["p=10 id=1", "p=20 id=2"]);
        assert_eq!(files_where(&folder, "p = 20").await, ["2"]);
        assert_eq!(files_where(&folder, "id < 2").await, ["1"]);
    }
}

#[tokio::test]
async fn a_column_that_was_dropped_and_added_again_is_null_in_old_rows() {
    let folder = Folder::empty(Place::Memory);
    let plain = ["id", "b"].map(|name| field(name, json!("long"), json!({})));
    let old = folder.data_file("old", &batch([("id", longs([1])), ("b", longs([7]))]));
    let old = old.with_stats(json!({"numRecords": 1, "nullCount": {"b": 0}}));
    folder.commit(0, &[protocol(), metadata_of(plain.into()), old]);
    let with_b = |id, name| mapped_by("name", vec![mapped("id", 1, "id"), mapped("b", id, name)]);
    folder.commit(1, &[features(&["columnMapping"], &[]), with_b(2, "b")]);
    assert_eq!(rows(&scan(&folder.table()).await.unwrap()), ["id=1 b=7"]);
    folder.commit(2, &[with_b(3, "col-3")]);
    assert_eq!(rows(&scan(&folder.table()).await.unwrap()), ["id=1 b=null"]);
    assert_eq!(ids_where(&folder, "b IS NULL").await, [1]);
}

#[tokio::test]
async fn a_type_change_that_is_no_widening_is_refused() {
    let folder = counting_table(Place::Memory, 0);
    let changes = json!({"delta.typeChanges": [{"fromType": "long", "toType": "string"}]});
    let columns = metadata_of(vec![field("id", json!("string"), changes)]);
    folder.commit(1, &[features(&["typeWidening"], &[]), columns]);
    assert_error(&failure(&folder).await, ErrorKind::Unsupported, &["`id`", "to string"]);
}

#[tokio::test]
async fn two_columns_that_are_stored_as_one_are_refused() {
    for (mode, names, ids) in [("name", ["x", "x"], [1, 2]), ("id", ["x", "y"], [1, 1])] {
        let column = |name, at: usize| {
            let stored = json!({
                "delta.columnMapping.physicalName": names[at],
                "delta.columnMapping.id": ids[at],
            });
            field(name, json!("long"), stored)
        };
        let table = metadata_of(vec![column("a", 0), column("b", 1)])
            .with("configuration", json!({"delta.columnMapping.mode": mode}));
        let folder = Folder::empty(Place::Memory);
        folder.commit(0, &[features(&["columnMapping"], &[]), table]);
        let error = folder.table().snapshot().await.unwrap_err();
        assert_error(&error, ErrorKind::Corrupt, &["column `b` has the physical name or the ID"]);
    }
}
