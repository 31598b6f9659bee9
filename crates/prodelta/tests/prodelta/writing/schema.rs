//! Creating tables, and the schema's enforcement and growth.

use std::sync::Arc;

use arrow::array::{Int32Array, NullArray, StructArray};
use prodelta::{DataType, ErrorKind, Field, Schema};
use serde_json::json;

use super::*;
use crate::support::{doubles, ids};

#[tokio::test]
async fn a_new_column_needs_consent_and_the_table_keeps_its_id() {
    for properties in [&[][..], &[MAPPING]] {
        let home = |fields| ("home", Arc::new(StructArray::from(fields)) as _);
        let (folder, table) = table_of(batch([home(ids([1]))]), &[], properties).await;
        let wider = batch([("colour", strings(["red"])), home(batch([("zip", longs([2]))]))]);
        refused(table.append(wider.clone()).await, ErrorKind::Invalid, "`colour`");
        table.append(wider).merge_schema().await.unwrap();
        let expected = ["home={id=1 zip=null} colour=null", r#"home={id=null zip=2} colour="red""#];
        assert_eq!(rows_of(&table).await, expected);
        assert_eq!(
            logged(&folder, 0, "metaData")[0]["id"],
            logged(&folder, 1, "metaData")[0]["id"]
        );
    }
}

#[tokio::test]
async fn merging_widens_a_type_only_where_that_is_enabled() {
    let narrow = || batch([("id", Arc::new(Int32Array::from(vec![1])) as _)]);
    let (_, fixed) = table_of(narrow(), &[], &[]).await;
    refused(fixed.append(ids([1 << 40])).merge_schema().await, ErrorKind::Invalid, "does not fit");

    let (folder, table) = table_of(narrow(), &[], &[("delta.enableTypeWidening", "true")]).await;
    refused(
        table.append(batch([("id", doubles([0.5]))])).merge_schema().await,
        ErrorKind::Invalid,
        "0.5",
    );
    table.upsert(ids([1, 1 << 40]), ["id"]).merge_schema().await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1", "id=1099511627776"]);
    let schema = logged(&folder, 1, "metaData")[0]["schemaString"].as_str().unwrap().to_owned();
    assert!(schema.contains(r#""delta.typeChanges":[{"fromType":"integer","toType":"long"}]"#));
}

#[tokio::test]
async fn a_void_column_is_not_stored_and_can_take_a_type_later() {
    let first = batch([("id", longs([1])), ("v", Arc::new(NullArray::new(1)) as _)]);
    let (_, table) = table_of(first, &[], &[]).await;
    table.append(batch([("v", strings(["x"]))])).merge_schema().await.unwrap();
    assert_eq!(rows_of(&table).await, ["id=1 v=null", r#"id=null v="x""#]);
}

#[tokio::test]
async fn a_name_that_spark_refuses_turns_mapping_on_in_a_new_table_only() {
    let spaced = || batch([("unit price", longs([1]))]);
    let table = Folder::empty(Place::Memory).table();
    assert!(table.append(spaced()).await.unwrap().warnings[0].contains("`unit price`"));
    assert_eq!(table.snapshot().await.unwrap().properties()[MAPPING.0], "name");
    let (_, plain) = table_of(ids([1]), &[], &[]).await;
    refused(plain.append(spaced()).merge_schema().await, ErrorKind::Invalid, "`unit price`");
}

#[tokio::test]
async fn a_clustered_table_records_its_columns_by_physical_name() {
    let folder = Folder::empty(Place::Memory);
    let write =
        |columns: [&str; 1]| folder.table().append(items(&[(1, "a", 0)])).cluster_by(columns);
    write(["N"]).property(MAPPING.0, MAPPING.1).await.unwrap();
    let domain = &logged(&folder, 0, "domainMetadata")[0];
    assert_eq!(domain["configuration"], json!({"clusteringColumns": [["col-3"]]}).to_string());
    write(["n"]).await.unwrap();
    refused(write(["id"]).await, ErrorKind::Invalid, "not clustered");
}

#[tokio::test]
async fn a_table_that_could_not_work_is_not_created() {
    let folder = Folder::empty(Place::Memory);
    let named = |names: &[&str]| {
        folder
            .table()
            .create(Schema::new(names.iter().map(|name| Field::new(*name, DataType::Long))))
    };
    let create = || named(&["a", "b"]);
    let cases = [
        (named(&[]), "at least one column"),
        (named(&["a", "A"]), "twice"),
        (named(&["_change_type"]).property(FEED.0, FEED.1), "`_change_type`"),
        (create().partition_by(["c"]), "`c`"),
        (create().partition_by(["a", "b"]), "no column is left"),
        (create().partition_by(["a"]).cluster_by(["b"]), "both partitioned and clustered"),
        (create().property("delta.appendOnly", "yes"), "true or false"),
        (create().property("delta.logRetentionDuration", "7"), "a duration"),
        (create().property("delta.enableDeletionVector", "true"), "unknown"),
        (create().property("delta.columnMapping.maxColumnId", "9"), "cannot be set"),
        (create().property("delta.feature.catalogManaged", "supported"), "`catalogManaged`"),
        (create().property("delta.constraints.c", "z > 0"), "`z`"),
        (create().property("delta.dataSkippingStatsColumns", "z"), "`z`"),
    ];
    for (create, cause) in cases {
        let error = create.await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    assert_eq!(folder.files(), Vec::<String>::new());
}

#[tokio::test]
async fn a_column_without_a_type_is_left_out_until_it_has_one() {
    let untyped = |id| {
        let nulls = || Arc::new(NullArray::new(1)) as _;
        let home = StructArray::from(batch([("zip", longs([id])), ("city", nulls())]));
        batch([("id", longs([id])), ("home", Arc::new(home) as _), ("later", nulls())])
    };
    let table = Folder::empty(Place::Memory).table();
    let created = table.append(untyped(1)).await.unwrap();
    assert!(created.warnings.iter().any(|warning| warning.contains("`home.city`")));
    table.write(untyped(2)).mode(prodelta::WriteMode::Overwrite).overwrite_schema().await.unwrap();
    table.append(untyped(3)).await.unwrap();
    table.append(untyped(4)).merge_schema().await.unwrap();
    table.upsert(untyped(5), ["id"]).merge_schema().await.unwrap();
    assert_eq!(rows_of(&table).await, [2, 3, 4, 5].map(|id| format!("id={id} home={{zip={id}}}")));
    table.append(batch([("later", strings(["x"]))])).merge_schema().await.unwrap();
    assert_eq!(rows_of(&table).await[4], r#"id=null home=null later="x""#);
}

#[tokio::test]
async fn merging_makes_no_widening_that_alter_refuses() {
    let table = Folder::empty(Place::Memory).table();
    let schema = Schema::new([
        Field::new("p", DataType::Float),
        Field::new("checked", DataType::Integer),
        Field::new("input", DataType::Integer),
        Field::new("output", DataType::Integer).generated_as("input + 1"),
        Field::new("free", DataType::Integer),
    ]);
    let create =
        table.create(schema).partition_by(["p"]).property("delta.enableTypeWidening", "true");
    create.property("delta.constraints.small", "checked IS NULL OR checked < 9").await.unwrap();
    let wide = [
        ("p", doubles([0.5])),
        ("checked", longs([1])),
        ("input", longs([1])),
        ("output", longs([2])),
        ("free", longs([1])),
    ];
    table.append(batch(wide.clone())).merge_schema().await.unwrap();
    table.upsert(batch(wide), ["free"]).merge_schema().await.unwrap();
    let state = table.snapshot().await.unwrap();
    let types =
        Vec::from_iter(state.schema().fields.iter().map(|field| field.data_type.to_string()));
    assert_eq!(types, ["float", "int", "int", "int", "bigint"]);
}

#[tokio::test]
async fn overwriting_the_schema_keeps_the_clustering_or_is_refused() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let write = table.append(items(&[(1, "a", 0)])).cluster_by(["n"]);
    write.property(MAPPING.0, MAPPING.1).await.unwrap();
    let overwrite =
        |rows| table.write(rows).mode(prodelta::WriteMode::Overwrite).overwrite_schema();
    refused(overwrite(ids([1])).await, ErrorKind::Invalid, "clustered by `n`");
    overwrite(batch([("n", strings(["now text"]))])).await.unwrap();
    let schema = logged(&folder, 1, "metaData")[0]["schemaString"].as_str().unwrap().to_owned();
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let physical = &schema["fields"][0]["metadata"]["delta.columnMapping.physicalName"];
    let clustering = json!({"clusteringColumns": [[physical]]}).to_string();
    assert_eq!(logged(&folder, 1, "domainMetadata")[0]["configuration"], clustering);
}

#[tokio::test]
async fn a_property_that_would_do_nothing_or_stop_spark_is_refused() {
    let flag = Arc::new(arrow::array::BooleanArray::from(vec![true])) as _;
    let rows = batch([("id", longs([1])), ("p", longs([1])), ("flag", flag)]);
    let (_, table) = table_of(rows, &["p"], &[]).await;
    let statistics = "delta.dataSkippingStatsColumns";
    for (key, value, kind, cause) in [
        ("delta.autoOptimize.optimizeWrite", "true", ErrorKind::Unsupported, "not supported"),
        ("delta.randomizeFilePrefixes", "true", ErrorKind::Unsupported, "not supported"),
        ("prodelta.keys", "id", ErrorKind::Unsupported, "unknown"),
        ("prodelta.key", "di", ErrorKind::Invalid, "no column `di`"),
        (statistics, "p", ErrorKind::Invalid, "partition column"),
        (statistics, "flag", ErrorKind::Invalid, "type boolean"),
        (statistics, "id,ID", ErrorKind::Invalid, "twice"),
    ] {
        refused(table.alter().set_property(key, value).await, kind, cause);
    }
    table.alter().set_property("Prodelta.Key", "id").set_property(statistics, "id").await.unwrap();
    assert_eq!(table.snapshot().await.unwrap().properties()["prodelta.key"], "id");
}

#[tokio::test]
async fn a_write_does_not_pass_over_protocol_versions_that_the_table_lacks() {
    let (_folder, table) = table_of(items(&[(1, "a", 10)]), &[], &[]).await;
    let write = |version| table.append(items(&[])).property("delta.minWriterVersion", version);
    write("2").await.unwrap();
    refused(write("6").await, ErrorKind::Invalid, "exists without delta.minWriterVersion=6");
}
