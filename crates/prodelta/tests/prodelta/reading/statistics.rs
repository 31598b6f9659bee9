//! Skipping files by the log's statistics never loses a row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, TimestampMicrosecondArray};
use serde_json::json;

use super::common::*;
use crate::support::actions::{Edit, metadata, protocol};
use crate::support::{Folder, Place, batch, doubles, longs, strings};

/// One file with `values` in column `x`, numbered from 0 in `id`, and the logged `stats`.
fn table(data_type: &str, values: ArrayRef, stats: &str) -> Folder {
    let folder = Folder::empty(Place::Memory);
    let rows = batch([("id", longs(0..values.len() as i64)), ("x", values)]);
    let file = folder.data_file("f", &rows).with("stats", json!(stats));
    folder.commit(0, &[protocol(), metadata(&[("id", "long"), ("x", data_type)]), file]);
    folder
}

/// Statistics with bounds given as JSON.
fn bounds(min: &str, max: &str) -> String {
    format!(r#"{{"minValues":{{"x":{min}}},"maxValues":{{"x":{max}}},"nullCount":{{"x":0}}}}"#)
}

async fn is_skipped(folder: &Folder, filter: &str) -> bool {
    files_where(folder, filter).await.is_empty()
}

#[tokio::test]
async fn a_timestamp_maximum_is_cut_to_milliseconds() {
    for (data_type, zone) in [("timestamp", Some("UTC")), ("timestamp_ntz", None)] {
        let values = TimestampMicrosecondArray::from(vec![456_789]).with_timezone_opt(zone);
        let logged = format!("\"1970-01-01T00:00:00.456{}\"", zone.map_or("", |_| "Z"));
        let folder = table(data_type, Arc::new(values), &bounds(&logged, &logged));
        assert_eq!(ids_where(&folder, "x > '1970-01-01 00:00:00.4565'").await, [0]);
        assert!(is_skipped(&folder, "x > '1970-01-01 00:00:00.458'").await);
    }
}

#[tokio::test]
async fn a_string_maximum_may_be_a_bare_prefix() {
    let prefix = json!("a".repeat(32)).to_string();
    let folder = table("string", strings([&*"a".repeat(33)]), &bounds(&prefix, &prefix));
    assert_eq!(ids_where(&folder, &format!("x = '{}'", "a".repeat(33))).await, [0]);
    assert!(is_skipped(&folder, "x >= 'b'").await);
}

#[tokio::test]
async fn nan_matches_as_the_greatest_value_whatever_the_maximum_says() {
    for max in ["1.0", "\"NaN\"", "\"Infinity\"", "null"] {
        let folder = table("double", doubles([1.0, f64::NAN]), &bounds("1.0", max));
        assert_eq!(ids_where(&folder, "x > 5").await, [1], "{max}");
        assert!(is_skipped(&folder, "x < 1").await, "{max}");
    }
}

#[tokio::test]
async fn a_long_decimal_is_found_whether_logged_exactly_or_as_a_float() {
    let values = Decimal128Array::from(vec![999_999_999_999_999_999]);
    let values: ArrayRef = Arc::new(values.with_precision_and_scale(18, 0).unwrap());
    for logged in ["999999999999999999", "1e18", "9.999999999999999e17"] {
        let folder = table("decimal(18,0)", values.clone(), &bounds(logged, logged));
        assert_eq!(ids_where(&folder, "x = 999999999999999999").await, [0], "{logged}");
    }
    let exact = bounds("999999999999999999", "999999999999999999");
    assert!(is_skipped(&table("decimal(18,0)", values, &exact), "x < 5").await);
}

#[tokio::test]
async fn missing_or_malformed_statistics_keep_the_file() {
    let other_column = r#"{"numRecords":2,"minValues":{"id":0},"nullCount":{"id":0}}"#;
    let cut = r#"{"numRecords":2,"maxValues":{"x":0"#;
    for stats in ["", "{}", "null", "[1]", other_column, cut, &bounds("{}", "\"text\"")[..40]] {
        let folder = table("long", longs([Some(1), None]), stats);
        assert_eq!(ids_where(&folder, "x = 1").await, [0], "{stats}");
        assert_eq!(ids_where(&folder, "x IS NULL").await, [1], "{stats}");
    }
}

#[tokio::test]
async fn null_counts_skip_files_with_no_nulls_or_only_nulls() {
    let stats = |nulls: u8| json!({"numRecords": 1, "nullCount": {"x": nulls}}).to_string();
    assert!(is_skipped(&table("long", longs([1]), &stats(0)), "x IS NULL").await);
    assert!(is_skipped(&table("long", longs([None]), &stats(1)), "x = 1").await);
}

#[tokio::test]
async fn a_widened_floats_statistics_are_read_as_floats() {
    let folder = Folder::copy_of("type_widening", Place::Memory);
    assert_eq!(ids_where(&folder, "f > 3.4D AND f < 3.400001D").await.first(), Some(&0));
}
