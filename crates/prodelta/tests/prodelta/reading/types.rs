//! Data files whose types and columns are not the table's, and damaged ones.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Int32Array, TimestampMillisecondArray,
    TimestampNanosecondArray,
};
use parquet::file::properties::EnabledStatistics::Chunk;
use parquet::variant::VariantArray;
use parquet_variant_json::VariantToJson;
use prodelta::ErrorKind;
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{Edit, metadata, protocol};
use crate::support::{Folder, Place, batch, ids, int64s, longs, rows, scan, strings, testdata};

/// A table whose column `x` has a file for each of `stored`.
fn table(data_type: &str, stored: impl IntoIterator<Item = ArrayRef>) -> Folder {
    let folder = Folder::empty(Place::Memory);
    let mut actions = vec![protocol(), metadata(&[("id", "long"), ("x", data_type)])];
    for (id, values) in (0..).zip(stored) {
        actions
            .push(folder.data_file(&id.to_string(), &batch([("id", longs([id])), ("x", values)])));
    }
    folder.commit(0, &actions);
    folder
}

async fn all_rows(folder: &Folder) -> Vec<String> {
    rows(&scan(&folder.table()).await.unwrap())
}

#[tokio::test]
async fn decimals_stored_as_int32_int64_and_bytes_come_in_the_tables_type() {
    let decimal = |precision| -> ArrayRef {
        Arc::new(Decimal128Array::from(vec![-15]).with_precision_and_scale(precision, 1).unwrap())
    };
    let folder = table("decimal(30,2)", [decimal(5), decimal(15), decimal(25)]);
    assert_eq!(all_rows(&folder).await, ["id=0 x=-1.50", "id=1 x=-1.50", "id=2 x=-1.50"]);
    assert_eq!(ids_where(&folder, "x = -1.5").await, [0, 1, 2]);
}

#[tokio::test]
async fn narrower_missing_and_differently_cased_columns_share_a_scan() {
    let folder = table("long", [Arc::new(Int32Array::from(vec![7])), longs([1 << 40])]);
    let shouting = batch([("X", longs([9])), ("ID", longs([3]))]);
    folder.commit(1, &[folder.data_file("lacking", &ids([2])), folder.data_file("s", &shouting)]);
    let expected = ["id=0 x=7", "id=1 x=1099511627776", "id=2 x=null", "id=3 x=9"];
    assert_eq!(all_rows(&folder).await, expected);
}

#[tokio::test]
async fn timestamps_of_any_unit_become_microseconds() {
    let millis = TimestampMillisecondArray::from(vec![1]).with_timezone("UTC");
    let nanos = TimestampNanosecondArray::from(vec![-1]).with_timezone("UTC");
    let folder = table("timestamp", [Arc::new(millis) as ArrayRef, Arc::new(nanos)]);
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "x"), [-1, 1000]);
}

#[tokio::test]
async fn the_year_9999_survives_int96() {
    let folder = Folder::copy_of("all_types", Place::Memory);
    let found = read(latest(&folder).await.scan().columns(["ts"]).filter("id = 1")).await;
    assert_eq!(rows(&found.unwrap()), ["ts=9999-12-31T23:59:59.999999Z"]);
}

#[tokio::test]
async fn shredded_variants_are_put_together_again() {
    let expected = std::fs::read(testdata("answers/variant_shredded/v0.json")).unwrap();
    let expected: Vec<Value> = serde_json::from_slice(&expected).unwrap();
    let folder = Folder::copy_of("variant_shredded", Place::Memory);
    let mut found = Vec::new();
    for batch in scan(&folder.table()).await.unwrap() {
        let variants = VariantArray::try_new(batch["v"].as_struct()).unwrap();
        found.extend(variants.iter().map(|variant| variant.map(|v| v.to_json_string().unwrap())));
    }
    let texts: Vec<_> = expected.iter().map(|row| row["v"].as_str().map(String::from)).collect();
    assert_eq!(found, texts);
}

