//! Several operations in one commit.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use prodelta::Clause;

use super::*;
use crate::support::{options_of, seeds};

/// The feed of `version` as its `cdc` files have it, with the columns of `items`.
async fn feed_of(table: &Table, version: u64) -> Vec<String> {
    let feed = table.changes().since(version - 1).until(version).stream().await.unwrap();
    let feed = feed.into_batches().await.unwrap();
    let shown = |it: &RecordBatch| it.project(&Vec::from_iter(0..it.num_columns() - 2)).unwrap();
    rows(&Vec::from_iter(feed.iter().map(shown)))
}

#[tokio::test]
async fn operations_see_each_other_and_give_one_net_feed() {
    for properties in [&[FEED][..], &[FEED, VECTORS, TRACKING, MAPPING, TIMESTAMPS]] {
        let (folder, table) = table_of(items(&START), &["p"], properties).await;
        let mut transaction = table.snapshot().await.unwrap().begin();
        transaction.run(table.append(items(&[(4, "b", 40), (5, "b", 50)]))).await.unwrap();
        transaction.run(table.update().set("n", "n + 1").filter("id <> 3")).await.unwrap();
        transaction.run(table.update().set("p", "'c'").filter("n = 11")).await.unwrap();
        let deleted = transaction.run(table.delete("n IN (21, 51)")).await.unwrap();
        assert_eq!((deleted.metrics["numDeletedRows"], deleted.committed), (2, false));
        assert_items(&table, &START).await;

        assert_eq!(transaction.await.unwrap().version, 1);
        assert_items(&table, &[(1, "c", 11), (3, "b", 30), (4, "b", 41)]).await;
        assert_eq!(
            feed_of(&table, 1).await,
            [
                r#"id=1 p="a" n=10 _change_type="update_preimage""#,
                r#"id=1 p="c" n=11 _change_type="update_postimage""#,
                r#"id=2 p="a" n=20 _change_type="delete""#,
                r#"id=4 p="b" n=41 _change_type="insert""#,
            ]
        );
        assert_eq!(logged(&folder, 1, "commitInfo")[0]["operation"], "TRANSACTION");
        assert_eq!(table.verify().deep().await.unwrap().problems.len(), 0);
    }
}

#[tokio::test]
async fn the_feed_of_any_transaction_pairs_each_rows_first_and_last_state() {
    for seed in seeds(24) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let properties = [FEED, VECTORS, TRACKING];
        let before: BTreeMap<i64, i64> = (0..8).map(|id| (id, id)).collect();
        let as_items = |rows: &BTreeMap<i64, i64>| {
            items(&Vec::from_iter(rows.iter().map(|(id, n)| (*id, "a", *n))))
        };
        let (folder, _) = table_of(as_items(&before), &[], &properties[..rng.usize(1..=3)]).await;
        let table = folder.table_with(options_of(seed));
        let (mut after, mut transaction) = (before.clone(), table.transaction());
        for step in 1..rng.i64(3..7) {
            let (remainder, new) =
                (rng.i64(0..3), BTreeMap::from([(10 * step, 0), (10 * step + 1, 1)]));
            let filter = format!("id % 3 = {remainder}");
            match rng.u8(..4) {
                0 => {
                    after.retain(|id, _| id % 3 != remainder);
                    transaction.run(table.delete(filter)).await
                }
                1 => {
                    after.extend(&new);
                    transaction.run(table.append(as_items(&new))).await
                }
                _ => {
                    after
                        .iter_mut()
                        .filter(|(id, _)| *id % 3 == remainder)
                        .for_each(|(_, n)| *n += 100);
                    transaction.run(table.update().set("n", "n + 100").filter(filter)).await
                }
            }
            .unwrap();
        }
        transaction.txn("test", 1).await.unwrap();

        let row = |id, n, change| format!(r#"id={id} p="a" n={n} _change_type="{change}""#);
        let mut expected = Vec::new();
        for id in 0..100 {
            expected.extend(match (before.get(&id), after.get(&id)) {
                (old, new) if old == new => vec![],
                (Some(old), Some(new)) => {
                    vec![row(id, old, "update_preimage"), row(id, new, "update_postimage")]
                }
                (old, new) => Vec::from_iter(
                    old.map(|n| row(id, n, "delete")).or(new.map(|n| row(id, n, "insert"))),
                ),
            });
        }
        expected.sort();
        assert_eq!(feed_of(&table, 1).await, expected, "seed {seed}");
        assert_eq!(rows_of(&table).await, rows(&[as_items(&after)]), "seed {seed}");
    }
}

