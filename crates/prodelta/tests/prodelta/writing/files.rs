//! The data files: their partitions, sizes, statistics and footers.

use std::sync::Arc;

use arrow::array::*;
use bytes::Bytes;
use parquet::basic::ColumnOrder;
use parquet::file::metadata::ParquetMetaDataReader;
use prodelta::{ErrorKind, TableOptions};
use serde_json::json;

use super::*;
use crate::support::{Kind, answer, assert_same_rows, doubles, ids, int64s};

fn decimals(values: &[i128], precision: u8, scale: i8) -> ArrayRef {
    Arc::new(
        Decimal128Array::from(values.to_vec()).with_precision_and_scale(precision, scale).unwrap(),
    )
}

fn instants(micros: &[i64]) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(micros.to_vec()).with_timezone("UTC"))
}

/// Values that no codec can shrink.
fn noise(count: usize) -> RecordBatch {
    let mut random = fastrand::Rng::with_seed(1);
    ids((0..count).map(|_| random.i64(..)))
}

#[tokio::test]
async fn every_table_of_another_engine_can_be_copied_and_appended_to() {
    for entry in std::fs::read_dir(crate::support::testdata("tables")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let source = Folder::copy_of(&name, Place::Memory).table();
        let (state, original) = (source.snapshot().await.unwrap(), scan(&source).await.unwrap());
        let copy = Folder::empty(Place::Memory).table();
        let write = copy.append(state.scan().stream().await.unwrap());
        write.partition_by(state.partition_columns()).property(MAPPING.0, "id").await.unwrap();
        // A new table leaves void columns out.
        let typed = rows(&original).into_iter().map(|row| row.replace(" nothing=null", ""));
        assert_eq!(rows_of(&copy).await, Vec::from_iter(typed), "{name}");

        if !state.features().contains(&"identityColumns".to_owned()) {
            source.append(original.clone()).await.unwrap();
            let twice = [original.clone(), original].concat();
            assert_same_rows(&scan(&source).await.unwrap(), &twice, &name);
        }
    }
}

#[tokio::test]
async fn partition_values_are_spelled_as_the_protocol_says() {
    let zoneless = Arc::new(TimestampMicrosecondArray::from(vec![1_704_067_200_000_000]));
    let columns: [(&str, ArrayRef, _); 8] = [
        ("text", strings(["a:b c+d/é%20"]), json!("a:b c+d/é%20")),
        ("empty", strings([""]), json!(null)),
        ("money", decimals(&[150], 10, 2), json!("1.50")),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"Hi"[..]])), json!("Hi")),
        ("at", instants(&[1_704_067_200_000_000]), json!("2024-01-01T00:00:00.000000Z")),
        ("local", zoneless, json!("2024-01-01 00:00:00")),
        ("big", doubles([f64::INFINITY]), json!("Infinity")),
        ("long", strings(["é".repeat(300).as_str()]), json!("é".repeat(300))),
    ];
    for (name, values, text) in columns {
        let (folder, written) =
            (Folder::empty(Place::Disk), batch([("id", longs([1])), (name, values)]));
        folder.table().append(written.clone()).partition_by([name]).await.unwrap();
        assert_eq!(logged(&folder, 0, "add")[0]["partitionValues"], json!({name: text}));
        let expected =
            if text.is_null() { vec!["id=1 empty=null".into()] } else { rows(&[written]) };
        assert_eq!(rows_of(&folder.table()).await, expected);
    }
    let bytes =
        batch([("id", longs([1])), ("b", Arc::new(BinaryArray::from(vec![&[0xff][..]])) as _)]);
    let write = Folder::empty(Place::Memory).table().append(bytes).partition_by(["b"]);
    refused(write.await, ErrorKind::Invalid, "not UTF-8");
}

#[tokio::test]
async fn under_column_mapping_the_log_uses_physical_names() {
    let (folder, table) = table_of(items(&[(1, "a", 2)]), &["P"], &[(MAPPING.0, "id")]).await;
    assert_eq!(table.snapshot().await.unwrap().partition_columns(), ["p"]);
    let add = &logged(&folder, 0, "add")[0];
    assert_eq!(add["partitionValues"], json!({"col-2": "a"}));
    assert_eq!(stats(add)["minValues"], json!({"col-1": 1, "col-3": 2}));
}

