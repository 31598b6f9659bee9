//! The JSON formats that prodelta adds (`spec/`).

use std::sync::{Arc, LazyLock};

use futures::TryStreamExt;
use prodelta::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use prodelta::object_store::memory::InMemory;
use prodelta::object_store::path::Path;
use prodelta::object_store::{ObjectStore, ObjectStoreExt};
use prodelta::{Cursor, Lake, Ref, Result, StagedFiles, TableOptions, WorkItem};

use crate::harness::{block_on, rows_of, unless_refused};

/// A lake with a merge, a branch, a tag and deleted keys, whose IDs and times are always the same.
static FILES: LazyLock<Arc<InMemory>> = LazyLock::new(|| {
    let files = Arc::new(InMemory::new());
    block_on(fill(&open(&files, 1))).unwrap();
    files
});

fn open(files: &Arc<InMemory>, seed: u64) -> Lake {
    let options = TableOptions::new().object_store(files.clone()).threads(1).user("fuzz");
    Lake::with_options("memory://bucket/lake", options.seed_ids(seed).clock(|| 1_800_000_000_000))
        .unwrap()
}

fn row(id: i64) -> RecordBatch {
    let value: ArrayRef = Arc::new(Int64Array::from(vec![id]));
    RecordBatch::try_from_iter([("id", value.clone()), ("at", value)]).unwrap()
}

async fn fill(lake: &Lake) -> Result<()> {
    lake.table("t")?.upsert(row(0), ["id"]).await?;
    lake.table("t")?.upsert(row(9), ["id"]).sequence("at").delete_where("true").await?;
    lake.create().await?;
    lake.create_tag("v", Ref::latest()).await?;
    lake.create_branch("b").await?;
    lake.branch("b")?.table("t")?.append(row(1)).await?;
    lake.merge_branch(Ref::named("b")).await?;
    lake.branch("b")?.table("t")?.append(row(2)).await.map(drop)
}

/// The first line is a part of the path of one of the lake's files, or else a new path, and the rest
/// replaces that file. The rest is also tried as each format that callers hold.
pub fn stored(bytes: &[u8]) {
    let Some((path, content)) = str::from_utf8(bytes).ok().and_then(|text| text.split_once('\n'))
    else {
        return;
    };
    if let Some(cursor) = unless_refused(content.parse::<Cursor>()) {
        assert_eq!(cursor.to_string().parse::<Cursor>().unwrap(), cursor);
    }
    if let Some(item) = unless_refused(WorkItem::from_bytes(content.as_bytes())) {
        WorkItem::from_bytes(&item.to_bytes().unwrap()).unwrap();
    }
    if let Ok(files) = serde_json::from_str::<StagedFiles>(content) {
        let again: StagedFiles =
            serde_json::from_str(&serde_json::to_string(&files).unwrap()).unwrap();
        assert_eq!(again.num_rows(), files.num_rows());
    }
    let files = Arc::new(FILES.fork());
    block_on(async {
        let known: Vec<_> =
            files.list(None).map_ok(|file| file.location).try_collect().await.unwrap();
        let known = known
            .into_iter()
            .find(|file| file.as_ref().contains(path) && file.extension() == Some("json"));
        let new = Path::from(format!("lake/{path}"));
        files.put(&known.unwrap_or(new), content.to_owned().into()).await.unwrap();
        use_lake(&open(&files, 2)).await;
        let all: Vec<_> = files.list(None).try_collect().await.unwrap();
        assert!(
            all.iter().all(|file| file.location.as_ref().starts_with("lake")),
            "a file outside the lake"
        );
    });
}

async fn use_lake(lake: &Lake) {
    for state in ["main", "b", "v", "1", "main~1", "2100-01-01"] {
        let state = unless_refused(lake.at(state.parse::<Ref>().unwrap()).await);
        for (_, table) in state.iter().flat_map(|state| state.tables()) {
            unless_refused(rows_of(table.scan()).await);
        }
    }
    unless_refused(async { lake.history().await?.try_collect::<Vec<_>>().await }.await);
    unless_refused(lake.merge_branch(Ref::named("b")).retries(1).await);
    let table = lake.table("t").unwrap();
    unless_refused(table.upsert(row(9), ["id"]).sequence("at").await);
    unless_refused(table.vacuum().await);
    unless_refused(lake.delete_tag("v").await);
    unless_refused(lake.delete_branch("b").force().await);
}
