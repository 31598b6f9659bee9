//! A feed that is planned and checked, and not yet read.

mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::stream::{self, BoxStream};
use prodelta_core::tasks::{TryStream, concatenate, deferred, in_span};
use prodelta_core::{Admission, Error, Result, Version};
use prodelta_log::checksum::Digest;
use prodelta_snapshot::{HistoryEntry, RowStream, Snapshot};
use prodelta_zset::ZSet;

pub use self::report::{FileChange, PlanReport, RetypedColumn};
use crate::columns::Pairing;
use crate::options::{Algorithm, Identity, Request};
use crate::plan::{Basis, NetRequest, PlannedCommits, Step, plan_commits};
use crate::run::Feed;

/// Batches of a later commit that may wait while an earlier one is being read.
const BATCHES_AHEAD: usize = 8;
/// Batches that a step on one thread makes before it has to stop.
const EAGER_BATCHES: usize = 2;
/// Commits whose files are requested early from a remote store, as far as memory allows.
const REMOTE_STEPS_AHEAD: usize = 32;
/// About how much larger rows are in memory than in their files.
const DECODED_PER_STORED: u64 = 6;

/// The files that hold the changes between two states. They existed when the plan was made.
#[derive(Debug, Clone)]
pub struct ChangePlan {
    since: Option<Version>,
    pub(crate) until: Snapshot,
    pub(crate) feed: Feed,
    /// One step for each commit, or a single step without a commit for a net change.
    pub(crate) steps: Arc<[(Option<HistoryEntry>, Step)]>,
    /// The digest of each commit of a per-commit feed, for cursors.
    pub(crate) digests: Arc<BTreeMap<Version, Digest>>,
}

/// One commit of a feed.
#[derive(Debug)]
#[non_exhaustive]
pub struct CommitChanges {
    /// Its version, time, operation and user. `None` for a net change.
    pub commit: Option<HistoryEntry>,
    /// Its changes, which may be none. Nothing is read until they are polled.
    pub rows: RowStream,
}

impl ChangePlan {
    pub(crate) async fn net(
        since: Option<Snapshot>,
        until: Snapshot,
        request: Request,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let version = since.as_ref().map(Snapshot::version);
        let net = NetRequest { algorithm, ..NetRequest::new(since, Some(until.clone()), request) };
        let (prepared, step) = net.plan().await?;
        let feed = Feed::new(prepared, step.pairing, false)?;
        Ok(Self {
            since: version,
            until,
            feed,
            steps: [(None, step)].into(),
            digests: Arc::default(),
        })
    }

    pub(crate) async fn per_commit(
        since: Option<Version>,
        until: Snapshot,
        request: Request,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let first = since.map_or(0, |since| since + 1);
        let PlannedCommits { prepared, steps, digests } =
            plan_commits(first, &until, request, algorithm).await?;
        let pairing = prepared.target.pairing(prepared.target.request.row_ids);
        let steps = steps.into_iter().map(|(entry, step)| (Some(entry), step)).collect();
        Ok(Self {
            since,
            until,
            feed: Feed::new(prepared, pairing, true)?,
            steps,
            digests: Arc::new(digests),
        })
    }

    /// The rows of `state` in the columns of a per-commit feed, as if its last commit had inserted
    /// them all.
    pub(crate) async fn dated_rows(state: Snapshot, request: Request) -> Result<Self> {
        let last = state.history().await?.try_next().await?;
        let last = last.ok_or_else(|| Error::not_found("the last commit is gone from the log"))?;
        let (prepared, step) = NetRequest::new(None, Some(state.clone()), request).plan().await?;
        let feed = Feed::new(prepared, step.pairing, true)?;
        let step = Step { stamp: Some(last.clone().into()), ..step };
        Ok(Self {
            since: None,
            until: state,
            feed,
            steps: [(Some(last), step)].into(),
            digests: Arc::default(),
        })
    }

    /// The version that the changes start from, or `None` for the empty state.
    pub fn since(&self) -> Option<Version> {
        self.since
    }

