//! Conditions on what a merge would leave.

use futures::future::BoxFuture;
use prodelta_core::Result;

use crate::LakeSnapshot;

/// A condition that the lake must meet after a merge. An async closure on a [`LakeSnapshot`] is one,
/// and crate `prodelta-datafusion` makes one of a query.
pub trait LakeCheck: Send + Sync {
    /// What is wrong with `state`, in words, or `None` if all is well. `state` is not committed, so
    /// its tables can be scanned but have no history to read.
    fn run(&self, state: LakeSnapshot) -> BoxFuture<'_, Result<Option<String>>>;

    /// Whether it may read the table `name`. The state need not have the others.
    fn reads(&self, _name: &str) -> bool {
        true
    }
}

impl<F, Verdict> LakeCheck for F
where
    F: Fn(LakeSnapshot) -> Verdict + Send + Sync,
    Verdict: Future<Output = Result<Option<String>>> + Send + 'static,
{
    fn run(&self, state: LakeSnapshot) -> BoxFuture<'_, Result<Option<String>>> {
        Box::pin(self(state))
    }
}
