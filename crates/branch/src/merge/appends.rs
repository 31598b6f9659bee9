//! Whether a side of a merge has only appended rows.
//!
//! An append reads nothing, so the two sides then give what they would have given one after the
//! other. That needs no key. Two upserts of one new key do, or it would stand twice.

use futures::{TryStreamExt, future};
use prodelta_core::{ErrorKind, Result};
use prodelta_log::actions::{Actions, FileKind};
use prodelta_log::commits::read_each_commit;
use prodelta_refs::CommitId;
use prodelta_snapshot::Snapshot;

use super::base::MergeBase;

/// False too if the log no longer says.
pub(super) async fn has_only_appended(base: &MergeBase, side: &Snapshot) -> Result<bool> {
    let (mut side, mut since) = (side.clone(), base.lineage.version_of(side.table_id()));
    loop {
        let fork = CommitId::fork_of(side.log()).await?;
        let Some(first) = since.or(fork.as_ref().map(|fork| fork.version)) else {
            return Ok(false);
        };
        let commits = read_each_commit(side.log(), first + 1..=side.version(), None);
        match commits.try_all(|(_, actions)| future::ready(is_append(&actions))).await {
            Ok(true) => {}
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(false),
        }
        // A branch also has its parent's commits between the base and its fork.
        let Some(fork) = fork.filter(|fork| since.is_none() && !base.lineage.contains(fork)) else {
            return Ok(true);
        };
        since = base.lineage.version_of(&fork.table_id);
        side = match fork.load(side.log()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            parent => parent?,
        };
    }
}

fn is_append(commit: &Actions) -> bool {
    let changes_rows = |kind| commit.files_of(kind).any(|file| file.data_change);
    let is_blind = commit.commit_info.as_ref().is_some_and(|info| {
        // deltalake does not write the flag.
        let is_unflagged =
            info.0["isBlindAppend"].is_null() && info.0["operationParameters"]["mode"] == "Append";
        info.is_blind_append() || is_unflagged
    });
    !changes_rows(FileKind::Remove) && (is_blind || !changes_rows(FileKind::Add))
}
