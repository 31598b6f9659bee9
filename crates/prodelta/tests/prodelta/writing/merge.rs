//! `MERGE`, and upserts by key or by row ID.

use prodelta::{Clause, ErrorKind, TableOptions};

use super::*;
use crate::support::{Kind, doubles, ids, int64s};

const START: [(i64, &str, i64); 4] = [(1, "a", 0), (2, "a", 0), (3, "b", 0), (4, "b", 5)];

#[tokio::test]
async fn each_row_takes_the_first_clause_that_holds() {
    for properties in [&[FEED][..], &[FEED, VECTORS, TRACKING, MAPPING]] {
        let (folder, table) = table_of(items(&START), &["p"], properties).await;
        let source = items(&[(1, "x", -1), (2, "x", 2), (7, "x", 7), (8, "x", -8), (9, "x", 0)]);
        let outcome = table
            .merge(source, "t.id = s.id")
            .when_matched(Clause::delete().when("s.n < 0"))
            .when_matched(Clause::update().set("t.n", "t.n + 10 div s.n"))
            .when_not_matched(Clause::insert_all().when("n > 0"))
            .when_not_matched(
                Clause::insert().set("id", "-s.id").set("p", "'neg'").set("n", "0").when("s.n < 0"),
            )
            .when_not_matched_by_source(Clause::delete().when("n = 0"))
            .when_not_matched_by_source(Clause::update().set("p", "'c'"))
            .await
            .unwrap();
        assert_items(&table, &[(2, "a", 5), (4, "c", 5), (7, "x", 7), (-8, "neg", 0)]).await;
        let count = |name: &str| outcome.metrics[&format!("numTargetRows{name}")];
        assert_eq!(["Inserted", "Updated", "Deleted", "MatchedDeleted"].map(count), [2, 2, 2, 1]);
        assert!(!logged(&folder, 1, "cdc").is_empty());
        let feed = table.changes().since(0).stream().await.unwrap().into_batches().await.unwrap();
        assert_eq!(int64s(&feed, "id"), [-8, 1, 2, 2, 3, 4, 4, 7]);
    }
}

#[tokio::test]
async fn two_source_rows_for_one_row_are_an_error_unless_it_cannot_matter() {
    let source = || vec![items(&[(1, "a", 1)]), items(&[(1, "a", 2), (9, "a", 0)])];
    // Under the small limit each batch of the source is joined on its own.
    for limit in [1 << 30, 1] {
        let (folder, _) = table_of(items(&START), &[], &[FEED]).await;
        let table = folder.table_with(TableOptions::new().memory_limit(limit));
        let merge = || table.merge_on_key(source(), ["id"]);
        refused(
            merge().when_matched(Clause::update_all().when("s.n = 1")).await,
            ErrorKind::Invalid,
            "id = 1",
        );
        merge().when_not_matched(Clause::insert_all()).await.unwrap();
        merge().when_matched(Clause::delete()).await.unwrap();
        assert_items(&table, &START[1..]).await;
        let feed = table.changes().since(1).stream().await.unwrap().into_batches().await.unwrap();
        assert_eq!(int64s(&feed, "id"), [1, 9]);
    }
}

#[tokio::test]
async fn the_condition_does_not_prune_rows_without_a_source() {
    let (_, table) = table_of(items(&START), &["p"], &[]).await;
    let merge = table.merge(ids([1, 3]), "t.id = s.id AND t.p = 'a'");
    merge.when_not_matched_by_source(Clause::delete()).await.unwrap();
    assert_items(&table, &START[..1]).await;
}

#[tokio::test]
async fn a_condition_needs_no_equality() {
    let (_, table) = table_of(items(&START), &[], &[]).await;
    let ranges = batch([("low", longs([1, 4, 8])), ("high", longs([2, 5, 9]))]);
    let merge = table.merge(ranges, "t.id BETWEEN s.low AND s.high");
    let merge = merge.when_matched(Clause::update().set("n", "high"));
    merge
        .when_not_matched(Clause::insert().set("id", "low").set("p", "'z'").set("n", "0"))
        .await
        .unwrap();
    assert_items(&table, &[(1, "a", 2), (2, "a", 2), (3, "b", 0), (4, "b", 5), (8, "z", 0)]).await;
}

#[tokio::test]
async fn null_matches_null_in_a_key_but_not_under_equals() {
    let row =
        |n| batch([("k", doubles([None, Some(f64::NAN), Some(n * 0.0)])), ("n", doubles([n; 3]))]);
    let (_, table) = table_of(row(1.0), &[], &[]).await;
    assert_eq!(table.upsert(row(-2.0), ["k"]).await.unwrap().metrics["numTargetRowsUpdated"], 3);
    let merge = table.merge(row(3.0), "t.k = s.k").when_matched(Clause::update_all());
    assert_eq!(merge.await.unwrap().metrics["numTargetRowsUpdated"], 2);
}

