//! Change capture: events that come late, twice and out of order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::RecordBatch;
use prodelta::{Merge, TableOptions};

use super::*;
use crate::support::{options_of, seeds};

const DAY_MS: i64 = 86_400_000;

/// A key, a sequence value, and the new value or else a deletion.
type Event = (i64, i64, Option<i64>);

fn events(events: &[Event]) -> RecordBatch {
    batch([
        ("id", longs(events.iter().map(|it| it.0))),
        ("v", longs(events.iter().map(|it| it.2))),
        ("seq", longs(events.iter().map(|it| it.1))),
        ("op", strings(events.iter().map(|it| if it.2.is_some() { "U" } else { "D" }))),
    ])
}

fn apply(table: &Table, changes: &[Event]) -> Merge {
    table.upsert(events(changes), ["id"]).sequence("seq").delete_where("op = 'D'").except(["op"])
}

/// The latest rows and the history of `all`, applied in order. A deletion wins a tie.
fn in_order(all: &[Event]) -> [Vec<String>; 2] {
    let mut moments = BTreeMap::new();
    for &(id, seq, value) in all {
        let known = moments.entry((id, seq)).or_insert(value);
        *known = known.and(value);
    }
    let (mut latest, mut history) = (Vec::new(), Vec::new());
    for (&(id, seq), value) in &moments {
        let Some(value) = value else { continue };
        let until = moments.range((id, seq + 1)..(id + 1, 0)).next().map(|((_, seq), _)| seq);
        latest.extend(until.is_none().then(|| format!("id={id} v={value} seq={seq}")));
        let until = until.map_or("null".to_owned(), i64::to_string);
        history.push(format!("id={id} v={value} since={seq} until={until}"));
    }
    latest.sort();
    history.sort();
    [latest, history]
}

#[tokio::test]
async fn any_order_and_any_repeats_give_the_result_of_the_right_order() {
    for seed in seeds(18) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let draw = |_| {
            let (id, seq) = (rng.i64(0..5), rng.i64(0..8));
            (id, seq, (rng.u8(..3) > 0).then_some(10 * id + seq))
        };
        let all: Vec<Event> = (0..36).map(draw).collect();
        let folders = [(); 2].map(|()| Folder::empty(Place::Memory));
        let [latest, history] = folders.each_ref().map(|it| it.table_with(options_of(seed)));
        let size = [3, 6, 12][seed as usize / 3 % 3];
        for (number, part) in all.chunks(size).enumerate() {
            let vectors = (seed % 2 == 0).to_string();
            apply(&latest, part).property(VECTORS.0, &vectors).await.unwrap();
            let kept = apply(&history, part).except(["seq"]).validity("since", "until");
            kept.property(VECTORS.0, vectors).await.unwrap();
            let found = [rows_of(&latest).await, rows_of(&history).await];
            assert_eq!(found, in_order(&all[..(number + 1) * size]), "seed {seed}, part {number}");
        }
        assert!(!apply(&latest, &all).await.unwrap().committed, "seed {seed}");
        let again = apply(&history, &all).except(["seq"]).validity("since", "until");
        assert!(!again.await.unwrap().committed, "seed {seed}");
    }
}

#[tokio::test]
async fn a_racing_deletion_of_an_absent_key_stops_its_late_insert() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    apply(&table, &[(1, 1, Some(1))]).await.unwrap();
    let delete = apply(&folder.table(), &[(2, 5, None)]);
    race(&folder, delete, apply(&table, &[(2, 4, Some(4)), (3, 1, Some(1))])).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [1, 3]);
}

#[tokio::test]
async fn marks_expire_and_vacuum_then_deletes_their_files() {
    let (folder, now) = (Folder::empty(Place::Memory), Arc::new(AtomicI64::new(2_000_000_000_000)));
    let clock = now.clone();
    let table = folder.table_with(TableOptions::new().clock(move || clock.load(Ordering::Relaxed)));
    let has_marks = || folder.files().iter().any(|file| file.starts_with("_deleted_keys/"));
    apply(&table, &[(1, 5, None), (2, 1, Some(1))]).await.unwrap();
    for (days, revives, keeps_files) in [(29, false, true), (2, true, true), (7, true, false)] {
        now.fetch_add(days * DAY_MS, Ordering::Relaxed);
        table.vacuum().await.unwrap();
        apply(&table, &[(1, 4, Some(4))]).await.unwrap();
        assert_eq!(
            (rows_of(&table).await.len() == 2, has_marks()),
            (revives, keeps_files),
            "{days}"
        );
    }
}

