//! Paths and partition values, as logs spell them.

use prodelta::ErrorKind;
use serde_json::{Value, json};

use super::common::*;
use crate::support::actions::{Edit, metadata, protocol, remove};
use crate::support::{Folder, Place, ids, rows, scan};

fn partitioned(data_type: &str, value: Value) -> Folder {
    let folder = Folder::empty(Place::Memory);
    let columns = metadata(&[("id", "long"), ("p", data_type)]);
    let file = numbered_file(&folder, 0).with("partitionValues", json!({"p": value}));
    folder.commit(0, &[protocol(), columns.with("partitionColumns", json!(["p"])), file]);
    folder
}

#[tokio::test]
async fn a_path_is_decoded_once() {
    for place in Place::ALL {
        let folder = counting_table(place, 0);
        let file = folder.data_file("p=a%3Ab c+d/f", &ids([1]));
        let file = file.with("path", json!("p=a%253Ab%20c+d/f"));
        folder.commit(1, std::slice::from_ref(&file));
        assert_eq!(all_ids(&folder).await, [0, 1]);
        folder.commit(2, &[remove(&file)]);
        assert_eq!(all_ids(&folder).await, [0]);
    }
}

#[tokio::test]
async fn an_absolute_path_is_followed_and_its_spellings_are_one_file() {
    let (folder, elsewhere) = (counting_table(Place::Disk, 0), Folder::empty(Place::Disk));
    let (file, path) = (numbered_file(&elsewhere, 1), elsewhere.path_of("1.parquet"));
    let spelled = |scheme| file.clone().with("path", json!(format!("{scheme}{}", path.display())));
    for scheme in ["", "file:", "file://"] {
        folder.commit(1, &[spelled(scheme)]);
        assert_eq!(all_ids(&folder).await, [0, 1]);
    }
    folder.commit(2, &[remove(&spelled(""))]);
    assert_eq!(all_ids(&folder).await, [0]);
}

#[tokio::test]
async fn a_path_outside_the_tables_store_must_be_allowed() {
    let (folder, elsewhere) = (counting_table(Place::Memory, 0), Folder::empty(Place::Disk));
    let url = format!("{}1.parquet", elsewhere.url());
    folder.commit(1, &[numbered_file(&elsewhere, 1).with("path", json!(url))]);
    assert_error(&failure(&folder).await, ErrorKind::Invalid, &[&url, "`allow_path`"]);
    let table = folder.table_with(prodelta::TableOptions::new().allow_path(elsewhere.url()));
    assert_eq!(rows(&scan(&table).await.unwrap()), ["id=0", "id=1"]);
}

#[tokio::test]
async fn every_spelling_of_a_partition_value_is_read_and_filtered() {
    let midnight = "2024-01-01T00:00:00Z";
    let cases = [
        ("string", json!(""), "null", "p IS NULL"),
        ("string", json!(null), "null", "p IS NULL"),
        ("string", json!("null"), "\"null\"", "p = 'null'"),
        ("integer", json!(""), "null", "p IS NULL"),
        ("integer", json!("__HIVE_DEFAULT_PARTITION__"), "null", "p IS NULL"),
        ("integer", json!(-7), "-7", "p < 0"),
        ("boolean", json!("true"), "true", "p"),
        ("double", json!("1.0E10"), "10000000000.0", "p = 1e10"),
        ("double", json!("NaN"), "NaN", "p > 1e300"),
        ("decimal(10,2)", json!("1.5"), "1.50", "p = 1.5"),
        ("binary", json!("Hi"), "4869", "p = X'4869'"),
        ("date", json!("0001-01-01"), "0001-01-01", "p < DATE '1000-01-01'"),
        ("timestamp", json!("2024-01-01 00:00:00"), midnight, "p = '2024-01-01'"),
        ("timestamp", json!("2024-01-01T00:00:00.000000Z"), midnight, "p = '2024-01-01'"),
        ("timestamp_ntz", json!("2024-01-01 00:00:00"), "2024-01-01T00:00:00", "p = '2024-01-01'"),
    ];
    for (data_type, logged, value, filter) in cases {
        let folder = partitioned(data_type, logged);
        assert_eq!(rows(&scan(&folder.table()).await.unwrap()), [format!("id=0 p={value}")]);
        assert_eq!(ids_where(&folder, filter).await, [0], "{filter}");
        assert_eq!(files_where(&folder, &format!("NOT ({filter})")).await, [""; 0], "{filter}");
    }
}

#[tokio::test]
async fn a_partition_value_of_the_wrong_type_is_an_error_and_not_null() {
    let folder = partitioned("integer", json!("seven"));
    assert_error(&failure(&folder).await, ErrorKind::Corrupt, &["`p`", "seven", "0.parquet"]);
}
