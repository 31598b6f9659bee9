//! The bloom filters of other writers, whose files may spell a value differently from the table.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, TimestampMillisecondArray, TimestampNanosecondArray,
    UInt8Array,
};
use parquet::file::metadata::{KeyValue, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde_json::{Value, json};

use super::*;
use crate::support::actions::{add, field, metadata_of, protocol};
use crate::support::{doubles, parquet_bytes};

const FILE: &str = "foreign.parquet";

/// A table of `id`, which counts the rows, and `v`, whose file the `parquet` crate wrote.
fn foreign(column: Value, values: ArrayRef, properties: WriterPropertiesBuilder) -> Folder {
    let rows = batch([("id", longs(0..values.len() as i64)), ("v", values)]);
    let bytes = parquet_bytes(&rows, properties.set_bloom_filter_enabled(true).build());
    let columns = metadata_of(vec![field("id", json!("long"), json!({})), column]);
    let folder = Folder::empty(Place::Disk);
    folder.commit(0, &[protocol(), columns, add(FILE, bytes.len())]);
    folder.write(FILE, bytes);
    folder
}

fn of_type(data_type: &str, values: ArrayRef) -> Folder {
    foreign(field("v", json!(data_type), json!({})), values, WriterProperties::builder())
}

#[tokio::test]
async fn they_skip_row_groups() {
    let decimals = |precision| {
        let values = Decimal128Array::from(vec![-125, 350]);
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
    };
    let millis = Arc::new(TimestampMillisecondArray::from(vec![1000, 3000]).with_timezone("UTC"));
    let cases: [(_, ArrayRef, _, _); 6] = [
        ("long", longs([1, 3]), "1", "2"),
        ("string", strings(["a", "c"]), "'a'", "'b'"),
        ("double", doubles([-0.0, 3.0]), "0", "2"),
        ("decimal(5,2)", decimals(5), "-1.25", "1.25"),
        ("decimal(25,2)", decimals(25), "-1.25", "1.25"),
        ("timestamp", millis, "'1970-01-01 00:00:01'", "'1970-01-01 00:00:02'"),
    ];
    for (data_type, values, present, absent) in cases {
        let folder = of_type(data_type, values);
        let table = folder.table();
        assert_eq!(ids_where(&table, &format!("v = {present}")).await.unwrap(), [0], "{data_type}");
        destroy_pages(&folder, FILE, &[]);
        for filter in [format!("v = {absent}"), format!("v = {absent} OR id = 9")] {
            assert!(ids_where(&table, &filter).await.is_ok_and(|ids| ids.is_empty()), "{filter}");
        }
    }
}

#[tokio::test]
async fn a_footer_without_the_filters_length_will_do() {
    let folder = of_type("long", longs([1, 3]));
    let (mut bytes, old) = (folder.read(FILE), footer(&folder, FILE));
    let chunks = old.row_group(0).columns().iter().cloned();
    let chunks = chunks.map(|it| it.into_builder().set_bloom_filter_length(None).build().unwrap());
    let group = old.row_group(0).clone().into_builder().set_column_metadata(chunks.collect());
    let new = ParquetMetaData::new(old.file_metadata().clone(), vec![group.build().unwrap()]);
    ParquetMetaDataWriter::new(&mut bytes, &new).finish().unwrap();
    folder.write(FILE, bytes);
    assert_eq!(ids_where(&folder.table(), "v = 3").await.unwrap(), [1]);
    destroy_pages(&folder, FILE, &[]);
    assert!(ids_where(&folder.table(), "v = 2").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_value_that_is_stored_in_another_form_is_still_found() {
    let padded = field("v", json!("string"), json!({"__CHAR_VARCHAR_TYPE_STRING": "char(4)"}));
    let spark_2 = KeyValue::new("org.apache.spark.version".to_owned(), "2.4.8".to_owned());
    let hybrid = WriterProperties::builder().set_key_value_metadata(Some(vec![spark_2]));
    // This is 6 January 1000 in our calendar, and 1 January in the Julian one.
    let julian = Arc::new(Date32Array::from(vec![-354_280, 0]));
    let nanos =
        Arc::new(TimestampNanosecondArray::from(vec![1_000_000_007, 0]).with_timezone("UTC"));
    let cases = [
        (foreign(padded, strings(["ab ", "z"]), WriterProperties::builder()), "v = 'ab'"),
        (foreign(field("v", json!("date"), json!({})), julian, hybrid), "v = DATE '1000-01-01'"),
        (of_type("timestamp", nanos), "v = '1970-01-01 00:00:01'"),
        (of_type("short", Arc::new(UInt8Array::from(vec![200, 1]))), "v = 200"),
        (of_type("double", doubles([-f64::NAN, 1.0])), "v = CAST('NaN' AS double)"),
        (of_type("double", doubles([-0.0, 1.0])), "v IN (0, 5)"),
    ];
    for (folder, filter) in cases {
        assert_eq!(ids_where(&folder.table(), filter).await.unwrap(), [0], "{filter}");
    }
}

#[tokio::test]
async fn a_wiped_bitset_or_an_unknown_header_is_ignored() {
    let folder = of_type("long", longs([1, 2, 4]));
    let (whole, chunk) = (folder.read(FILE), footer(&folder, FILE).row_group(0).column(1).clone());
    let start = chunk.bloom_filter_offset().unwrap() as usize;
    let end = start + chunk.bloom_filter_length().unwrap() as usize;
    for wiped in [start..end, end - 32..end, start..start + 4] {
        let mut damaged = whole.clone();
        damaged[wiped].fill(0);
        folder.write(FILE, damaged);
        assert_eq!(ids_where(&folder.table(), "v = 2").await.unwrap(), [1]);
        destroy_pages(&folder, FILE, &[]);
        assert!(ids_where(&folder.table(), "v = 3").await.is_err());
    }
}
