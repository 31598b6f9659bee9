//! The usual log: a file for each commit, won with put-if-absent.

use std::pin::pin;

use futures::future::{self, BoxFuture, Either};
use prodelta_core::storage::Storage;
use prodelta_core::{ErrorKind, Result, Version};

use crate::segment::{CommitSource, LogSegment, commit_path, hinted_version};
use crate::{CommitOutcome, LogStore, Maintenance, PreparedCommit};

/// How often the same commit is sent to a store that fails.
const MAX_SENDS: u32 = 3;

/// Keeps commits as files in `_delta_log`, where every engine finds them. It allows all
/// [`Maintenance`].
#[derive(Debug, Clone, Copy, Default)]
pub struct FileLogStore;

impl LogStore for FileLogStore {
    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(list(table, from))
    }

    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        Box::pin(put_if_absent(table, commit))
    }

    fn allows(&self, _: Maintenance) -> bool {
        true
    }

    fn segment_for<'a>(
        &'a self,
        table: &'a Storage,
        version: Option<Version>,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(list_from_last_checkpoint(table, version.unwrap_or(Version::MAX)))
    }

    fn find<'a>(
        &'a self,
        _: &'a Storage,
        _: Version,
    ) -> BoxFuture<'a, Result<Option<CommitSource>>> {
        Box::pin(future::ok(Some(CommitSource::Published)))
    }
}

async fn list(table: &Storage, from: Version) -> Result<LogSegment> {
    let mut segment = LogSegment::list(table, from).await?;
    // A listing that races with writers can miss a commit and still see a later one.
    while let Some(missing) = segment.newest_gap() {
        let Some(info) = table.file(&commit_path(missing))?.head().await? else { break };
        segment.commits.insert(missing, info);
    }
    Ok(segment)
}

/// Lists from the checkpoint that `_last_checkpoint` names if that serves `version`, and else
/// everything.
async fn list_from_last_checkpoint(table: &Storage, version: Version) -> Result<LogSegment> {
    let (hinted, all) = (pin!(list_by_hint(table, version)), pin!(list(table, 0)));
    if table.is_local() {
        return if let Some(segment) = hinted.await? { Ok(segment) } else { all.await };
    }
    // A short log is listed whole in the time that asking for the hint takes.
    match future::select(hinted, all).await {
        Either::Left((hinted, all)) => {
            if let Some(segment) = hinted? {
                Ok(segment)
            } else {
                all.await
            }
        }
        Either::Right((Ok(segment), _)) => Ok(segment),
        Either::Right((Err(error), hinted)) => hinted.await?.ok_or(error),
    }
}

/// `None` unless `_last_checkpoint`, which is only a hint, leads to a checkpoint that serves `version`.
async fn list_by_hint(table: &Storage, version: Version) -> Result<Option<LogSegment>> {
    let hinted = hinted_version(table).await?.filter(|hinted| *hinted <= version);
    let Some(hinted) = hinted else { return Ok(None) };
    let segment = list(table, hinted).await?;
    Ok(segment
        .checkpoints
        .first()
        .is_some_and(|oldest| oldest.version <= version)
        .then_some(segment))
}

async fn put_if_absent(table: &Storage, commit: &PreparedCommit) -> Result<CommitOutcome> {
    let file = table.file(&commit_path(commit.version))?;
    let (is_local, mut sends) = (table.is_local(), 0);
    loop {
        let Err(error) = file.create(commit.bytes.clone()).await else {
            return Ok(CommitOutcome::Committed);
        };
        let may_have_landed =
            matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Unavailable);
        if sends == 0 && !may_have_landed {
            return Err(error);
        }
        // The request may have landed and lost its reply, so the file is compared with ours.
        match file.read_if_exists().await {
            Ok(Some(found)) if found != commit.bytes => return Ok(CommitOutcome::Conflict),
            // The file is in place, so the sync of its directory is what failed.
            Ok(Some(_)) if is_local => return Ok(CommitOutcome::Unknown(error)),
            Ok(Some(_)) => return Ok(CommitOutcome::Committed),
            // A file system that has failed, as when it is full, has nothing still on its way.
            Ok(None) if is_local => return Err(error),
            _ => {}
        }
        sends += 1;
        if sends == MAX_SENDS {
            // "Already exists" would mislead, as the file may be ours.
            return Ok(CommitOutcome::Unknown(error.with_kind(ErrorKind::Unavailable)));
        }
        table.context().back_off(sends + 3).await;
        tracing::warn!(%error, "the commit is sent again");
    }
}
