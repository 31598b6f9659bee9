//! Folding a run of commits into one file (PROTOCOL.md, "Log Compaction Files").

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use prodelta_core::tasks::compute;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::Maintenance;
use prodelta_log::actions::{Action, Actions, FileKind};
use prodelta_log::commits::read_span;
use prodelta_log::segment::compaction_path;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

/// Writes a log compaction file, which readers take in place of the commits that it covers. It
/// costs less than a checkpoint, as it holds only what those commits did. Await it to run it.
///
/// It gives the versions covered, or `None` if there were fewer than two.
#[derive(Debug, Clone)]
#[must_use = "nothing is written until this is awaited"]
pub struct CompactLog {
    table: TableHandle,
    versions: Option<RangeInclusive<Version>>,
}

/// The work of `Table::compact_log`.
pub fn compact_log(table: &TableHandle) -> CompactLog {
    CompactLog { table: table.clone(), versions: None }
}

impl CompactLog {
    /// Compacts these commits. The default is all commits after the newest checkpoint.
    pub fn versions(mut self, versions: RangeInclusive<Version>) -> Self {
        self.versions = Some(versions);
        self
    }

    #[tracing::instrument(name = "compact_log", skip_all, fields(table = %self.table.storage()))]
    async fn run(self) -> Result<Option<RangeInclusive<Version>>> {
        let snapshot = self.table.latest().await?;
        let after_checkpoint = snapshot.checkpoint_version().map_or(0, |version| version + 1);
        let versions = self.versions.unwrap_or(after_checkpoint..=snapshot.version());
        if versions.start() >= versions.end() {
            return Ok(None);
        }
        compact(&snapshot, versions.clone()).await.map_err(snapshot.with_context())?;
        Ok(Some(versions))
    }
}

crate::runnable!(CompactLog => Option<RangeInclusive<Version>>);

async fn compact(snapshot: &Snapshot, versions: RangeInclusive<Version>) -> Result<()> {
    snapshot.log().require(Maintenance::LogCompaction)?;
    snapshot.config().protocol().check_writable()?;
    let (storage, (first, last)) = (snapshot.storage(), versions.clone().into_inner());
    if last > snapshot.version() {
        return Err(Error::not_found(format!("version {last} does not exist"))
            .with_hint(format!("The latest version is {}.", snapshot.version())));
    }
    snapshot.log().publish(last).await?;
    let segment = snapshot.segment_from(first).await?;
    let commits = read_span(snapshot.log(), &segment, versions, snapshot.checksum()).await?;
    let lines = compute(move || reconciled(&commits)).await?;
    // Write no empty file: readers would take it for a failed write.
    if lines.is_empty() {
        return Ok(());
    }
    match storage.file(&compaction_path(first, last))?.create(lines.into()).await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

/// The compaction file's content, with only the last action for each file, domain and so on. Even
/// expired tombstones stay, because they cancel `add` actions from before these commits.
fn reconciled(commits: &[Arc<Actions>]) -> Result<Vec<u8>> {
    let protocol = commits.iter().rev().find_map(|actions| actions.protocol.as_ref());
    let metadata = commits.iter().rev().find_map(|actions| actions.metadata.as_ref());
    let transactions: BTreeMap<_, _> = commits.iter().flat_map(|a| &a.transactions).collect();
    let domains: BTreeMap<_, _> = commits.iter().flat_map(|actions| &actions.domains).collect();
    let mut lines = Vec::new();
    (protocol.map(Action::Protocol).into_iter())
        .chain(metadata.map(Action::MetaData))
        .chain(transactions.into_values().map(Action::Txn))
        .chain(domains.into_values().map(Action::DomainMetadata))
        .try_for_each(|action| action.write_line(&mut lines))?;

    let mut seen = HashSet::new();
    let lists = commits.iter().flat_map(|actions| &actions.files);
    let rows = lists.flat_map(|list| (0..list.len()).map(move |row| (list, row)));
    let newest_first: Vec<_> = (rows.rev())
        .filter(|(list, row)| list.kind(*row) != FileKind::Cdc && seen.insert(list.key(*row)))
        .collect();
    for (list, row) in newest_first.into_iter().rev() {
        let action = if list.kind(row) == FileKind::Add { Action::Add } else { Action::Remove };
        action(&list.get(row)).write_line(&mut lines)?;
    }
    Ok(lines)
}
