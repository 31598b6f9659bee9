//! Tables whose commits are not files in `_delta_log`.

#[path = "../../examples/sqlite_log/store.rs"]
mod sqlite;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use futures::future::{BoxFuture, try_join_all};
use prodelta::log::{
    CommitOutcome, CommitSource, FileInfo, LogSegment, LogStore, Maintenance, PreparedCommit,
    Storage,
};
use prodelta::{Error, ErrorKind, Ref, Result, Table, TableOptions, Version};

use self::sqlite::SqliteLog;
use crate::support::items::*;
use crate::support::{Folder, Place, assert_error, int64s, scan};

/// Stages each commit as a file with a name of its own, and remembers which one won.
#[derive(Debug, Default)]
struct Catalog {
    winners: Mutex<BTreeMap<(String, Version), (String, FileInfo)>>,
    /// What the next commit is answered with, in place of being stored.
    next_answer: Mutex<Option<Result<CommitOutcome>>>,
    /// What the next commit is answered with, although it was stored.
    next_wrong_answer: Mutex<Option<CommitOutcome>>,
}

impl LogStore for Catalog {
    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(async move {
            let mut segment = LogSegment::list(table, from).await?;
            let range = (table.url(), from)..=(table.url(), Version::MAX);
            for ((_, version), (path, info)) in self.winners.lock().unwrap().range(range) {
                segment.insert_commit(*version, *info, CommitSource::Staged(table.file(path)?));
            }
            Ok(segment)
        })
    }

    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        Box::pin(async move {
            if let Some(answer) = self.next_answer.lock().unwrap().take() {
                return answer;
            }
            let path = format!("_staged/{}.json", fastrand::u64(..));
            table.file(&path)?.write(commit.bytes.clone()).await?;
            let info = table.file(&path)?.head().await?.unwrap();
            let mut winners = self.winners.lock().unwrap();
            let winner =
                winners.entry((table.url(), commit.version)).or_insert((path.clone(), info));
            if let Some(answer) = self.next_wrong_answer.lock().unwrap().take() {
                return Ok(answer);
            }
            Ok(if winner.0 == path { CommitOutcome::Committed } else { CommitOutcome::Conflict })
        })
    }

    fn allows(&self, work: Maintenance) -> bool {
        matches!(work, Maintenance::Checksums | Maintenance::Checkpoints | Maintenance::Refs)
    }
}

fn in_sqlite() -> Arc<dyn LogStore> {
    Arc::new(SqliteLog::new(rusqlite::Connection::open_in_memory().unwrap()).unwrap())
}

fn open(folder: &Folder, name: &str, store: &Arc<dyn LogStore>) -> Table {
    let options = TableOptions::new().log_store(store.clone());
    Table::with_options(folder.path_of(name), options).unwrap()
}

fn has_commit_files(folder: &Folder) -> bool {
    folder.files().iter().any(|file| file.contains("_delta_log/") && file.ends_with(".json"))
}

#[tokio::test]
async fn writes_scans_feeds_and_diffs_go_through_the_store() {
    for store in [in_sqlite(), Arc::new(Catalog::default())] {
        let folder = Folder::empty(Place::Disk);
        let table = open(&folder, "t", &store);
        let first = table.append(items(&[(1, "a", 10), (2, "b", 20)]));
        first.property(VECTORS.0, VECTORS.1).await.unwrap();
        table.upsert(items(&[(2, "b", 21), (3, "c", 30)]), ["id"]).await.unwrap();
        table.delete("id = 1").await.unwrap();
        table.alter().set_property(TIMESTAMPS.0, TIMESTAMPS.1).await.unwrap();
        // Each has a table of its own, so they race. Version 10 gets a checkpoint.
        let appends = (4..12).map(|id| open(&folder, "t", &store).append(items(&[(id, "d", 0)])));
        let outcomes = try_join_all(appends.map(IntoFuture::into_future)).await.unwrap();
        assert!(outcomes.iter().all(|outcome| outcome.warnings.is_empty()), "{outcomes:?}");

        let fresh = open(&folder, "t", &store);
        let state = fresh.snapshot().await.unwrap();
        assert_eq!((state.version(), state.checkpoint_version()), (11, Some(10)));
        assert_eq!(int64s(&scan(&fresh).await.unwrap(), "id"), Vec::from_iter(2..12));
        let history: Vec<_> = state.history().await.unwrap().try_collect().await.unwrap();
        assert_eq!(fresh.at(Ref::time(history[10].time)).await.unwrap().version(), 1);
        let feed = fresh.changes().since(0).until(2).key(["id"]).stream().await.unwrap();
        assert_eq!(int64s(&feed.into_batches().await.unwrap(), "n"), [10, 20, 21, 30]);
        let diff = fresh.diff(0, Ref::latest()).key(["id"]).report().await.unwrap();
        assert_eq!((diff.counts.added, diff.counts.modified, diff.counts.deleted), (9, 1, 1));
        assert!(fresh.verify().deep().await.unwrap().problems.is_empty());

        table.restore(0).await.unwrap();
        assert_items(&fresh, &[(1, "a", 10), (2, "b", 20)]).await;
        assert!(!has_commit_files(&folder), "{:?}", folder.files());
    }
}

