//! A change costs what it touches.

use std::iter::repeat_with;

use prodelta::Algorithm;

use super::common::*;
use crate::support::{Kind, When, batch, longs};

#[tokio::test]
async fn a_plan_opens_no_data_file_and_lists_rows_and_row_ids() {
    let (folder, table) = three_rows(&[VECTORS, TRACKING]).await;
    table.append(pairs((4..9).map(|id| (id, 0)))).await.unwrap();
    table.delete("id IN (5, 6, 8)").await.unwrap();
    table.append(pairs([(9, 0), (10, 0)])).await.unwrap();
    data_reads(&folder);
    for algorithm in ALGORITHMS {
        table.changes().algorithm(algorithm).plan().await.unwrap().report().await.unwrap();
    }
    let plan = table.changes().since(1).net().plan().await.unwrap();
    let report = plan.report().await.unwrap();
    assert_eq!(data_reads(&folder), []);
    let files =
        report.files.iter().map(|f| format!("{:?} {:?} {:?}", f.went, f.came, f.base_row_id));
    let expected = ["Some([1..3, 4..5]) Some([]) Some(3)", "Some([]) Some([0..2]) Some(8)"];
    assert_eq!(files.collect::<Vec<_>>(), expected);
    assert_eq!((report.files_kept, plan.algorithm()), (1, Algorithm::Files));
    assert_eq!(plan.size(), report.files.iter().map(|file| file.size).sum::<u64>());
}

#[tokio::test]
async fn a_range_with_only_compaction_opens_no_data_file() {
    for properties in [&[][..], &[TRACKING], &[FEED]] {
        let (folder, table) = three_rows(properties).await;
        table.append(pairs([(4, 40)])).await.unwrap();
        assert!(table.optimize().await.unwrap().committed);
        data_reads(&folder);
        assert!(feed(table.changes().since(1)).await.is_empty());
        assert!(feed(table.changes().since(1).net()).await.is_empty());
        assert_eq!(data_reads(&folder), [], "{properties:?}");
        assert!(agreed(table.changes().since(1).net()).await.is_empty());
    }
}

#[tokio::test]
async fn a_compaction_that_does_not_vouch_for_row_ids_is_read() {
    let (folder, table) = three_rows(&[TRACKING]).await;
    table.append(pairs([(4, 40)])).await.unwrap();
    let removes = (0..=1).flat_map(|v| folder.actions(v)).filter(|line| line["add"].is_object());
    let mut actions: Vec<_> = removes.map(|add| crate::support::actions::remove(&add)).collect();
    let mut add = folder.data_file("all.parquet", &pairs([(1, 10), (2, 20), (3, 30), (4, 40)]));
    add["add"]["baseRowId"] = 4.into();
    add["add"]["defaultRowCommitVersion"] = 2.into();
    actions.push(add);
    for action in &mut actions {
        action
            .as_object_mut()
            .unwrap()
            .values_mut()
            .for_each(|file| file["dataChange"] = false.into());
    }
    folder.commit(2, &actions);
    assert_eq!(agreed(table.changes().since(1).net()).await.len(), 8);
    assert_eq!(agreed(table.changes().since(1)).await.len(), 8);
    assert!(agreed(table.changes().since(1).net().key(["id"])).await.is_empty());
}

#[tokio::test]
async fn a_filter_on_the_key_skips_the_files_of_other_rows() {
    let (folder, table) = three_rows(&[]).await;
    table.append(pairs([(7, 70)])).await.unwrap();
    data_reads(&folder);
    for changes in [table.changes(), table.changes().net()] {
        assert_eq!(feed(changes.key(["id"]).filter("id = 7")).await.len(), 1);
        assert_eq!(data_reads(&folder).len(), 1);
    }
}

#[tokio::test]
async fn rows_that_only_moved_are_settled_without_their_values() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut wide = |ids: std::ops::Range<i64>| {
        let mut noise = || longs(repeat_with(|| random.i64(..)).take(ids.clone().count()));
        let values = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| (name, noise()));
        batch([("id", longs(ids))].into_iter().chain(values))
    };
    let (folder, table) = table_of(wide(0..12_000), &[TRACKING]).await;
    table.append(wide(12_000..24_000)).await.unwrap();
    table.optimize().await.unwrap();
    let plan = table.changes().since(1).net().algorithm(Algorithm::Files).plan().await.unwrap();
    data_reads(&folder);
    assert!(sorted(plan.stream()).await.is_empty());
    let read: u64 = data_reads(&folder).iter().map(|(_, bytes)| bytes).sum();
    assert!(read < plan.size() / 3, "{read} of {}", plan.size());
}

#[tokio::test]
async fn a_feed_lists_its_files_and_fetches_vectors_that_share_a_file_together() {
    let (folder, table) = table_of(pairs([(0, 0), (1, 0)]), &[VECTORS]).await;
    for file in 1..40 {
        table.append(pairs((0..9).map(|row| (file * 10 + row, 0)))).await.unwrap();
    }
    table.delete("id % 10 = 3").await.unwrap();
    folder.spy().take_requests();
    assert_eq!(feed(table.changes().since(39)).await.len(), 39);
    let requests = folder.spy().take_requests();
    let count = |kind, ending| {
        requests.iter().filter(|it| it.kind == kind && it.path.ends_with(ending)).count()
    };
    assert_eq!([count(Kind::Head, ".parquet"), count(Kind::Get, ".bin")], [0, 1]);

    folder.spy().fail_next(When::Before, Kind::List, "part-");
    assert_eq!(feed(table.changes().since(39)).await.len(), 39);
    let added = folder.actions(20).into_iter().find(|it| it["add"].is_object()).unwrap();
    folder.delete(added["add"]["path"].as_str().unwrap());
    assert!(refusal(table.changes().since(39)).await.to_string().contains("vacuum"));
}