#[tokio::test]
async fn an_upsert_sets_the_columns_that_the_source_has_and_drops_none() {
    let (_, table) = table_of(items(&START[..1]), &[], &[]).await;
    table.upsert(batch([("ID", longs([1, 2])), ("n", doubles([7.0, 8.0]))]), ["id"]).await.unwrap();
    assert_eq!(rows_of(&table).await, [r#"id=1 p="a" n=7"#, "id=2 p=null n=8"]);
    let lossy = batch([("id", longs([1])), ("n", doubles([0.5]))]);
    refused(table.upsert(lossy, ["id"]).await, ErrorKind::Invalid, "0.5");

    let wider = |id| batch([("id", longs([id])), ("colour", strings(["red"]))]);
    refused(table.upsert(wider(1), ["id"]).await, ErrorKind::Invalid, "`colour`");
    let update_only = table.merge_on_key(wider(9), ["id"]).when_matched(Clause::update_all());
    assert!(!update_only.merge_schema().await.unwrap().committed);
    table.upsert(wider(2), ["id"]).merge_schema().await.unwrap();
    assert_eq!(
        rows_of(&table).await,
        [r#"id=1 p="a" n=7 colour=null"#, r#"id=2 p=null n=8 colour="red""#]
    );
}

#[tokio::test]
async fn a_scan_with_row_ids_is_written_back_by_them() {
    let (_, table) = table_of(items(&[(1, "a", 0), (1, "a", 0)]), &[], &[TRACKING]).await;
    let edits = batch([
        ("n", longs([7, 8])),
        ("_row_id", longs([Some(1), None])),
        ("_row_commit_version", longs([Some(0), None])),
    ]);
    table.upsert(edits, ["_row_id"]).merge_schema().await.unwrap();
    let read =
        table.snapshot().await.unwrap().scan().row_ids().filter("n > 0").stream().await.unwrap();
    let read = read.into_batches().await.unwrap();
    assert_eq!(rows(&read)[0], r#"id=1 p="a" n=7 _row_id=1 _row_commit_version=1"#);
    assert!(int64s(&read, "_row_id")[1] > 1);
}

#[tokio::test]
async fn only_files_that_may_hold_the_keys_are_opened() {
    let (folder, table) = table_of(ids(0..10), &[], &[]).await;
    for start in (10..90).step_by(10) {
        table.append(ids(start..start + 10)).await.unwrap();
    }
    folder.spy().take_requests();
    let outcome = table.upsert(ids([3, 85]), ["id"]).await.unwrap();
    assert_eq!(outcome.metrics["numTargetFilesRemoved"], 2);
    let requests = folder.spy().take_requests().into_iter();
    let opened = requests.filter(|r| r.kind == Kind::Get && r.path.ends_with(".parquet"));
    assert_eq!(
        opened.map(|request| request.path).collect::<std::collections::HashSet<_>>().len(),
        2
    );
}

#[tokio::test]
async fn an_upsert_of_many_keys_opens_no_file_between_them() {
    let (folder, table) = table_of(ids(0..100), &[], &[]).await;
    for start in [100, 200] {
        table.append(ids(start..start + 100)).await.unwrap();
    }
    folder.spy().take_requests();
    let outcome = table.upsert(ids((0..100).chain(200..300)), ["id"]).await.unwrap();
    assert_eq!(outcome.metrics["numTargetRowsUpdated"], 200);
    let between = logged(&folder, 1, "add")[0]["path"].as_str().unwrap().to_owned();
    assert!(!folder.spy().take_requests().iter().any(|request| request.path.ends_with(&between)));
}

#[tokio::test]
async fn clauses_that_make_no_sense_are_refused() {
    let (_, table) = table_of(items(&START), &[], &[]).await;
    let merge = || table.merge_on_key(ids([1]), ["id"]);
    let cases = [
        (merge(), "no clause"),
        (merge().when_matched(Clause::insert_all()), "updated or deleted"),
        (merge().when_not_matched(Clause::delete()), "only be inserted"),
        (merge().when_not_matched(Clause::insert().set("n", "t.n")), "`t`"),
        (merge().when_not_matched_by_source(Clause::update_all()), "no source row"),
        (merge().when_matched(Clause::delete()).when_matched(Clause::update_all()), "last clause"),
        (table.upsert(ids([1]), ["n"]), "the input lacks a part of the key"),
        (table.upsert(ids([1]), [""; 0]), "no columns"),
    ];
    for (merge, cause) in cases {
        refused(merge.await, ErrorKind::Invalid, cause);
    }
}

#[tokio::test]
async fn a_merge_by_key_inserts_no_key_twice() {
    let (folder, table) = table_of(items(&[(0, "a", 0)]), &[], &[]).await;
    let twice = || items(&[(7, "a", 1), (7, "b", 2)]);
    refused(table.upsert(twice(), ["id"]).await, ErrorKind::Invalid, "new key id = 7");

    // Under this limit the two rows are in different parts of the source.
    let small = folder.table_with(prodelta::TableOptions::new().memory_limit(64 << 10));
    let parts =
        (0..8).map(|part| items(&Vec::from_iter((1..=500).map(|n| (part * 500 + n, "a", 0)))));
    let source = Vec::from_iter(parts.chain([items(&[(7, "b", 0)])]));
    refused(small.upsert(source, ["id"]).await, ErrorKind::Invalid, "new key id = 7");
    assert_eq!(folder.files().iter().filter(|file| file.ends_with(".parquet")).count(), 1);

    let only_one = Clause::insert_all().when("s.n = 2");
    table.merge_on_key(twice(), ["id"]).when_not_matched(only_one).await.unwrap();
    // As in Spark, a condition names no key.
    table.merge(twice(), "t.id = s.n").when_not_matched(Clause::insert_all()).await.unwrap();
    assert_items(&table, &[(0, "a", 0), (7, "a", 1), (7, "b", 2), (7, "b", 2)]).await;
}
