//! Creating or refreshing one view: its attempts, and the upkeep after them.

use prodelta_core::Result;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::compact_by_tiers;
use prodelta_write::{CommitOptions, Outcome, Request};

use crate::attempt::{Attempt, Progress};
use crate::round::Round;
use crate::sources::GivenSources;
use crate::state::clean_up;

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) request: Request,
    pub(crate) given: GivenSources,
    pub(crate) new: Option<Definition>,
    pub(crate) is_full: bool,
    /// Whether the views that it reads are left as they are.
    pub(crate) is_alone: bool,
}

/// What a view is created with.
#[derive(Debug, Clone)]
pub(crate) struct Definition {
    pub(crate) sql: String,
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) may_replace: bool,
}

impl Job {
    pub(crate) fn new(view: &TableHandle) -> Self {
        let (request, given) = (Request::new(view), GivenSources::default());
        Self { request, given, new: None, is_full: false, is_alone: false }
    }

    /// A plain refresh of another `view`. It records what this job does, without its conditions.
    pub(crate) fn for_view(&self, view: &TableHandle) -> Self {
        let CommitOptions { message, user, metadata, retries, .. } = self.request.options.clone();
        let mut job = Self { is_alone: self.is_alone, ..Self::new(view) };
        job.request.options =
            CommitOptions { message, user, metadata, retries, ..CommitOptions::default() };
        job
    }

    #[tracing::instrument(name = "refresh_view", skip_all, fields(table = %self.request.table.storage()))]
    pub(crate) async fn run(&self, round: &mut Round) -> Result<Outcome> {
        let (view, mut attempts) = (&self.request.table, 0);
        loop {
            let mut progress = Progress::default();
            let attempt = Attempt { job: self, round, progress: &mut progress };
            let error = match self.request.clone().run(attempt).await {
                Ok(outcome) => return Ok(self.tidied(outcome, &progress).await),
                // The commit may still land, so its state files must not be deleted.
                Err(error) if error.is_in_doubt() => return Err(error),
                Err(error) => error,
            };
            if let Some(state) = progress.state {
                state.discard().await;
            }
            // Retry after any error, not only a conflict, if the view has a new version: the
            // refresh that won may have deleted state files that this attempt was reading.
            let latest = view.latest_if_exists().await.ok().flatten();
            let version = |snapshot: Option<Snapshot>| snapshot.map(|snapshot| snapshot.version());
            attempts += 1;
            if version(latest) == version(progress.base) || attempts > self.request.retries() {
                return Err(error);
            }
        }
    }

    async fn tidied(&self, mut outcome: Outcome, progress: &Progress) -> Outcome {
        let (view, Some(metadata)) = (&self.request.table, &progress.metadata) else {
            return outcome;
        };
        if let Err(error) = clean_up(view.storage(), metadata).await {
            outcome.warnings.push(format!("old state files were not deleted: {error}"));
        }
        if outcome.metrics.get("numTargetRowsInserted").is_some_and(|&rows| rows > 0)
            && let Err(error) = compact_by_tiers(view).await
        {
            outcome.warnings.push(format!("small files were not compacted: {error}"));
        }
        outcome
    }
}
