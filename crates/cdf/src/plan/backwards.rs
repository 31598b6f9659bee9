//! Planning a state's commits from the newest back, as far as their files still exist.
//!
//! A commit whose old files are gone does not end the history. Only the rows of its new files are
//! in doubt: any other row lay in a file that the commit left alone.

use std::collections::HashMap;
use std::slice;

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::commits::read_commit;
use prodelta_refs::CommitId;
use prodelta_snapshot::skipping::FileFilter;
use prodelta_snapshot::{Snapshot, Timeline};

use super::commits::{Commit, complete_removes, read_commits};
use super::fold::{ChangeData, fold};
use super::per_commit::whole_states;
use super::presence::Presence;
use super::replacements::schema_history;
use super::step::{Basis, FileDelta, PlannedFile, Stamp, Step};
use super::{Prepared, reads_alike};
use crate::columns::{Origin, Pairing, RowSource, Shape, Target, is_aligned};

/// Each round plans this many times the commits of the one before.
const GROWTH: Version = 16;

/// When a row last changed.
#[derive(Debug, Clone)]
pub(crate) enum Dating {
    Known(Stamp),
    /// In this version or an earlier one, which can no longer be read.
    AtMost(Version),
}

/// Some commits, the newest first.
pub(crate) struct PastCommits {
    pub(crate) prepared: Prepared,
    /// The rows that each step inserts have its dating.
    pub(crate) steps: Vec<(Dating, Step)>,
    /// The dating of all rows that are left, if the history ends here.
    pub(crate) rest: Option<Dating>,
}

/// The commits of a state that have not been planned yet.
pub(crate) struct History {
    target: Target,
    /// The newest state in the log at hand. A branch's history goes on in its parent's log.
    head: Snapshot,
    /// The commits of that log, once they are listed.
    timeline: Option<Timeline>,
    /// The newest commit that is left.
    next: Version,
    span: Version,
}

impl History {
    pub(crate) fn new(state: Snapshot, target: Target) -> Self {
        Self { target, next: state.version(), head: state, timeline: None, span: GROWTH }
    }

    /// Plans more commits. Call it until the result has a `rest`.
    pub(crate) async fn go_back(&mut self) -> Result<PastCommits> {
        let head = self.head.clone();
        let timeline = match self.timeline.take() {
            Some(timeline) => timeline,
            None => Timeline::load(&head, 0).await?,
        };
        // The oldest state that can be rebuilt. Its own commit cannot be compared.
        let floor = timeline.segment().oldest_readable().map_or(self.next, |it| it.min(self.next));
        let first = (self.next + 1).saturating_sub(self.span).max(floor + 1);

        // The later commits are read again, as columns are followed from the head.
        let mut origins = Vec::new();
        let mut commits =
            read_commits(first, None, &head, timeline.segment(), &mut origins).await?;
        let aligned = schema_history(&commits, &origins).aligned_with_last()?;
        commits.retain(|commit| commit.version <= self.next);
        complete_removes(&mut commits, &origins).await?;
        origins.iter_mut().zip(aligned).for_each(|(origin, aligned)| origin.config = aligned);
        let prepared = Prepared::new(self.target.clone(), origins);
        let steps = plan_steps(&commits, &prepared, &timeline).await?;

        (self.next, self.span) = (first - 1, self.span.saturating_mul(GROWTH));
        let mut rest = None;
        if self.next == floor {
            rest = self.at_floor(&timeline, &prepared.origins[0]).await?;
        } else {
            self.timeline = Some(timeline);
        }
        Ok(PastCommits { prepared, steps, rest })
    }

    /// Dates the rows that are older than this log's commits, or moves on to the parent's log.
    async fn at_floor(&mut self, timeline: &Timeline, oldest: &Origin) -> Result<Option<Dating>> {
        let (log, lost) = (self.head.log(), Some(Dating::AtMost(self.next)));
        let outcome = match CommitId::fork_of(log).await? {
            Some(fork) if fork.version == self.next && !is_aligned(&oldest.config) => {
                fork.load(log).await.map(|parent| {
                    self.head = parent;
                    None
                })
            }
            None if self.next == 0 => {
                let first = read_commit(log, 0, None).await;
                let entry = first.and_then(|it| timeline.entry(0, it.commit_info.as_ref()));
                entry.map(|entry| Some(Dating::Known(entry.into())))
            }
            _ => return Ok(lost),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(lost),
            outcome => outcome,
        }
    }
}

/// The steps of those `commits` that may have inserted a wanted row, the newest first.
async fn plan_steps(
    commits: &[Commit],
    prepared: &Prepared,
    timeline: &Timeline,
) -> Result<Vec<(Dating, Step)>> {
    let (origins, shape) = (&*prepared.origins, prepared.shape(Pairing::WholeRow)?);
    let sources = Vec::from_iter(origins.iter().map(|it| RowSource::new(it, &shape).ok()));
    let filters = Vec::from_iter(sources.iter().map(|it| it.as_ref()?.file_filter()));
    let may_match = matching_files(commits, origins, &filters).await?;
    let mut candidates = Vec::new();
    for commit in commits.iter().rev() {
        let mut step = step_of(commit, origins, &shape).await?;
        step.files.retain(|delta| may_match.get(&delta.planned().file.path) != Some(&false));
        if step.files.iter().any(|delta| delta.sides().new.is_some()) {
            candidates.push((commit, step));
        }
    }
    let mut presence = Presence::new(origins);
    presence.look_up(&Vec::from_iter(candidates.iter().map(|(_, step)| step))).await?;

    let mut steps = Vec::new();
    for (commit, step) in candidates {
        let is_comparable = |planned: &PlannedFile| sources[planned.origin].is_some();
        let (step, is_certain) = readable_part(step, origins, &presence, is_comparable)?;
        if !is_certain {
            steps.push((Dating::AtMost(commit.version), step));
        } else if let Some(step) = cheapest(commit, step, origins, &shape, &mut presence).await? {
            let entry = timeline.entry(commit.version, commit.actions.commit_info.as_ref())?;
            steps.push((Dating::Known(entry.into()), step));
        }
    }
    Ok(steps)
}

