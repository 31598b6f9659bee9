//! A table's state at one version.
//!
//! A state is a *base*, which a `.crc` file describes or replay rebuilds, and the commits after
//! it. The base's files are read only when a job asks for them.

mod cached;
mod load;
mod replay;
mod segment_reader;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prodelta_core::storage::{FileInfo, Storage};
use prodelta_core::{Error, Result, Schema, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{Actions, AppTransaction, DomainMetadata};
use prodelta_log::checksum::{Checksum, Digest};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::queue::Landed;
use prodelta_log::segment::LogSegment;
use tokio::sync::OnceCell;

pub use self::load::has_expired;
use self::replay::Reconciled;
use self::segment_reader::SegmentReader;

/// A table as it was at one version. It never changes, and is cheap to clone.
#[derive(Clone)]
pub struct Snapshot(Arc<Inner>);

struct Inner {
    version: Version,
    config: Arc<TableConfiguration>,
    base: Arc<SegmentReader>,
    /// What the commits after the base did, oldest first.
    recent: Vec<Arc<Actions>>,
    /// The newest `.crc` file known, at or before this version.
    checksum: Option<Arc<Checksum>>,
    anchor: Anchor,
    reconciled: OnceCell<Arc<Reconciled>>,
}

/// What is known of the last commit's file. If that changes, the table was made anew.
#[derive(Debug, Clone, Copy)]
enum Anchor {
    Listed(Option<FileInfo>),
    Written(Digest),
}

impl Snapshot {
    /// The number of the last commit in this state.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The ID that the table was created with.
    pub fn table_id(&self) -> &str {
        &self.config().metadata().id
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        self.config().schema()
    }

    /// The names of the columns that the table is partitioned by.
    pub fn partition_columns(&self) -> &[String] {
        &self.config().metadata().partition_columns
    }

    /// The table properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.config().metadata().configuration
    }

    /// The protocol versions that a reader and a writer need.
    pub fn protocol_versions(&self) -> (i32, i32) {
        let protocol = self.config().protocol();
        (protocol.min_reader_version, protocol.min_writer_version)
    }

    /// The table features, whether listed or implied by the protocol versions, sorted.
    pub fn features(&self) -> Vec<String> {
        self.config().protocol().feature_names()
    }

    /// Whether both are states of one table. A copy of a table is another, though it has its ID.
    pub fn is_same_table(&self, other: &Self) -> bool {
        self.table_id() == other.table_id() && self.storage().is_same_folder(other.storage())
    }

    /// The last version that application `app_id` recorded with a write.
    pub async fn app_version(&self, app_id: &str) -> Result<Option<i64>> {
        Ok(self.transactions().await?.get(app_id).map(|transaction| transaction.version))
    }
}

impl Snapshot {
    /// The table's folder.
    pub fn storage(&self) -> &Storage {
        self.log().storage()
    }

    /// The log that the state was read from.
    pub fn log(&self) -> &DeltaLog {
        &self.0.base.log
    }

    /// The protocol, schema and properties.
    pub fn config(&self) -> &Arc<TableConfiguration> {
        &self.0.config
    }

    /// The newest `.crc` file known. It may be of an earlier version.
    pub fn checksum(&self) -> Option<Arc<Checksum>> {
        self.0.checksum.clone()
    }

    /// The version of the newest checkpoint that was seen.
    pub fn checkpoint_version(&self) -> Option<Version> {
        self.0.base.checkpoint_version()
    }

    /// When the commit of [that checkpoint](Self::checkpoint_version) was made, if it was listed.
    #[doc(hidden)]
    pub fn checkpoint_time_ms(&self) -> Option<i64> {
        Some(self.0.base.segment.commits.get(&self.checkpoint_version()?)?.modified_ms)
    }

    /// Names this table and version in an error.
    #[doc(hidden)]
    pub fn with_context(&self) -> impl Fn(Error) -> Error + Send + Sync + use<> {
        let (storage, version) = (self.storage().clone(), self.version());
        move |error| error.with_version(version).with_table(&storage)
    }

