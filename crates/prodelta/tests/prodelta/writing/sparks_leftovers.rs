//! Definitions that Spark takes, and that must stop no write.

use prodelta::ErrorKind;
use serde_json::json;

use super::*;
use crate::support::actions::{Edit, features, field, metadata, metadata_of, protocol};
use crate::support::ids;

#[tokio::test]
async fn a_default_is_evaluated_only_for_the_rows_that_need_it() {
    let folder = Folder::empty(Place::Memory);
    let author = field("author", json!("string"), json!({"CURRENT_DEFAULT": "session_user()"}));
    let columns = metadata_of(vec![field("id", json!("long"), json!({})), author]);
    folder.commit(0, &[features(&[], &["allowColumnDefaults"]), columns]);
    let table = folder.table();
    table.append(batch([("id", longs([1])), ("author", strings(["me"]))])).await.unwrap();
    table.update().set("id", "2").await.unwrap();
    refused(table.append(ids([3])).await, ErrorKind::Unsupported, "column `author`");
    refused(
        table.alter().set_default("id", "spark_partition_id()").await,
        ErrorKind::Unsupported,
        "column `id`",
    );
    assert_eq!(rows_of(&table).await, [r#"id=2 author="me""#]);
}

#[tokio::test]
async fn a_statistics_column_that_is_gone_is_passed_over() {
    let folder = Folder::empty(Place::Memory);
    let stale = json!({"delta.dataSkippingStatsColumns": "retired,id"});
    folder.commit(0, &[protocol(), metadata(&[("id", "long")]).with("configuration", stale)]);
    folder.table().append(ids([4])).await.unwrap();
    assert_eq!(stats(&logged(&folder, 1, "add")[0])["maxValues"], json!({"id": 4}));
}

#[tokio::test]
async fn a_whole_partition_value_may_have_a_fraction_of_zero() {
    let folder = Folder::empty(Place::Memory);
    let columns = metadata(&[("id", "long"), ("p", "long")]).with("partitionColumns", json!(["p"]));
    let file = |name, value| {
        folder.data_file(name, &ids([1, 2])).with("partitionValues", json!({"p": value}))
    };
    folder.commit(0, &[protocol(), columns, file("a", "40.00"), file("b", "40")]);
    folder.table().delete("p = 40 AND id = 1").await.unwrap();
    assert_eq!(rows_of(&folder.table()).await, ["id=2 p=40"; 2]);
    folder.commit(2, &[file("c", "4.5")]);
    refused(scan(&folder.table()).await, ErrorKind::Corrupt, "4.5");
}

#[tokio::test]
async fn partition_columns_are_stored_where_the_table_asks_for_that() {
    for (key, columns) in [
        ("delta.enableMaterializePartitionColumnsFeature", 3),
        ("delta.writePartitionColumnsToParquet", 3),
        ("delta.enableChangeDataFeed", 2),
    ] {
        let settings = [(key, "true"), ("prodelta.rowGroupRows", "2")];
        let (folder, table) =
            table_of(items(&[(1, "a", 10), (2, "a", 20)]), &["p"], &settings).await;
        table.delete("id = 1").await.unwrap();
        for add in [0, 1].map(|version| logged(&folder, version, "add").remove(0)) {
            let file = bytes::Bytes::from(folder.read(add["path"].as_str().unwrap()));
            let mut rows =
                parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 9).unwrap();
            let rows = rows.next().unwrap().unwrap();
            assert_eq!(rows.num_columns(), columns, "{key}");
            assert!(rows.columns().iter().all(|column| column.null_count() == 0));
            assert!(stats(&add)["minValues"].get("p").is_none());
        }
        assert_items(&table, &[(2, "a", 20)]).await;
    }
}
