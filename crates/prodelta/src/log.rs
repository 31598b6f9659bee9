//! The transaction log itself, for tools, fuzzers and catalogs.
//!
//! | To | Use |
//! |-|-|
//! | List the actions of a commit | [`DeltaLog::commit_bytes`], [`Actions::parse`] |
//! | Build a commit, and store it unchecked | [`Action::write_line`], [`DeltaLog::commit`] |
//! | Read a `.crc` file | [`DeltaLog::checksum`], [`Checksum::parse`] |
//! | Read and write deletion vectors | [`DeletionVector`], [`DeletionVectorFile`] |
//! | Replay commits that are in memory | [`replay`] |
//! | Keep commits somewhere else | [`LogStore`] |
//!
//! A table's log is [`Table::log`](crate::Table::log).
//!
//! ```
//! # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
//! # doc::run(async |table, _| {
//! use prodelta::log::{Actions, FileKind};
//!
//! let commit = table.log().commit_bytes(0).await?.expect("the table has a first commit");
//! let actions = Actions::parse(&commit)?;
//! assert_eq!(actions.files_of(FileKind::Add).count(), 1);
//!
//! let state = prodelta::log::replay([commit]).await?;
//! assert_eq!(state.summary().await?, table.at(0).await?.summary().await?);
//! # Ok(()) });
//! ```

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{self, BoxFuture};
use object_store::memory::InMemory;
pub use prodelta_core::schema::{ColumnMapping, keys as field_keys};
pub use prodelta_core::storage::{FileInfo, Location, Storage};
pub use prodelta_log::actions::{
    Action, Actions, AppTransaction, CommitInfo, DataFile, DomainMetadata, FileKind, Format,
    Metadata, Sidecar, TextMap,
};
pub use prodelta_log::checksum::{Checksum, Digest};
pub use prodelta_log::configuration::{TableConfiguration, property};
pub use prodelta_log::deletion_vector::{DeletionVector, DeletionVectorFile};
pub use prodelta_log::protocol::{Feature, Protocol};
pub use prodelta_log::segment::{CheckpointFiles, CommitSource, LogSegment};
pub use prodelta_log::{
    CommitOutcome, DeltaLog, FileLogStore, LogStore, Maintenance, PreparedCommit,
};

use crate::{Error, Result, Snapshot, TableOptions, Version};

/// The state that `commits` lead to. Each is the lines of JSON of one commit, from version 0 on.
///
/// No storage is touched. The state has its schema, properties and files, and can prune them, but
/// there are no rows to read. File actions are reconciled when the files are first asked for.
pub async fn replay(commits: impl IntoIterator<Item = impl Into<Bytes>>) -> Result<Snapshot> {
    let store = Arc::new(InMemoryLog(commits.into_iter().map(Into::into).collect()));
    let options = TableOptions::new().object_store(Arc::new(InMemory::new())).log_store(store);
    Snapshot::load(&options.connect("memory://replay/table")?, None).await
}

#[derive(Debug)]
struct InMemoryLog(Vec<Bytes>);

impl LogStore for InMemoryLog {
    fn is_catalog(&self) -> bool {
        true
    }

    fn segment<'a>(&'a self, _: &'a Storage, _: Version) -> BoxFuture<'a, Result<LogSegment>> {
        let mut segment = LogSegment::empty(0);
        for (version, bytes) in (0..).zip(&self.0) {
            let info = FileInfo { size: bytes.len() as u64, modified_ms: 0 };
            segment.insert_commit(version, info, CommitSource::Inline(bytes.clone()));
        }
        Box::pin(future::ok(segment))
    }

    fn commit<'a>(
        &'a self,
        _: &'a Storage,
        _: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        Box::pin(future::err(Error::unsupported("a replayed log takes no commits")))
    }

    fn find<'a>(
        &'a self,
        _: &'a Storage,
        version: Version,
    ) -> BoxFuture<'a, Result<Option<CommitSource>>> {
        let bytes = usize::try_from(version).ok().and_then(|version| self.0.get(version));
        Box::pin(future::ok(bytes.cloned().map(CommitSource::Inline)))
    }
}
