//! Planning the net change between any two states.

use std::slice;

use prodelta_core::storage::Location;
use prodelta_core::{DataType, Error, Result};
use prodelta_snapshot::Snapshot;

use super::commits::{Commit, complete_removes, oldest_that_works, read_commits};
use super::fold::{ChangeData, fold};
use super::presence::{Presence, vacuumed};
use super::replacements::{aligned_by_name, aligned_with, schema_history};
use super::states::{State, States};
use super::step::{Basis, Step};
use super::{Prepared, reads_alike, revived_column, without_row_ids};
use crate::columns::{
    Origin, RowSource, Shape, Target, dropped_columns, is_aligned, lossless, share_a_log, widest,
};
use crate::options::{Algorithm, Images, Request};

/// A request for a net change. `None` is the empty state.
#[derive(Debug, Clone)]
pub(crate) struct NetRequest {
    pub(crate) old: Option<Snapshot>,
    pub(crate) new: Option<Snapshot>,
    pub(crate) request: Request,
    pub(crate) algorithm: Algorithm,
    /// Whether to return row IDs if they are the identity.
    pub(crate) shows_identity: bool,
    /// Whether to return the columns that only the old state has.
    pub(crate) shows_dropped: bool,
    /// Whether to avoid commits so old that a vacuum may delete their files during the read.
    pub(crate) avoids_expiring: bool,
    pub(crate) is_stored_again: bool,
}

impl NetRequest {
    pub(crate) fn new(old: Option<Snapshot>, new: Option<Snapshot>, request: Request) -> Self {
        Self {
            old,
            new,
            request,
            algorithm: Algorithm::Auto,
            shows_identity: false,
            shows_dropped: false,
            avoids_expiring: false,
            is_stored_again: false,
        }
    }

    pub(crate) async fn plan(mut self) -> Result<(Prepared, Step)> {
        if let (Some(old), Some(new)) = (&self.old, &self.new) {
            let old_storage = old.storage().clone();
            self.old = Some(match self.request.unrelated {
                true => aligned_by_name(old.clone(), new)?,
                false => aligned_with(old.clone(), new).await?,
            });
            if self.request.unrelated {
                let may_share_files = old_storage.has_same_server(new.storage());
                self.algorithm = if may_share_files { Algorithm::Files } else { Algorithm::Full };
            }
        }
        let mut origins = Vec::new();
        let [old, new] = [&self.old, &self.new].map(|snapshot| {
            let snapshot = snapshot.clone()?;
            let (log, config) = (snapshot.log().clone(), snapshot.config().clone());
            origins.push(Origin { log, config, is_lossy: !self.is_stored_again });
            Some(State { snapshot, origin: origins.len() - 1 })
        });
        let (target, shape) = self.target()?;
        origins.iter().try_for_each(|origin| RowSource::new(origin, &shape).map(drop))?;
        let (algorithm, avoids_expiring) = (self.algorithm, self.avoids_expiring);
        let planner = Planner { origins, shape, old, new, algorithm, avoids_expiring };
        let (origins, step) = planner.choose().await?;
        Ok((Prepared::new(target, origins), step))
    }

    fn target(&self) -> Result<(Target, Shape)> {
        let ends: Vec<&Snapshot> = self.old.iter().chain(&self.new).collect();
        let (Some(first), Some(last)) = (ends.first(), ends.last()) else {
            return Err(Error::invalid(
                "both states are empty, so there are no columns to compare",
            ));
        };
        let untracked = ends.iter().find(|end| !end.config().tracks_rows());
        let has_row_ids = untracked.is_none() && share_a_log(first.storage(), last.storage());
        let mut request = self.request.clone();
        if request.row_ids && !has_row_ids {
            return Err(match untracked {
                Some(end) => without_row_ids(end.version()),
                None => Error::invalid("the row IDs of two different logs cannot be compared")
                    .with_hint("Give a key."),
            });
        }
        let widening = if request.unrelated { DataType::common_type } else { lossless };
        let config = widest(last.config(), [first.config()], widening)?;
        let now_ms = last.storage().context().now_ms();
        let shows_identity = self.shows_identity || request.images == Images::Keys;
        let keyless = Target::new(request.clone(), config.clone(), now_ms)?.key.is_empty();
        request.row_ids |= shows_identity && has_row_ids && keyless;
        let mut target = Target::new(request, config, now_ms)?;
        if self.shows_dropped {
            let old = first.config();
            let dropped = dropped_columns(old, last.config()).into_iter();
            target.dropped =
                dropped.map(|at| (old.schema().fields[at].clone(), old.mapping())).collect();
        }
        let shape = target.shape(target.pairing(has_row_ids))?;
        Ok((target, shape))
    }
}

