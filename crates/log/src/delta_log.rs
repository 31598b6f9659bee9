//! One table's log, wherever its commits are kept.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use prodelta_core::storage::{FileInfo, Storage, no_such_name};
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result, Version};

use crate::checksum::Checksum;
use crate::protocol::{Feature, Protocol};
use crate::queue::CommitQueue;
use crate::segment::{CommitSource, LogSegment, checksum_path, commit_path};
use crate::{Catalog, CommitOutcome, FileLogStore, LogStore, Maintenance, PreparedCommit};

/// The caller's last step before a commit is sent. It may block, and its error stops the commit.
#[derive(Clone)]
pub struct BeforeCommit(pub Arc<dyn Fn() -> Result<()> + Send + Sync>);

/// Finishes the unfinished commit of the lake that a table is in. Lakes stand above the writer, which
/// can reach them only through this.
pub type LakeRecovery = fn(DeltaLog) -> BoxFuture<'static, Result<()>>;

/// A table's folder, with the [`LogStore`] that has its commits. Cheap to clone.
#[derive(Debug, Clone)]
pub struct DeltaLog {
    storage: Storage,
    store: Arc<dyn LogStore>,
    catalog: Option<Arc<dyn Catalog>>,
    before_commit: Option<BeforeCommit>,
    lake_recovery: Option<LakeRecovery>,
    pub(crate) queue: Arc<CommitQueue>,
}

impl DeltaLog {
    /// The log that `store` keeps for the table at `storage`. No request is made.
    pub fn new(storage: Storage, store: Arc<dyn LogStore>) -> Self {
        Self {
            storage,
            store,
            catalog: None,
            before_commit: None,
            lake_recovery: None,
            queue: Arc::default(),
        }
    }

    /// The same log, with what its table was opened with.
    #[doc(hidden)]
    #[must_use]
    pub fn with(self, catalog: Arc<dyn Catalog>, before_commit: Option<BeforeCommit>) -> Self {
        Self { catalog: Some(catalog), before_commit, ..self }
    }

    /// The same log, whose commits call `lake_recovery` if they follow an unfinished lake commit.
    #[doc(hidden)]
    #[must_use]
    pub fn with_lake_recovery(self, lake_recovery: Option<LakeRecovery>) -> Self {
        Self { lake_recovery, ..self }
    }

    #[doc(hidden)]
    pub fn lake_recovery(&self) -> Option<LakeRecovery> {
        self.lake_recovery
    }

    /// The log of the table at `storage`, in the same store.
    #[must_use]
    pub fn of_table(&self, storage: Storage) -> Self {
        Self { storage, queue: Arc::default(), ..self.clone() }
    }

    /// What [`Self::other_table`] takes for this table: its name in a catalog, or else its URL.
    #[doc(hidden)]
    pub fn address(&self) -> String {
        if self.storage.is_named() { self.storage.to_string() } else { self.storage.url() }
    }

    /// The log of another table, at an address that this log gives.
    #[doc(hidden)]
    pub fn other_table(&self, address: &str) -> Result<Self> {
        let named = self.catalog.as_ref().and_then(|it| it.open_for(&self.storage, address));
        named.unwrap_or_else(|| {
            let other = self.of_table(self.storage.other_table(address)?);
            // The store of a named table serves no other.
            let is_named = self.storage.is_named();
            Ok(if is_named { Self { store: Arc::new(FileLogStore), ..other } } else { other })
        })
    }

    /// The table's folder, once a catalog has been asked where it is.
    #[doc(hidden)]
    pub async fn located(&self) -> Result<&Storage> {
        self.store.locate(&self.storage).await.map_err(|error| error.with_table(self))?;
        Ok(&self.storage)
    }

    /// The error for a log without commits.
    #[doc(hidden)]
    pub fn no_table(&self) -> Error {
        if self.storage.is_named() && self.storage.url() == self.storage.to_string() {
            return no_such_name();
        }
        let hint = match self.storage.is_named() {
            true => "Create the table in the folder that the catalog has for it, by its path.",
            false => "Check the path. Writing rows to it creates a table.",
        };
        Error::not_found("there is no Delta table here: `_delta_log` has no commit").with_hint(hint)
    }

    /// Fails if a table with `protocol` must be reached through a catalog, and this log is not.
    #[doc(hidden)]
    pub fn check_access(&self, protocol: &Protocol) -> Result<()> {
        if self.store.is_catalog() || !protocol.has(Feature::CATALOG_MANAGED) {
            return Ok(());
        }
        Err(Error::unsupported(
            "the table has the feature `catalogManaged`, so its folder may lack its latest commits",
        )
        .with_hint("Open it by its name in Unity Catalog: uc://CATALOG.SCHEMA.TABLE."))
    }

    /// See [`LogStore::prepare_creation`].
    #[doc(hidden)]
    pub async fn prepare_creation(&self) -> Result<Vec<(String, String)>> {
        self.store.prepare_creation(&self.storage).await
    }

    /// Brings the commits up to `version` into `_delta_log`, if the store has them elsewhere.
    pub async fn publish(&self, version: Version) -> Result<()> {
        self.store.publish(&self.storage, version).await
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
        if let Some(BeforeCommit(step)) = self.before_commit.clone() {
            compute(move || step()).await?;
        }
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
        if self.allows(work) {
            return Ok(());
        }
        let keeper = if self.store.is_catalog() { "catalog" } else { "log store" };
        Err(Error::unsupported(format!("the table's {keeper} does not allow {work}"))
            .with_table(self))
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

impl fmt::Debug for BeforeCommit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BeforeCommit")
    }
}
