//! Writing the rejects just before the commit, which only a log store can tell the moment of.

use std::sync::Arc;

use futures::future::BoxFuture;
use prodelta::connector::compute;
use prodelta::log::{
    CommitOutcome, CommitSource, FileLogStore, LogSegment, LogStore, Maintenance, PreparedCommit,
    Storage,
};
use prodelta::{Result, Version};

use super::file::RejectsFile;

/// The usual log store, except that it sends no commit until the rejects are on disk.
#[derive(Debug)]
pub(super) struct RejectsFirst(pub(super) Arc<RejectsFile>);

impl LogStore for RejectsFirst {
    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        let file = self.0.clone();
        Box::pin(async move {
            compute(move || file.publish()).await?;
            FileLogStore.commit(table, commit).await
        })
    }

    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        FileLogStore.segment(table, from)
    }

    fn allows(&self, work: Maintenance) -> bool {
        FileLogStore.allows(work)
    }

    fn segment_for<'a>(
        &'a self,
        table: &'a Storage,
        version: Option<Version>,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        FileLogStore.segment_for(table, version)
    }

    fn find<'a>(
        &'a self,
        table: &'a Storage,
        version: Version,
    ) -> BoxFuture<'a, Result<Option<CommitSource>>> {
        FileLogStore.find(table, version)
    }
}
