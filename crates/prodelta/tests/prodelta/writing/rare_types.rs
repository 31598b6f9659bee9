//! Shapes, collated text, intervals, limits on nested text, and types that we do not know.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, DurationMicrosecondArray, Int32Array, ListBuilder, StringBuilder,
};
use parquet::basic::LogicalType;
use parquet::file::metadata::ParquetMetaDataReader;
use prodelta::bytes::Bytes;
use prodelta::{DataType, ErrorKind, Field, Schema};
use serde_json::json;

use super::*;
use crate::support::actions::{Edit, features, field, metadata, metadata_of, protocol};
use crate::support::ids;

fn shapes(id: i64, wkb: &[u8]) -> RecordBatch {
    batch([("id", longs([id])), ("at", Arc::new(BinaryArray::from_vec(vec![wkb])) as ArrayRef)])
}

#[tokio::test]
async fn a_shape_is_checked_and_stored_with_its_type_and_without_bounds() {
    let folder = Folder::empty(Place::Memory);
    let (table, crs) = (folder.table(), "EPSG:3857".to_owned());
    let at = Field::new("at", DataType::Geometry { crs: crs.clone() });
    let schema = Schema::new([Field::new("id", DataType::Long), at]);
    refused(
        table.create(schema.clone()).partition_by(["at"]).await,
        ErrorKind::Invalid,
        "geometry",
    );
    table.create(schema).await.unwrap();
    assert_eq!(logged(&folder, 0, "protocol")[0]["readerFeatures"], json!(["geospatial"]));

    let point = [&[1, 1, 0, 0, 0][..], &[0; 16]].concat();
    table.append(shapes(1, &point)).await.unwrap();
    refused(table.append(shapes(2, b"POINT(0 0)")).await, ErrorKind::Invalid, "WKB");
    refused(table.update().set("at", "X'00'").await, ErrorKind::Invalid, "WKB");
    let add = &logged(&folder, table.update().set("id", "2").await.unwrap().version, "add")[0];
    assert_eq!(stats(add)["maxValues"], json!({"id": 2}));
    let file = Bytes::from(folder.read(add["path"].as_str().unwrap()));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let column = footer.file_metadata().schema_descr().column(1);
    assert_eq!(column.logical_type_ref(), Some(&LogicalType::geometry(Some(crs))));
    assert_eq!(rows_of(&table).await, rows(&[shapes(2, &point)]));
    assert!(table.verify().deep().await.unwrap().problems.is_empty());
}

#[tokio::test]
async fn collated_text_is_written_and_never_compared() {
    let folder = Folder::empty(Place::Memory);
    let collation = json!({"__COLLATIONS": {"p": "spark.UTF8_LCASE"}});
    let long = |name| field(name, json!("long"), json!({}));
    let columns = metadata_of(vec![long("id"), field("p", json!("string"), collation), long("n")]);
    folder.commit(0, &[features(&[], &["collations", "domainMetadata"]), columns]);
    let table = folder.table();
    table.append(items(&[(1, "a", 1), (2, "A", 2)])).await.unwrap();
    table.upsert(items(&[(2, "B", 3)]), ["id"]).await.unwrap();
    table.update().set("p", "'C'").filter("id = 1").await.unwrap();
    for compared in [
        table.delete("p = 'c'").await,
        table.update().set("n", "if(p < 'a', 0, 1)").await,
        table.upsert(items(&[(3, "b", 0)]), ["p"]).await,
        table.alter().add_constraint("lower", "p <> 'x'").await,
    ] {
        refused(compared, ErrorKind::Unsupported, "column `p` has a collation");
    }
    assert_items(&table, &[(1, "C", 1), (2, "B", 3)]).await;
}

#[tokio::test]
async fn intervals_are_read_and_kept_but_not_introduced() {
    let folder = Folder::empty(Place::Memory);
    let months: ArrayRef = Arc::new(Int32Array::from(vec![18, -1]));
    let stored = batch([("id", longs([1, 2])), ("age", months), ("wait", longs([5, 1_500_000]))]);
    let value = json!({"p": "INTERVAL '01:30' HOUR TO MINUTE"});
    let types = [("id", "long"), ("age", "interval month"), ("wait", "interval day to second")];
    let by_interval = metadata(&[&types[..], &[("p", "interval hour to minute")]].concat());
    let file = folder.data_file("f", &stored);
    let by_interval = by_interval.with("partitionColumns", json!(["p"]));
    folder.commit(0, &[protocol(), by_interval, file.clone().with("partitionValues", value)]);
    assert_eq!(
        rows_of(&folder.table()).await[0],
        "id=1 age=1 years 6 mons wait=PT0.000005S p=PT5400S"
    );

    folder.commit(0, &[protocol(), metadata(&types), file]);
    let table = folder.table();
    let before = scan(&table).await.unwrap();
    table.append(before[0].clone()).await.unwrap();
    table.delete("id = 1").await.unwrap();
    assert_eq!(rows_of(&table).await, [1, 1].map(|row| rows(&before)[row].clone()));
    assert!(table.verify().deep().await.unwrap().problems.is_empty());

    let waits = batch([("wait", Arc::new(DurationMicrosecondArray::from(vec![1])) as ArrayRef)]);
    refused(
        Folder::empty(Place::Memory).table().append(waits).await,
        ErrorKind::Unsupported,
        "`wait`",
    );
}

#[tokio::test]
async fn a_column_of_an_unknown_type_blocks_only_what_needs_it() {
    let folder = Folder::empty(Place::Memory);
    let file = folder.data_file("f", &batch([("id", longs([1, 2])), ("at", longs([5, 6]))]));
    let columns = metadata(&[("id", "long"), ("at", "time(6)")]);
    folder.commit(0, &[features(&["deletionVectors"], &[]), columns, file]);
    let table = folder.table();
    for needing in [scan(&table).await.map(drop), table.append(ids([3])).await.map(drop)] {
        refused(needing, ErrorKind::Unsupported, "the type `time(6)` is not supported");
    }
    table.alter().set_property(VECTORS.0, VECTORS.1).await.unwrap();
    table.delete("id = 1").await.unwrap();
    let others = table.snapshot().await.unwrap().scan().columns(["id"]).stream().await.unwrap();
    assert_eq!(rows(&others.into_batches().await.unwrap()), ["id=2"]);
}

#[tokio::test]
async fn a_varchar_is_limited_inside_an_array() {
    let folder = Folder::empty(Place::Memory);
    let array = json!({"type": "array", "elementType": "string", "containsNull": true});
    let declared = json!({"__CHAR_VARCHAR_TYPE_STRING": "array<varchar(2)>"});
    folder.commit(0, &[protocol(), metadata_of(vec![field("tags", array, declared)])]);
    let mut tags = ListBuilder::new(StringBuilder::new());
    tags.extend([Some([Some("éé"), None]), None, Some([Some("a"), Some("abc")])]);
    let (table, tags) = (folder.table(), batch([("tags", Arc::new(tags.finish()) as ArrayRef)]));
    refused(table.append(tags.clone()).await, ErrorKind::Invalid, "'abc' has 3 characters");
    table.append(tags.slice(0, 2)).await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"tags=["éé", null]"#, "tags=null"]);
}