#[tokio::test]
async fn a_column_that_only_the_file_has_is_left_out() {
    let folder = counting_table(Place::Memory, 0);
    let extra = batch([("_change_type", strings(["insert"])), ("id", longs([1]))]);
    folder.commit(1, &[folder.data_file("f", &extra)]);
    assert_eq!(all_rows(&folder).await, ["id=0", "id=1"]);
}

#[tokio::test]
async fn a_value_that_the_tables_type_cannot_hold_is_an_error() {
    let error = failure(&table("long", [strings(["7"])])).await;
    assert_error(&error, ErrorKind::Corrupt, &["`x`", "has string", "file 0"]);
    let error = failure(&table("integer", [longs([1 << 40])])).await;
    assert_error(&error, ErrorKind::Corrupt, &["`x`", "file 0"]);
}

#[tokio::test]
async fn a_wrong_size_in_the_log_does_no_harm() {
    let folder = counting_table(Place::Memory, 0);
    for size in [0, 1, 100, 1 << 30] {
        folder.commit(1, &[numbered_file(&folder, 1).with("size", json!(size))]);
        assert_eq!(all_ids(&folder).await, [0, 1], "{size}");
    }
}

#[tokio::test]
async fn a_cut_or_missing_data_file_is_named() {
    for place in Place::ALL {
        let folder = counting_table(place, 1);
        let whole = folder.read("1.parquet");
        for length in [0, 4, whole.len() / 2, whole.len() - 1] {
            folder.write("1.parquet", &whole[..length]);
            assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["1.parquet", "backup"]);
        }
        folder.delete("1.parquet");
        assert_error(&failure(&folder).await, ErrorKind::NotFound, &["1.parquet", "Vacuum"]);
    }
}

/// Parquet has no checksums by default, so a changed value can go unnoticed. A lost row cannot.
#[tokio::test]
async fn a_damaged_page_never_gives_a_panic_invalid_text_or_another_row_count() {
    let folder = Folder::empty(Place::Memory);
    let texts: Vec<_> = (0..24).map(|n| "é".repeat(n % 9)).collect();
    let columns = batch([
        ("id", longs((0..24).map(|n| n % 5))),
        ("n", longs((0..24).map(|n| (n % 7 > 0).then_some(n % 5)))),
        ("text", strings(texts.iter().map(String::as_str))),
    ]);
    // The text outgrows its dictionary, and goes on in plain pages.
    let layout = split(24, 12).into_builder().set_dictionary_page_size_limit(60);
    let file = file_with(&folder, "f", &columns, layout.set_statistics_enabled(Chunk).build());
    let schema = metadata(&[("id", "long"), ("n", "long"), ("text", "string")]);
    folder.commit(0, &[protocol(), schema, file]);
    let (whole, snapshot) = (folder.read("f"), latest(&folder).await);
    let footer = u32::from_le_bytes(*whole[whole.len() - 8..].first_chunk().unwrap()) as usize;
    for (at, change) in (0..whole.len() - footer - 8).flat_map(|at| [(at, 0x01), (at, 0xf0)]) {
        let mut damaged = whole.clone();
        damaged[at] ^= change;
        folder.write("f", damaged);
        match read(snapshot.scan()).await {
            Ok(batches) => {
                assert_eq!(batches[0].num_rows(), 24, "byte {at}");
                batches[0]["text"].to_data().validate_full().unwrap();
            }
            Err(error) => assert_ne!(error.kind(), ErrorKind::Internal, "byte {at}: {error}"),
        }
    }
}

#[tokio::test]
async fn a_changed_byte_in_a_page_with_a_checksum_is_noticed() {
    let folder = Folder::copy_of("copy_on_write", Place::Memory);
    for file in folder.files().iter().filter(|file| file.contains("part-")) {
        // Just after the header of the first page.
        let mut bytes = folder.read(file);
        bytes[32] ^= 1;
        folder.write(file, bytes);
    }
    let error = scan(&folder.table()).await.unwrap_err();
    assert_error(&error, ErrorKind::Corrupt, &["does not match its checksum", "part-"]);
}
