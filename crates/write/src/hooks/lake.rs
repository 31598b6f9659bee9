//! Finishing a lake commit that was abandoned.

use futures::future::BoxFuture;
use prodelta_core::Result;
use prodelta_refs::lake::Marker;

use super::{Committed, PostCommitHook};

/// Readers of a lake see no version of a table after its part of an unfinished lake commit. So a
/// commit on top of such a part finishes that lake commit.
#[derive(Debug)]
pub(super) struct FinishLakeCommit;

impl PostCommitHook for FinishLakeCommit {
    fn failure(&self) -> &'static str {
        "readers of the lake do not see this commit until an earlier lake commit is finished"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match commit.after.log().lake_recovery() {
                Some(recover) if Marker::is_unsettled(&commit.after).await? => {
                    recover(commit.after.log().clone()).await
                }
                _ => Ok(()),
            }
        })
    }
}
