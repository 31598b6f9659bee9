//! Following a table with a cursor.

use std::fs;
use std::time::Duration;

use prodelta::{Cursor, ErrorKind, Ref, Subscription};
use tempfile::TempDir;

use super::common::*;
use crate::support::assert_error;

/// Everything that is there to deliver, acknowledged as it comes.
async fn drain(subscription: &mut Subscription) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(delivery) = subscription.poll().await.unwrap() {
        lines.extend(sorted(delivery.rows).await);
        subscription.acknowledge(&delivery.cursor).await.unwrap();
    }
    lines
}

#[tokio::test]
async fn only_what_was_acknowledged_is_passed_over_after_a_restart() {
    let ((_folder, table), home) = (table_of(pairs([(1, 10)]), &[]).await, TempDir::new().unwrap());
    table.append(pairs([(2, 20)])).await.unwrap();
    let start = || table.changes().subscribe().cursor_file(home.path().join("cursor")).start();

    let mut first = start().await.unwrap();
    let zero = first.poll().await.unwrap().unwrap().cursor;
    assert_eq!(first.poll().await.unwrap().unwrap().cursor.version(), 1);
    first.acknowledge(&zero).await.unwrap();

    let mut second = start().await.unwrap();
    assert_eq!(drain(&mut second).await, ["2 20 insert 1"]);
    second.acknowledge(&zero).await.unwrap();
    assert!(drain(&mut start().await.unwrap()).await.is_empty());
    table.delete("id = 1").await.unwrap();
    assert_eq!(drain(&mut second).await, ["1 10 delete 2"]);
}

#[tokio::test]
async fn starting_from_now_means_the_same_after_a_restart() {
    let ((_folder, table), home) = (three_rows(&[]).await, TempDir::new().unwrap());
    let from_now =
        table.changes().since(Ref::latest()).subscribe().cursor_file(home.path().join("c"));
    from_now.clone().start().await.unwrap();
    table.append(pairs([(4, 40)])).await.unwrap();
    assert_eq!(drain(&mut from_now.start().await.unwrap()).await, ["4 40 insert 1"]);
}

#[tokio::test]
async fn a_snapshot_gives_the_present_rows_and_a_net_feed_one_delivery_per_look() {
    let (_folder, table) = three_rows(&[]).await;
    table.delete("id > 1").await.unwrap();
    let watched = table.changes().key(["id"]).filter("n < 20");
    let mut each = watched.clone().subscribe().snapshot().start().await.unwrap();
    let mut net = watched.net().subscribe().snapshot().start().await.unwrap();
    assert_eq!(drain(&mut each).await, ["1 10 insert 1"]);
    assert_eq!(drain(&mut net).await, ["1 10 insert"]);
    set(&table, "11", "true").await;
    set(&table, "12", "true").await;
    assert_eq!(drain(&mut each).await.len(), 4);
    assert_eq!(drain(&mut net).await, ["1 10 update_preimage", "1 12 update_postimage"]);
}

