//! The log that a branch starts with: a checkpoint and a commit, both of the fork's version.

use futures::TryStreamExt;
use prodelta_core::{ENGINE, Error, ErrorKind, Result};
use prodelta_log::actions::{Action, CommitInfo, DataFile, FileKind, Metadata};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use prodelta_log::segment::{CheckpointFiles, checkpoint_path};
use prodelta_log::{CommitOutcome, DeltaLog, PreparedCommit};
use prodelta_refs::{Lineage, RefEntry};
use prodelta_snapshot::Snapshot;
use prodelta_write::write_standalone_checkpoint;
use serde_json::json;

use super::relocate;
use crate::merge::inherited_view;
use crate::pin::table_actions;

/// Writes the log of a new branch, and gives its commit's time.
pub(super) async fn fork(state: &Snapshot, log: &DeltaLog, entry: &RefEntry) -> Result<i64> {
    let home = log.storage();
    let (version, config) = (state.version(), config(state.config(), entry)?);
    let (mut transactions, domains) = futures::try_join!(state.transactions(), state.domains())?;
    let lineage = Lineage::of(state).await?.transactions_for(&Lineage::default());
    transactions.extend(lineage.into_iter().map(|txn| (txn.app_id.clone(), txn)));
    // The `prodelta.*` domains describe files that a branch does not share.
    let domains = domains.values().filter(|entry| !entry.domain.starts_with("prodelta."));
    let view = if entry.lake.is_some() { inherited_view(state, version).await? } else { None };
    let actions = table_actions(&config, transactions.values(), domains.chain(&view))?;

    let files = if entry.deep { relocate::copied(state, home) } else { relocate::shared(state) };
    let path = checkpoint_path(version);
    let size = write_standalone_checkpoint(home.file(&path)?, &config, &actions, files).await?;

    let now_ms = home.context().now_ms();
    let logged_ms = config.in_commit_timestamps_since()?.map(|_| now_ms);
    let mut commit = Vec::new();
    Action::CommitInfo(&commit_info(entry, home.context().user(), now_ms, logged_ms))
        .write_line(&mut commit)?;
    commit.extend(actions);
    if version == 0 {
        // A reader may replay from commit 0, and look at no checkpoint.
        let checkpoint = CheckpointFiles { version, files: vec![(path, size)] };
        add_files(&Checkpoint::open(home, &checkpoint).await?, &mut commit).await?;
    }
    match log.commit(&PreparedCommit::new(version, commit)).await? {
        CommitOutcome::Committed => {}
        CommitOutcome::Conflict => {
            let message = format!("another writer has started a table in {home}");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        // The branch does not exist until its entry is ready, so nothing is in doubt.
        CommitOutcome::Unknown(cause) => return Err(cause),
    }
    let file_ms = log.commit_file_info(version).await?.map(|written| written.modified_ms);
    Ok(logged_ms.or(file_ms).unwrap_or(now_ms))
}

/// The branch's configuration: the parent's with a new table ID. Unless the branch is deep, a
/// writer feature keeps other engines from writing or vacuuming it.
fn config(parent: &TableConfiguration, entry: &RefEntry) -> Result<TableConfiguration> {
    let mut protocol = parent.protocol().clone();
    if entry.deep {
        let features = protocol.writer_features.iter_mut();
        features.for_each(|names| names.retain(|name| name != Feature::BRANCH.name));
    } else {
        protocol.add_all(&[Feature::BRANCH]);
    }
    let (id, created_time) = (entry.id.clone(), Some(entry.created_time));
    TableConfiguration::new(protocol, Metadata { id, created_time, ..parent.metadata().clone() })
}

fn commit_info(
    entry: &RefEntry,
    user: Option<String>,
    now_ms: i64,
    logged_ms: Option<i64>,
) -> CommitInfo {
    let mut info = json!({
        "timestamp": now_ms,
        "operation": "CREATE BRANCH",
        "operationParameters": {"from": entry.from.as_ref().map(ToString::to_string), "deep": entry.deep.to_string()},
        "engineInfo": ENGINE,
    });
    if let Some(user) = user {
        info["userName"] = user.into();
    }
    if let Some(logged_ms) = logged_ms {
        info["inCommitTimestamp"] = logged_ms.into();
    }
    CommitInfo(info)
}

async fn add_files(checkpoint: &Checkpoint, commit: &mut Vec<u8>) -> Result<()> {
    let mut lists = checkpoint.files(FileKind::Add, Detail::Everything);
    while let Some(list) = lists.try_next().await? {
        for row in list.rows_of(FileKind::Add).set_indices() {
            Action::Add(&DataFile { data_change: true, ..list.get(row) }).write_line(commit)?;
        }
    }
    Ok(())
}
