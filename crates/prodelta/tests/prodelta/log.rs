//! The public log, and what a file entry tells another engine.

use futures::TryStreamExt;
use prodelta::log::{
    Action, Actions, CommitOutcome, DataFile, DeletionVectorFile, FileKind, PreparedCommit, replay,
};
use prodelta::uuid::Uuid;
use prodelta::{ErrorKind, FileEntry, Snapshot};
use serde_json::{Value, json};

use crate::support::actions::{add, lines, metadata, protocol, remove};
use crate::support::items::*;

async fn files(state: &Snapshot) -> Vec<FileEntry> {
    state.files().try_collect().await.unwrap()
}

#[tokio::test]
async fn a_commit_that_a_tool_builds_is_read_like_any_other() {
    let (_folder, table) =
        table_of(items(&[(1, "a", 10), (2, "a", 20), (3, "a", 30)]), &[], &[VECTORS]).await;
    let log = table.log();
    let first = Actions::parse(&log.commit_bytes(0).await.unwrap().unwrap()).unwrap();
    let file = first.files_of(FileKind::Add).next().unwrap();
    assert_eq!(log.checksum(0).await.unwrap().unwrap().table_size_bytes, file.size);

    let mut vectors = DeletionVectorFile::new(Uuid::from_u128(7));
    let deletion_vector = Some(vectors.push([0, 2].into_iter().collect()).unwrap());
    let (path, bytes) = vectors.finish();
    log.storage().file(&path).unwrap().write(bytes).await.unwrap();
    let tags = vec![("by".to_owned(), Some("a tool".to_owned()))];
    let mut commit = Vec::new();
    Action::Remove(&file).write_line(&mut commit).unwrap();
    let masked = DataFile { deletion_vector, tags: tags.clone(), ..file.clone() };
    Action::Add(&masked).write_line(&mut commit).unwrap();
    let outcome = log.commit(&PreparedCommit::new(1, commit)).await;
    assert!(matches!(outcome, Ok(CommitOutcome::Committed)));
    let outcome = log.commit(&PreparedCommit::new(1, "{}")).await;
    assert!(matches!(outcome, Ok(CommitOutcome::Conflict)));
    assert_items(&table, &[(2, "a", 20)]).await;

    // An entry says the same from a commit and from a checkpoint.
    for _ in 0..2 {
        let [entry] = &files(&table.snapshot().await.unwrap()).await[..] else { panic!() };
        let statistics: Value = serde_json::from_str(entry.statistics().unwrap()).unwrap();
        assert_eq!(statistics["maxValues"], json!({"id": 3, "p": "a", "n": 30}));
        assert_eq!(entry.tags(), tags);
        assert_eq!(Vec::from_iter(entry.deleted_rows().await.unwrap()), [0, 2]);
        assert_eq!(entry.location().unwrap().url(), format!("memory://lake/table/{}", file.path));
        table.checkpoint().await.unwrap();
    }
}

#[tokio::test]
async fn a_log_in_memory_is_replayed_or_refused() {
    let first = lines(&[protocol(), metadata(&[("id", "long")]), add("a", 1), add("b", 2)]);
    let state = replay([first.clone(), lines(&[remove(&add("a", 1))])]).await.unwrap();
    assert_eq!((state.version(), state.schema().fields.len()), (1, 1));
    assert_eq!(Vec::from_iter(files(&state).await.into_iter().map(|file| file.path)), ["b"]);

    let error = replay([first, "{\"add\":".to_owned()]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.file().unwrap().ends_with("01.json"), "{error}");
    refused(replay([lines(&[add("a", 1)])]).await, ErrorKind::Corrupt, "no `protocol`");
    refused(replay(Vec::<String>::new()).await, ErrorKind::NotFound, "no commit");
}