#[cfg(feature = "sql")]
#[tokio::test]
async fn a_view_and_its_source_go_through_the_store() {
    for store in [in_sqlite(), Arc::new(Catalog::default())] {
        let folder = Folder::empty(Place::Disk);
        let (source, view) = (open(&folder, "t", &store), open(&folder, "v", &store));
        source.append(items(&[(1, "a", 10), (2, "b", 20)])).await.unwrap();
        let sql = "SELECT p, sum(n) AS total FROM t GROUP BY p";
        view.create_view(sql).source("t", &source).await.unwrap();
        source.upsert(items(&[(2, "a", 5), (3, "c", 7)]), ["id"]).await.unwrap();
        open(&folder, "v", &store).refresh_view().await.unwrap();
        assert_eq!(int64s(&scan(&view).await.unwrap(), "total"), [7, 15]);
        assert!(view.verify_view().await.unwrap().is_sound());
        assert!(!has_commit_files(&folder), "{:?}", folder.files());
    }
}

#[tokio::test]
async fn a_branch_is_created_and_merged_through_the_store() {
    let folder = Folder::empty(Place::Disk);
    let table = open(&folder, "t", &(Arc::new(Catalog::default()) as _));
    table.append(items(&[(1, "a", 10)])).await.unwrap();
    table.create_branch("work").await.unwrap();
    table.branch("work").unwrap().append(items(&[(2, "b", 20)])).await.unwrap();
    table.merge_branch(Ref::named("work")).key(["id"]).await.unwrap();
    assert_items(&table, &[(1, "a", 10), (2, "b", 20)]).await;
    assert!(!has_commit_files(&folder), "{:?}", folder.files());
}

#[tokio::test]
async fn maintenance_that_the_store_forbids_is_refused_by_name() {
    let folder = Folder::empty(Place::Disk);
    let table = open(&folder, "t", &in_sqlite());
    for id in 0..3 {
        table.append(items(&[(id, "a", 0)])).await.unwrap();
    }
    let before = folder.files();
    assert!(before.iter().all(|file| file.ends_with(".parquet")), "{before:?}");
    refused(table.vacuum().await, ErrorKind::Unsupported, "not allow vacuum");
    refused(table.compact_log().await, ErrorKind::Unsupported, "not allow log compaction");
    refused(table.create_branch("b").await, ErrorKind::Unsupported, "not allow branches and tags");
    refused(table.create_tag("v", 0).await, ErrorKind::Unsupported, "not allow branches and tags");
    assert_eq!(folder.files(), before);
}

#[tokio::test]
async fn data_files_stay_only_if_the_commit_may_have_landed() {
    let (folder, catalog) = (Folder::empty(Place::Disk), Arc::new(Catalog::default()));
    let table = open(&folder, "t", &(catalog.clone() as _));
    table.append(items(&[(1, "a", 10)])).await.unwrap();
    let cause = || Error::wrap(ErrorKind::Unavailable, std::io::Error::other("the line is dead"));
    for (answer, is_in_doubt) in
        [(Err(cause()), false), (Ok(CommitOutcome::Unknown(cause())), true)]
    {
        let files = folder.files().len();
        *catalog.next_answer.lock().unwrap() = Some(answer);
        let error = table.append(items(&[(2, "b", 20)])).await.unwrap_err();
        assert_error(&error, ErrorKind::Unavailable, &["the line is dead"]);
        assert!(std::error::Error::source(&error).unwrap().is::<std::io::Error>());
        assert_eq!(error.is_in_doubt(), is_in_doubt);
        assert_eq!(folder.files().len(), files + usize::from(is_in_doubt));
    }
}

#[tokio::test]
async fn a_writer_knows_its_own_commit_whatever_the_store_answers() {
    let (folder, catalog) = (Folder::empty(Place::Disk), Arc::new(Catalog::default()));
    let table = open(&folder, "t", &(catalog.clone() as _));
    let lost = CommitOutcome::Unknown(Error::new(ErrorKind::Unavailable, "no reply"));
    for (version, answer) in [(0, CommitOutcome::Conflict), (1, lost)] {
        *catalog.next_wrong_answer.lock().unwrap() = Some(answer);
        assert_eq!(table.append(items(&[(1, "a", 10)])).await.unwrap().version, version);
    }
    assert_items(&table, &[(1, "a", 10), (1, "a", 10)]).await;
}
