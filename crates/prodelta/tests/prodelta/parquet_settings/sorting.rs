//! Files are sorted by the table's sort columns, with any amount of memory.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::StructArray;
use arrow::buffer::NullBuffer;
use prodelta::TableOptions;

use super::*;
use crate::support::{doubles, rows};

#[tokio::test]
async fn partitions_are_sorted_stably_whether_or_not_they_fit_in_memory() {
    const COUNT: i64 = 12_000;
    // The texts differ only at their ends. One is frequent, and the others come about twice.
    let text = |id: i64| format!("{:x>80}", if id % 3 == 0 { 77 } else { id * 7919 % 4001 });
    let part = |first: i64| {
        let (ids, texts) = (first..first + 500, Vec::from_iter((first..first + 500).map(text)));
        batch([
            ("id", longs(ids.clone())),
            ("p", longs(ids.clone().map(|id| id % 5))),
            ("text", strings(texts.iter().map(String::as_str))),
            ("n", longs(ids.map(|id| id % 4))),
        ])
    };
    for memory_limit in [1 << 30, 2 << 20, 300 << 10] {
        let folder = Folder::empty(Place::Memory);
        let table = folder.table_with(TableOptions::new().memory_limit(memory_limit));
        let write = table.append(Vec::from_iter((0..COUNT).step_by(500).map(part)));
        write.partition_by(["p"]).property(SORT, "p, text DESC, n").await.unwrap();
        table.optimize().full().await.unwrap();
        for version in [0, 1] {
            let files = added(&folder, version);
            assert_eq!(files.len(), 5);
            for p in 0..5 {
                let file = files.iter().find(|it| it.starts_with(&format!("p={p}/"))).unwrap();
                let mut expected = Vec::from_iter((p..COUNT).step_by(5));
                expected.sort_by_cached_key(|id| (Reverse(text(*id)), id % 4));
                assert!(stored_longs(&folder, file, "id") == expected, "{memory_limit}: {file}");
            }
        }
        assert_eq!(table.runtime().reserved_bytes(), 0);
    }
}

#[tokio::test]
async fn nulls_nans_and_zeros_sort_as_in_spark() {
    let values = [Some(-f64::NAN), Some(0.0), None, Some(-0.0), Some(-1.0), Some(f64::INFINITY)];
    let (fields, columns, _) = StructArray::from(batch([("x", doubles(values))])).into_parts();
    let present = NullBuffer::from_iter((0..6).map(|id| id != 4));
    let inner = Arc::new(StructArray::new(fields, columns, Some(present)));
    let written = batch([("id", longs(0..6)), ("s", inner), ("x", doubles(values))]);
    let cases = [
        ("x", [2, 4, 1, 3, 5, 0], (2, false)),
        ("x desc", [0, 5, 1, 3, 4, 2], (2, true)),
        ("s.x ASC, id DESC", [4, 2, 3, 1, 5, 0], (1, false)),
    ];
    for (order, expected, (leaf, descending)) in cases {
        let (folder, _) = table_of(written.clone(), &[], &[(SORT, order)]).await;
        let file = &added(&folder, 0)[0];
        assert_eq!(stored_longs(&folder, file, "id"), expected, "{order}");
        let first = footer(&folder, file).row_group(0).sorting_columns().unwrap()[0].clone();
        assert_eq!(
            (first.column_idx, first.descending, first.nulls_first),
            (leaf, descending, !descending)
        );
    }
}

#[tokio::test]
async fn rows_keep_their_ids_when_a_rewrite_sorts_them() {
    let first = items(&Vec::from_iter(scattered(50).map(|id| (id, "a", -id))));
    let (folder, table) = table_of(first, &[], &[TRACKING]).await;
    let identified = async || {
        let scan = table.snapshot().await.unwrap().scan().row_ids();
        rows(&scan.stream().await.unwrap().into_batches().await.unwrap())
    };
    let before = identified().await;
    table.alter().set_property(SORT, "id").await.unwrap();
    table.optimize().full().await.unwrap();
    assert_eq!(stored_longs(&folder, &added(&folder, 2)[0], "id"), Vec::from_iter(0..50));
    assert_eq!(identified().await, before);
}

#[tokio::test]
async fn a_z_order_and_clustering_go_before_the_sort_columns() {
    let first = items(&Vec::from_iter(scattered(50).map(|id| (id, "a", -id))));
    let (folder, table) = table_of(first, &[], &[(SORT, "id")]).await;
    table.optimize().zorder(["n"]).await.unwrap();
    table.alter().cluster_by(["n"]).await.unwrap();
    table.optimize().full().await.unwrap();
    for version in [1, 3] {
        let file = &added(&folder, version)[0];
        assert!(stored_longs(&folder, file, "n").is_sorted());
        assert_eq!(footer(&folder, file).row_group(0).sorting_columns(), None);
    }
}
