//! `delta.autoOptimize.autoCompact`: compacting the partitions that a commit has left crowded.

use std::collections::HashSet;

use futures::future::BoxFuture;
use prodelta_core::{ErrorKind, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::property;

use super::{PartitionKey, check_allowed, optimize, partition_key};
use crate::hooks::{Committed, PostCommitHook};

/// As in Spark, a partition is compacted once it has this many small files.
const MIN_SMALL_FILES: usize = 50;

/// Runs a small `OPTIMIZE` after a commit that added files, if the table asks for it.
#[derive(Debug)]
pub(crate) struct AutoCompact;

/// What an automatic optimize may rewrite.
#[derive(Debug, Clone)]
pub(super) struct AutoScope(HashSet<PartitionKey>);

impl AutoScope {
    /// Those of one partition's `files` that are to be compacted.
    pub(super) fn narrow(
        &self,
        partition: &PartitionKey,
        files: &mut Vec<DataFile>,
        target_size: u64,
    ) {
        files.retain(|file| file.size < target_size / 2);
        if files.len() < MIN_SMALL_FILES || !self.0.contains(partition) {
            files.clear();
        }
    }
}

impl PostCommitHook for AutoCompact {
    fn failure(&self) -> &'static str {
        "the automatic compaction failed"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (config, checksum) = (commit.after.config(), commit.after.checksum());
            let has_few_files = checksum.is_some_and(|checksum| {
                checksum.version == commit.after.version()
                    && checksum.num_files < MIN_SMALL_FILES as u64
            });
            let is_wanted = config.flag(property::AUTO_COMPACT) == Some(true)
                && check_allowed(&commit.after).is_ok();
            if !is_wanted || has_few_files || commit.added.is_empty() {
                return Ok(());
            }
            let partitions = commit.added.iter().map(|file| partition_key(config, file));
            let mut compaction = optimize(&commit.table).retries(0);
            compaction.auto = Some(AutoScope(partitions.collect()));
            match compaction.await {
                // Another writer has changed or compacted the files. A later commit tries again.
                Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
                done => done.map(drop),
            }
        })
    }
}
