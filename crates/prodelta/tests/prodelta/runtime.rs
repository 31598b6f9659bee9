//! Operations within the memory and the threads of one runtime.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, RecordBatch};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use prodelta::{Clause, Runtime, Table, TableOptions};

use crate::support::actions::{add, metadata, protocol};
use crate::support::{Folder, Place, batch, ids, int64s, longs, parquet_bytes, scan, strings};

const MIB: usize = 1 << 20;

/// A table of one file with the text column `s`, as another writer may have made it.
fn table_of(texts: ArrayRef, properties: WriterProperties, runtime: &Runtime) -> Table {
    let (folder, bytes) =
        (Folder::empty(Place::Memory), parquet_bytes(&batch([("s", texts)]), properties));
    folder.commit(0, &[protocol(), metadata(&[("s", "string")]), add("f", bytes.len())]);
    folder.write("f", bytes);
    folder.table_with(TableOptions::new().runtime(runtime))
}

fn text_bytes(rows: &RecordBatch) -> usize {
    rows.column(0).as_string_view().iter().flatten().map(str::len).sum()
}

#[tokio::test]
async fn batches_are_sized_by_their_text_spelled_out() {
    let large = "x".repeat(50_000);
    let repeated = DictionaryArray::new(Int32Array::from(vec![0; 1000]), strings([&*large]));
    // The mean of these rows is small, and the last few are not.
    let skewed = strings((0..100_400).map(|row| if row < 100_000 { "" } else { &large }));
    let plain = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    let paged = plain.clone().set_dictionary_enabled(false).set_write_batch_size(4);
    let runtime = Runtime::new().with_memory_limit(16 * MIB);
    for (texts, properties, count) in
        [(Arc::new(repeated) as ArrayRef, plain, 1000), (skewed, paged, 400)]
    {
        let batches = scan(&table_of(texts, properties.build(), &runtime)).await.unwrap();
        assert_eq!(batches.iter().map(text_bytes).sum::<usize>(), count * large.len());
        assert!(batches.iter().all(|rows| text_bytes(rows) <= 2 * MIB));
        assert!(batches.iter().all(|rows| rows.get_array_memory_size() <= 5 * MIB));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn downloads_beyond_the_limit_go_to_disk_and_an_unread_scan_stops_no_other() {
    let texts = Vec::from_iter((0..6000).map(|row| format!("{row:04}").repeat(1000)));
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_max_row_group_row_count(Some(3000));
    let runtime = Runtime::new().with_threads(32).with_memory_limit(8 * MIB);
    let table = table_of(strings(texts.iter().map(String::as_str)), properties.build(), &runtime);

    let mut unread = table.snapshot().await.unwrap().scan().stream().await.unwrap();
    unread.try_next().await.unwrap().unwrap();
    // The row group has 12 MB, and its pages and batches half of that.
    assert!((MIB..8 * MIB).contains(&runtime.reserved_bytes()), "{}", runtime.reserved_bytes());
    let batches = scan(&table).await.unwrap();
    let mut found = Vec::from_iter(
        batches.iter().flat_map(|rows| rows.column(0).as_string_view().iter().flatten()),
    );
    found.sort_unstable();
    assert!(found == texts);
    unread.for_each(async |batch| assert!(batch.is_ok())).await;
}

#[tokio::test]
async fn a_merge_may_have_more_pairs_of_one_key_than_are_tried_at_once() {
    let rows =
        |n: i64| batch([("k", longs([1; 300])), ("lo", longs(0..300)), ("n", longs([n; 300]))]);
    let table = Folder::empty(Place::Memory).table();
    table.append(rows(0)).await.unwrap();
    let merge = table.merge(rows(7), "t.k = s.k AND t.lo >= s.lo AND t.lo < s.lo + 1");
    merge.when_matched(Clause::update_all()).when_not_matched(Clause::insert_all()).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "n"), [7; 300]);
}

#[test]
fn racing_writers_need_one_thread_and_no_timer_of_the_callers() {
    let mut tokio = tokio::runtime::Builder::new_current_thread();
    tokio.max_blocking_threads(1).build().unwrap().block_on(async {
        let folder = Folder::empty(Place::Disk);
        let runtime = Runtime::new().with_threads(1).with_memory_limit(MIB);
        let table = || folder.table_with(TableOptions::new().runtime(&runtime));
        try_join_all((0..30).map(|id| table().append(ids([id])).into_future())).await.unwrap();
        assert_eq!(int64s(&scan(&table()).await.unwrap(), "id"), Vec::from_iter(0..30));
        assert_eq!(runtime.reserved_bytes(), 0);
    });
}
