use std::sync::Arc;

use arrow::array::{
    ArrayRef, DurationMicrosecondArray, DurationSecondArray, TimestampNanosecondArray,
    TimestampSecondArray,
};
use futures::TryStreamExt;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use prodelta::{DataType, ErrorKind, Table};
use serde_json::json;

use super::{TRACKING, assert_sound, race, rows_of, tracked_rows};
use crate::support::items::table_of;
use crate::support::{Folder, Place, batch, ids, int64s, longs, parquet_bytes, scan, strings};

fn directory(files: &[&str]) -> Folder {
    let folder = Folder::empty(Place::Memory);
    for (id, file) in (0..).zip(files) {
        folder.data_file(file, &ids([id]));
    }
    folder
}

#[tokio::test]
async fn folders_become_typed_partitions_and_footers_become_statistics() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        folder.data_file("day=2026-03-01/zip=007/n=1/a.parquet", &ids([1, 2]));
        let wider = batch([("id", longs([7])), ("name", strings(["x"]))]);
        folder.data_file("day=__HIVE_DEFAULT_PARTITION__/zip=a%2Fb c/n=-5/b", &wider);
        for ignored in ["_SUCCESS", "_temporary/0/c.parquet", ".a.parquet.crc"] {
            folder.write(ignored, "x");
        }
        let table = folder.table();
        assert_eq!(table.convert().await.unwrap().metrics["numConvertedFiles"], 2);

        let snapshot = table.snapshot().await.unwrap();
        let types: Vec<_> =
            snapshot.schema().fields.iter().map(|f| f.data_type.to_string()).collect();
        assert_eq!(types, ["bigint", "string", "date", "string", "int"]);
        assert_eq!(
            rows_of(&table).await[1..],
            [
                r#"id=2 name=null day=2026-03-01 zip="007" n=1"#,
                r#"id=7 name="x" day=null zip="a/b c" n=-5"#,
            ]
        );
        let matching: Vec<_> =
            snapshot.files_matching("id > 2").unwrap().try_collect().await.unwrap();
        assert_eq!(matching.len(), 1);
        assert_sound(&table, "converted").await;
        assert!(!table.convert().await.unwrap().committed);
    }
}

#[tokio::test]
async fn the_files_of_other_engines_convert_with_true_statistics() {
    for name in ["all_types", "legacy_layout", "ancient_dates", "codecs", "delta_rs_brotli"] {
        let folder = Folder::copy_of(name, Place::Memory);
        let before = rows_of(&folder.table()).await;
        folder.delete_matching("_delta_log");
        folder.table().convert().await.expect(name);
        assert_eq!(rows_of(&folder.table()).await, before, "{name}");
        assert_sound(&folder.table(), name).await;
    }
}

#[tokio::test]
async fn types_and_properties_can_be_given_and_any_name_is_kept() {
    let folder = Folder::empty(Place::Memory);
    folder.data_file("the rate=1.5/f", &batch([("my id", longs([4]))]));
    let convert = folder.table().convert().property(TRACKING.0, TRACKING.1);
    convert.partition_type("the rate", DataType::decimal(4, 2).unwrap()).await.unwrap();
    let expected = ["my id=4 the rate=1.50 _row_id=0 _row_commit_version=0"];
    assert_eq!(tracked_rows(&folder.table()).await, expected);
}

