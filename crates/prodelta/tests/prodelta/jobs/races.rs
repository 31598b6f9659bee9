//! Writers that race, and all land.

use arrow::array::RecordBatchIterator;
use futures::future::try_join_all;
use prodelta::TableOptions;

use super::*;
use crate::support::{Kind, When, ids};

#[tokio::test]
async fn upserts_of_other_keys_within_one_range_do_not_conflict() {
    let (folder, table) = table_of(items(&START), &[], &[]).await;
    // Too many to be listed, so only the keys themselves tell the two apart.
    let keys = |first: i64| items(&Vec::from_iter((0..200).map(|it| (first + 2 * it, "c", 0))));
    let loser = table.upsert(keys(11), ["id"]).retries(0);
    race(&folder, folder.table().upsert(keys(10), ["id"]), loser).await.unwrap();
    assert_eq!(rows_of(&table).await.len(), 403);
}

#[tokio::test]
async fn vectors_that_mask_different_rows_of_a_file_are_combined() {
    let (folder, table) = table_of(items(&START), &[], &[VECTORS, FEED, TRACKING]).await;
    let update = table.update().set("n", "21").filter("id = 2").retries(0);
    race(&folder, folder.table().delete("id = 1"), update).await.unwrap();
    assert_items(&table, &[(2, "a", 21), (3, "b", 30)]).await;
    let masked = |kind| {
        logged(&folder, 2, kind).iter().find_map(|it| it["deletionVector"]["cardinality"].as_u64())
    };
    assert_eq!((masked("remove"), masked("add")), (Some(1), Some(2)));
    assert_eq!(table.verify().deep().await.unwrap().problems.len(), 0);

    let (folder, table) = table_of(ids([1, 2]), &[], &[VECTORS]).await;
    race(&folder, folder.table().delete("id = 1"), table.delete("id = 2").retries(0))
        .await
        .unwrap();
    assert_eq!(table.snapshot().await.unwrap().summary().await.unwrap().num_files, 0);
}

#[tokio::test]
async fn a_read_follows_its_rows_through_a_compaction() {
    let (_folder, table) = table_of(items(&START), &[], &[]).await;
    table.append(items(&[(4, "b", 40)])).await.unwrap();
    let read = table.snapshot().await.unwrap();
    let append = || table.append(items(&[(9, "c", 0)])).based_on(&read).depends_on("id = 4");
    table.optimize().await.unwrap();
    append().await.unwrap();
    table.delete("id = 4").await.unwrap();
    refused(append().await, ErrorKind::Conflict, "concurrent DELETE");
}

#[tokio::test]
async fn an_operation_runs_again_after_a_conflict_also_from_a_stream() {
    let (folder, table) = table_of(items(&START), &[], &[]).await;
    let add = |table: &Table| table.update().set("n", "n + 1").filter("id = 1");
    race(&folder, add(&folder.table()), add(&table)).await.unwrap();

    // With so little memory, the source is recorded on disk.
    let small = folder.table_with(TableOptions::new().memory_limit(1 << 10));
    let source = items(&[(2, "a", 22), (4, "b", 40)]);
    let source =
        Input::from_reader(RecordBatchIterator::new([Ok(source.clone())], source.schema()));
    race(&folder, add(&table), small.upsert(source, ["id"])).await.unwrap();
    assert_items(&table, &[(1, "a", 13), (2, "a", 22), (3, "b", 30), (4, "b", 40)]).await;
}

#[tokio::test]
async fn a_restore_is_not_run_again_over_rows_that_its_caller_never_saw() {
    let (folder, table) = table_of(ids([1]), &[], &[]).await;
    table.append(ids([2])).await.unwrap();
    let lost = race(&folder, folder.table().append(ids([3])), table.restore(0)).await;
    refused(lost, ErrorKind::Conflict, "concurrent WRITE");
}

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_increments_of_one_row_all_count() {
    let (folder, table) = table_of(items(&START), &[], &[]).await;
    for tables in [vec![table.clone(); 16], Vec::from_iter((0..16).map(|_| folder.table()))] {
        let updates = tables.iter().map(|it| it.update().set("n", "n + 1").filter("id = 1"));
        try_join_all(updates.map(|it| tokio::spawn(it.into_future()))).await.unwrap();
    }
    assert_items(&table, &[(1, "a", 42), START[1], START[2]]).await;
}

#[tokio::test]
async fn appends_at_once_cost_no_more_requests_than_in_turn() {
    let mut requests = Vec::new();
    for at_once in [1, 100] {
        let (folder, table) = table_of(ids([0]), &[], &[]).await;
        folder.spy().take_requests();
        for group in Vec::from_iter(1..=100).chunks(at_once) {
            let appends = group.iter().map(|id| table.append(ids([*id])).into_future());
            try_join_all(appends).await.unwrap();
        }
        requests.push(folder.spy().take_requests().len());
        assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), Vec::from_iter(0..=100));
    }
    assert!(requests[1] <= requests[0] + requests[0] / 10, "{requests:?}");
}

#[tokio::test]
async fn a_writer_that_stalls_in_its_turn_does_not_stop_the_others() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let clone = table.clone();
    folder.spy().on_next(When::Before, Kind::Put, ".json", async move {
        assert_eq!(clone.append(ids([1])).await.unwrap().version, 1);
        Ok(())
    });
    assert_eq!(table.append(ids([2])).await.unwrap().version, 2);
}

#[tokio::test]
async fn a_partition_is_compacted_when_it_has_fifty_small_files() {
    let auto = [("delta.autoOptimize.autoCompact", "true")];
    let (folder, table) = table_of(items(&START), &["p"], &auto).await;
    table.append(items(&[(4, "b", 0)])).await.unwrap();
    for id in 0..49 {
        assert_eq!(table.append(items(&[(id + 10, "a", 0)])).await.unwrap().version, 2 + id as u64);
    }
    let state = table.snapshot().await.unwrap();
    let summary = state.summary().await.unwrap();
    assert_eq!((state.version(), summary.num_files, summary.num_rows), (51, 3, Some(53)));
    assert_eq!(logged(&folder, 51, "commitInfo")[0]["operationParameters"]["auto"], "true");
}