#[tokio::test]
async fn waiting_ends_with_a_commit_or_at_until() {
    let (_folder, table) = three_rows(&[]).await;
    let subscribe = table.changes().since(0).subscribe().interval(Duration::from_millis(1));
    let mut open = subscribe.start().await.unwrap();
    let (delivery, _) = tokio::join!(open.next(), async { table.delete("id = 1").await.unwrap() });
    assert_eq!(sorted(delivery.unwrap().unwrap().rows).await, ["1 10 delete 1"]);

    let mut bounded = table.changes().until(0).subscribe().start().await.unwrap();
    assert!(bounded.next().await.unwrap().is_some());
    assert!(bounded.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_cursor_of_a_table_that_was_made_anew_is_refused() {
    let (folder, table) = three_rows(&[]).await;
    let mut running = table.changes().subscribe().start().await.unwrap();
    let text = running.poll().await.unwrap().unwrap().cursor.to_string();
    folder.delete_matching("");
    folder.table().append(pairs([(9, 9)])).await.unwrap();
    let resumed = table.changes().subscribe().resume(text.parse().unwrap()).start().await;
    for error in [resumed.unwrap_err(), running.poll().await.unwrap_err()] {
        assert_error(&error, ErrorKind::Invalid, &["cursor belongs to", "made anew"]);
    }
}

#[tokio::test]
async fn a_bad_cursor_file_is_refused_and_left_alone() {
    let ((_folder, table), home) = (three_rows(&[]).await, TempDir::new().unwrap());
    let id = table.snapshot().await.unwrap().table_id().to_owned();
    let ahead = format!(r#"{{"version":1,"tableId":"{id}","tableVersion":5}}"#);
    assert_eq!(ahead.parse::<Cursor>().unwrap().to_string(), ahead);
    let path = home.path().join("cursor");
    for (text, kind, part) in [
        ("", ErrorKind::Corrupt, "damaged"),
        (r#"{"version":2}"#, ErrorKind::Unsupported, "format version 2"),
        (&ahead, ErrorKind::Invalid, "at version 5"),
    ] {
        fs::write(&path, text).unwrap();
        let error = table.changes().subscribe().cursor_file(&path).start().await.unwrap_err();
        assert_error(&error, kind, &[part]);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
    let nowhere = table.changes().subscribe().cursor_file(home.path().join("no/cursor"));
    assert_error(&nowhere.start().await.unwrap_err(), ErrorKind::NotFound, &["cannot store"]);
}

#[tokio::test]
async fn a_table_that_came_back_from_a_backup_and_was_written_again_is_refused() {
    for net in [false, true] {
        let (folder, table) = three_rows(&[]).await;
        let backup = folder.files();
        table.append(pairs([(4, 40)])).await.unwrap();
        table.append(pairs([(5, 50)])).await.unwrap();
        let changes = || if net { table.changes().net() } else { table.changes() };
        let (mut running, mut cursors) = (changes().subscribe().start().await.unwrap(), Vec::new());
        while let Some(delivery) = running.poll().await.unwrap() {
            cursors.push(delivery.cursor.to_string().parse::<Cursor>().unwrap());
        }
        folder
            .files()
            .iter()
            .filter(|file| !backup.contains(file))
            .for_each(|file| folder.delete(file));
        for id in 6..9 {
            table.append(pairs([(id, 0)])).await.unwrap();
        }
        assert_error(
            &running.poll().await.unwrap_err(),
            ErrorKind::Invalid,
            &["commit 2", "backup"],
        );
        for cursor in cursors {
            let is_in_backup = cursor.version() == 0;
            assert_eq!(changes().subscribe().resume(cursor).start().await.is_ok(), is_in_backup);
        }
    }
}

#[tokio::test]
async fn a_cursor_without_a_commit_digest_resumes_by_its_version() {
    let (_folder, table) = three_rows(&[]).await;
    table.append(pairs([(4, 40)])).await.unwrap();
    let id = table.snapshot().await.unwrap().table_id().to_owned();
    let cursor = format!(r#"{{"version":1,"tableId":"{id}","tableVersion":0}}"#).parse().unwrap();
    let mut resumed = table.changes().subscribe().resume(cursor).start().await.unwrap();
    assert_eq!(drain(&mut resumed).await, ["4 40 insert 1"]);
}

#[test]
fn waiting_for_a_commit_needs_no_timers_and_no_blocking_thread() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.max_blocking_threads(1).build().unwrap().block_on(async {
        let (_folder, table) = three_rows(&[]).await;
        let waiting = async |interval| {
            let from_now = table.changes().since(Ref::latest()).subscribe().interval(interval);
            from_now.start().await.unwrap()
        };
        let intervals = [Duration::from_secs(86_400), Duration::from_millis(1)];
        let [_never_wakes, wakes] = [waiting(intervals[0]).await, waiting(intervals[1]).await]
            .map(|mut it| tokio::spawn(async move { it.next().await.unwrap().unwrap().cursor }));
        for _ in 0..10 {
            table.snapshot().await.unwrap();
            tokio::task::yield_now().await;
        }
        table.append(pairs([(4, 40)])).await.unwrap();
        assert_eq!(wakes.await.unwrap().version(), 1);
    });
}
