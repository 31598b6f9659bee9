//! Rows as structs and as JSON.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use prodelta::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    day: String,
    price: Option<String>,
    status: Status,
    lines: Vec<Line>,
    tags: BTreeMap<String, i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Status {
    Open,
    Paid,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Line {
    at: String,
}

const ORDERS: &str = "id bigint, day date, price decimal(19,2), status string, \
                      lines array<struct<at: timestamp>>, tags map<string, bigint>";

#[tokio::test]
async fn structs_go_in_and_come_out() {
    let (_folder, table) = created(ORDERS).await;
    let full = Order {
        id: 1,
        day: "9999-12-31".to_owned(),
        price: Some("12345678901234567.89".to_owned()),
        status: Status::Paid,
        lines: vec![Line { at: "2026-03-01T10:00:00.000001Z".to_owned() }],
        tags: [("a".to_owned(), 1)].into(),
    };
    let bare = Order {
        id: 2,
        price: None,
        status: Status::Open,
        lines: vec![],
        tags: [].into(),
        ..full.clone()
    };
    table.append(Input::from_structs(std::slice::from_ref(&full)).unwrap()).await.unwrap();
    table.upsert(Input::from_structs(std::slice::from_ref(&bare)).unwrap(), ["id"]).await.unwrap();
    let rounded = [Order { price: Some("0.001".to_owned()), ..bare.clone() }];
    refused(
        table.append(Input::from_structs(&rounded).unwrap()).await,
        ErrorKind::Invalid,
        "0.001",
    );

    let read = async || table.snapshot().await.unwrap().scan().stream().await.unwrap();
    let mut found: Vec<Order> = read().await.into_structs().try_collect().await.unwrap();
    found.sort_by_key(|order| order.id);
    assert_eq!(found, [full, bare]);
    let other = read().await.into_structs::<Line>().try_collect::<Vec<_>>().await;
    refused(other, ErrorKind::Invalid, "missing field `at`");
}

#[tokio::test]
async fn json_takes_the_tables_types_exactly() {
    let (_folder, table) = created(ORDERS).await;
    let order = r#"{"ID":1.0,"day":"2026-03-01","price":12345678901234567.89,"status":"a\u00e9","lines":[{"at":"2026-03-01T11:00:00+01:00"},null],"tags":{"k":"7"},"none":null}"#;
    table.append(json(order)).await.unwrap();
    let expected = r#"id=1 day=2026-03-01 price=12345678901234567.89 status="aé" lines=[{at=2026-03-01T10:00:00Z}, null] tags={"k": 7}"#;
    assert_eq!(rows_of(&table).await, [expected]);
    for (document, cause) in [
        (r#"{"id":1.5}"#, "`1.5`"),
        (r#"{"id":1,"id":2}"#, "twice"),
        (r#"{"price":1e20}"#, "column `price`"),
        (r#"{"day":"2026-03-01T10:00:00"}"#, "column `day`"),
        (r#"{"day":20260301}"#, "column `day`"),
        (r#"{"lines":[{"at":"2026-03-01T10:00:00.000000001Z"}]}"#, "column `at`"),
        (r#"{"status":{"a":1}}"#, "column `status`"),
        (r#"{"new":1}"#, "`new`, which the table lacks"),
        ("[1]", "not a JSON object"),
        (r#"{"id":"#, "not a JSON object"),
    ] {
        refused(table.append(json(document)).await, ErrorKind::Invalid, cause);
    }
}

#[tokio::test]
async fn a_document_that_lacks_a_field_gets_its_default() {
    let table = Folder::empty(Place::Memory).table();
    let status = Field::new("status", DataType::String).with_default("'open'");
    table.create(Schema::new([Field::new("id", DataType::Long), status])).await.unwrap();
    table.append(json("{\"id\":1}\n{\"id\":2,\"status\":null}")).await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"id=1 status="open""#, "id=2 status=null"]);
}

#[tokio::test]
async fn json_creates_a_table_and_adds_to_its_schema() {
    let table = Folder::empty(Place::Memory).table();
    table.append(json(r#"{"id":1,"user":{"name":"a"},"later":[]}"#)).await.unwrap();
    let drifted = json(r#"{"id":2,"user":{"age":3},"later":[1,2.5]}"#);
    table.append(drifted).merge_schema().await.unwrap();
    let expected =
        parse_schema("id bigint, user struct<name: string, age: bigint>, later array<double>");
    assert_eq!(*table.snapshot().await.unwrap().schema(), expected.unwrap());

    let (_folder, table) = created("body variant").await;
    table.append(json(r#"{"body":{"a":[1,"x"]}}"#)).await.unwrap();
    assert_eq!(table.snapshot().await.unwrap().summary().await.unwrap().num_rows, Some(1));
}
