//! Changes to columns and constraints.

use std::sync::Arc;

use arrow::json::ReaderBuilder;
use prodelta::{DataType, Field, Schema, Table};
use prodelta_expr::parse_type;
use serde_json::{Value, json};

use super::{
    MAPPING, WIDENING, assert_refused, assert_sound, logged, numbers, race, rows_of, table_of,
};
use crate::support::{Folder, Place, batch, ids, longs};

/// A table with column mapping and type widening, whose one row has nested values.
async fn nested() -> (Folder, Table) {
    let columns =
        "struct<id:int,s:struct<a:int,b:int>,l:array<struct<x:int>>,m:map<string,array<int>>>";
    let DataType::Struct(schema) = parse_type(columns).unwrap() else { panic!("no struct") };
    let row = br#"{"id":1,"s":{"a":2,"b":null},"l":[{"x":3}],"m":{"k":[4]}}"#;
    let mut rows = ReaderBuilder::new(Arc::new(schema.to_arrow())).build(&row[..]).unwrap();
    table_of(rows.next().unwrap().unwrap(), &[MAPPING, WIDENING]).await
}

/// The top-level fields of the schema that commit `version` logged.
fn logged_fields(folder: &Folder, version: u64) -> Value {
    let schema = logged(folder, version, "metaData")[0]["schemaString"].clone();
    serde_json::from_str::<Value>(schema.as_str().unwrap()).unwrap()["fields"].take()
}

#[tokio::test]
async fn nested_fields_are_added_renamed_dropped_and_widened_in_one_commit() {
    let (folder, table) = nested().await;
    let outcome = (table.alter().add_column("l.element.y", DataType::String))
        .rename_column("L.element.X", "new name")
        .drop_column("s.b")
        .widen_column("s.a", DataType::decimal(12, 2).unwrap())
        .widen_column("m.value.element", DataType::Long)
        .add_column("`a.b`", DataType::TimestampNtz);
    assert_eq!(outcome.await.unwrap().version, 1);
    let expected = r#"id=1 s={a=2.00} l=[{new name=3 y=null}] m={"k": [4]} a.b=null"#;
    assert_eq!(rows_of(&table).await, [expected]);
    let change = json!([{"fromType": "integer", "toType": "long", "fieldPath": "value.element"}]);
    assert_eq!(logged_fields(&folder, 1)[3]["metadata"]["delta.typeChanges"], change);
    assert!(table.snapshot().await.unwrap().features().contains(&"timestampNtz".to_owned()));
    assert_sound(&table, "altered").await;
}

#[tokio::test]
async fn a_column_added_under_a_dropped_name_is_a_new_one() {
    let (folder, table) = table_of(numbers(1..2), &[]).await;
    assert_refused(&table, table.alter().drop_column("n"), "column mapping is off").await;
    let alter = table.alter().set_property(MAPPING.0, MAPPING.1);
    alter.drop_column("n").add_column("n", DataType::Long).await.unwrap();
    table.append(numbers(2..3)).await.unwrap();

    assert_eq!(rows_of(&table).await, ["id=1 n=null", "id=2 n=2"]);
    let fields = logged_fields(&folder, 1);
    let mapped = |column: usize, key: &str| {
        fields[column]["metadata"][format!("delta.columnMapping.{key}")].clone()
    };
    assert_eq!((mapped(0, "physicalName"), mapped(1, "id")), (json!("id"), json!(3)));
    assert_ne!(mapped(1, "physicalName"), "n");
}

#[tokio::test]
async fn a_rename_is_followed_by_the_partitioning_and_the_lists_of_columns() {
    let table = Folder::empty(Place::Memory).table();
    let rows = batch([("id", longs([1])), ("n", longs([2])), ("p", longs([3]))]);
    let write = table.append(rows).partition_by(["p"]).property(MAPPING.0, MAPPING.1);
    let write = write.property("delta.dataSkippingStatsColumns", "id, n");
    write.property("prodelta.key", "id,p").await.unwrap();
    table
        .alter()
        .rename_column("p", "q")
        .rename_column("id", "my id")
        .drop_column("n")
        .await
        .unwrap();

    let snapshot = table.snapshot().await.unwrap();
    assert_eq!(snapshot.partition_columns(), ["q"]);
    assert_eq!(snapshot.properties()["delta.dataSkippingStatsColumns"], "`my id`");
    assert_eq!(snapshot.properties()["prodelta.key"], "my id,q");
    assert_eq!(rows_of(&table).await, ["my id=1 q=3"]);
    assert_refused(&table, table.alter().drop_column("q"), "partitioned by it").await;
    assert_refused(&table, table.alter().drop_column("my id"), "`prodelta.key`").await;
}