/// Chooses the algorithm for a net change.
struct Planner {
    origins: Vec<Origin>,
    shape: Shape,
    old: Option<State>,
    new: Option<State>,
    algorithm: Algorithm,
    avoids_expiring: bool,
}

/// The commits between the states, and whether the old state is the later one.
struct Between {
    commits: Vec<Commit>,
    backwards: bool,
}

impl Planner {
    /// The cheapest valid step whose files all exist, and the origins that it refers to.
    async fn choose(mut self) -> Result<(Vec<Origin>, Step)> {
        let must_read_all = !reads_alike(&self.shape, &self.origins);
        let is_rewritten = self.origins.iter().any(|origin| is_aligned(&origin.config));
        let mut between = None;
        let candidates = match self.algorithm {
            Algorithm::Files | Algorithm::Log if must_read_all && !self.shape.unrelated => {
                return Err(revived_column());
            }
            Algorithm::Full => vec![self.by_states(Basis::Full).await?],
            Algorithm::Auto | Algorithm::Files if must_read_all || is_rewritten => {
                vec![self.by_states(Basis::Full).await?]
            }
            Algorithm::Files => vec![self.by_states(Basis::Files).await?],
            Algorithm::Log => {
                let between = between.insert(self.between().await?);
                vec![Step { basis: Basis::Log, ..self.by_log(between, ChangeData::Use)? }]
            }
            Algorithm::Auto => {
                between = self.between_if_useful().await?;
                self.cheapest_first(between.as_ref()).await?
            }
        };
        let mut presence = Presence::new(&self.origins);
        let is_only_folded = between.is_some() && candidates.len() == 1;
        let mut chosen = presence.first_readable(candidates).await?;
        // If the filter pruned an add, the folded commits keep its remove and so need a file that
        // neither state has. The file lists may still work.
        if chosen.is_err() && is_only_folded && self.algorithm == Algorithm::Auto {
            chosen = presence.first_readable(vec![self.by_states(Basis::Files).await?]).await?;
        }
        match chosen {
            Ok(step) => Ok((self.origins, step)),
            Err(file) => Err(self.explain_missing(&file, between).await),
        }
    }

    async fn cheapest_first(&self, between: Option<&Between>) -> Result<Vec<Step>> {
        let Some(between) = between else { return Ok(vec![self.by_states(Basis::Files).await?]) };
        let folded = self.by_log(between, ChangeData::Use)?;
        // With no compaction skipped and no change data used, the folded commits equal the
        // difference of the file lists.
        if folded.basis == Basis::Files || folded.is_empty() {
            return Ok(vec![folded]);
        }
        let mut candidates = vec![self.by_states(Basis::Files).await?];
        if !folded.change_data.is_empty() {
            candidates.push(self.by_log(between, ChangeData::Ignore)?);
        }
        candidates.push(folded);
        candidates.sort_by_key(Step::bytes);
        Ok(candidates)
    }

    async fn by_states(&self, basis: Basis) -> Result<Step> {
        let (old, new) = (self.old.as_ref(), self.new.as_ref());
        let states = States { origins: &self.origins, shape: &self.shape, old, new };
        let files = match basis {
            Basis::Full => states.all_files().await?,
            _ => states.differing_files().await?,
        };
        Ok(Step::new(self.shape.pairing, basis, files))
    }