    /// By application ID.
    pub async fn transactions(&self) -> Result<BTreeMap<String, AppTransaction>> {
        let mut all = self.0.base.transactions().await.map_err(self.with_context())?;
        all.extend(self.0.recent.iter().flat_map(|actions| actions.transactions.clone()));
        Ok(all)
    }

    /// The live ones, by domain.
    pub async fn domains(&self) -> Result<BTreeMap<String, DomainMetadata>> {
        let mut all = self.0.base.domains().await.map_err(self.with_context())?;
        all.extend(self.0.recent.iter().flat_map(|actions| actions.domains.clone()));
        all.retain(|_, domain| !domain.removed);
        Ok(all)
    }

    /// The state after the next commit, whose bytes are `commit`.
    #[doc(hidden)]
    pub fn after_commit(&self, commit: &[u8]) -> Result<Self> {
        let actions = vec![Arc::new(Actions::parse(commit)?)];
        self.advanced(self.version() + 1, actions, Anchor::Written(Digest::of(commit)))
    }

    /// The state after `commits`, which follow this one without a gap.
    #[doc(hidden)]
    pub fn after_commits(&self, commits: &[Arc<Landed>]) -> Result<Self> {
        let Some(last) = commits.last() else { return Ok(self.clone()) };
        let actions = commits.iter().map(|commit| commit.actions.clone()).collect();
        let state = self.advanced(last.version, actions, Anchor::Written(last.digest))?;
        Ok(last.checksum.clone().map_or(state.clone(), |checksum| state.with_checksum(checksum)))
    }

    /// The same state, knowing a newer `.crc` file.
    #[doc(hidden)]
    #[must_use]
    pub fn with_checksum(&self, checksum: Arc<Checksum>) -> Self {
        Self(Arc::new(Inner {
            config: self.0.config.clone(),
            base: self.0.base.clone(),
            recent: self.0.recent.clone(),
            checksum: Some(checksum),
            reconciled: self.0.reconciled.clone(),
            ..*self.0
        }))
    }

    /// The same files, read by another configuration. It is for comparing, never for committing on.
    #[doc(hidden)]
    #[must_use]
    pub fn read_as(&self, config: Arc<TableConfiguration>) -> Self {
        Self(Arc::new(Inner {
            config,
            base: self.0.base.clone(),
            recent: self.0.recent.clone(),
            checksum: self.checksum(),
            reconciled: self.0.reconciled.clone(),
            ..*self.0
        }))
    }

    /// Whether the state comes from a pin's checkpoint, and not from a log.
    #[doc(hidden)]
    pub fn is_pinned(&self) -> bool {
        self.0.base.segment.from == Version::MAX
    }

    /// A listing of the log from version `from`, or earlier, up to at least this version.
    #[doc(hidden)]
    pub async fn segment_from(&self, from: Version) -> Result<Arc<LogSegment>> {
        let known = &self.0.base.segment;
        if known.from <= from && known.latest() >= Some(self.version()) {
            return Ok(known.clone());
        }
        self.log().segment(from).await.map(Arc::new)
    }

    fn advanced(&self, version: Version, newer: Vec<Arc<Actions>>, anchor: Anchor) -> Result<Self> {
        let protocol = newer.iter().rev().find_map(|actions| actions.protocol.as_ref());
        let metadata = newer.iter().rev().find_map(|actions| actions.metadata.as_ref());
        protocol.map_or(Ok(()), |protocol| self.log().check_access(protocol))?;
        let config = match (protocol, metadata) {
            (None, None) => self.0.config.clone(),
            _ => Arc::new(self.0.config.updated(protocol, metadata)?),
        };
        Ok(Self(Arc::new(Inner {
            version,
            config,
            base: self.0.base.clone(),
            recent: self.0.recent.iter().cloned().chain(newer).collect(),
            checksum: self.checksum(),
            anchor,
            reconciled: OnceCell::new(),
        })))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} at version {})", self.storage(), self.version())
    }
}
