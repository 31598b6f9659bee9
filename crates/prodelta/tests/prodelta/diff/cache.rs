//! What a shared cache saves, counted in requests, and what it must never change.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use prodelta::{Cache, CachePart, Table, TableOptions};

use super::{MAPPED, changes, edited, people, sums};
use crate::support::actions::{metadata, protocol};
use crate::support::{Folder, Kind, Place, When, assert_same_rows, ids, int64s, scan};

/// A handle that knows nothing but `cache`.
fn sharing(folder: &Folder, cache: &Cache) -> Table {
    folder.table_with(TableOptions::new().cache(cache))
}

/// How many times commits and data files were read since the last call.
fn reads(folder: &Folder) -> (usize, usize) {
    let mut requests = folder.spy().take_requests();
    requests.retain(|request| request.kind == Kind::Get);
    let count = |in_log: bool, suffix: &str| {
        let paths = requests.iter().map(|request| &request.path);
        paths.filter(|path| path.contains("_delta_log") == in_log && path.ends_with(suffix)).count()
    };
    (count(true, ".json"), count(false, ".parquet"))
}

#[tokio::test]
async fn a_second_table_scans_without_reading_commits_or_data() {
    let ((folder, _), cache) = (edited(MAPPED).await, Cache::new());
    reads(&folder);
    for (table, wanted) in [
        (folder.table(), (4, 2)),
        (folder.table(), (4, 2)),
        (sharing(&folder, &cache), (4, 2)),
        (sharing(&folder, &cache), (0, 0)),
    ] {
        assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [1, 2, 4]);
        assert_eq!(reads(&folder), wanted);
    }
    assert_eq!(cache.usage(CachePart::Batches).hits, 2);
}

#[tokio::test]
async fn a_footer_is_read_once_even_where_rows_are_not_kept() {
    let (folder, cache) = (Folder::empty(Place::Memory), Cache::new().limit(CachePart::Batches, 0));
    folder.table().append(ids(0..100)).await.unwrap();
    let mut bytes = Vec::new();
    for _ in 0..2 {
        folder.spy().take_requests();
        assert_eq!(int64s(&scan(&sharing(&folder, &cache)).await.unwrap(), "id").len(), 100);
        let requests = folder.spy().take_requests().into_iter();
        bytes.push(requests.filter(|r| r.path.ends_with(".parquet")).map(|r| r.bytes).sum::<u64>());
    }
    assert!(0 < bytes[1] && bytes[1] < bytes[0], "{bytes:?}");
}

#[tokio::test]
async fn a_checkpoints_files_are_decoded_once() {
    let ((folder, table), cache) = (edited(MAPPED).await, Cache::new());
    table.checkpoint().await.unwrap();
    for hits in [0, 1] {
        let summary = sharing(&folder, &cache).snapshot().await.unwrap().summary().await.unwrap();
        assert_eq!((summary.num_rows, cache.usage(CachePart::Metadata).hits), (Some(3), hits));
    }
}

#[tokio::test]
async fn batches_keep_to_their_limit_and_the_least_recently_used_go() {
    let (folder, cache) = (Folder::empty(Place::Memory), Cache::new());
    for file in 0..5 {
        folder.table().append(ids(file * 1000..(file + 1) * 1000)).await.unwrap();
    }
    let state = sharing(&folder, &cache).snapshot().await.unwrap();
    let is_read = async |file: i64| {
        reads(&folder);
        let rows = state.scan().filter(format!("id >= {file}000 AND id <= {file}999")).stream();
        let rows = rows.await.unwrap().into_batches().await.unwrap();
        assert_eq!(int64s(&rows, "id")[0], file * 1000);
        reads(&folder).1 > 0
    };
    assert!(is_read(0).await);
    let limit = cache.usage(CachePart::Batches).bytes * 9 / 2;
    let cache = cache.limit(CachePart::Batches, limit);
    for (file, wanted) in
        [(1, true), (2, true), (3, true), (0, false), (4, true), (0, false), (1, true)]
    {
        assert_eq!(is_read(file).await, wanted, "file {file}");
        assert!(cache.usage(CachePart::Batches).bytes <= limit);
    }
    assert_eq!(cache.usage(CachePart::Batches).evictions, 2);
    cache.clear();
    assert!(is_read(0).await);
}

