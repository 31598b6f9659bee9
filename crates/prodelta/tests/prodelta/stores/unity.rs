//! Tables in a real Unity Catalog, which has the schema `lake.s`.

use std::io::{Read, Write};
use std::net::TcpStream;

use prodelta::{DataType, ErrorKind};
use serde_json::{Value, json};

use super::suite::{race_from_version, start};
use super::*;
use crate::support::items::*;
use crate::support::{Folder, Place, assert_error, ids, int64s, scan};

const SCHEMA: &str = "delta/v1/catalogs/lake/schemas/s";

impl Lake {
    fn unity() -> Self {
        let options = TableOptions::new()
            .storage_option("unity_catalog_url", loopback("PRODELTA_TEST_UNITY"));
        Self { url: format!("uc://lake.s.t{:x}", fastrand::u64(..)), options, _folder: None }
    }

    /// The catalog's own name for the table `name`.
    fn short_name(&self, name: &str) -> String {
        format!("{}_{name}", self.url.rsplit('.').next().unwrap())
    }

    fn entry(&self, name: &str) -> Value {
        call("GET", &format!("{SCHEMA}/tables/{}", self.short_name(name)), "")
    }
}

fn call(method: &str, path: &str, body: &str) -> Value {
    let host = loopback("PRODELTA_TEST_UNITY").replace("http://", "");
    let (mut server, mut reply) = (TcpStream::connect(&host).unwrap(), String::new());
    let headers = format!(
        "Host: {host}\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    write!(server, "{method} /api/2.1/unity-catalog/{path} HTTP/1.1\r\n{headers}\r\n\r\n{body}")
        .unwrap();
    server.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    reply.find('{').map_or(Value::Null, |at| {
        serde_json::from_str(&reply[at..=reply.rfind('}').unwrap()]).unwrap()
    })
}

// The rest of the suite needs what the catalog forbids.
on_store!(@tests unity [ignore = "needs Unity Catalog: see .ci/with-unity"]
    a_log_of_more_than_one_page_is_read
    a_large_file_is_uploaded_in_parts
    #[cfg(feature = "sql")] a_view_is_refreshed
);

/// The table is created first, as this server can let several creators win.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Unity Catalog: see .ci/with-unity"]
async fn racing_writers_lose_no_commit() {
    let lake = Lake::unity();
    lake.table("t").create(prodelta::parse_schema("id bigint").unwrap()).await.unwrap();
    race_from_version(1, &lake).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Unity Catalog: see .ci/with-unity"]
async fn a_managed_table_takes_every_row_operation_and_no_upkeep_of_its_files() {
    let lake = Lake::unity();
    let table = lake.table("t");
    refused(table.snapshot().await, ErrorKind::NotFound, "no such table");
    start(&table).await.unwrap();
    table.delete("id = 1").await.unwrap();
    table.update().set("p", "'c'").filter("id = 3").await.unwrap();
    table.upsert(items(&[(2, "a", 21), (4, "c", 40)]), ["id"]).await.unwrap();
    table.checkpoint().await.unwrap();
    let feed = lake.table("t").changes().since(0).stream().await.unwrap();
    assert_eq!(int64s(&feed.into_batches().await.unwrap(), "n"), [10, 20, 21, 30, 30, 40]);
    table.restore(1).await.unwrap();
    assert_items(&lake.table("t"), &[(2, "a", 20), (3, "b", 30)]).await;
    assert!(table.verify().deep().await.unwrap().problems.is_empty());

    refused(lake.table("t").vacuum().await, ErrorKind::Unsupported, "does not allow vacuum");
    refused(lake.table("t").optimize().await, ErrorKind::Unsupported, "does not allow optimize");
    refused(lake.table("t").create_branch("b").await, ErrorKind::Unsupported, "branches and tags");
    let by_path = Table::open(table.log().storage().url()).await.unwrap_err();
    assert_error(&by_path, ErrorKind::Unsupported, &["catalogManaged", "uc://"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Unity Catalog: see .ci/with-unity"]
async fn the_catalog_hears_of_a_new_definition_and_a_dropped_table_is_not_continued() {
    let lake = Lake::unity();
    let table = lake.table("t");
    table.append(ids([1])).property("old", "1").await.unwrap();
    let tags = DataType::Array { element: DataType::String.into(), contains_null: true };
    let alter = table.alter().add_column("tags", tags);
    alter.set_property("new", "2").unset_property("old").await.unwrap();
    let known = &lake.entry("t")["metadata"];
    assert_eq!(known["columns"]["fields"][1]["type"]["element-type"], "string");
    assert_eq!(
        [&known["properties"]["new"], &known["properties"]["old"]],
        [&json!("2"), &json!(null)]
    );

    call("DELETE", &format!("tables/lake.s.{}", lake.short_name("t")), "");
    lake.table("t").append(ids([2])).await.unwrap();
    refused(table.append(ids([3])).await, ErrorKind::NotFound, "was dropped");
    assert_eq!(int64s(&scan(&lake.table("t")).await.unwrap(), "id"), [2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Unity Catalog: see .ci/with-unity"]
async fn an_external_table_is_the_same_by_its_name_as_by_its_path() {
    let (lake, folder) = (Lake::unity(), Folder::empty(Place::Disk));
    folder.table().append(ids([1, 2])).await.unwrap();
    let id = json!({"name": "id", "type": "long", "nullable": true, "metadata": {}});
    let entry = json!({
        "name": lake.short_name("t"),
        "table-type": "EXTERNAL",
        "location": folder.url(),
        "columns": {"type": "struct", "fields": [id]},
        "protocol": {"min-reader-version": 1, "min-writer-version": 2},
        "properties": {},
        "last-commit-timestamp-ms": 0,
    });
    call("POST", &format!("{SCHEMA}/tables"), &entry.to_string());

    lake.table("t").create_branch("work").await.unwrap();
    lake.table("t").branch("work").unwrap().append(ids([3])).await.unwrap();
    lake.table("t").delete("id = 1").await.unwrap();
    lake.table("t").merge_branch(prodelta::Ref::named("work")).key(["id"]).await.unwrap();
    let altered = lake.table("t").alter().add_column("n", DataType::Long).await;
    assert_eq!(altered.unwrap().warnings, [""; 0]);
    assert!(lake.table("t").optimize().await.unwrap().committed);
    lake.table("t").vacuum().await.unwrap();
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [2, 3]);
    assert_eq!(lake.entry("t")["metadata"]["columns"]["fields"][1]["name"], "n");
}
