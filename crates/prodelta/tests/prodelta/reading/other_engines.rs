//! The tables in `testdata/`, against the answers of the engines that wrote them.

use std::fs;

use crate::support::{Folder, Place, answer, assert_same_rows, testdata};

fn names_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(testdata(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The versions of a table that have their rows in a Parquet file.
fn answered_versions(table: &str) -> Vec<u64> {
    let version = |name: &String| name.strip_prefix('v')?.strip_suffix(".parquet")?.parse().ok();
    names_in(&format!("answers/{table}")).iter().filter_map(version).collect()
}

async fn check_every_answer(place: Place) {
    let mut checked = 0;
    for name in names_in("tables") {
        let folder = Folder::copy_of(&name, place);
        for version in answered_versions(&name) {
            let expected = answer(&name, &format!("v{version}"));
            let mut scan = folder.table().at(version).await.unwrap().scan();
            if expected.iter().any(|batch| batch.column_by_name("_row_id").is_some()) {
                scan = scan.row_ids();
            }
            let found = scan.stream().await.unwrap().into_batches().await.unwrap();
            assert_same_rows(&found, &expected, &format!("{name} at version {version}"));
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} answers were found");
}

#[tokio::test]
async fn every_table_on_disk_has_its_writers_rows() {
    check_every_answer(Place::Disk).await;
}

#[tokio::test]
async fn every_table_in_a_store_has_its_writers_rows() {
    check_every_answer(Place::Memory).await;
}
