//! Landing each table's part of a lake commit.

use std::collections::BTreeMap;

use prodelta_branch::{MergeSettings, prepare_merge};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::TableHandle;
use prodelta_refs::lake::{Decision, Intent, Marker, Redo, TableChange, VersionRange, Versions};
use prodelta_snapshot::Snapshot;
use prodelta_write::{Landed, Prepared, Request};

use crate::LakeHandle;
use crate::merge::strategy_named;
use crate::state::markers::marking_version;

/// How often other writers may get to a table first, before the lake commit gives up.
pub(super) const MAX_LOST_RACES: u32 = 32;

/// One table in a lake commit.
pub(super) struct Participant<'a> {
    pub(super) lake: &'a LakeHandle,
    pub(super) number: u64,
    pub(super) intent: &'a Intent,
    pub(super) name: &'a str,
    pub(super) change: &'a TableChange,
    pub(super) table: TableHandle,
}

enum Progress {
    Prepared(Box<Prepared>),
    /// Another writer has landed it.
    Landed(VersionRange),
}

/// Lands the commit of every participant, and says what the decision should be. The commits that
/// this writer landed itself are added to `landed`.
pub(super) async fn land_all<'a>(
    lake: &LakeHandle,
    participants: &[Participant<'a>],
    mut prepared: BTreeMap<String, Prepared>,
    landed: &mut Vec<(&'a str, Landed)>,
) -> Result<Decision> {
    let ready = participants.iter().map(|participant| {
        let own = prepared.remove(participant.name).map(Box::new);
        async move {
            match own {
                Some(own) => Ok(Progress::Prepared(own)),
                None => participant.prepare().await,
            }
        }
    });
    let (ready, failures) = split(participants, lake.each(ready).await);
    if !failures.is_empty() {
        // Every conflict that can be known is known before any table gets a commit.
        let unused = ready.into_iter().filter_map(|(_, progress)| match progress {
            Progress::Prepared(prepared) => Some(prepared.discard()),
            Progress::Landed(_) => None,
        });
        lake.each(unused).await;
        return abort(failures);
    }
    let landings = participants.iter().zip(ready).map(|(it, (_, progress))| it.land(progress));
    let (done, failures) = split(participants, lake.each(landings).await);
    let mut tables = Versions::new();
    for (name, (range, own)) in done {
        tables.insert(name.to_owned(), range);
        landed.extend(own.map(|own| (name, own)));
    }
    if failures.is_empty() { Ok(Decision::Committed { tables }) } else { abort(failures) }
}

type ByTable<'a, T> = Vec<(&'a str, T)>;

fn split<'a, T>(
    participants: &[Participant<'a>],
    results: Vec<Result<T>>,
) -> (ByTable<'a, T>, ByTable<'a, Error>) {
    let (mut done, mut failures) = (Vec::new(), Vec::new());
    for (participant, result) in participants.iter().zip(results) {
        match result {
            Ok(value) => done.push((participant.name, value)),
            Err(error) => failures.push((participant.name, error)),
        }
    }
    (done, failures)
}

/// The decision to abort, if one of the `failures` would meet any other writer too.
fn abort(mut failures: ByTable<'_, Error>) -> Result<Decision> {
    failures.sort_by_key(|(_, error)| is_passing(error));
    match failures.swap_remove(0) {
        (_, error) if is_passing(&error) => Err(error),
        (name, error) => {
            Ok(Decision::Aborted { reason: format!("in `{name}`, {}", error.message()) })
        }
    }
}

/// Whether `error` says nothing of the tables, so that another try may succeed.
pub(super) fn is_passing(error: &Error) -> bool {
    error.is_from_storage() || error.is_in_doubt() || error.kind() == ErrorKind::Internal
}

impl<'a> Participant<'a> {
    pub(super) fn new(
        lake: &'a LakeHandle,
        number: u64,
        intent: &'a Intent,
        name: &'a str,
        change: &'a TableChange,
    ) -> Result<Self> {
        Ok(Self { lake, number, intent, name, change, table: lake.table(name)? })
    }