#[tokio::test]
async fn what_something_depends_on_is_refused_by_name() {
    let (_folder, table) = nested().await;
    table.alter().add_constraint("Small", "s.a < 9").cluster_by(["id"]).await.unwrap();
    let alter = || table.alter();
    let refusals = [
        (alter().drop_column("s"), "constraint `small` (s.a < 9) uses it"),
        (alter().rename_column("s.a", "c"), "constraint `small`"),
        (alter().widen_column("S.A", DataType::Long), "constraint `small`"),
        (alter().drop_column("id"), "clustered by it"),
        (alter().set_property("delta.dataSkippingNumIndexedCols", "0"), "without statistics"),
        (alter().widen_column("id", DataType::Short), "int to smallint is no widening"),
        (alter().widen_column("l.x", DataType::Long), "has no field `x`"),
        (alter().rename_column("id", "S"), "twice"),
        (alter().add_column("s.A", DataType::Long), "has it already"),
        (alter().add_column("id.x", DataType::Long), "type int has no field `x`"),
        (alter().drop_column("l.element.x"), "cannot be stored"),
        (alter().drop_column("s.c"), "no column `c`"),
        (alter().add_column("fine", DataType::Long).drop_constraint("big"), "no constraint `big`"),
    ];
    for (alter, words) in refusals {
        assert_refused(&table, alter, words).await;
    }
    alter().rename_column("s.b", "c").rename_column("id", "key").await.unwrap();
    alter().drop_constraint("SMALL").drop_column("s").await.unwrap();
}

#[tokio::test]
async fn generated_columns_hold_their_inputs_and_their_type() {
    let table = Folder::empty(Place::Memory).table();
    let twice = Field::new("twice", DataType::Integer).generated_as("n * 2");
    let create = table.create(Schema::new([Field::new("n", DataType::Integer), twice]));
    create.property(MAPPING.0, MAPPING.1).await.unwrap();
    assert_refused(&table, table.alter().rename_column("n", "m"), "generated column `twice`").await;
    assert_refused(&table, table.alter().widen_column("twice", DataType::Long), "computes").await;
    assert_refused(&table, table.alter().set_default("twice", "1"), "computes").await;
    let widen = table.alter().drop_column("twice").widen_column("n", DataType::Long);
    assert_refused(&table, widen, "type widening is off").await;
}

#[tokio::test]
async fn a_constraint_is_checked_against_the_live_rows_and_then_enforced() {
    let rows = batch([("id", longs([1, 2, 3])), ("n", longs([Some(1), Some(200), None]))]);
    let (_folder, table) = table_of(rows, &[super::VECTORS]).await;
    let small = || table.alter().add_constraint("small", "n < 100");
    assert_refused(&table, small(), "constraint `small` (n < 100): n = 200").await;
    table.delete("id = 2").await.unwrap();
    assert_refused(&table, small(), "n = NULL").await;
    assert_refused(&table, table.alter().set_property("delta.constraints.c", "false"), "`c`").await;
    assert_refused(&table, table.alter().add_constraint("c", "m > 0"), "no column `m`").await;
    assert_refused(&table, table.alter().set_not_null("n"), "cannot be NOT NULL").await;
    table.delete("id = 3").await.unwrap();
    small().await.unwrap();

    assert_refused(&table, small(), "already").await;
    assert_refused(&table, table.append(numbers(100..101)), "`small`").await;
    table.alter().drop_constraint("small").set_not_null("n").await.unwrap();
    table.append(numbers(100..101)).await.unwrap();
    assert_refused(&table, table.append(ids([5])), "NOT NULL").await;
    table.alter().drop_not_null("n").await.unwrap();
    table.append(ids([5])).await.unwrap();
}

#[tokio::test]
async fn a_row_that_arrives_while_a_constraint_is_checked_is_checked_too() {
    let (folder, table) = table_of(numbers(0..1), &[]).await;
    race(&folder, folder.table().append(numbers(100..101)));
    let error = table.alter().add_constraint("small", "n < 100").await.unwrap_err();
    assert!(error.message().contains("breaks constraint `small`"), "{error}");
    race(&folder, folder.table().append(numbers(1..2)));
    assert_eq!(table.alter().add_column("extra", DataType::Long).await.unwrap().version, 3);
}

#[tokio::test]
async fn a_default_fills_new_rows_only() {
    let (folder, table) = table_of(ids([1]), &[]).await;
    let alter = table.alter().add_column("n", DataType::Long).set_default("n", "6 * 7");
    alter.set_comment("n", "the answer").await.unwrap();
    table.append(ids([2])).await.unwrap();
    assert_refused(&table, table.alter().set_default("n", "id"), "no column `id`").await;
    table.alter().drop_default("n").set_comment("n", "").await.unwrap();
    table.append(ids([3])).await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1 n=null", "id=2 n=42", "id=3 n=null"]);
    let notes = json!({"CURRENT_DEFAULT": "6 * 7", "comment": "the answer"});
    assert_eq!(logged_fields(&folder, 1)[1]["metadata"], notes);
    assert_eq!(logged_fields(&folder, 3)[1]["metadata"], json!({}));
}