#[tokio::test]
async fn what_a_transaction_read_must_not_change_before_it_commits() {
    for (rival, lands) in [("id = 1", false), ("id = 2", true), ("id = 3", false)] {
        let (folder, table) = table_of(items(&START), &[], &[VECTORS]).await;
        let mut transaction = table.snapshot().await.unwrap().begin();
        table.update().set("n", "0").filter(rival).await.unwrap();
        let files = folder.files();
        let read = transaction.scan("id = 1").await.unwrap().stream().await.unwrap();
        let n = int64s(&read.into_batches().await.unwrap(), "n")[0];
        transaction.run(table.upsert(items(&[(3, "b", n)]), ["id"])).await.unwrap();
        match lands {
            true => assert_eq!(transaction.await.unwrap().version, 2),
            false => {
                refused(transaction.await, ErrorKind::Conflict, "concurrent UPDATE");
                assert_eq!(folder.files(), files);
            }
        }
    }
}

#[tokio::test]
async fn new_rows_get_their_ids_with_the_commit() {
    let (_folder, table) = table_of(items(&START), &[], &[TRACKING]).await;
    let mut transaction = table.transaction();
    transaction.run(table.append(items(&[(4, "c", 0), (5, "c", 0)]))).await.unwrap();
    transaction.run(table.update().set("n", "1").filter("id IN (1, 4)")).await.unwrap();
    table.append(items(&[(6, "d", 0), (7, "d", 0)])).await.unwrap();
    transaction.await.unwrap();
    let all = table.snapshot().await.unwrap().scan().row_ids().stream().await.unwrap();
    let mut ids = int64s(&all.into_batches().await.unwrap(), "_row_id");
    ids.dedup();
    assert_eq!((ids.len(), &ids[..5]), (7, &[0, 1, 2, 3, 4][..]));
}

#[tokio::test]
async fn a_later_operation_can_add_a_column_and_staged_files_come_along() {
    let (_folder, table) = table_of(items(&START[..1]), &[], &[FEED]).await;
    let mut transaction =
        table.transaction().add_files(table.stage(items(&START[2..])).await.unwrap());
    transaction.run(table.update().set("n", "11")).await.unwrap();
    let notes = batch([("id", longs([1])), ("note", strings(["x"]))]);
    let merge = table.merge(notes, "t.id = s.id").when_matched(Clause::update_all());
    transaction.run(merge.merge_schema()).await.unwrap();
    transaction.await.unwrap();
    assert_eq!(
        feed_of(&table, 1).await,
        [
            r#"id=1 p="a" n=10 note=null _change_type="update_preimage""#,
            r#"id=1 p="a" n=11 note="x" _change_type="update_postimage""#,
            r#"id=3 p="b" n=30 note=null _change_type="insert""#,
        ]
    );
}

#[tokio::test]
async fn a_failed_operation_leaves_the_transaction_as_it_was() {
    let (_folder, table) = table_of(items(&START), &[], &[]).await;
    let (_other_folder, other) = created("id bigint").await;
    let mut transaction = table.transaction();
    transaction.run(table.delete("id = 1")).await.unwrap();
    refused(transaction.run(table.update().set("n", "n / 0")).await, ErrorKind::Invalid, "zero");
    refused(
        transaction.run(table.delete("true").txn("a", 1)).await,
        ErrorKind::Invalid,
        "no commit",
    );
    other.create_branch("side").await.unwrap();
    let foreign = other.branch("side").unwrap().delete("true");
    refused(transaction.run(foreign).await, ErrorKind::Invalid, "one of the table");
    transaction.await.unwrap();
    assert_items(&table, &START[1..]).await;
}

#[tokio::test]
async fn a_replay_and_a_rollback_leave_no_file() {
    let (folder, table) = table_of(items(&START), &[], &[]).await;
    table.transaction().txn("job", 1).await.unwrap();
    let files = folder.files();
    for is_replay in [true, false] {
        let mut transaction = table.transaction();
        transaction.run(table.update().set("n", "0")).await.unwrap();
        match is_replay {
            true => assert!(!transaction.txn("job", 1).await.unwrap().committed),
            false => transaction.rollback().await,
        }
        assert_eq!(folder.files(), files);
    }
}
