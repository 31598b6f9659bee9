use futures::TryStreamExt;
use prodelta::{ErrorKind, FileEntry, Table, TableOptions};

use super::{
    TRACKING, VECTORS, assert_refused, assert_sound, logged, numbers, race, rows_of, table_of,
    test_tables, tracked_rows,
};
use crate::support::{Folder, Place, batch, int64s, longs, scan, strings};

async fn files(table: &Table, filter: &str) -> Vec<FileEntry> {
    let snapshot = table.snapshot().await.unwrap();
    snapshot.files_matching(filter).unwrap().try_collect().await.unwrap()
}

/// The points of a square, in an order that favours neither axis.
fn square(side: i64) -> arrow::array::RecordBatch {
    let points = || (0..side * side).map(move |point| point * 7919 % (side * side));
    let names: Vec<_> = points().map(|point| format!("row {:04}", point / side)).collect();
    batch([
        ("x", longs(points().map(|point| point % side))),
        ("y", strings(names.iter().map(String::as_str))),
    ])
}

#[tokio::test]
async fn rewriting_any_table_changes_no_row() {
    for name in test_tables() {
        let folder = Folder::copy_of(&name, Place::Memory);
        let (table, before) = (folder.table(), tracked_rows(&folder.table()).await);
        assert!(table.optimize().full().await.expect(&name).committed, "{name}");
        assert_eq!(tracked_rows(&table).await, before, "{name}");
        assert!(!table.optimize().purge().await.unwrap().committed, "{name}");
        assert_sound(&table, &name).await;
    }
}

#[tokio::test]
async fn small_files_are_packed_partition_by_partition() {
    let table = Folder::empty(Place::Disk).table();
    for parts in [["a", "b"], ["a", "b"], ["a", "c"]] {
        let rows = batch([("id", longs([1, 2])), ("p", strings(parts))]);
        table.append(rows).partition_by(["p"]).await.unwrap();
    }
    let before = rows_of(&table).await;
    let counts = |outcome: prodelta::Outcome| {
        (outcome.metrics["numRemovedFiles"], outcome.metrics["numAddedFiles"])
    };
    assert!(!table.optimize().target_size(100).await.unwrap().committed);
    assert_eq!(counts(table.optimize().filter("p = 'a'").await.unwrap()), (3, 1));
    assert_eq!(counts(table.optimize().await.unwrap()), (2, 1));
    assert_eq!(rows_of(&table).await, before);
}

#[tokio::test]
async fn a_few_deleted_rows_wait_for_a_purge() {
    let (_folder, table) = table_of(numbers(0..100), &[VECTORS]).await;
    table.delete("id < 5").await.unwrap();
    assert!(!table.optimize().await.unwrap().committed);
    assert_eq!(table.optimize().purge().await.unwrap().metrics["numDeletionVectorsRemoved"], 1);
    table.delete("id < 10").await.unwrap();
    assert!(table.optimize().await.unwrap().committed);
    let [file] = &files(&table, "true").await[..] else { panic!("not one file") };
    assert_eq!((file.num_rows, file.num_deleted_rows), (Some(90), 0));
}

#[tokio::test]
async fn rows_keep_their_ids_and_commit_versions_and_the_commit_says_so() {
    let (folder, table) = table_of(numbers(0..3), &[VECTORS, TRACKING]).await;
    table.update().set("n", "9").filter("id = 1").await.unwrap();
    table.optimize().await.unwrap();
    let expected = [(0, 0, 0), (1, 9, 1), (2, 2, 0)].map(|(id, n, version)| {
        format!("id={id} n={n} _row_id={id} _row_commit_version={version}")
    });
    assert_eq!(tracked_rows(&table).await, expected);
    assert_eq!(logged(&folder, 2, "commitInfo")[0]["tags"]["delta.rowTracking.preserved"], "true");
    let actions = [logged(&folder, 2, "add"), logged(&folder, 2, "remove")].concat();
    assert_eq!(actions.iter().map(|file| &file["dataChange"]).collect::<Vec<_>>(), [false; 3]);
}

#[tokio::test]
async fn optimize_commits_after_an_append_but_not_after_a_delete_in_its_files() {
    let (folder, table) = table_of(numbers(0..3), &[VECTORS]).await;
    table.append(numbers(3..6)).await.unwrap();
    race(&folder, folder.table().append(numbers(6..9)));
    assert_eq!(table.optimize().await.unwrap().version, 3);

    race(&folder, folder.table().delete("id = 7"));
    let parquet_files = || folder.files().iter().filter(|file| file.ends_with(".parquet")).count();
    let before = parquet_files();
    assert_eq!(table.optimize().retries(0).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(parquet_files(), before);

    race(&folder, folder.table().delete("id = 1"));
    assert!(table.optimize().filter("id > 5").await.unwrap().committed);
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [0, 2, 3, 4, 5, 6, 8]);
}

#[tokio::test]
async fn after_a_z_order_a_filter_on_either_column_skips_most_files() {
    for memory_limit in [1 << 30, 200_000] {
        let (folder, table) = table_of(square(64), &[TRACKING]).await;
        let before = tracked_rows(&table).await;
        let limited = folder.table_with(TableOptions::new().memory_limit(memory_limit));
        let zorder = || limited.optimize().zorder(["x", "y"]).target_size(1000);
        zorder().await.unwrap();
        let all = files(&table, "true").await.len();
        for filter in ["x = 5", "y = 'row 0050'"] {
            let needed = files(&table, filter).await.len();
            assert!(all > 30 && needed * 3 < all, "{filter} needs {needed} of {all} files");
        }
        assert_eq!(tracked_rows(&table).await, before);
        assert!(!zorder().await.unwrap().committed);
    }
}

#[tokio::test]
async fn a_clustered_table_is_sorted_by_its_columns_and_large_cubes_are_left_alone() {
    let (folder, table) = table_of(square(64), &[]).await;
    table.alter().cluster_by(["x"]).await.unwrap();
    table.optimize().target_size(500).await.unwrap();
    assert_eq!(logged(&folder, 2, "add")[0]["clusteringProvider"], "prodelta");
    assert!(files(&table, "x = 5").await.len() * 20 < files(&table, "true").await.len());

    table.append(square(2)).await.unwrap();
    assert_eq!(table.optimize().target_size(500).await.unwrap().metrics["numRemovedFiles"], 1);
    table.alter().cluster_by(["y"]).await.unwrap();
    table.optimize().await.unwrap();
    assert_eq!(files(&table, "true").await.len(), 1);
    assert_refused(&table, table.optimize().zorder(["x"]), "clustering columns").await;
}

#[tokio::test]
async fn a_z_order_needs_columns_with_statistics() {
    let table = Folder::empty(Place::Memory).table();
    table.append(numbers(0..2)).partition_by(["n"]).await.unwrap();
    assert_refused(&table, table.optimize().zorder(["n"]), "no filter skip").await;
    assert_refused(&table, table.optimize().zorder(["idd"]), "no column `idd`").await;
}
