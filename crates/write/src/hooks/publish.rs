//! Copying a commit that a catalog has ratified to `_delta_log`.

use futures::future::BoxFuture;
use prodelta_core::Result;

use super::{Committed, PostCommitHook};

#[derive(Debug)]
pub(super) struct Publish;

impl PostCommitHook for Publish {
    fn failure(&self) -> &'static str {
        "the commit stands, but the catalog's follow-up to it failed"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(commit.after.log().publish(commit.after.version()))
    }
}
