//! Deleting the expired part of the log (PROTOCOL.md, "Metadata Cleanup").

use std::collections::BTreeSet;

use futures::future::BoxFuture;
use futures::{TryStreamExt, future};
use prodelta_core::storage::Storage;
use prodelta_core::{Result, Version};
use prodelta_log::Maintenance;
use prodelta_log::actions::FileKind;
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_log::segment::{CheckpointFiles, LOG_FOLDER, LogFile, LogSegment, SIDECAR_FOLDER};
use prodelta_refs::lake::Marker;
use prodelta_snapshot::Snapshot;

use super::{Committed, PostCommitHook};
use crate::{DAY_MS, folder};

/// Cleans the log after the first checkpoint of a day.
///
/// Clean-up lists the whole log. Its cutoff is a midnight, so after a later checkpoint of the same
/// day it would find nothing new.
#[derive(Debug)]
pub(super) struct CleanLogDaily;

impl PostCommitHook for CleanLogDaily {
    fn failure(&self) -> &'static str {
        "the log's clean-up failed"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let state = &commit.after;
            if !commit.is_checkpointed || !state.log().allows(Maintenance::LogCleanup) {
                return Ok(());
            }
            let cutoff_at = |time_ms| state.config().log_cutoff_ms(time_ms).map(midnight_before);
            let last_cutoff_ms = state.checkpoint_time_ms().map(cutoff_at).transpose()?;
            if last_cutoff_ms != Some(cutoff_at(state.storage().context().now_ms())?) {
                clean_log(state).await.map_err(state.with_context())?;
            }
            Ok(())
        })
    }
}

/// Deletes what no version within the log's retention needs, and counts the files.
pub(crate) async fn clean_log(snapshot: &Snapshot) -> Result<u64> {
    let (storage, config) = (snapshot.storage(), snapshot.config());
    if config.flag(property::EXPIRED_LOG_CLEANUP) == Some(false) {
        return Ok(0);
    }
    config.protocol().check_writable()?;
    let now_ms = storage.context().now_ms();
    let cutoff_ms = midnight_before(config.log_cutoff_ms(now_ms)?);

    let names = storage.list_folder(LOG_FOLDER, "").await?;
    let segment = LogSegment::from_names(0, names.iter().cloned());
    let Some(kept) = segment.checkpoint_as_of(cutoff_ms) else { return Ok(0) };
    // Older engines need the checkpoints around a dropped feature, so those go only all at once.
    let protected_before = config.integer(property::PROTECTED_BEFORE)?.unwrap_or(0);
    let is_protected = config.protocol().has(Feature::CHECKPOINT_PROTECTION);
    if is_protected && kept.version.cast_signed() < protected_before {
        return Ok(0);
    }
    let expired = names.into_iter().filter(|(name, _)| is_expired(name, kept.version));
    let mut expired: Vec<_> = expired.map(|(name, _)| format!("{LOG_FOLDER}/{name}")).collect();
    // Readers of a lake need the version before its unfinished commit, however old that is.
    if expired.is_empty() || Marker::is_unsettled(snapshot).await? {
        return Ok(0);
    }
    check_readable(storage, kept).await?;
    // Oldest first, so that an interruption leaves no gap.
    expired.sort_unstable();
    let remaining = segment.checkpoints.iter().filter(|files| files.version >= kept.version);
    let sidecars = unused_sidecars(storage, remaining.collect(), now_ms).await?;
    let count = (expired.len() + sidecars.len()) as u64;
    let checkpoints = expired.extract_if(.., |path| is_protected && path.contains(".checkpoint."));
    let checkpoints = Vec::from_iter(checkpoints);
    folder::delete(storage, expired).await?;
    folder::delete(storage, checkpoints).await?;
    // Only now, or an interruption could leave a checkpoint without its sidecars.
    folder::delete(storage, sidecars).await.map(|()| count)
}

fn is_expired(name: &str, oldest_kept: Version) -> bool {
    match LogFile::parse(name) {
        Some((first, LogFile::Compaction { .. })) => first <= oldest_kept,
        Some((version, _)) => version < oldest_kept,
        None => false,
    }
}

/// The commits before a damaged checkpoint are the only way to its state.
async fn check_readable(storage: &Storage, files: &CheckpointFiles) -> Result<()> {
    let checkpoint = Checkpoint::open(storage, files).await?;
    checkpoint.table_actions().await?;
    checkpoint.files(FileKind::Add, Detail::NoStatistics).try_for_each(|_| future::ok(())).await
}

async fn unused_sidecars(
    storage: &Storage,
    checkpoints: Vec<&CheckpointFiles>,
    now_ms: i64,
) -> Result<Vec<String>> {
    // A younger one may belong to a checkpoint that is being written.
    let cutoff_ms = midnight_before(now_ms - DAY_MS);
    let listed = storage.list_folder(SIDECAR_FOLDER, "").await?.into_iter();
    let old = listed.filter(|(_, file)| file.modified_ms < cutoff_ms);
    let mut unused: BTreeSet<_> = old.map(|(name, _)| format!("{SIDECAR_FOLDER}/{name}")).collect();
    for files in checkpoints {
        if unused.is_empty() {
            break;
        }
        let checkpoint = Checkpoint::open(storage, files).await?;
        for path in checkpoint.sidecars().filter_map(|sidecar| storage.relative(sidecar)) {
            unused.remove(path);
        }
    }
    Ok(unused.into_iter().collect())
}

fn midnight_before(time_ms: i64) -> i64 {
    time_ms.saturating_sub(time_ms.rem_euclid(DAY_MS))
}
