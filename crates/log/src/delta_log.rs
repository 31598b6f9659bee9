//! One table's log, wherever its commits are kept.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use prodelta_core::storage::{FileInfo, Storage};
use prodelta_core::{Error, Result, Version};

use crate::checksum::Checksum;
use crate::queue::CommitQueue;
use crate::segment::{CommitSource, LogSegment, checksum_path, commit_path};
use crate::{CommitOutcome, LogStore, Maintenance, PreparedCommit};

/// A table's folder, with the [`LogStore`] that has its commits. Cheap to clone.
#[derive(Debug, Clone)]
pub struct DeltaLog {
    storage: Storage,
    store: Arc<dyn LogStore>,
    pub(crate) queue: Arc<CommitQueue>,
}

impl DeltaLog {
    /// The log that `store` keeps for the table at `storage`. No request is made.
    pub fn new(storage: Storage, store: Arc<dyn LogStore>) -> Self {
        Self { storage, store, queue: Arc::default() }
    }

    /// The log of the table at `storage`, in the same store.
    #[must_use]
    pub fn of_table(&self, storage: Storage) -> Self {
        Self::new(storage, self.store.clone())
    }

    /// The table's folder.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The commits, checkpoints and `.crc` files from version `from` on.
    pub async fn segment(&self, from: Version) -> Result<LogSegment> {
        self.store.segment(&self.storage, from).await
    }

    /// A segment from which `version`, or else the latest, can be rebuilt.
    pub async fn segment_for(&self, version: Option<Version>) -> Result<LogSegment> {
        self.store.segment_for(&self.storage, version).await
    }

    /// Stores `commit` as it is. Nothing is checked, and no `.crc` file or checkpoint follows.
    pub async fn commit(&self, commit: &PreparedCommit) -> Result<CommitOutcome> {
        let outcome = self.store.commit(&self.storage, commit).await?;
        // A request that was sent twice, or lost its reply, may have won in spite of the answer.
        if matches!(outcome, CommitOutcome::Committed) {
            return Ok(outcome);
        }
        Ok(match (self.has_unpublished(commit).await, outcome) {
            (Ok(true), _) => CommitOutcome::Committed,
            (Err(error), CommitOutcome::Conflict) => CommitOutcome::Unknown(error),
            (_, outcome) => outcome,
        })
    }

    /// Whether the store keeps `commit` outside `_delta_log`. Files there it compares by itself.
    async fn has_unpublished(&self, commit: &PreparedCommit) -> Result<bool> {
        Ok(match self.find(commit.version).await? {
            Some(CommitSource::Staged(file)) => file.read().await? == commit.bytes,
            Some(CommitSource::Inline(bytes)) => bytes == commit.bytes,
            Some(CommitSource::Published) | None => false,
        })
    }

    /// The lines of JSON of commit `version`, if the log has it.
    pub async fn commit_bytes(&self, version: Version) -> Result<Option<Bytes>> {
        match self.find(version).await? {
            Some(CommitSource::Published) => {
                self.storage.file(&commit_path(version))?.read_if_exists().await
            }
            Some(CommitSource::Staged(file)) => file.read_if_exists().await,
            Some(CommitSource::Inline(bytes)) => Ok(Some(bytes)),
            None => Ok(None),
        }
    }

    /// The size and time of commit `version`, if the log has it.
    pub async fn commit_file_info(&self, version: Version) -> Result<Option<FileInfo>> {
        match self.find(version).await? {
            Some(CommitSource::Published) => self.storage.file(&commit_path(version))?.head().await,
            Some(_) => Ok(self.segment(version).await?.commits.remove(&version)),
            None => Ok(None),
        }
    }

    /// The `.crc` file of `version`, if there is one. Those of early engines give `None` too.
    pub async fn checksum(&self, version: Version) -> Result<Option<Checksum>> {
        let bytes = self.storage.file(&checksum_path(version))?.read_if_exists().await?;
        bytes.map_or(Ok(None), |bytes| Checksum::parse(version, &bytes))
    }

    /// Writes the `.crc` file of the version that `checksum` describes.
    pub async fn write_checksum(&self, checksum: &Checksum) -> Result<()> {
        self.require(Maintenance::Checksums)?;
        self.storage.file(&checksum_path(checksum.version))?.write(checksum.to_bytes()?).await
    }

    /// Whether the store allows `work`.
    pub fn allows(&self, work: Maintenance) -> bool {
        self.store.allows(work)
    }

    /// Fails with [`Unsupported`](prodelta_core::ErrorKind::Unsupported) unless the store allows `work`.
    pub fn require(&self, work: Maintenance) -> Result<()> {
        match self.allows(work) {
            true => Ok(()),
            false => {
                Err(Error::unsupported(format!("the table's log store does not allow {work}"))
                    .with_table(self))
            }
        }
    }

    pub(crate) async fn find(&self, version: Version) -> Result<Option<CommitSource>> {
        self.store.find(&self.storage, version).await
    }
}

impl fmt::Display for DeltaLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.fmt(f)
    }
}
