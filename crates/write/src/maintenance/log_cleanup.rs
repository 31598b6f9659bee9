//! Deleting the expired part of the log (PROTOCOL.md, "Metadata Cleanup").

use std::collections::BTreeSet;

use futures::{TryStreamExt, future};
use prodelta_log::actions::FileKind;
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::definition::property;
use prodelta_log::listing::{CheckpointFiles, LOG_FOLDER, Listing, LogFile, SIDECAR_FOLDER};
use prodelta_log::storage::Storage;
use prodelta_log::{Result, Version};
use prodelta_snapshot::Snapshot;

use super::{DAY_MS, folder};

/// Deletes what no version within the log's retention needs, and counts the files.
pub(super) async fn clean(snapshot: &Snapshot) -> Result<u64> {
    let (storage, definition) = (snapshot.storage(), snapshot.definition());
    if definition.flag(property::EXPIRED_LOG_CLEANUP) == Some(false) {
        return Ok(0);
    }
    definition.protocol().check_writable()?;
    let now_ms = storage.context().now_ms();
    let cutoff_ms = midnight_before(definition.log_cutoff_ms(now_ms)?);

    let names = storage.list_folder(LOG_FOLDER, "").await?;
    let listing = Listing::from_names(0, names.iter().cloned());
    let Some(kept) = listing.checkpoint_as_of(cutoff_ms) else { return Ok(0) };
    let expired = names.into_iter().filter(|(name, _)| is_expired(name, kept.version));
    let mut expired: Vec<_> = expired.map(|(name, _)| format!("{LOG_FOLDER}/{name}")).collect();
    if expired.is_empty() {
        return Ok(0);
    }
    check_readable(storage, kept).await?;
    // Oldest first, so that an interruption leaves no gap.
    expired.sort_unstable();
    let remaining = listing.checkpoints.iter().filter(|files| files.version >= kept.version);
    let sidecars = unused_sidecars(storage, remaining.collect(), now_ms).await?;
    let count = (expired.len() + sidecars.len()) as u64;
    folder::delete(storage, expired).await?;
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
