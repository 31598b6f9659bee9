//! Bad rows that are set aside.

use std::sync::{Arc, Mutex};

use prodelta::{Clause, Error, Rejected, Result};

use super::*;

type Seen = Arc<Mutex<Vec<(u64, String)>>>;

fn sink(seen: &Seen) -> impl Fn(Rejected) -> Result<()> + use<> {
    let seen = seen.clone();
    move |bad| {
        seen.lock().unwrap().push((bad.position, bad.error.message().to_owned()));
        Ok(())
    }
}

#[track_caller]
fn assert_seen(seen: &Seen, expected: &[(u64, &str)]) {
    let seen = std::mem::take(&mut *seen.lock().unwrap());
    let agree = seen.iter().zip(expected).all(|(a, b)| a.0 == b.0 && a.1.contains(b.1));
    assert!(agree && seen.len() == expected.len(), "{seen:?}");
}

async fn guarded() -> (Folder, Table) {
    let (folder, table) = created("id bigint NOT NULL, n int, l array<int>").await;
    table.alter().add_constraint("positive", "n > 0").await.unwrap();
    (folder, table)
}

#[tokio::test]
async fn each_bad_row_is_reported_once_with_its_place_and_the_others_land() {
    let ((folder, table), seen) = (guarded().await, Seen::default());
    let part = |ids: [Option<i64>; 3], n: [i64; 3]| batch([("id", longs(ids)), ("n", longs(n))]);
    let parts = vec![
        part([Some(1), None, Some(3)], [1, 2, -3]),
        part([4, 5, 6].map(Some), [4, 1 << 40, 6]),
    ];
    let rival = folder.table().alter().set_property("a", "b");
    let outcome = race(&folder, rival, table.append(parts).rejects(sink(&seen))).await.unwrap();
    assert_seen(&seen, &[(1, "NOT NULL"), (2, "positive"), (4, "does not fit")]);
    assert_eq!(outcome.metrics["numRejectedRows"], 3);

    let documents = json("{\"id\":7,\"n\":1,\"l\":[1]}\n{\"id\":8,\"n\":1,\"l\":[0.5]}\nnot json");
    table.append(documents).rejects(sink(&seen)).await.unwrap();
    assert_seen(&seen, &[(1, "0.5"), (2, "not a JSON object")]);
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [1, 4, 6, 7]);
}

#[tokio::test]
async fn a_row_is_never_both_rejected_and_written() {
    let ((folder, table), seen) = (guarded().await, Seen::default());
    let append = table.append(batch([("id", longs([1, 2])), ("n", longs([-1, 2]))]));
    let rival = folder.table().alter().drop_constraint("positive");
    let lost = race(&folder, rival, append.rejects(sink(&seen)).retries(1)).await;
    refused(lost, ErrorKind::Conflict, "now takes a rejected row");
}

#[tokio::test]
async fn a_bad_change_does_not_win_over_a_good_one() {
    let ((_folder, table), seen) = (guarded().await, Seen::default());
    let changes = batch([
        ("id", longs([1, 1, 2, 3])),
        ("n", longs([Some(5), Some(-1), None, Some(3)])),
        ("seq", longs([Some(1), Some(2), Some(1), None])),
    ]);
    let upsert = table.upsert(changes, ["id"]).sequence("seq").delete_where("n IS NULL");
    upsert.merge_schema().rejects(sink(&seen)).await.unwrap();
    assert_seen(&seen, &[(1, "positive"), (3, "no sequence value")]);
    assert_eq!(rows_of(&table).await, ["id=1 n=5 l=null seq=1"]);
}

#[tokio::test]
async fn rejects_never_cost_the_tables_rows_or_hide_a_wrong_column() {
    let ((_folder, table), seen) = (guarded().await, Seen::default());
    let bad = || batch([("id", longs([1])), ("n", longs([-1]))]);
    let invalid = |result, cause| drop(refused(result, ErrorKind::Invalid, cause));
    invalid(table.overwrite(bad()).rejects(sink(&seen)).await, "every row was rejected");
    let mirror = table.upsert(bad(), ["id"]).when_not_matched_by_source(Clause::delete());
    invalid(mirror.rejects(sink(&seen)).await, "missing from the source");
    let text = batch([("id", strings(["1"]))]);
    invalid(table.append(text).rejects(sink(&seen)).await, "has string where the table has bigint");
    invalid(table.append(bad()).rejects(|_| Err(Error::invalid("it is full"))).await, "it is full");
    assert_eq!(table.snapshot().await.unwrap().version(), 1);
}
