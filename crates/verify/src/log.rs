//! Checks each file of the log on its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::{compute, spawn};
use prodelta_core::{Error, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{Actions, FileKind};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::checksum::Checksum;
use prodelta_log::commits::read_commit;
use prodelta_log::segment::{
    CheckpointFiles, LOG_FOLDER, LogFile, LogSegment, commit_name, compaction_path,
};
use prodelta_snapshot::has_expired;

use super::Verification;

/// Checks the commits, checkpoints, compactions and `.crc` files. Returns whether there is a log at
/// all.
pub(super) async fn check(log: &DeltaLog, report: &mut Verification) -> Result<bool> {
    let (storage, segment) = (log.storage(), log.segment(0).await?);
    let versions: Vec<Version> = segment.commits.keys().copied().collect();
    for pair in versions.windows(2).filter(|pair| pair[1] > pair[0] + 1) {
        if has_expired(log, &segment, pair[1] - 1).await? {
            continue;
        }
        let gap = Error::corrupt(format!("the log has a gap: commit {} is missing", pair[0] + 1));
        report.note::<()>(Err(gap.with_file(commit_name(pair[0] + 1))))?;
    }
    for (name, _) in storage.list_folder(LOG_FOLDER, "").await?.iter().filter(|(_, f)| f.size == 0)
    {
        if LogFile::parse(name).is_some_and(|(_, kind)| kind != LogFile::Commit) {
            let empty =
                Error::corrupt("the file is empty").with_file(format!("{LOG_FOLDER}/{name}"));
            report.note::<()>(Err(empty.with_hint("Delete it: the table does not use it.")))?;
        }
    }
    let covering = check_checksums(log, &segment, report).await?;

    let commits = stream::iter(versions).map(|version| {
        let (log, known) = (log.clone(), covering.get(&version).cloned());
        spawn(async move { read_commit(&log, version, known).await.map(drop) })
    });
    let compactions = stream::iter(segment.compactions.keys().copied().collect::<Vec<_>>())
        .map(|(first, last)| spawn(check_compaction(storage.clone(), first, last)));
    let checkpoints = stream::iter(segment.checkpoints.clone())
        .map(|files| spawn(check_checkpoint(storage.clone(), files)));
    let mut checked = (commits.chain(compactions).buffered(storage.concurrency()))
        .chain(checkpoints.buffered(1))
        .boxed();
    while let Some(outcome) = checked.next().await {
        report.log_files += 1;
        report.note(outcome)?;
    }
    Ok(segment.latest().is_some())
}

/// Checks the `.crc` files. Returns, by commit version, an undamaged one that has that commit's
/// digest.
async fn check_checksums(
    log: &DeltaLog,
    segment: &LogSegment,
    report: &mut Verification,
) -> Result<BTreeMap<Version, Arc<Checksum>>> {
    let newest_first: Vec<Version> = segment.checksums.iter().rev().copied().collect();
    let reads = stream::iter(newest_first).map(|version| log.checksum(version));
    let (mut parsed, mut covering) =
        (reads.buffered(log.storage().concurrency()).boxed(), BTreeMap::new());
    while let Some(checksum) = parsed.next().await {
        report.log_files += 1;
        let Some(checksum) = report.note(checksum)?.flatten().map(Arc::new) else { continue };
        if Some(checksum.version) > segment.latest() {
            // The commit may just have been made, after the listing.
            if log.commit_file_info(checksum.version).await?.is_none() {
                let lost = Error::corrupt("the commit is missing, though its .crc file is there");
                report.note::<()>(Err(lost.with_file(commit_name(checksum.version))))?;
            }
        }
        for version in checksum.digests.keys() {
            covering.entry(*version).or_insert_with(|| checksum.clone());
        }
    }
    Ok(covering)
}

async fn check_compaction(storage: Storage, first: Version, last: Version) -> Result<()> {
    let location = storage.file(&compaction_path(first, last))?;
    let fetched = location.fetch().await?;
    compute(|| Actions::parse(&fetched.read()?).map(drop)).await.map_err(location.with_context())
}

async fn check_checkpoint(storage: Storage, files: CheckpointFiles) -> Result<()> {
    let read = async {
        let checkpoint = Checkpoint::open(&storage, &files).await?;
        let actions = checkpoint.table_actions().await?;
        if actions.protocol.is_none() || actions.metadata.is_none() {
            return Err(Error::corrupt("the checkpoint lacks the protocol or the metadata"));
        }
        for kind in [FileKind::Add, FileKind::Remove] {
            checkpoint.files(kind, Detail::Everything).try_for_each(|_| future::ok(())).await?;
        }
        Ok(())
    };
    read.await.map_err(|error| error.with_file(&files.files[0].0))
}
