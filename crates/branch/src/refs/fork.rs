//! The log that a branch starts with: a checkpoint and a commit, both of the fork's version.

use futures::TryStreamExt;
use prodelta_log::Result;
use prodelta_log::actions::{Action, CommitInfo, DataFile, FileKind, Metadata};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::definition::Definition;
use prodelta_log::listing::{CheckpointFiles, LOG_FOLDER, commit_path};
use prodelta_log::protocol::Feature;
use prodelta_log::storage::Storage;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::family::{Lineage, Record};
use prodelta_write::ENGINE;
use prodelta_write::maintenance::write_checkpoint_copy;
use serde_json::json;

use super::relocate;
use crate::pin::table_actions;

/// Writes the log at `home`, and gives its commit's time.
pub(super) async fn fork(state: &Snapshot, home: &Storage, record: &Record) -> Result<i64> {
    let (version, definition) = (state.version(), definition(state.definition(), record)?);
    let (mut transactions, domains) = futures::try_join!(state.transactions(), state.domains())?;
    let lineage = Lineage::of(state).await?.transactions_for(&Lineage::default());
    transactions.extend(lineage.into_iter().map(|txn| (txn.app_id.clone(), txn)));
    // Our own domains speak of files that a branch does not share.
    let domains = domains.values().filter(|entry| !entry.domain.starts_with("prodelta."));
    let actions = table_actions(&definition, transactions.values(), domains)?;

    let files = if record.deep { relocate::copied(state, home) } else { relocate::shared(state) };
    let path = format!("{LOG_FOLDER}/{version:020}.checkpoint.parquet");
    let size = write_checkpoint_copy(home.file(&path)?, &definition, &actions, files).await?;

    let now_ms = home.context().now_ms();
    let logged_ms = definition.in_commit_timestamps_since()?.map(|_| now_ms);
    let mut commit = Vec::new();
    Action::CommitInfo(&commit_info(record, now_ms, logged_ms)).write_line(&mut commit)?;
    commit.extend(actions);
    if version == 0 {
        // A reader may replay from commit 0, and look at no checkpoint.
        let checkpoint = CheckpointFiles { version, files: vec![(path, size)] };
        add_files(&Checkpoint::open(home, &checkpoint).await?, &mut commit).await?;
    }
    let file = home.file(&commit_path(version))?;
    file.write(commit).await?;
    let file_ms = file.head().await?.map(|written| written.modified_ms);
    Ok(logged_ms.or(file_ms).unwrap_or(now_ms))
}

fn definition(parent: &Definition, record: &Record) -> Result<Definition> {
    let mut protocol = parent.protocol().clone();
    if record.deep {
        let features = protocol.writer_features.iter_mut();
        features.for_each(|names| names.retain(|name| name != Feature::BRANCH.name));
    } else {
        protocol.add_all(&[Feature::BRANCH]);
    }
    let (id, created_time) = (record.id.clone(), Some(record.created_time));
    Definition::new(protocol, Metadata { id, created_time, ..parent.metadata().clone() })
}

fn commit_info(record: &Record, now_ms: i64, logged_ms: Option<i64>) -> CommitInfo {
    let mut info = json!({
        "timestamp": now_ms,
        "operation": "CREATE BRANCH",
        "operationParameters": {"from": record.from.to_string(), "deep": record.deep.to_string()},
        "engineInfo": ENGINE,
    });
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
