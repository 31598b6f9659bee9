//! `char(n)` is padded as in Spark, so a value is the same whoever wrote it.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::datatypes::DataType;
use serde_json::json;

use super::*;
use crate::support::actions::{Edit, field, metadata_of, protocol};

/// Row 1 is padded in its file, and row 2 is not.
fn codes() -> Folder {
    let folder = Folder::empty(Place::Memory);
    let code = field("code", json!("string"), json!({"__CHAR_VARCHAR_TYPE_STRING": "char(4)"}));
    let mut actions =
        vec![protocol(), metadata_of(vec![code, field("n", json!("long"), json!({}))])];
    for (n, code) in [(1, "ab  "), (2, "é")] {
        let file = folder.data_file(&format!("{n}.parquet"), &coded(code, n));
        let bounds = json!({"code": code});
        actions.push(
            file.with_stats(json!({"numRecords": 1, "minValues": bounds, "maxValues": bounds})),
        );
    }
    folder.commit(0, &actions);
    folder
}

fn coded(code: &str, n: i64) -> RecordBatch {
    batch([("code", strings([code])), ("n", longs([n]))])
}

#[tokio::test]
async fn values_are_read_and_written_with_their_padding() {
    let folder = codes();
    let table = folder.table();
    table.append(coded("x", 3)).await.unwrap();
    assert_eq!(stats(&logged(&folder, 1, "add")[0])["minValues"]["code"], "x   ");
    assert_eq!(
        rows_of(&table).await,
        [r#"code="ab  " n=1"#, r#"code="x   " n=3"#, r#"code="é   " n=2"#]
    );
}

#[tokio::test]
async fn padding_does_not_count_in_the_key_of_a_feed_a_merge_or_an_upsert() {
    let table = codes().table();
    table.create_branch("b").await.unwrap();
    table.branch("b").unwrap().upsert(coded("é", 20), ["code"]).await.unwrap();
    table.upsert(coded("ab", 10), ["code"]).await.unwrap();
    table.merge_branch(prodelta::Ref::named("b")).key(["code"]).await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"code="ab  " n=10"#, r#"code="é   " n=20"#]);
    let counts = table.diff(0, 2).key(["code"]).report().await.unwrap().counts;
    assert_eq!((counts.added, counts.modified, counts.deleted), (0, 2, 0));

    let twice = vec![coded("x", 1), coded("x ", 2)];
    refused(table.upsert(twice, ["code"]).await, prodelta::ErrorKind::Invalid, "new key");
}

#[tokio::test]
async fn a_char_that_spark_declared_within_a_column_is_padded_too() {
    let folder = Folder::empty(Place::Memory);
    let texts = json!({"type": "array", "elementType": "string", "containsNull": true});
    let inner = [field("c", json!("string"), json!({})), field("all", texts, json!({}))];
    let declared = json!({"__CHAR_VARCHAR_TYPE_STRING": "struct<c:char(2),all:array<char(3)>>"});
    let column = field("s", json!({"type": "struct", "fields": inner}), declared);
    let all = arrow::compute::cast(&strings(["y"]), &DataType::new_list(DataType::Utf8, true));
    let values = StructArray::from(batch([("c", strings(["x"])), ("all", all.unwrap())]));
    let file = folder.data_file("a.parquet", &batch([("s", Arc::new(values) as _)]));
    folder.commit(0, &[protocol(), metadata_of(vec![column]), file]);
    assert_eq!(rows_of(&folder.table()).await, [r#"s={c="x " all=["y  "]}"#]);
}
