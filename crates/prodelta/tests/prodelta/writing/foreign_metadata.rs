//! Whatever we do not understand in a table's metadata comes back unchanged.

use std::sync::Arc;

use arrow::array::StructArray;
use prodelta::{DataType, ErrorKind};
use serde_json::json;

use super::*;
use crate::support::actions::{Edit, field, log_file, metadata_of, protocol};
use crate::support::{doubles, ids, seeds, testdata};

fn point() -> Value {
    let stored = json!({"type": "struct", "fields": [field("x", json!("double"), json!({}))]});
    json!({"type": "udt", "class": "org.example.Point", "pyClass": "example.Point", "sqlType": stored})
}

/// A `metaData` action with its schema parsed.
fn expanded(mut metadata: Value) -> Value {
    metadata["schemaString"] =
        serde_json::from_str(metadata["schemaString"].as_str().unwrap()).unwrap();
    metadata
}

/// Puts an unknown key into some of the objects of a type's JSON.
fn add_unknown_keys(value: &mut Value, chance: &mut fastrand::Rng) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| add_unknown_keys(item, chance)),
        Value::Object(object) => {
            for key in ["fields", "type", "elementType", "keyType", "valueType"] {
                object.get_mut(key).into_iter().for_each(|inner| add_unknown_keys(inner, chance));
            }
            let unknown = json!([null, {"n": chance.i64(..)}, chance.f64()]);
            if let Some(metadata) = object.get_mut("metadata").filter(|_| chance.bool()) {
                metadata["future"] = unknown.clone();
            }
            object.extend(chance.bool().then(|| ("future".to_owned(), unknown)));
        }
        _ => {}
    }
}

/// Commits the table's latest metadata again with things that we do not know, and gives it.
async fn make_strange(folder: &Folder, seed: u64) -> Value {
    let version = folder.table().alter().set_property("owner", "us").await.unwrap().version;
    let mut actions = folder.actions(version);
    let metadata = actions.iter_mut().find_map(|action| action.get_mut("metaData")).unwrap();
    let mut schema = expanded(metadata.clone())["schemaString"].take();
    add_unknown_keys(&mut schema, &mut fastrand::Rng::with_seed(seed));
    metadata["schemaString"] = schema.to_string().into();
    metadata["configuration"]["nothing"] = Value::Null;
    metadata["format"]["options"]["nothing"] = Value::Null;
    metadata["future"] = json!({"a": [1, null]});
    let strange = expanded(metadata.clone());
    folder.commit(version, &actions);
    folder.delete(&log_file(version, "crc"));
    // A checkpoint of this version would have the metadata as it was.
    let stale =
        folder.files().into_iter().filter(|file| file.contains(&log_file(version, "checkpoint")));
    stale.for_each(|file| folder.delete(&file));
    strange
}

#[tokio::test]
async fn a_schema_change_keeps_all_else_in_any_table() {
    for entry in std::fs::read_dir(testdata("tables")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        for seed in seeds(2) {
            let folder = Folder::copy_of(&name, Place::Memory);
            let mut before = make_strange(&folder, seed).await;
            let version =
                folder.table().alter().add_column("added", DataType::Long).await.unwrap().version;
            let written = logged(&folder, version, "metaData").remove(0);
            let checksum: Value =
                serde_json::from_slice(&folder.read(&log_file(version, "crc"))).unwrap();
            assert_eq!(checksum["metadata"], written, "{name}");

            let mut after = expanded(written);
            after["schemaString"]["fields"].as_array_mut().unwrap().pop();
            for metadata in [&mut before, &mut after] {
                metadata["configuration"]["delta.columnMapping.maxColumnId"].take();
            }
            assert_eq!(after, before, "{name}, seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_number_in_a_fields_metadata_keeps_every_digit() {
    let (folder, mut chance) = (Folder::empty(Place::Memory), fastrand::Rng::with_seed(1));
    let means = json!(Vec::from_iter((0..100).map(|_| chance.f64() * 1e-7)));
    let column = field("id", json!("long"), json!({"means": means}));
    folder.commit(0, &[protocol(), metadata_of(vec![column])]);
    folder.table().alter().add_column("added", DataType::Long).await.unwrap();
    let written = logged(&folder, 1, "metaData").remove(0);
    assert!(written["schemaString"].as_str().unwrap().contains(&means.to_string()));
}

#[tokio::test]
async fn a_null_property_survives_a_checkpoint_and_can_be_unset() {
    let folder = Folder::empty(Place::Memory);
    let metadata = crate::support::actions::metadata(&[("id", "long")]);
    folder.commit(0, &[protocol(), metadata.with("configuration", json!({"nothing": null}))]);
    folder.table().checkpoint().await.unwrap();
    folder.table().append(ids([1])).await.unwrap();
    let checksum: Value = serde_json::from_slice(&folder.read(&log_file(1, "crc"))).unwrap();
    assert_eq!(checksum["metadata"]["configuration"], json!({"nothing": null}));
    folder.table().alter().unset_property("nothing").await.unwrap();
    assert_eq!(logged(&folder, 2, "metaData")[0]["configuration"], json!({}));
}

#[tokio::test]
async fn a_user_defined_type_stays_whole_through_every_schema_change() {
    let folder = Folder::empty(Place::Memory);
    let points = json!({"type": "array", "elementType": point(), "containsNull": true});
    let fields = [("id", json!("long")), ("place", point()), ("route", points.clone())];
    let fields = fields.map(|(name, data_type)| field(name, data_type, json!({})));
    folder.commit(0, &[protocol(), metadata_of(fields.to_vec())]);
    let (table, x) = (folder.table(), StructArray::from(batch([("x", doubles([1.5]))])));
    table
        .append(batch([("place", Arc::new(x) as _), ("a", longs([1]))]))
        .merge_schema()
        .await
        .unwrap();
    table.alter().set_property(MAPPING.0, MAPPING.1).rename_column("place", "spot").await.unwrap();
    table.create_branch("b").await.unwrap();
    table.branch("b").unwrap().alter().add_column("b", DataType::Long).await.unwrap();
    table.alter().set_comment("id", "unique").await.unwrap();
    table.merge_branch(prodelta::Ref::named("b")).await.unwrap();
    refused(
        table.alter().add_column("spot.y", DataType::Long).await,
        ErrorKind::Invalid,
        "user-defined",
    );
    assert_eq!(rows_of(&table).await, ["id=null spot={x=1.5} route=null a=1 b=null"]);

    let rows = scan(&table).await.unwrap().remove(0).project(&[0, 1, 2]).unwrap();
    let overwrite = table.write(rows).mode(prodelta::WriteMode::Overwrite).overwrite_schema();
    for version in 1..=overwrite.await.unwrap().version {
        let fields =
            expanded(logged(&folder, version, "metaData").remove(0))["schemaString"]["fields"]
                .take();
        assert_eq!(
            [&fields[1]["type"], &fields[2]["type"]],
            [&point(), &points],
            "version {version}"
        );
    }
}