#[tokio::test]
async fn marks_survive_a_checkpoint_a_rename_and_a_merge_of_branches() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    apply(&table, &[(1, 5, None), (9, 1, Some(1))]).property(MAPPING.0, MAPPING.1).await.unwrap();
    table.create_branch("side").await.unwrap();
    apply(&table.branch("side").unwrap(), &[(1, 4, Some(4)), (2, 5, None), (8, 1, Some(1))])
        .await
        .unwrap();
    apply(&table, &[(3, 5, None)]).await.unwrap();
    table.merge_branch("side".parse::<prodelta::Ref>().unwrap()).await.unwrap();
    table.alter().rename_column("seq", "lsn").await.unwrap();
    table.checkpoint().await.unwrap();
    let late = batch([("id", longs(1..=4)), ("lsn", longs([4; 4]))]);
    folder.table().upsert(late, [""; 0]).sequence("lsn").await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [4, 8, 9]);
}

#[tokio::test]
async fn lost_marks_are_an_error_and_not_a_revived_row() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    apply(&table, &[(1, 5, None), (2, 1, Some(1))]).await.unwrap();
    folder.delete_matching("_deleted_keys");
    refused(apply(&table, &[(1, 4, Some(4))]).await, ErrorKind::NotFound, "deleted keys");
    table.alter().set_property("prodelta.deletedKeyRetention", "0 seconds").await.unwrap();
    assert!(apply(&table, &[(1, 4, Some(4))]).await.unwrap().committed);
}

#[tokio::test]
async fn what_cannot_be_ordered_is_refused() {
    let (_folder, table) = created("id bigint, v bigint, seq bigint").await;
    let invalid = |result, cause| drop(refused(result, ErrorKind::Invalid, cause));
    invalid(apply(&table, &[(1, 1, Some(1)), (1, 1, Some(2))]).await, "two different changes");
    let unordered = table.upsert(events(&[(1, 1, Some(1)), (1, 2, None)]), ["id"]);
    invalid(unordered.delete_where("op = 'D'").except(["op"]).await, "two different changes");
    let unnumbered = batch([("id", longs([1])), ("seq", longs([None]))]);
    invalid(table.upsert(unnumbered, ["id"]).sequence("seq").await, "no sequence value");
    invalid(apply(&table, &[(1, 1, None)]).except(["seq"]).await, "must be stored");
    invalid(apply(&table, &[(1, 1, None)]).validity("seq", "b").await, "which the history sets");
    invalid(table.upsert(events(&[]), [""; 0]).await, "the key has no columns");
    assert_eq!(table.snapshot().await.unwrap().version(), 0);
}

fn apply_json(table: &Table, lines: &str) -> Merge {
    table.upsert(json(lines), ["id"]).sequence("seq").delete_where("op = 'D'").except(["op"])
}