async fn step_of(commit: &Commit, origins: &[Origin], shape: &Shape) -> Result<Step> {
    let ends = [commit.origins.old, commit.origins.new].map(|at| origins[at].clone());
    let is_comparable = || ends.iter().all(|origin| RowSource::new(origin, shape).is_ok());
    if commit.origins.old != commit.origins.new && !reads_alike(shape, &ends) && is_comparable() {
        return whole_states(commit, origins, shape).await;
    }
    Ok(Step::new(shape.pairing, Basis::Files, commit.file_deltas(origins)?))
}

/// `step`, or the change data of `commit` if that is less to read. `None` for a compaction.
async fn cheapest(
    commit: &Commit,
    step: Step,
    origins: &[Origin],
    shape: &Shape,
    presence: &mut Presence<'_>,
) -> Result<Option<Step>> {
    if step.basis == Basis::Full {
        return Ok(Some(step));
    }
    if commit.has_change_data() {
        let recorded = fold(slice::from_ref(commit), origins, shape, ChangeData::Use)?;
        let is_better =
            recorded.bytes() < step.bytes() && presence.missing(&recorded).await?.is_none();
        return Ok(Some(if is_better { recorded } else { step }));
    }
    let changes_data = step.planned_files().any(|planned| planned.file.data_change);
    Ok(changes_data.then_some(step))
}

/// `step` without the files that cannot be read, and whether its inserts are still surely changes.
fn readable_part(
    step: Step,
    origins: &[Origin],
    presence: &Presence<'_>,
    is_comparable: impl Fn(&PlannedFile) -> bool,
) -> Result<(Step, bool)> {
    let has_rows = |planned: &PlannedFile| -> Result<bool> {
        Ok(is_comparable(planned) && !presence.lacks(&planned.location(origins)?))
    };
    let is_whole = |planned: &PlannedFile| -> Result<bool> {
        let lacks_vector = planned.vector_location(origins)?.is_some_and(|it| presence.lacks(&it));
        Ok(has_rows(planned)? && !lacks_vector)
    };
    let deleted =
        |it: &PlannedFile| it.file.deletion_vector.as_ref().map_or(0, |it| it.cardinality);
    let (mut files, mut is_certain) = (Vec::new(), true);
    for delta in step.files {
        let sides = delta.sides();
        let lacks_old = !sides.old.map_or(Ok(true), is_whole)?;
        if !lacks_old && sides.new.map_or(Ok(true), is_whole)? {
            files.push(delta);
            continue;
        }
        // New rows may be copies of the old ones that cannot be read.
        is_certain &= sides.old.is_none();
        // A deletion vector that grew brought no row back.
        let may_add = |new: &&PlannedFile| sides.old.is_none_or(|old| deleted(new) <= deleted(old));
        if let Some(new) = sides.new.filter(may_add)
            && has_rows(new)?
        {
            let mut unmasked = new.clone();
            unmasked.file.deletion_vector = None;
            files.push(FileDelta::Added(unmasked));
            is_certain = false;
        }
    }
    Ok((Step { files, ..step }, is_certain))
}

/// By path, whether the statistics of a file of `commits` allow a row that passes the filter. A
/// remove need not have them, so they come from the file's adds.
async fn matching_files(
    commits: &[Commit],
    origins: &[Origin],
    filters: &[Option<FileFilter>],
) -> Result<HashMap<String, bool>> {
    let mut found = HashMap::<String, bool>::new();
    let Some(first) = commits.first().filter(|_| filters.iter().any(Option::is_some)) else {
        return Ok(found);
    };
    let mut record = |list: &FileList, rows: BooleanBuffer, origin: usize| {
        let passes = filters[origin].as_ref().map(|it| it.may_match(list)).transpose()?;
        for row in rows.set_indices() {
            let may_match = passes.as_ref().is_none_or(|passes| passes.value(row));
            *found.entry(list.path(row).to_owned()).or_default() |= may_match;
        }
        Ok::<_, Error>(())
    };
    for commit in commits {
        for list in &commit.actions.files {
            record(list, list.rows_of(FileKind::Add), commit.origins.new)?;
        }
    }
    let origin = first.origins.old;
    if let Some(filter) = &filters[origin]
        && commits.iter().any(|commit| !commit.removed.is_empty())
    {
        let before = Snapshot::load(&origins[origin].log, Some(first.version - 1)).await?;
        let mut lists =
            before.replay(FileKind::Add, filter.detail(), |list, rows| Ok((list.clone(), rows)));
        while let Some((list, rows)) = lists.try_next().await? {
            record(&list, rows, origin)?;
        }
    }
    Ok(found)
}
