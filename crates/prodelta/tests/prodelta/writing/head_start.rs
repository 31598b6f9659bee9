//! A small append stores its file while the log is listed, and still goes by the latest state.

use futures::channel::oneshot;
use futures::{StreamExt, stream};
use prodelta::{DataType, Error, ErrorKind, Input, Outcome, RowStream};

use super::*;
use crate::support::{Kind, When, ids, int64s};

/// Appends `rows`, with a listing that answers only once their file is stored.
async fn append_early(folder: &Folder, table: &Table, rows: impl Into<Input>) -> Result<Outcome> {
    let (stored, listed) = oneshot::channel();
    folder.spy().on_next(When::After, Kind::Put, ".parquet", async {
        stored.send(()).unwrap();
        Ok(())
    });
    folder.spy().on_next(When::Before, Kind::List, "", async {
        listed.await.unwrap();
        Ok(())
    });
    table.append(rows).await
}

fn data_files(folder: &Folder) -> usize {
    folder.files().iter().filter(|name| name.ends_with(".snappy.parquet")).count()
}

#[tokio::test]
async fn it_lands_after_the_commits_that_its_table_has_not_seen() {
    let (folder, table) = table_of(ids([1]), &[], &[TRACKING]).await;
    folder.table().append(ids([2])).await.unwrap();
    let rows = RowStream::new(ids([]).schema(), stream::iter([ids([3]), ids([4])]).map(Ok));
    assert_eq!(append_early(&folder, &table, rows).await.unwrap().version, 2);
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [1, 2, 3, 4]);
    assert_eq!((data_files(&folder), &logged(&folder, 2, "add")[0]["baseRowId"]), (3, &2.into()));
}

#[tokio::test]
async fn a_new_constraint_refuses_it_and_its_file_is_deleted() {
    let (folder, table) = table_of(ids([1]), &[], &[]).await;
    folder.table().alter().add_constraint("small", "id < 5").await.unwrap();
    refused(append_early(&folder, &table, ids([9])).await, ErrorKind::Invalid, "small");
    assert_eq!(data_files(&folder), 1);
}

#[tokio::test]
async fn it_is_written_anew_for_a_table_that_replaced_its_own() {
    let (folder, table) = table_of(items(&[(1, "a", 1)]), &[], &[]).await;
    folder.delete_matching("");
    folder.table().append(items(&[(2, "b", 2)])).partition_by(["p"]).await.unwrap();
    append_early(&folder, &table, items(&[(3, "c", 3)])).await.unwrap();
    assert_items(&table, &[(2, "b", 2), (3, "c", 3)]).await;
    assert_eq!(data_files(&folder), 2);
}

#[tokio::test]
async fn it_may_fill_a_column_that_its_table_has_not_seen() {
    let (folder, table) = table_of(ids([1]), &[], &[]).await;
    folder.table().alter().add_column("n", DataType::Long).await.unwrap();
    table.append(batch([("id", longs([2])), ("n", longs([7]))])).await.unwrap();
    let expected = batch([("id", longs([1, 2])), ("n", longs([None, Some(7)]))]);
    assert_eq!(rows_of(&table).await, rows(&[expected]));
}

#[tokio::test]
async fn a_stream_that_was_read_ahead_keeps_its_rows_and_its_error() {
    let (_folder, table) = table_of(ids([0]), &[], &[]).await;
    let stream_of = |count: i64, last: Result<RecordBatch>| {
        let batches = stream::iter(1..count).map(|id| Ok(ids([id]))).chain(stream::iter([last]));
        RowStream::new(ids([]).schema(), batches)
    };
    let broken = stream_of(3, Err(Error::invalid("the source broke")));
    refused(table.append(broken).await, ErrorKind::Invalid, "the source broke");
    table.append(stream_of(200, Ok(ids([200])))).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), Vec::from_iter(0..=200));
}