    pub(super) fn is_merge(&self) -> bool {
        matches!(self.change.redo, Redo::Merge { .. })
    }

    /// A request that records what the lake commit does.
    pub(super) fn request(&self) -> Request {
        let (mut request, Intent { user, message, metadata, .. }) =
            (Request::new(&self.table), self.intent.clone());
        (request.options.user, request.options.message, request.options.metadata) =
            (user, message, metadata);
        request
    }

    pub(super) async fn marker(&self, state: Option<&Snapshot>) -> Result<Marker> {
        Marker::of(state, &self.intent.lake).await
    }

    async fn land(&self, mut progress: Progress) -> Result<(VersionRange, Option<Landed>)> {
        let marker = Marker::landed(self.number).to_action(&self.intent.lake);
        let mut lost_races = 0;
        loop {
            let prepared = match progress {
                Progress::Landed(range) => return Ok((range, None)),
                Progress::Prepared(prepared) => prepared,
            };
            let table_id = prepared.table_id()?.to_owned();
            match prepared.land(self.number, marker.clone()).await {
                Ok(landed) => {
                    let range = VersionRange::single(table_id, landed.outcome.version);
                    return Ok((range, Some(landed)));
                }
                Err(error)
                    if error.kind() == ErrorKind::Conflict && lost_races < MAX_LOST_RACES =>
                {
                    lost_races += 1;
                    progress = self.prepare().await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Prepares the commit on the table's latest state, unless it has landed.
    async fn prepare(&self) -> Result<Progress> {
        if let Some(range) = self.landed().await? {
            return Ok(Progress::Landed(range));
        }
        let error = match self.redo().await {
            Ok(prepared) => match self.require_open(prepared.base()).await {
                Ok(()) => return Ok(Progress::Prepared(Box::new(prepared))),
                Err(error) => {
                    prepared.discard().await;
                    error
                }
            },
            Err(error) => error,
        };
        // What got in the way may have been this very commit, landed by another writer.
        self.landed().await?.map(Progress::Landed).ok_or(error)
    }

    async fn landed(&self) -> Result<Option<VersionRange>> {
        let latest = self.table.latest_if_exists().await?;
        match (self.marker(latest.as_ref()).await? == Marker::landed(self.number), &latest) {
            (true, Some(latest)) => {
                let version = marking_version(latest, &self.intent.lake).await?;
                Ok(Some(VersionRange::single(latest.table_id(), version)))
            }
            _ => self.require_open(latest.as_ref()).await.map(|()| None),
        }
    }

    /// Fails unless `state` is of the table that the intent means, and can still take the commit.
    async fn require_open(&self, state: Option<&Snapshot>) -> Result<()> {
        let fault = if self.marker(state).await?.number >= self.number {
            "another writer has ended the lake commit"
        } else if state.map(Snapshot::table_id) == self.change.table_id.as_deref() {
            return Ok(());
        } else if self.change.table_id.is_none() {
            "another writer has created the table"
        } else {
            "the table was deleted or replaced"
        };
        Err(Error::new(ErrorKind::Conflict, fault))
    }

    async fn redo(&self) -> Result<Prepared> {
        match &self.change.redo {
            Redo::Actions { id, version } => {
                let actions = self.lake.store.staged_file(self.number, id)?.read().await?;
                self.request().resume(*version, &actions).await
            }
            Redo::Merge { source, source_id, key, strategy } => {
                let state = self.table.at(&source.parse()?).await?;
                if state.table_id() != source_id {
                    return Err(Error::not_found(format!("`{source}` was deleted")));
                }
                let settings = MergeSettings {
                    key: key.clone(),
                    strategy: strategy_named(strategy)?,
                    dry_run: false,
                };
                let (report, prepared) = prepare_merge(self.request(), &state, settings).await?;
                report.check().map(|()| prepared)
            }
        }
    }
}