    /// The version that they lead to.
    pub fn until(&self) -> Version {
        self.until.version()
    }

    /// The state that they lead to.
    pub fn last_state(&self) -> &Snapshot {
        &self.until
    }

    /// The columns of the feed.
    pub fn schema(&self) -> SchemaRef {
        self.feed.schema.clone()
    }

    /// What pairs old and new rows. In a per-commit feed, it is that of the last commit that pairs.
    pub fn identity(&self) -> Identity {
        let mut pairings = self.steps.iter().map(|(_, step)| step.pairing);
        let last = pairings.rfind(|pairing| *pairing != Pairing::Listed);
        self.feed.prepared.target.identity(last.unwrap_or(Pairing::Listed))
    }

    /// The algorithm that was chosen. A per-commit feed follows the log, unless it must read all.
    pub fn algorithm(&self) -> Algorithm {
        match &*self.steps {
            steps if steps.iter().any(|(_, step)| step.basis == Basis::Full) => Algorithm::Full,
            [(None, step)] if step.basis == Basis::Files => Algorithm::Files,
            _ => Algorithm::Log,
        }
    }

    /// The size in bytes of the data files that will be opened. Of some, only a part is read.
    pub fn size(&self) -> u64 {
        self.steps.iter().fold(0, |sum, (_, step)| sum.saturating_add(step.bytes()))
    }

    /// The changes, commit by commit. Within a commit they have no order.
    pub fn stream(&self) -> RowStream {
        RowStream::new(self.schema(), self.in_order(Feed::rows))
    }

    /// The changes as rows that weigh -1 if they were removed and +1 if they were added.
    ///
    /// An update gives both, whichever images were asked for. Of the feed's own columns, only
    /// `_row_id` is there.
    pub fn zsets(&self) -> BoxStream<'static, Result<ZSet>> {
        self.in_order(Feed::zsets)
    }

    /// Each commit in turn, with what it changed: an audit trail. A net change comes as one.
    pub fn commits(&self) -> impl ExactSizeIterator<Item = CommitChanges> + Send + Sync + use<> {
        let plan = self.clone();
        (0..self.steps.len()).map(move |at| {
            let (commit, step) = plan.steps[at].clone();
            let rows = RowStream::new(plan.schema(), plan.feed.rows(step));
            CommitChanges { commit, rows }
        })
    }

    /// Runs several steps at once, and gives their results in the order of the steps.
    fn in_order<T: Send + 'static>(&self, run: fn(&Feed, Step) -> TryStream<T>) -> TryStream<T> {
        let (feed, steps) = (self.feed.clone(), self.steps.clone());
        let (table, since, until) = (self.until.storage(), self.since, self.until());
        let span = tracing::info_span!("read_changes", %table, since, until);
        if let [(_, only)] = &*steps {
            return in_span(run(&feed, only.clone()), span);
        }
        let runtime = feed.prepared.runtime.clone();
        let width = runtime.threads() + if table.is_local() { 1 } else { REMOTE_STEPS_AHEAD };
        let max_bytes = BATCHES_AHEAD * runtime.batch_bytes();
        let fills_threads = steps.iter().filter(|(_, step)| !step.is_empty()).count() >= width;
        let runs = (0..steps.len()).filter_map(move |at| {
            let step = Some(&steps[at].1).filter(|step| !step.is_empty())?;
            let bytes = step.bytes().saturating_mul(DECODED_PER_STORED).min(max_bytes as u64);
            let (mut rows, runtime) = (run(&feed, step.clone()), feed.prepared.runtime.clone());
            // A step is quickest on one thread. A large one would keep the next ones waiting.
            if fills_threads && bytes < max_bytes as u64 {
                rows = deferred(async move { Ok(runtime.eagerly_ahead(rows, EAGER_BATCHES)) });
            }
            Some(Ok((bytes as usize, rows)))
        });
        let runs = Admission::of_streams(&runtime, stream::iter(runs));
        in_span(span.in_scope(|| concatenate(runs, width, BATCHES_AHEAD)), span)
    }
}
