use futures::TryStreamExt;
use prodelta::{DataType, ErrorKind};

use super::{TRACKING, assert_sound, race, rows_of, tracked_rows};
use crate::support::{Folder, Place, batch, ids, longs, strings};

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