#[tokio::test]
async fn a_repeated_diff_reads_no_commit_and_no_data() {
    let ((folder, _), cache) = (edited(MAPPED).await, Cache::new().limit(CachePart::Batches, 0));
    let diff = || sharing(&folder, &cache).diff(0, 3).key(["id"]);
    let first = (changes(diff()).await, diff().report().await.unwrap());
    reads(&folder);
    assert_eq!((changes(diff()).await, diff().report().await.unwrap()), first);
    assert_eq!(reads(&folder), (0, 0));
    for (other, wanted) in [
        (diff().key(["id", "n"]), [2, 0, 2, 1]),
        (diff().columns(["name"]), [1, 0, 1, 2]),
        (diff().filter("id < 3"), [0, 1, 0, 1]),
    ] {
        assert_eq!(sums(&other.report().await.unwrap()), wanted);
    }
}

#[tokio::test]
async fn a_filter_on_the_clock_is_never_answered_from_the_cache() {
    let ((folder, _), now) = (edited(MAPPED).await, Arc::new(AtomicI64::new(0)));
    let clock = now.clone();
    let options = TableOptions::new().cache(&Cache::new());
    let table = folder.table_with(options.clock(move || clock.load(Ordering::Relaxed)));
    for (now_ms, wanted) in [(0, 0), (1 << 40, 3)] {
        now.store(now_ms, Ordering::Relaxed);
        let diff = table.diff(0, 3).key(["id"]).filter("current_date() > DATE '2000-01-01'");
        assert_eq!(changes(diff).await.len(), wanted);
    }
}

#[tokio::test]
async fn a_table_made_anew_with_the_same_file_names_gives_its_own_rows() {
    for place in Place::ALL {
        let (folder, cache) = (Folder::empty(place), Cache::new());
        for id in [1, 2] {
            let mut metadata = metadata(&[("id", "long")]);
            metadata["metaData"]["id"] = format!("table-{id}").into();
            folder.commit(0, &[protocol(), metadata]);
            folder.commit(1, &[folder.data_file("a.parquet", &ids([id]))]);
            let table = sharing(&folder, &cache);
            assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [id]);
            assert!(changes(table.diff(0, 1)).await[0].ends_with(&format!("after={{id={id}}}")));
        }
    }
}

#[tokio::test]
async fn a_read_that_failed_or_was_cut_short_is_not_kept() {
    let ((folder, table), cache) = (edited(MAPPED).await, Cache::new());
    let diff = || sharing(&folder, &cache).diff(0, 3).key(["id"]);
    // With the footers known, the request that fails is one for rows.
    changes(diff().columns(["name"])).await;
    folder.spy().fail_next(When::Before, Kind::Get, ".parquet");
    assert!(diff().report().await.is_err());
    diff().stream().await.unwrap().limit(1).into_batches().await.unwrap();
    assert_eq!(changes(diff()).await, changes(table.diff(0, 3).key(["id"])).await);
}

#[tokio::test]
async fn verify_looks_at_storage_and_not_at_the_cache() {
    let (folder, cache) = (Folder::empty(Place::Memory), Cache::new());
    let table = sharing(&folder, &cache);
    table.append(people(&[(1, "a", 1)])).await.unwrap();
    assert!(table.verify().deep().await.unwrap().problems.is_empty());
    scan(&table).await.unwrap();
    let file = folder.files().into_iter().find(|file| file.ends_with(".parquet")).unwrap();
    folder.write(&file, vec![0; folder.read(&file).len()]);
    assert_eq!(table.verify().deep().await.unwrap().problems.len(), 1);
}

#[tokio::test]
async fn every_version_reads_the_same_through_one_cache() {
    for name in ["deletion_vectors", "type_widening", "column_mapping_id", "row_tracking"] {
        let (folder, cache) = (Folder::copy_of(name, Place::Disk), Cache::new());
        let latest = folder.table().snapshot().await.unwrap().version();
        for version in (0..=latest).chain(0..=latest) {
            let read = async |table: Table| {
                let rows = table.at(version).await.unwrap().scan().stream().await.unwrap();
                rows.into_batches().await.unwrap()
            };
            let (cached, plain) =
                (read(sharing(&folder, &cache)).await, read(folder.table()).await);
            assert_same_rows(&cached, &plain, &format!("{name} at {version}"));
        }
        assert!(cache.usage(CachePart::Batches).hits > 0);
    }
}
