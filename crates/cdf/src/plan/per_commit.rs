//! Planning a step for each commit.

use std::collections::BTreeMap;
use std::slice;

use prodelta_core::{Result, Version};
use prodelta_log::checksum::Digest;
use prodelta_snapshot::{HistoryEntry, Snapshot, Timeline};

use super::commits::{Commit, complete_removes, oldest_that_works, read_commits};
use super::fold::{ChangeData, fold};
use super::presence::{Presence, vacuumed};
use super::replacements::schema_history;
use super::states::{State, States};
use super::step::{Basis, Stamp, Step};
use super::{Prepared, reads_alike, revived_column, without_row_ids};
use crate::columns::{Origin, Pairing, RowSource, Shape, Target, lossless, widest};
use crate::options::{Algorithm, Images, Request};

/// Commit times are adjusted to ascend, so each depends on earlier ones. Spark looks back this many
/// commits.
const COMMITS_THAT_AFFECT_A_TIME: Version = 100;

pub(crate) struct PlannedCommits {
    pub(crate) prepared: Prepared,
    pub(crate) steps: Vec<(HistoryEntry, Step)>,
    pub(crate) digests: BTreeMap<Version, Digest>,
}

/// The commits from `first` up to `until`, each with its step.
pub(crate) async fn plan_commits(
    first: Version,
    until: &Snapshot,
    mut request: Request,
    algorithm: Algorithm,
) -> Result<PlannedCommits> {
    let timeline = Timeline::load(until, first.saturating_sub(COMMITS_THAT_AFFECT_A_TIME)).await?;
    let mut origins = Vec::new();
    let mut commits = read_commits(first, None, until, timeline.segment(), &mut origins).await?;
    complete_removes(&mut commits, &origins).await?;
    let digests = commits.iter().filter_map(|it| Some((it.version, it.actions.digest?))).collect();
    let aligned = schema_history(&commits, &origins).aligned_with_last()?;
    origins.iter_mut().zip(aligned).for_each(|(origin, aligned)| origin.config = aligned);

    let config = widest(until.config(), origins.iter().map(|origin| &origin.config), lossless)?;
    let now_ms = until.storage().context().now_ms();
    if request.images == Images::Keys && origins.iter().all(|o| o.config.tracks_rows()) {
        request.row_ids |= Target::new(request.clone(), config.clone(), now_ms)?.key.is_empty();
    }
    let prepared = Prepared::new(Target::new(request, config, now_ms)?, origins);
    let mut candidates = Vec::with_capacity(commits.len());
    for commit in &commits {
        let found = candidates_of(commit, &prepared, algorithm).await;
        candidates.push(found.map_err(|error| error.with_version(commit.version))?);
    }

    let mut presence = Presence::new(&prepared.origins);
    presence.look_up(&candidates.iter().filter_map(|all| all.first()).collect::<Vec<_>>()).await?;
    let mut steps = Vec::with_capacity(commits.len());
    // Newest first, so that an error names the oldest `since` that would work.
    for (commit, candidates) in commits.into_iter().zip(candidates).rev() {
        let version = commit.version;
        let step = presence.first_readable(candidates).await?.map_err(|file| {
            vacuumed(&file).with_version(version).with_hint(oldest_that_works(version))
        })?;
        let entry = timeline.entry(version, commit.actions.commit_info.as_ref())?;
        steps.push((entry.clone(), Step { stamp: Some(Stamp::from(entry)), ..step }));
    }
    steps.reverse();
    Ok(PlannedCommits { prepared, steps, digests })
}

/// The ways to read `commit`, the cheapest first.
async fn candidates_of(
    commit: &Commit,
    prepared: &Prepared,
    algorithm: Algorithm,
) -> Result<Vec<Step>> {
    let (target, origins) = (&prepared.target, &*prepared.origins);
    let (before, after) = (&origins[commit.origins.old], &origins[commit.origins.new]);
    if target.request.row_ids && !before.config.tracks_rows() {
        return Err(without_row_ids(commit.version.saturating_sub(1)));
    }
    if target.request.row_ids && !after.config.tracks_rows() {
        return Err(without_row_ids(commit.version));
    }
    let asks_for_identity = target.request.key.is_some() || target.request.row_ids;
    let pairing = match after.config.has_change_data_feed() && !asks_for_identity {
        true => Pairing::Listed,
        false => target.pairing(before.config.tracks_rows() && after.config.tracks_rows()),
    };
    let shape = prepared.shape(pairing)?;
    let folded = |change_data| fold(slice::from_ref(commit), origins, &shape, change_data);
    let must_read_all = commit.origins.old != commit.origins.new
        && !reads_alike(&shape, &[before.clone(), after.clone()]);
    let mut candidates = match algorithm {
        _ if pairing == Pairing::Listed => vec![folded(ChangeData::Use)?],
        Algorithm::Files | Algorithm::Log if must_read_all => return Err(revived_column()),
        _ if must_read_all || algorithm == Algorithm::Full => {
            vec![whole_states(commit, origins, &shape).await?]
        }
        Algorithm::Log => vec![folded(ChangeData::Use)?],
        Algorithm::Auto if commit.has_change_data() => {
            vec![folded(ChangeData::Use)?, folded(ChangeData::Ignore)?]
        }
        _ => vec![folded(ChangeData::Ignore)?],
    };
    candidates.sort_by_key(Step::bytes);
    for origin in [commit.origins.old, commit.origins.new] {
        if candidates.iter().flat_map(Step::planned_files).any(|planned| planned.origin == origin) {
            RowSource::new(&origins[origin], &shape)?;
        }
    }
    Ok(candidates)
}

/// The step that reads every file from before and after `commit`.
pub(super) async fn whole_states(
    commit: &Commit,
    origins: &[Origin],
    shape: &Shape,
) -> Result<Step> {
    let (old, new) = futures::try_join!(
        load_state(commit.version.checked_sub(1), commit.origins.old, origins),
        load_state(Some(commit.version), commit.origins.new, origins)
    )?;
    let states = States { origins, shape, old: old.as_ref(), new: new.as_ref() };
    Ok(Step::new(shape.pairing, Basis::Full, states.all_files().await?))
}

/// The state at `version`, which has the origin `origin`. `None` is the empty state.
async fn load_state(
    version: Option<Version>,
    origin: usize,
    origins: &[Origin],
) -> Result<Option<State>> {
    let Some(version) = version else { return Ok(None) };
    let snapshot = Snapshot::load(&origins[origin].log, Some(version)).await?;
    Ok(Some(State { snapshot, origin }))
}

impl From<HistoryEntry> for Stamp {
    fn from(entry: HistoryEntry) -> Self {
        let HistoryEntry { version, time, operation, user, message, .. } = entry;
        Self { version, time_ms: time.timestamp_millis(), operation, user, message }
    }
}