#[tokio::test]
async fn a_directory_that_is_no_one_table_is_refused_by_file() {
    let (text, clash) = (directory(&["a"]), directory(&["a"]));
    text.write("b", "id\n1\n");
    clash.data_file("b", &batch([("id", strings(["1"]))]));
    let cases = [
        (text, "b", "not Parquet"),
        (clash, "b", "`id` has string here, but bigint in another file"),
        (directory(&["p=1/a", "q=1/b"]), "q=1/b", "not partitioned by (p)"),
    ];
    for (folder, file, words) in cases {
        let error = folder.table().convert().await.unwrap_err();
        assert!(error.file() == Some(file) && error.message().contains(words), "{error}");
        assert!(!folder.table().exists().await.unwrap());
    }
    let convert = || directory(&["p=x/a"]).table().convert();
    assert!(
        convert().partition_type("p", DataType::Long).await.unwrap_err().message().contains("'x'")
    );
    assert_eq!(
        convert().partition_type("q", DataType::Long).await.unwrap_err().column(),
        Some("q")
    );
    assert_eq!(directory(&[]).table().convert().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn of_two_racing_conversions_one_commits() {
    let folder = directory(&["a"]);
    race(&folder, folder.table().convert());
    assert_eq!(folder.table().convert().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(rows_of(&folder.table()).await, ["id=0"]);
}

/// A batch of a Spark stream that ran in another place, and committed `files`.
fn stream_batch(files: &[&str]) -> String {
    let line = |file| json!({"path": format!("s3a://old/out/{file}"), "size": 9, "action": "add"});
    files.iter().fold("v1".to_owned(), |batch, file| format!("{batch}\n{}", line(file)))
}

#[tokio::test]
async fn only_what_a_spark_stream_committed_is_converted() {
    for top in ["", "run=1/"] {
        let files =
            ["p=a b/0", "p=c/1", "p=c/failed", "p=c/expired"].map(|it| format!("{top}{it}"));
        let folder = directory(&files.each_ref().map(String::as_str));
        for (batch, files) in [
            ("8", &["p=c/expired"][..]),
            ("9.compact", &["p=a%20b/0"]),
            ("10", &[]),
            ("11", &["p=c/1"]),
            (".12.tmp", &["p=c/failed"]),
        ] {
            folder.write(&format!("{top}_spark_metadata/{batch}"), stream_batch(files));
        }
        let outcome = folder.table().convert().await.unwrap();
        assert!(outcome.warnings[0].contains("2 in all"), "{:?}", outcome.warnings);
        assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [0, 1]);
    }
}

#[tokio::test]
async fn a_streams_log_that_cannot_be_trusted_is_refused() {
    for (batch, content, cause) in [
        ("1", stream_batch(&["a"]), "lacks batch 0"),
        ("0", stream_batch(&["a", "gone"]), "is missing"),
        ("0", stream_batch(&["a"])[..20].to_owned(), "is damaged"),
        ("0", "v2\n".to_owned(), "not of version `v1`"),
        ("0", stream_batch(&[]), "committed none"),
    ] {
        let folder = directory(&["a"]);
        folder.write(&format!("_spark_metadata/{batch}"), content);
        let error = folder.table().convert().await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_files_of_a_table_are_not_converted_without_its_log() {
    for (log, part, cause) in [
        ("p=1/_delta_log/00000000000000000000.json", None, "holds a Delta table"),
        ("metadata/v1.metadata.json", None, "holds an Iceberg table"),
        (".hoodie/hoodie.properties", None, "holds a Hudi table"),
        ("data/p=1/.hoodie_partition_metadata", Some("data/p=1"), "holds a Hudi table"),
        ("metadata/v1.metadata.json", Some("data"), "part of an Iceberg table"),
        ("data/_spark_metadata/0", Some("data/p=1"), "part of the output of a Spark stream"),
    ] {
        let folder = Folder::empty(Place::Disk);
        folder.data_file("data/p=1/a", &ids([1]));
        folder.write(log, "{}");
        let table = Table::new(format!("{}/{}", folder.url(), part.unwrap_or_default())).unwrap();
        let error = table.convert().await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    let folder = directory(&["a", "_old/b"]);
    folder.write("_old/_delta_log/00000000000000000000.json", "{}");
    assert_eq!(folder.table().convert().await.unwrap().metrics["numConvertedFiles"], 1);
}

#[tokio::test]
async fn a_column_that_only_the_writers_schema_explains_is_refused() {
    let entry = |key: &str, value: serde_json::Value| {
        let entries = vec![KeyValue::new(key.to_owned(), value.to_string())];
        parquet_bytes(
            &ids([1]),
            WriterProperties::builder().set_key_value_metadata(Some(entries)).build(),
        )
    };
    let column =
        |values: ArrayRef| parquet_bytes(&batch([("id", values)]), WriterProperties::default());
    let spark = json!({"fields": [{"name": "id", "type": "interval day to second"}]});
    let range = json!({"kind": "range", "name": "key", "start": 4, "stop": 5, "step": 1});
    for (file, cause) in [
        (column(Arc::new(DurationSecondArray::from(vec![1]))), "Duration"),
        (column(Arc::new(DurationMicrosecondArray::from(vec![1]))), "interval day to second"),
        (column(Arc::new(TimestampSecondArray::from(vec![1]))), "timestamp_ntz as a bare number"),
        (entry("org.apache.spark.sql.parquet.row.metadata", spark), "interval day to second"),
        (entry("pandas", json!({"index_columns": [range]})), "the pandas index `key`"),
    ] {
        let folder = Folder::empty(Place::Memory);
        folder.write("a", file.clone());
        let converted = folder.table().convert().await.unwrap_err();
        let (folder, table) = table_of(ids([1]), &[], &[]).await;
        folder.write("a", file);
        let staged = table.stage_parquet(["a"]).await.unwrap_err();
        for error in [converted, staged] {
            assert!(error.message().contains(cause) && error.file() == Some("a"), "{error}");
        }
    }
}

#[tokio::test]
async fn nanoseconds_are_converted_only_if_none_would_be_cut() {
    let convert = |nanos: i64| {
        let folder = Folder::empty(Place::Memory);
        folder.data_file(
            "a",
            &batch([("at", Arc::new(TimestampNanosecondArray::from(vec![0, nanos])) as ArrayRef)]),
        );
        folder.table().convert()
    };
    assert!(convert(2000).await.unwrap().warnings[0].contains("`at` is stored in nanoseconds"));
    let error = convert(2001).await.unwrap_err();
    assert_eq!((error.column(), error.file()), (Some("at"), Some("a")), "{error}");
}
