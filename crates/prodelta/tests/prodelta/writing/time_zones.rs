//! Tables that Spark wrote in another zone than UTC. No rewrite may move their rows for it.

use std::sync::Arc;

use arrow::array::TimestampMicrosecondArray;
use serde_json::json;

use super::*;
use crate::support::actions::{Edit, field, metadata_of, protocol};

const NOON: &str = "2024-01-01 12:00:00";
const NOON_IN_UTC: &str = "2024-01-01T12:00:00.000000Z";

fn partitions(folder: &Folder, version: u64, kind: &str) -> Vec<String> {
    let files = logged(folder, version, kind);
    let values =
        files.iter().flat_map(|file| file["partitionValues"].as_object().unwrap().values());
    let mut values = Vec::from_iter(values.map(|value| value.as_str().unwrap().to_owned()));
    values.sort();
    values.dedup();
    values
}

/// Rows 1 to 4 are in the partition without a zone, and row 5 in the one in UTC.
fn partitioned_by_time() -> Folder {
    let folder = Folder::empty(Place::Memory);
    let columns = [("id", "long"), ("n", "long"), ("at", "timestamp")];
    let metadata =
        crate::support::actions::metadata(&columns).with("partitionColumns", json!(["at"]));
    let metadata = metadata.with("configuration", json!({FEED.0: FEED.1}));
    let mut actions = vec![protocol().with("minWriterVersion", json!(4)), metadata];
    for (name, ids, at) in
        [("a", vec![1, 2], NOON), ("b", vec![3, 4], NOON), ("c", vec![5], NOON_IN_UTC)]
    {
        let file = folder.data_file(name, &crate::support::ids(ids));
        actions.push(file.with("partitionValues", json!({"at": at})));
    }
    folder.commit(0, &actions);
    folder
}

#[tokio::test]
async fn a_rewrite_keeps_the_spelling_of_a_time_without_a_zone() {
    for operation in ["optimize", "zorder", "delete", "update", "upsert"] {
        let folder = partitioned_by_time();
        let table = folder.table();
        let done = match operation {
            "optimize" => table.optimize().await,
            "zorder" => table.optimize().zorder(["id"]).filter("true").await,
            "delete" => table.delete("id = 1").await,
            "update" => table.update().set("n", "1").filter("id = 1").await,
            _ => table.upsert(batch([("id", longs([1])), ("n", longs([1]))]), ["id"]).await,
        };
        done.unwrap();
        assert_eq!(partitions(&folder, 1, "add"), partitions(&folder, 1, "remove"), "{operation}");
        assert!(partitions(&folder, 1, "cdc").iter().all(|at| at == NOON), "{operation}");
    }
}

#[tokio::test]
async fn each_row_keeps_its_own_spelling_and_a_new_time_gets_a_zone() {
    let folder = partitioned_by_time();
    let table = folder.table();
    table.update().set("n", "1").await.unwrap();
    assert_eq!(partitions(&folder, 1, "add"), [NOON, NOON_IN_UTC]);
    table.update().set("at", "TIMESTAMP '2024-02-02 00:00:00'").filter("id = 1").await.unwrap();
    assert_eq!(partitions(&folder, 2, "add"), [NOON, "2024-02-02T00:00:00.000000Z"]);
}

#[tokio::test]
async fn a_generated_column_is_computed_again_only_if_its_inputs_change() {
    let folder = Folder::empty(Place::Memory);
    let fields = vec![
        field("id", json!("long"), json!({})),
        field("n", json!("long"), json!({})),
        field("at", json!("timestamp"), json!({})),
        field("day", json!("date"), json!({"delta.generationExpression": "CAST(at AS DATE)"})),
    ];
    // 23:00 UTC on 1 January, which is 2 January in Tokyo.
    let late = TimestampMicrosecondArray::from(vec![1_704_150_000_000_000; 2]).with_timezone("UTC");
    let file = folder.data_file("a", &batch([("id", longs([1, 2])), ("at", Arc::new(late) as _)]));
    folder.commit(
        0,
        &[
            protocol().with("minWriterVersion", json!(4)),
            metadata_of(fields).with("partitionColumns", json!(["day"])),
            file.with("partitionValues", json!({"day": "2024-01-02"})),
        ],
    );
    let table = folder.table();
    table.update().set("n", "1").set("at", "at").await.unwrap();
    table.upsert(scan(&table).await.unwrap(), ["id"]).await.unwrap();
    assert_eq!([1, 2].map(|version| partitions(&folder, version, "add")), [["2024-01-02"]; 2]);

    table.create_branch("b").await.unwrap();
    let branch = table.branch("b").unwrap();
    branch.update().set("n", "2").filter("id = 2").await.unwrap();
    table.update().set("id", "3").filter("id = 1").await.unwrap();
    branch.merge_branch(prodelta::Ref::named("main")).key(["id"]).await.unwrap();
    assert_eq!(rows_of(&branch).await.iter().filter(|row| row.ends_with("2024-01-02")).count(), 2);

    let moved = "CASE WHEN id = 3 THEN TIMESTAMP '2024-03-03 12:00:00' ELSE at END";
    table.update().set("at", moved).await.unwrap();
    assert_eq!(partitions(&folder, 4, "add"), ["2024-01-02", "2024-03-03"]);
}