#[tokio::test]
async fn statistics_are_true_bounds_for_every_reader() {
    let long_text = "a".repeat(33);
    let inner = batch([("zip", longs([Some(5), None]))]);
    let written = batch([
        ("text", strings([long_text.as_str(), long_text.as_str()])),
        ("nan", doubles([1.0, f64::NAN])),
        ("infinite", doubles([1.0, f64::INFINITY])),
        ("float", Arc::new(Float32Array::from(vec![3.4, 3.4]))),
        ("at", instants(&[456_789, 456_789])),
        ("far", instants(&[0, i64::MAX])),
        ("none", longs([None, None])),
        ("home", Arc::new(StructArray::from(inner))),
    ]);
    let (folder, _) = table_of(written, &[], &[]).await;
    let found = stats(&logged(&folder, 0, "add")[0]);
    let float = f64::from(3.4_f32);
    let lowest = json!({"text": &long_text[..32], "infinite": 1.0, "float": float, "home": {"zip": 5},
        "at": "1970-01-01T00:00:00.456Z", "far": "1970-01-01T00:00:00.000Z"});
    let highest = json!({"text": format!("{}\u{7f}", &long_text[..32]), "float": float,
        "at": "1970-01-01T00:00:00.457Z", "home": {"zip": 5}});
    assert_eq!((&found["minValues"], &found["maxValues"]), (&lowest, &highest));
    assert_eq!(
        (&found["nullCount"]["none"], &found["nullCount"]["home"]),
        (&json!(2), &json!({"zip": 1}))
    );
}

#[tokio::test]
async fn a_decimal_bound_keeps_every_digit_even_after_a_delete() {
    let nines = 10_i128.pow(30) - 1;
    let written = batch([("d", decimals(&[-nines, 1, nines], 30, 2))]);
    let (folder, table) = table_of(written, &[], &[VECTORS]).await;
    table.delete("d = 0.01").await.unwrap();
    for version in [0, 1] {
        let text = logged(&folder, version, "add")[0]["stats"].to_string();
        assert!(text.contains(&format!(":-{}.99}}", "9".repeat(28))), "{text}");
    }
}

#[tokio::test]
async fn the_table_chooses_the_columns_with_statistics() {
    let cases = [
        (("delta.dataSkippingNumIndexedCols", "1"), json!({"id": 1})),
        (("delta.dataSkippingStatsColumns", "`n`, P"), json!({"p": "a", "n": 2})),
    ];
    for (property, lowest) in cases {
        let (folder, _) = table_of(items(&[(1, "a", 2)]), &[], &[property]).await;
        assert_eq!(stats(&logged(&folder, 0, "add")[0])["minValues"], lowest);
    }
}

#[tokio::test]
async fn float_columns_have_the_order_that_every_reader_knows() {
    let written = batch([("plain", doubles([1.0, 2.0])), ("nan", doubles([1.0, f64::NAN]))]);
    let (folder, table) = table_of(written, &[], &[]).await;
    let file = Bytes::from(folder.read(logged(&folder, 0, "add")[0]["path"].as_str().unwrap()));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let orders = footer.file_metadata().column_orders().unwrap();
    assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
    let has_max =
        |column| footer.row_group(0).column(column).statistics().unwrap().max_bytes_opt().is_some();
    assert_eq!([0, 1].map(has_max), [true, false]);
    assert_eq!(table.delete("nan > 5").await.unwrap().metrics["numDeletedRows"], 1);
}

#[tokio::test]
async fn files_roll_at_the_target_size() {
    let (folder, table) = table_of(noise(50_000), &[], &[("delta.targetFileSize", "64kb")]).await;
    let adds = logged(&folder, 0, "add");
    assert!(
        adds.len() >= 3 && adds.iter().all(|add| add["size"].as_u64() < Some(140 << 10)),
        "{adds:?}"
    );
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), int64s(&[noise(50_000)], "id"));
}

#[tokio::test]
async fn a_large_file_is_uploaded_in_parts() {
    let (folder, written) = (Folder::empty(Place::Memory), noise(1_200_000));
    let table = folder.table();
    table
        .append(written.clone())
        .property("delta.parquet.compression.codec", "none")
        .await
        .unwrap();
    assert!(folder.spy().take_requests().iter().any(|request| request.kind == Kind::Upload));
    let read =
        arrow::compute::concat_batches(&written.schema(), &scan(&table).await.unwrap()).unwrap();
    let sum = |rows: &RecordBatch| {
        arrow::compute::sum(rows["id"].as_any().downcast_ref::<Int64Array>().unwrap())
    };
    assert_eq!((read.num_rows(), sum(&read)), (written.num_rows(), sum(&written)));
}

#[tokio::test]
async fn many_partitions_under_a_small_memory_limit_get_a_file_each() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table_with(TableOptions::new().memory_limit(1 << 20));
    let part = |start| {
        batch([("id", longs(start..start + 2000)), ("p", longs((0..2000).map(|n| n % 300)))])
    };
    let written: Vec<_> = (0..10).map(|index| part(index * 2000)).collect();
    let outcome = table.append(written.clone()).partition_by(["p"]).await.unwrap();
    assert_eq!(outcome.metrics["numFiles"], 300);
    assert_eq!(rows_of(&table).await, rows(&written));
}

#[tokio::test]
async fn spark_rows_of_every_type_survive_every_codec() {
    let written = answer("all_types", "v0");
    for codec in ["none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"] {
        let table = Folder::empty(Place::Memory).table();
        table
            .append(written.clone())
            .property("delta.parquet.compression.codec", codec)
            .await
            .unwrap();
        assert_same_rows(&scan(&table).await.unwrap(), &written, codec);
    }
}
