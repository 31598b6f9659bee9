//! The stream writer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;
use crate::support::{Kind, When, ids};

const NEVER: Duration = Duration::from_secs(86_400);

async fn ids_of(table: &Table) -> Vec<i64> {
    int64s(&scan(table).await.unwrap(), "id")
}

#[tokio::test]
async fn it_commits_by_size_with_the_offsets_and_skips_what_it_has() {
    let (folder, table) = created("id bigint").await;
    for (first, commits) in [(0, 3), (5, 2)] {
        let mut writer = table.ingest("job").max_rows(4).max_delay(NEVER).await.unwrap();
        for id in (first..first + 10).flat_map(|id| [id, id]) {
            writer.write(id % 2, id, ids([id])).await.unwrap();
        }
        assert_eq!(writer.close().await.unwrap().commits, commits);
    }
    assert_eq!(ids_of(&table).await, Vec::from_iter(0..15));
    let offsets = table.ingest("job").await.unwrap().offsets();
    assert_eq!(offsets, [("0".to_owned(), 14), ("1".to_owned(), 13)].into());
    assert_eq!((logged(&folder, 1, "txn").len(), logged(&folder, 1, "add").len()), (2, 1));
}

#[tokio::test]
async fn it_commits_by_time_without_another_call() {
    let (folder, table) = created("id bigint").await;
    let (landed, told) = tokio::sync::oneshot::channel();
    folder.spy().on_next(When::After, Kind::Put, ".json", async move {
        landed.send(()).unwrap();
        Ok(())
    });
    let mut writer = table.ingest("job").max_delay(Duration::from_millis(5)).await.unwrap();
    writer.write("p", 0, ids([7])).await.unwrap();
    told.await.unwrap();
    assert_eq!(ids_of(&folder.table()).await, [7]);
}

#[tokio::test]
async fn of_two_writers_of_a_partition_one_is_fenced_off() {
    let (_folder, table) = created("id bigint").await;
    let (mut old, mut new) =
        (table.ingest("job").await.unwrap(), table.ingest("job").await.unwrap());
    new.write("p", 0, ids([0])).await.unwrap();
    new.flush().await.unwrap();
    for offset in 0..2 {
        old.write("p", offset, ids([offset])).await.unwrap();
    }
    refused(old.flush().await, ErrorKind::Conflict, "`job/p` is at version 0");
    refused(old.write("p", 2, ids([2])).await, ErrorKind::Conflict, "`job/p`");
    assert_eq!(ids_of(&table).await, [0]);
}

#[tokio::test]
async fn it_follows_a_drifting_schema_and_sets_bad_messages_aside() {
    let (_folder, table) = created("id bigint").await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let ingest = table.ingest("job").merge_schema().rejects(move |partition, offset, bad| {
        sink.lock().unwrap().push((partition.to_owned(), offset, bad.position));
        Ok(())
    });
    let mut writer = ingest.await.unwrap();
    writer.write("a", 0, ids([1])).await.unwrap();
    writer.write("a", 1, Vec::new()).await.unwrap();
    writer.write("b", 4, json("{\"id\":2,\"v\":true}\n{\"id\":3,\"v\":\"x\"}")).await.unwrap();
    writer.write("a", 2, json("{\"id\":4,\"a b\":1}")).await.unwrap();
    let done = writer.close().await.unwrap();
    assert_eq!((done.commits, done.rows, done.rejected_rows), (1, 2, 2));
    assert_eq!(*seen.lock().unwrap(), [("b".to_owned(), 4, 1), ("a".to_owned(), 2, 0)]);
    assert_eq!(rows_of(&table).await, ["id=1 v=null", "id=2 v=true"]);
}

#[tokio::test]
async fn a_bad_row_ends_a_writer_without_rejects_and_a_storage_fault_does_not() {
    let (folder, table) = created("id bigint").await;
    let mut writer = table.ingest("job").await.unwrap();
    folder.spy().fail_next(When::Before, Kind::Put, ".parquet");
    writer.write("p", 0, ids([1])).await.unwrap();
    writer.flush().await.unwrap();
    writer.write("p", 1, json(r#"{"id":"x"}"#)).await.unwrap();
    refused(writer.close().await, ErrorKind::Invalid, "partition `p`, offset 1: ");
    assert_eq!(
        (ids_of(&table).await, table.ingest("job").await.unwrap().offsets()["p"]),
        (vec![1], 0)
    );
}

#[tokio::test]
async fn commits_go_on_while_a_checkpoint_is_written() {
    let (folder, table) = created("id bigint").await;
    let (release, released) = tokio::sync::oneshot::channel();
    folder.spy().on_next(When::Before, Kind::Put, ".checkpoint.", async move {
        released.await.unwrap();
        Ok(())
    });
    let mut writer = table.ingest("job").await.unwrap();
    for offset in 0..12 {
        writer.write("p", offset, ids([offset])).await.unwrap();
        writer.flush().await.unwrap();
    }
    let has_checkpoint = || folder.files().iter().any(|file| file.contains(".checkpoint."));
    assert!(!has_checkpoint());
    release.send(()).unwrap();
    writer.close().await.unwrap();
    assert!(has_checkpoint());
}
