//! Files that are large enough to be compared as they stream past.

use std::ops::Range;

use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use prodelta::TableOptions;
use serde_json::Value;

use super::common::*;
use crate::support::actions::{add, metadata, protocol, remove};
use crate::support::{Folder, Place, parquet_bytes};

const ROWS: i64 = 60_000;

/// Values that do not compress, so that the files count as large.
fn value(id: i64) -> i64 {
    id.wrapping_mul(0x2545_f491_4f6c_dd1d)
}

fn file(folder: &Folder, name: &str, rows: &[(i64, i64)]) -> Value {
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(25_000));
    let bytes = parquet_bytes(&pairs(rows.iter().copied()), groups.build());
    let action = add(name, bytes.len());
    folder.write(name, bytes);
    action
}

/// Rewrites two files into two others with the IDs in `order`, deleting, updating and inserting a
/// few, and checks the feed with and without a key.
async fn check_rewrite(order: Vec<i64>, memory_limit: usize) {
    let folder = Folder::empty(Place::Disk);
    let old: Vec<_> = (0..ROWS).map(|id| (id, value(id))).collect();
    let old =
        [file(&folder, "a.parquet", &old[..30_000]), file(&folder, "b.parquet", &old[30_000..])];
    let columns = metadata(&[("id", "long"), ("n", "long")]);
    folder.commit(0, &[protocol(), columns, old[0].clone(), old[1].clone()]);

    let (mut new, mut expected) = (Vec::new(), Vec::new());
    for id in order {
        match id % 997 {
            0 => expected.push(format!("{id} {} delete", value(id))),
            1 => {
                new.extend([(id, 7), (-id, 8)]);
                expected.push(format!("{id} {} update_preimage", value(id)));
                expected.extend([format!("{id} 7 update_postimage"), format!("{} 8 insert", -id)]);
            }
            _ => new.push((id, value(id))),
        }
    }
    let new =
        [file(&folder, "c.parquet", &new[..41_000]), file(&folder, "d.parquet", &new[41_000..])];
    folder.commit(1, &[old.map(|add| remove(&add)), new].concat());

    let table = folder.table_with(TableOptions::new().memory_limit(memory_limit));
    expected.sort();
    assert_eq!(feed(table.changes().since(0).net().key(["id"])).await, expected);
    let whole = expected.iter().map(|line| line.replace("update_preimage", "delete"));
    let whole: Vec<_> = whole.map(|line| line.replace("update_postimage", "insert")).collect();
    assert_eq!(feed(table.changes().since(0).net()).await, whole);
}

fn runs(length: i64) -> Vec<Range<i64>> {
    (0..ROWS).step_by(length as usize).map(|start| start..ROWS.min(start + length)).collect()
}

#[tokio::test]
async fn a_rewrite_may_interleave_its_files() {
    let mut runs = runs(3_000);
    runs.sort_by_key(|run| run.start % 30_000);
    check_rewrite(runs.into_iter().flatten().collect(), 1 << 30).await;
}

#[tokio::test]
async fn a_rewrite_may_reorder_long_runs() {
    let mut runs = runs(7_000);
    Rng::with_seed(1).shuffle(&mut runs);
    check_rewrite(runs.into_iter().flatten().collect(), 1 << 30).await;
}

#[tokio::test]
async fn a_rewrite_in_no_order_spills_to_disk() {
    let mut order: Vec<_> = (0..ROWS).collect();
    Rng::with_seed(1).shuffle(&mut order);
    check_rewrite(order, 2 << 20).await;
}

#[tokio::test]
async fn a_rewrite_in_no_order_is_sieved_where_memory_allows() {
    let mut order: Vec<_> = (0..ROWS).collect();
    Rng::with_seed(1).shuffle(&mut order);
    for memory_limit in [24 << 20, 1 << 30] {
        check_rewrite(order.clone(), memory_limit).await;
    }
}

#[tokio::test]
async fn deleted_rows_of_a_rewritten_file_stay_deleted() {
    let (_folder, table) = table_of(pairs((0..ROWS).map(|id| (id, value(id)))), &[VECTORS]).await;
    table.delete("id % 1000 = 5").await.unwrap();
    table.overwrite(pairs((0..ROWS).map(|id| (id, value(id))))).await.unwrap();
    let changes = table.changes().since(1).net().columns(["id"]);
    assert_eq!(feed(changes.clone()).await.len(), 60);
    assert_eq!(feed(changes.filter("id < 2000")).await, ["1005 insert", "5 insert"]);
}