#[tokio::test]
async fn a_history_stays_one_when_its_validity_is_left_out() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let first = apply(&table, &[(1, 1, Some(1)), (1, 3, Some(3))]).except(["seq"]);
    first.validity("from", "until").property(MAPPING.0, MAPPING.1).await.unwrap();
    table.alter().rename_column("from", "since").await.unwrap();
    apply(&table, &[(1, 4, Some(4))]).except(["seq"]).await.unwrap();
    let [_, expected] = in_order(&[1, 3, 4].map(|seq| (1, seq, Some(seq))));
    assert_eq!(rows_of(&table).await, expected);

    let invalid = |result, cause| drop(refused(result, ErrorKind::Invalid, cause));
    invalid(table.upsert(json(r#"{"id":1,"v":9}"#), ["id"]).await, "is a history");
    invalid(apply(&table, &[(1, 5, None)]).validity("until", "since").await, "is a history");
    invalid(table.alter().drop_column("until").await, "prodelta.validity");
    table.upsert(json(r#"{"id":1,"since":1,"v":9}"#), [""; 0]).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "v"), [3, 4, 9]);
}

#[tokio::test]
async fn a_table_that_becomes_a_history_keeps_its_order_and_its_marks() {
    let (_folder, table) = created("id bigint, v bigint, seq bigint").await;
    apply(&table, &[(1, 4, None), (2, 6, Some(6))]).await.unwrap();
    let late = || apply(&table, &[(1, 3, Some(3)), (2, 3, Some(3))]).validity("a", "b");
    refused(late().merge_schema().await, ErrorKind::Invalid, "since when they are valid");
    let long = || prodelta::DataType::Long;
    table.alter().add_column("a", long()).add_column("b", long()).await.unwrap();
    table.update().set("a", "seq").await.unwrap();
    late().await.unwrap();
    let expected =
        ["id=1 v=3 seq=3 a=3 b=4", "id=2 v=3 seq=3 a=3 b=6", "id=2 v=6 seq=6 a=6 b=null"];
    assert_eq!(rows_of(&table).await, expected);
    assert_eq!(table.snapshot().await.unwrap().properties()["prodelta.key"], "id,a");
}

#[tokio::test]
async fn a_text_sequence_is_refused_where_its_bytes_may_give_the_wrong_order() {
    let (_folder, table) = created("id bigint, seq string").await;
    let apply = |lines| apply_json(&table, lines);
    let invalid =
        |result| drop(refused(result, ErrorKind::Invalid, "`10` and `9` differ in length"));
    invalid(apply("{\"id\":1,\"seq\":\"9\"}\n{\"id\":1,\"seq\":\"10\"}").await);
    apply("{\"id\":1,\"seq\":\"8\"}\n{\"id\":2,\"seq\":\"10\"}").await.unwrap();
    apply("{\"id\":1,\"seq\":\"9\"}\n{\"id\":3,\"seq\":\"9\",\"op\":\"D\"}").await.unwrap();
    invalid(apply(r#"{"id":1,"seq":"10"}"#).await);
    invalid(apply(r#"{"id":3,"seq":"10"}"#).await);
    assert!(!apply(r#"{"id":1,"seq":"9"}"#).await.unwrap().committed);
    assert_eq!(rows_of(&table).await, [r#"id=1 seq="9""#, r#"id=2 seq="10""#]);
}

#[tokio::test]
async fn an_event_is_a_whole_row_however_it_is_batched() {
    let (x, y) = (r#"{"id":1,"seq":1,"c":7}"#, r#"{"id":1,"seq":2}"#);
    for batches in [&[x, y][..], &[y, x], &[&format!("{x}\n{y}")]] {
        let (_folder, table) = created("id bigint, seq bigint, c bigint").await;
        for lines in batches {
            apply_json(&table, lines).await.unwrap();
        }
        assert_eq!(rows_of(&table).await, ["id=1 seq=2 c=null"], "{batches:?}");
        table.update().set("c", "5").await.unwrap();
        apply_json(&table, r#"{"id":1,"seq":3}"#).except(["c"]).await.unwrap();
        assert_eq!(rows_of(&table).await, ["id=1 seq=3 c=5"]);
    }
}

#[tokio::test]
async fn a_batch_without_a_good_event_changes_nothing() {
    let (_folder, table) = created("id bigint, seq bigint").await;
    assert!(!apply_json(&table, "").await.unwrap().committed);
    for bad in ["{broken", r#"{"seq":7,"op":"U"}"#, r#"{"id":7}"#] {
        assert_eq!(apply_json(&table, bad).await.unwrap_err().kind(), ErrorKind::Invalid);
        let (sink, rejected) = std::sync::mpsc::channel();
        let lenient = apply_json(&table, bad).rejects(move |row| {
            sink.send(row.position).unwrap();
            Ok(())
        });
        assert!(!lenient.await.unwrap().committed, "{bad}");
        assert_eq!(Vec::from_iter(rejected.try_iter()), [0], "{bad}");
    }
}
