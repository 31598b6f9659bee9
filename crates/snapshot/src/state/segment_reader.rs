//! A checkpoint and the commits after it, read when first needed.

use std::collections::BTreeMap;
use std::sync::Arc;

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{Actions, AppTransaction, DomainMetadata, Metadata, Protocol};
use prodelta_log::checkpoint::Checkpoint;
use prodelta_log::checksum::Checksum;
use prodelta_log::segment::{CheckpointFiles, LogSegment};
use tokio::sync::OnceCell;

use super::cached::read_commits;

pub(super) struct SegmentReader {
    pub(super) log: DeltaLog,
    pub(super) version: Version,
    /// Has a checkpoint, or commit 0, and every commit from there to `version`.
    pub(super) segment: Arc<LogSegment>,
    /// The `.crc` file of exactly `version`.
    checksum: Option<Arc<Checksum>>,
    loaded: OnceCell<LoadedSegment>,
}

pub(super) struct LoadedSegment {
    pub(super) checkpoint: Option<Checkpoint>,
    /// What the commits after the checkpoint did, oldest first.
    pub(super) tail: Vec<Arc<Actions>>,
    checkpoint_actions: OnceCell<Arc<Actions>>,
}

impl SegmentReader {
    pub(super) fn new(
        log: &DeltaLog,
        segment: Arc<LogSegment>,
        version: Version,
        checksum: Option<Arc<Checksum>>,
    ) -> Self {
        Self { log: log.clone(), version, segment, checksum, loaded: OnceCell::new() }
    }

    pub(super) fn checkpoint_version(&self) -> Option<Version> {
        usable_checkpoints(&self.segment, self.version).next().map(|files| files.version)
    }

    pub(super) async fn loaded(&self) -> Result<&LoadedSegment> {
        self.loaded.get_or_try_init(|| self.read_log()).await
    }

    pub(super) async fn protocol_and_metadata(&self) -> Result<(Protocol, Metadata)> {
        if let Some(checksum) = &self.checksum {
            return Ok((checksum.protocol.clone(), checksum.metadata.clone()));
        }
        let log = self.loaded().await?;
        let found = match newest_configuration(&log.tail) {
            (Some(protocol), Some(metadata)) => return Ok((protocol.clone(), metadata.clone())),
            _ => log.all_actions().await?,
        };
        let missing = |what| {
            let error = Error::corrupt(format!("the log has no `{what}` action"));
            match &log.checkpoint {
                Some(checkpoint) => error.with_hint(format!(
                    "The checkpoint of version {} is incomplete. If the commits before it still \
                     exist, delete it.",
                    checkpoint.version()
                )),
                None => error.with_hint("Restore commit 0 from a backup."),
            }
        };
        let (protocol, metadata) = newest_configuration(&found);
        let protocol = protocol.ok_or_else(|| missing("protocol"))?;
        // A table that is too new may keep its metadata in a way that we do not know.
        protocol.check_readable()?;
        Ok((protocol.clone(), metadata.ok_or_else(|| missing("metaData"))?.clone()))
    }

    pub(super) async fn transactions(&self) -> Result<BTreeMap<String, AppTransaction>> {
        if let Some(known) = self.checksum.as_ref().and_then(|c| c.set_transactions.as_ref()) {
            return Ok(known.iter().map(|txn| (txn.app_id.clone(), txn.clone())).collect());
        }
        let all = self.loaded().await?.all_actions().await?;
        Ok(all.iter().flat_map(|actions| actions.transactions.clone()).collect())
    }

    pub(super) async fn domains(&self) -> Result<BTreeMap<String, DomainMetadata>> {
        if let Some(known) = self.checksum.as_ref().and_then(|c| c.domain_metadata.as_ref()) {
            return Ok(known.iter().map(|entry| (entry.domain.clone(), entry.clone())).collect());
        }
        let all = self.loaded().await?.all_actions().await?;
        Ok(all.iter().flat_map(|actions| actions.domains.clone()).collect())
    }

    async fn read_log(&self) -> Result<LoadedSegment> {
        let newest = usable_checkpoints(&self.segment, self.version).next();
        let (checkpoint, tail) =
            futures::join!(self.open_checkpoint(newest), self.read_tail(&self.segment, newest));
        let (checkpoint, tail) = match checkpoint {
            Ok(checkpoint) => (checkpoint, tail?),
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
                self.read_around(newest).await?.ok_or(error)?
            }
            Err(error) => return Err(error),
        };
        if let Some(checksum) = &self.checksum {
            let (protocol, metadata) = newest_configuration(&tail);
            checksum.check_configuration(protocol, metadata)?;
        }
        Ok(LoadedSegment { checkpoint, tail, checkpoint_actions: OnceCell::new() })
    }

    /// Like Spark, does without an unreadable checkpoint if older files allow it.
    async fn read_around(
        &self,
        unreadable: Option<&CheckpointFiles>,
    ) -> Result<Option<(Option<Checkpoint>, Vec<Arc<Actions>>)>> {
        let segment = self.log.segment(0).await?;
        let others = usable_checkpoints(&segment, self.version).filter(|c| Some(*c) != unreadable);
        let from_start = (segment.unbroken_since(self.version) == 0).then_some(None);
        for start in others.map(Some).chain(from_start).collect::<Vec<_>>() {
            if let Ok(checkpoint) = self.open_checkpoint(start).await {
                return Ok(Some((checkpoint, self.read_tail(&segment, start).await?)));
            }
        }
        Ok(None)
    }

    async fn open_checkpoint(&self, files: Option<&CheckpointFiles>) -> Result<Option<Checkpoint>> {
        match files {
            Some(files) => Checkpoint::open(self.log.storage(), files).await.map(Some),
            None => Ok(None),
        }
    }

    async fn read_tail(
        &self,
        segment: &LogSegment,
        after: Option<&CheckpointFiles>,
    ) -> Result<Vec<Arc<Actions>>> {
        let first = after.map_or(0, |checkpoint| checkpoint.version + 1);
        let id = self.checksum.as_ref().map(|checksum| checksum.metadata.id.as_str());
        read_commits(&self.log, segment, first..=self.version, self.checksum.clone(), id).await
    }
}

impl LoadedSegment {
    /// The checkpoint's actions on the table, then the tail.
    async fn all_actions(&self) -> Result<Vec<Arc<Actions>>> {
        let mut all = self.tail.clone();
        if let Some(checkpoint) = &self.checkpoint {
            let read = self.checkpoint_actions.get_or_try_init(|| checkpoint.table_actions());
            all.insert(0, read.await?.clone());
        }
        Ok(all)
    }
}

/// The checkpoints from which commits lead to `version` without a gap, newest first.
pub(super) fn usable_checkpoints(
    segment: &LogSegment,
    version: Version,
) -> impl Iterator<Item = &CheckpointFiles> {
    let first_commit = segment.unbroken_since(version);
    let usable = move |c: &&CheckpointFiles| c.version <= version && c.version + 1 >= first_commit;
    segment.checkpoints.iter().rev().filter(usable)
}

fn newest_configuration(all: &[Arc<Actions>]) -> (Option<&Protocol>, Option<&Metadata>) {
    (
        all.iter().rev().find_map(|actions| actions.protocol.as_ref()),
        all.iter().rev().find_map(|actions| actions.metadata.as_ref()),
    )
}
