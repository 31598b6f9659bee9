//! Refreshing views that read each other.
//!
//! A *round* refreshes each view once, after the views that it reads. The first state that it sees
//! of a table is *pinned*, and serves every view that reads that table. So two paths from one table
//! never bring two of its versions together.

use futures::future::BoxFuture;
use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_sql::planned;
use prodelta_write::Outcome;

use crate::job::Job;
use crate::metadata::ViewMetadata;
use crate::refresh::Refreshed;
use crate::sources::Snapshots;

#[derive(Default)]
pub(crate) struct Round {
    /// The views that the caller asked for.
    named: Vec<Job>,
    pinned: Vec<Snapshot>,
    /// The views that wait for their sources, each for the next.
    waiting: Vec<Storage>,
    done: Vec<(Storage, Outcome)>,
    /// Whether a rival refresh has taken a view past the pinned states.
    is_overtaken: bool,
}

/// Refreshes `others` and then `last`, in a new round whenever a rival overtakes one. Returns what
/// became of all views but `last`, and of that.
pub(crate) async fn run_rounds(others: &[Job], last: &Job) -> Result<(Vec<Refreshed>, Outcome)> {
    let (mut all, mut restarts) = (Vec::<(Storage, Outcome)>::new(), 0);
    loop {
        let mut round =
            Round { named: [std::slice::from_ref(last), others].concat(), ..Round::default() };
        let result = async {
            for job in others {
                round.refresh(job.clone()).await?;
            }
            round.refresh(last.clone()).await
        };
        let result = result.await;
        for (view, outcome) in round.done {
            match all.iter_mut().find(|(seen, _)| seen.is_same_folder(&view)) {
                Some((_, earlier)) if outcome.committed || !earlier.committed => *earlier = outcome,
                Some(_) => {}
                None => all.push((view, outcome)),
            }
        }
        if result.is_err() && round.is_overtaken && restarts < last.request.retries() {
            restarts += 1;
            continue;
        }
        all.retain(|(view, _)| !view.is_same_folder(last.request.table.storage()));
        let all = all.into_iter().map(|(view, outcome)| Refreshed::new(&view, outcome));
        return Ok((all.collect(), result?));
    }
}

impl Round {
    /// Runs `job`, or the caller's job for the same view, unless that view has had its turn.
    fn refresh(&mut self, job: Job) -> BoxFuture<'_, Result<Outcome>> {
        // A chain of views nests these futures, and so needs a stack that grows.
        Box::pin(planned(async move {
            let view = job.request.table.storage().clone();
            let is_view = |other: &Storage| other.is_same_folder(&view);
            if let Some((_, outcome)) = self.done.iter().find(|(other, _)| is_view(other)) {
                return Ok(outcome.clone());
            } else if self.waiting.iter().any(is_view) {
                return Err(cycle_through(&view));
            }
            let named = self.named.iter().find(|named| is_view(named.request.table.storage()));
            let job = named.cloned().unwrap_or(job);
            self.waiting.push(view.clone());
            let outcome = job.run(self).await;
            self.waiting.pop();
            outcome.inspect(|outcome| self.done.push((view, outcome.clone())))
        }))
    }

    /// The states that `reader` is to take in place of the `latest` of its sources. Its view was
    /// `recorded` before those were read.
    pub(crate) async fn sources_for(
        &mut self,
        reader: &Job,
        latest: Snapshots,
        recorded: Option<&ViewMetadata>,
    ) -> Result<Snapshots> {
        let mut sources = Snapshots::new();
        for (name, latest) in latest {
            let pinned = self.pin(reader, &latest).await;
            let pinned = pinned.map_err(|error| error.prefixed(format!("source `{name}`")))?;
            if let Some(known) = recorded.and_then(|it| it.sources.get(&name))
                && known.table_id == latest.table_id()
                && (pinned.version() + 1..=latest.version()).contains(&known.version)
            {
                self.is_overtaken = true;
                let message = format!("another refresh has read a newer version of `{name}`");
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            sources.insert(name, pinned);
        }
        Ok(sources)
    }

    async fn pin(&mut self, reader: &Job, latest: &Snapshot) -> Result<Snapshot> {
        if let Some(pinned) = self.pinned.iter().find(|pinned| pinned.is_same_table(latest)) {
            return Ok(pinned.clone());
        }
        let is_named = |job: &Job| job.request.table.storage().is_same_folder(latest.storage());
        let is_due = !reader.is_alone || self.named.iter().any(is_named);
        let mut state = latest.clone();
        if is_due && ViewMetadata::of_source(latest).await?.is_some() {
            let view = TableHandle::of(latest);
            let refreshed = self.refresh(reader.for_view(&view)).await?.version;
            // A compaction may follow the refresh. A rival's refresh may too, with other sources.
            state = view.latest().await?;
            if ViewMetadata::of(&state).await?.version > refreshed {
                state = Snapshot::load(view.log(), Some(refreshed)).await?;
            }
        }
        self.pinned.push(state.clone());
        Ok(state)
    }
}

pub(crate) fn cycle_through(view: &Storage) -> Error {
    Error::invalid(format!("the view `{view}` would read itself, through other views"))
}
