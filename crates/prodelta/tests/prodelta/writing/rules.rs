//! What a table demands of its rows, and the values that it supplies itself.

use std::sync::Arc;

use arrow::array::{ListArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::Int64Type;
use prodelta::{Clause, DataType, ErrorKind, Field, Schema};
use serde_json::json;

use super::*;
use crate::support::{actions, ids, int64s};

fn long(name: &str) -> Field {
    Field::new(name, DataType::Long)
}

async fn created(fields: impl IntoIterator<Item = Field>) -> Table {
    let table = Folder::empty(Place::Memory).table();
    table.create(Schema::new(fields)).await.unwrap();
    table
}

#[tokio::test]
async fn an_append_only_table_takes_only_new_rows() {
    let (_, table) = table_of(ids([1]), &[], &[("delta.appendOnly", "true")]).await;
    refused(table.delete("id = 1").await, ErrorKind::Invalid, "append-only");
    refused(table.update().set("id", "2").await, ErrorKind::Invalid, "append-only");
    refused(table.overwrite(ids([2])).await, ErrorKind::Invalid, "append-only");
    refused(table.upsert(ids([2]), ["id"]).await, ErrorKind::Invalid, "append-only");
    table.merge_on_key(ids([1, 2]), ["id"]).when_not_matched(Clause::insert_all()).await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1", "id=2"]);
}

#[tokio::test]
async fn not_null_holds_for_missing_columns_and_empty_partition_values() {
    let table = Folder::empty(Place::Memory).table();
    let schema = Schema::new([long("id"), Field::new("p", DataType::String).not_null(), long("n")]);
    table.create(schema).partition_by(["p"]).await.unwrap();
    refused(table.append(ids([1])).await, ErrorKind::Invalid, "`p` is NOT NULL");
    refused(table.append(items(&[(1, "", 0)])).await, ErrorKind::Invalid, "`p` is NOT NULL");
    table.append(items(&[(1, "a", 0)])).await.unwrap();
    refused(table.update().set("p", "NULL").await, ErrorKind::Invalid, "`p` is NOT NULL");
}

#[tokio::test]
async fn not_null_within_a_column_counts_only_where_the_parent_has_a_value() {
    let table = created([
        Field::new("s", DataType::Struct(Schema::new([long("id").not_null()]))),
        Field::new("l", DataType::Array { element: DataType::Long.into(), contains_null: false }),
    ])
    .await;
    let structs = |valid: bool| {
        let (fields, columns, _) = StructArray::from(batch([("id", longs([None]))])).into_parts();
        batch([(
            "s",
            Arc::new(StructArray::new(fields, columns, Some(NullBuffer::from(vec![valid])))) as _,
        )])
    };
    table.append(structs(false)).await.unwrap();
    refused(table.append(structs(true)).await, ErrorKind::Invalid, "`s.id`");
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([None]), Some([Some(1)])]);
    let lists = batch([("l", Arc::new(lists) as _)]);
    table.append(lists.slice(1, 1)).await.unwrap();
    refused(table.append(lists).await, ErrorKind::Invalid, "`l.element`");
}

#[tokio::test]
async fn a_constraint_holds_in_every_operation_and_null_breaks_it() {
    let (_, table) =
        table_of(items(&[(1, "a", 0)]), &[], &[("delta.constraints.Small", "n < 100")]).await;
    let cause = "constraint `small` (n < 100): n = 100";
    refused(table.append(items(&[(2, "a", 100)])).await, ErrorKind::Invalid, cause);
    refused(table.update().set("n", "100").await, ErrorKind::Invalid, cause);
    refused(table.upsert(items(&[(1, "a", 100)]), ["id"]).await, ErrorKind::Invalid, cause);
    refused(table.append(ids([2])).await, ErrorKind::Invalid, "n = NULL");
}

#[tokio::test]
async fn invariants_and_text_lengths_from_spark_are_honoured() {
    let invariant = json!({"expression": {"expression": "id > 0"}}).to_string();
    let fields = vec![
        actions::field("id", json!("long"), json!({"delta.invariants": invariant})),
        actions::field("p", json!("string"), json!({"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"})),
        actions::field("n", json!("long"), json!({})),
    ];
    let folder = Folder::empty(Place::Memory);
    folder.commit(0, &[actions::protocol(), actions::metadata_of(fields)]);
    let table = folder.table();
    refused(table.append(items(&[(0, "a", 0)])).await, ErrorKind::Invalid, "id > 0");
    refused(table.append(items(&[(1, "abc", 0)])).await, ErrorKind::Invalid, "varchar(2)");
    table.append(items(&[(1, "éé", 0)])).await.unwrap();
}

#[tokio::test]
async fn a_generated_column_is_computed_checked_and_kept_up_to_date() {
    let table = created([long("id"), long("n").generated_as("id * 2")]).await;
    table.append(ids([1])).await.unwrap();
    let wrong = batch([("id", longs([2])), ("n", longs([5]))]);
    refused(table.append(wrong).await, ErrorKind::Invalid, "must equal id * 2");
    table.update().set("id", "3").await.unwrap();
    refused(table.update().set("n", "0").await, ErrorKind::Invalid, "must equal");
    table.upsert(ids([4]), ["id"]).await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=3 n=6", "id=4 n=8"]);
}

#[tokio::test]
async fn an_unknown_function_refuses_new_rows_by_name_but_not_a_delete() {
    let generated = json!({"delta.generationExpression": "xxhash65(id)"});
    let fields = [("id", json!({})), ("n", generated)];
    let fields = fields.map(|(name, metadata)| actions::field(name, json!("long"), metadata));
    let folder = Folder::empty(Place::Memory);
    let start =
        [actions::features(&[], &["generatedColumns"]), actions::metadata_of(fields.to_vec())];
    folder.commit(0, &[&start[..], &[folder.data_file("f.parquet", &ids([1, 2]))]].concat());
    refused(folder.table().append(ids([3])).await, ErrorKind::Unsupported, "xxhash65");
    assert_eq!(folder.files().len(), 2);
    assert!(folder.table().delete("id = 1").await.unwrap().committed);
}

#[tokio::test]
async fn a_default_fills_a_missing_column_and_not_a_null() {
    let table = created([long("id"), long("n").with_default("6 * 7")]).await;
    table.append(ids([1])).await.unwrap();
    table.append(batch([("id", longs([2])), ("n", longs([None]))])).await.unwrap();
    table.upsert(ids([2, 3]), ["id"]).await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1 n=42", "id=2 n=null", "id=3 n=42"]);
}

#[tokio::test]
async fn an_identity_column_counts_on_across_commits() {
    let table = created([long("id"), long("n").always_identity(10, -3)]).await;
    table.append(vec![ids([1]), ids([2])]).await.unwrap();
    table.upsert(ids([2, 3]), ["id"]).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "n"), [4, 7, 10]);
    let explicit = batch([("id", longs([9])), ("n", longs([4]))]);
    refused(table.append(explicit.clone()).await, ErrorKind::Invalid, "identity");
    refused(table.update().set("n", "1").await, ErrorKind::Invalid, "identity");
    table.merge_on_key(explicit.clone(), ["n"]).when_matched(Clause::update_all()).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [1, 2, 9]);

    let lenient = created([long("id"), long("n").default_identity(i64::MAX, 1)]).await;
    lenient.append(explicit).await.unwrap();
    lenient.append(ids([1])).await.unwrap();
    refused(lenient.append(ids([2])).await, ErrorKind::Invalid, "used up");
}
