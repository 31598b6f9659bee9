//! The seam between a table and whoever keeps its commits.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{self, BoxFuture};
use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result, Version};

use crate::DeltaLog;
use crate::configuration::TableConfiguration;
use crate::segment::{CommitSource, LogSegment};

/// Says which commits a table has, and decides which writer gets the next version.
///
/// [`FileLogStore`](crate::FileLogStore) is the default. A catalog that orders commits itself is
/// another. One store may serve many tables, so each call gets the folder of the table in question.
pub trait LogStore: fmt::Debug + Send + Sync {
    /// All commits from version `from` on, with any checkpoints and `.crc` files among them. Older
    /// ones may be there too. For a table that does not exist, the segment is empty.
    ///
    /// A commit's size and time must never change: that is how a replaced log is noticed.
    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>>;

    /// Makes `commit` the table's next version, unless another writer has made that version.
    ///
    /// An error must mean that the commit has not landed and never will, as its data files are
    /// then deleted. If that is not certain, answer [`CommitOutcome::Unknown`]. A store that
    /// publishes to `_delta_log` must compare the file's bytes before it answers with a conflict.
    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>>;

    /// Whether prodelta may do this to the table. By default it may do none.
    fn allows(&self, _: Maintenance) -> bool {
        false
    }

    /// A segment from which `version`, or else the latest, can be rebuilt. The default is the whole
    /// log. A store that knows its checkpoints can start at one.
    fn segment_for<'a>(
        &'a self,
        table: &'a Storage,
        _version: Option<Version>,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        self.segment(table, 0)
    }

    /// Where the commit of `version` is, or would be. The default asks for a segment, and a feed
    /// calls this for each of its commits, so a store with long logs should answer directly.
    fn find<'a>(
        &'a self,
        table: &'a Storage,
        version: Version,
    ) -> BoxFuture<'a, Result<Option<CommitSource>>> {
        Box::pin(async move { Ok(self.segment(table, version).await?.source(version)) })
    }

    /// Whether its segments come from the catalog that manages the table. Only then can a table
    /// with the feature `catalogManaged` be opened.
    fn is_catalog(&self) -> bool {
        false
    }

    /// Gets ready for the table's first commit, and gives the properties that it must have. A
    /// feature is asked for as `delta.feature.NAME`.
    fn prepare_creation<'a>(
        &'a self,
        _table: &'a Storage,
    ) -> BoxFuture<'a, Result<Vec<(String, String)>>> {
        Box::pin(future::ok(Vec::new()))
    }

    /// Brings the commits up to `version` into `_delta_log`, if the store has them elsewhere for a
    /// time. It is called after each commit, and must succeed before a checkpoint is written.
    fn publish<'a>(&'a self, _table: &'a Storage, _version: Version) -> BoxFuture<'a, Result<()>> {
        Box::pin(future::ok(()))
    }

    /// Finds the folder of a table that is known by its name. A segment must do so too.
    #[doc(hidden)]
    fn locate<'a>(&'a self, _table: &'a Storage) -> BoxFuture<'a, Result<()>> {
        Box::pin(future::ok(()))
    }
}

/// Opens tables by their names.
#[doc(hidden)]
pub trait Catalog: fmt::Debug + Send + Sync {
    /// The log of the table that the log of `referrer` names, or `None` if `location` is no name.
    fn open_for(&self, referrer: &Storage, location: &str) -> Option<Result<DeltaLog>>;
}

/// A commit that is ready to be stored.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PreparedCommit {
    /// The version that it is to become. It is wrong for any other.
    pub version: Version,
    /// Its actions, as lines of JSON. They hold a unique ID, so equal bytes are the same commit.
    pub bytes: Bytes,
    /// The configuration of the version before, if there is one and the writer knows it.
    pub base: Option<Arc<TableConfiguration>>,
}

impl PreparedCommit {
    /// The commit of `version` with the actions in `bytes`.
    pub fn new(version: Version, bytes: impl Into<Bytes>) -> Self {
        Self { version, bytes: bytes.into(), base: None }
    }
}

/// What became of a [`PreparedCommit`].
#[derive(Debug)]
#[must_use]
pub enum CommitOutcome {
    /// It is in the log, for good.
    Committed,
    /// Another commit has the version. The writer checks that one, and may try the next.
    Conflict,
    /// It may have landed, or may yet. The error says why nobody knows.
    Unknown(Error),
}

/// Work on a table beside its commits, which its [`LogStore`] may forbid.
///
/// What follows a commit is then left out, and what a caller asks for is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Maintenance {
    /// Writing a `.crc` file to `_delta_log`. The store's segments must then list them.
    Checksums,
    /// Writing a checkpoint to `_delta_log`. The store's segments must then list them.
    Checkpoints,
    /// Writing a log compaction file to `_delta_log`.
    LogCompaction,
    /// Deleting the expired files of `_delta_log`.
    LogCleanup,
    /// Deleting data files.
    Vacuum,
    /// Creating branches and tags. A branch's log goes through the same store, starts at the
    /// version of its fork, and must go when the branch's folder is emptied.
    Refs,
    /// Rewriting data files without changing their rows. The store is asked only for a table with
    /// the feature `catalogManaged`.
    Optimize,
}

impl fmt::Display for Maintenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Checksums => "`.crc` files",
            Self::Checkpoints => "checkpoints",
            Self::LogCompaction => "log compaction",
            Self::LogCleanup => "log clean-up",
            Self::Vacuum => "vacuum",
            Self::Refs => "branches and tags",
            Self::Optimize => "optimize",
        })
    }
}
