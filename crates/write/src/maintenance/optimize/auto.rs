//! Compaction that nobody asks for: of a view, and by `delta.autoOptimize.autoCompact`.

use std::collections::HashSet;

use futures::future::BoxFuture;
use prodelta_core::{ErrorKind, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::property;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

use super::{PartitionKey, check_allowed, optimize, partition_key};
use crate::hooks::{Committed, PostCommitHook};

/// As in Spark, a partition is compacted once it has this many small files.
const MIN_SMALL_FILES: usize = 50;

/// Files up to this size are one tier, which is compacted once it has this many.
const LOWEST_TIER_BYTES: u64 = 1 << 20;
const MIN_TIER_FILES: usize = 10;

/// Runs a small `OPTIMIZE` after a commit that added files, if the table asks for it.
#[derive(Debug)]
pub(crate) struct AutoCompact;

/// What an automatic optimize may rewrite.
#[derive(Debug, Clone)]
pub(super) enum AutoScope {
    Partitions(HashSet<PartitionKey>),
    /// The files that are not much larger than all smaller ones together. A row is then rewritten a
    /// logarithmic number of times.
    Tiers,
}

impl AutoScope {
    /// Those of one partition's `files` that are to be compacted.
    pub(super) fn narrow(
        &self,
        partition: &PartitionKey,
        files: &mut Vec<DataFile>,
        target_size: u64,
    ) {
        files.retain(|file| file.size < target_size / 2);
        let is_due = match self {
            Self::Partitions(touched) => {
                files.len() >= MIN_SMALL_FILES && touched.contains(partition)
            }
            Self::Tiers => {
                let mut sizes = Vec::from_iter(files.iter().map(|file| file.size));
                sizes.sort_unstable();
                let fits = |most: u64, size: u64| {
                    if size <= most { most.saturating_add(size) } else { most }
                };
                let most = sizes.into_iter().fold(LOWEST_TIER_BYTES, fits);
                files.retain(|file| file.size <= most);
                files.len() >= MIN_TIER_FILES
            }
        };
        if !is_due {
            files.clear();
        }
    }

    async fn compact(self, table: &TableHandle, state: &Snapshot, min_files: usize) -> Result<()> {
        let has_few_files = state.checksum().is_some_and(|checksum| {
            checksum.version == state.version() && checksum.num_files < min_files as u64
        });
        if has_few_files || check_allowed(state).is_err() {
            return Ok(());
        }
        let mut compaction = optimize(table).retries(0);
        compaction.auto = Some(self);
        match compaction.await {
            // Another writer has changed or compacted the files. A later commit tries again.
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
            done => done.map(drop),
        }
    }
}

/// Compacts the small files of a table that gets one with each commit, unless its property forbids it.
/// Call it after a commit through `table`, whose state shows whether that is due.
pub async fn compact_by_tiers(table: &TableHandle) -> Result<()> {
    let Some(state) = table.held() else { return Ok(()) };
    match state.config().flag(property::AUTO_COMPACT) {
        Some(false) => Ok(()),
        _ => AutoScope::Tiers.compact(table, &state, MIN_TIER_FILES).await,
    }
}

impl PostCommitHook for AutoCompact {
    fn failure(&self) -> &'static str {
        "the automatic compaction failed"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let config = commit.after.config();
            if config.flag(property::AUTO_COMPACT) != Some(true) || commit.added.is_empty() {
                return Ok(());
            }
            let partitions = commit.added.iter().map(|file| partition_key(config, file));
            AutoScope::Partitions(partitions.collect())
                .compact(&commit.table, &commit.after, MIN_SMALL_FILES)
                .await
        })
    }
}