    fn by_log(&self, between: &Between, change_data: ChangeData) -> Result<Step> {
        let step = fold(&between.commits, &self.origins, &self.shape, change_data)?;
        Ok(Step { backwards: between.backwards, ..step })
    }

    /// The commits between the states, if they can be folded. They never help when one state is
    /// empty: the other's files are the least that can be read.
    async fn between_if_useful(&mut self) -> Result<Option<Between>> {
        if self.old.is_none() || self.new.is_none() {
            return Ok(None);
        }
        match self.between().await {
            Err(error) if error.is_from_storage() => Err(error),
            // The commits cannot be folded, but the file lists can still be compared.
            between => Ok(between.ok()),
        }
    }

    /// Reads the commits between the states, and fails unless they can be folded.
    async fn between(&mut self) -> Result<Between> {
        let old = self.old.as_ref().map(|state| &state.snapshot);
        let new = self.new.as_ref().map(|state| &state.snapshot);
        let backwards = old.map(Snapshot::version) > new.map(Snapshot::version);
        let (since, until) = if backwards { (new, old) } else { (old, new) };
        let Some(until) = until else { return Err(cannot_fold("both states are empty")) };
        if since.is_some_and(|since| !share_a_log(since.storage(), until.storage())) {
            return Err(cannot_fold("the states are in different logs"));
        }
        let first = since.map_or(0, |since| since.version() + 1);
        let segment = until.segment_from(first).await?;
        let now_ms = until.storage().context().now_ms();
        let age_ms =
            segment.commits.get(&first).map_or(0, |it| now_ms.saturating_sub(it.modified_ms));
        if self.avoids_expiring && age_ms > until.config().file_retention_ms().unwrap_or(0) / 2 {
            return Err(cannot_fold("a vacuum may soon take the files of the commits"));
        }
        let mut origins = self.origins.clone();
        let mut commits = read_commits(first, since, until, &segment, &mut origins).await?;
        let on_the_way =
            schema_history(&commits, &origins[self.origins.len()..]).aligned_with_last()?;
        if on_the_way.iter().any(|config| is_aligned(config)) {
            return Err(cannot_fold("the table was written anew with other physical names"));
        }
        let comparable = |origin| RowSource::new(origin, &self.shape).is_ok();
        if !reads_alike(&self.shape, &origins) || !origins.iter().all(comparable) {
            return Err(cannot_fold("a column was dropped or retyped on the way"));
        }
        if self.shape.fields.len() > self.shape.compared_fields().count() {
            return Err(cannot_fold("the values of dropped columns are wanted"));
        }
        if self.shape.row_id.is_some() && !origins.iter().all(|o| o.config.tracks_rows()) {
            return Err(cannot_fold("row tracking was off on the way"));
        }
        complete_removes(&mut commits, &origins).await?;
        self.origins = origins;
        Ok(Between { commits, backwards })
    }

    /// The error for the missing `file`. Its hint names the newest commit that cannot be read,
    /// since changes after that one still can.
    async fn explain_missing(&mut self, file: &Location, between: Option<Between>) -> Error {
        let between = match between {
            Some(between) => Some(between),
            None => self.between().await.ok(),
        };
        let mut presence = Presence::new(&self.origins);
        for commit in between.iter().flat_map(|between| between.commits.iter().rev()) {
            let alone = fold(slice::from_ref(commit), &self.origins, &self.shape, ChangeData::Use);
            let Ok(step) = alone else { break };
            if !matches!(presence.missing(&step).await, Ok(None)) {
                return vacuumed(file).with_hint(oldest_that_works(commit.version));
            }
        }
        vacuumed(file).with_hint("Compare newer states, or leave the algorithm to be chosen.")
    }
}

fn cannot_fold(why: &str) -> Error {
    Error::invalid(format!("the `log` algorithm cannot be used: {why}"))
        .with_hint("Leave the algorithm to be chosen.")
}
