//! Reading a state of a lake. A reader writes nothing and never waits.
//!
//! It first notes the newest finished lake commit, and then reads the tables. Each table has its
//! part of that commit and of all earlier ones by then. If it has a part of a later one too, its
//! [marker](prodelta_refs::lake::Marker) says so, and the reader takes the version before.

pub(crate) mod markers;
mod past;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use prodelta_core::{Error, Result};
use prodelta_refs::lake::{LakeRecord, LakeRef};
use prodelta_refs::{MAIN, Ref, RefKind};
use prodelta_snapshot::Snapshot;
use prodelta_write::is_dropped;

use self::past::Past;
use crate::LakeHandle;

/// The tables of a lake in one state. It has all or nothing of each lake commit, and never changes.
#[derive(Debug, Clone)]
pub struct LakeSnapshot {
    pub(crate) commit: u64,
    pub(crate) unfinished: Option<u64>,
    pub(crate) branch: Option<String>,
    /// The branch or tag that it is a state of, unless that is `main`.
    pub(crate) origin: Option<LakeRef>,
    /// Dropped tables too, as a branch or a merge needs their history.
    pub(crate) logs: BTreeMap<String, Snapshot>,
    pub(crate) dropped: BTreeSet<String>,
}

impl LakeSnapshot {
    /// The tables, by name.
    pub fn tables(&self) -> impl Iterator<Item = (&str, &Snapshot)> {
        let live = self.logs.iter().filter(|(name, _)| !self.dropped.contains(*name));
        live.map(|(name, state)| (name.as_str(), state))
    }

    /// The table `name`, if the state has it.
    pub fn table(&self, name: &str) -> Option<&Snapshot> {
        self.logs.get(name).filter(|_| !self.dropped.contains(name))
    }

    /// The newest lake commit that was finished in this state.
    pub fn commit(&self) -> u64 {
        self.commit
    }

    /// The lake commit that was under way or abandoned, of which this state has nothing.
    pub fn unfinished(&self) -> Option<u64> {
        self.unfinished
    }

    /// The branch, or `main`, if this was its latest state. `None` for a tag or a past state.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    /// The tag that this is the state of, if any.
    pub fn tag(&self) -> Option<&str> {
        self.origin.as_ref().filter(|it| it.kind == RefKind::Tag).map(|tag| tag.name.as_str())
    }

    pub(crate) async fn insert(&mut self, name: String, state: Snapshot) -> Result<()> {
        match is_dropped(&state).await? {
            true => self.dropped.insert(name.clone()),
            false => self.dropped.remove(&name),
        };
        self.logs.insert(name, state);
        Ok(())
    }
}

/// Which tables to read.
#[derive(Clone)]
pub(crate) enum Selection {
    All,
    Matching(Arc<dyn Fn(&str) -> bool + Send + Sync>),
    /// Those in which a branch or tag may have commits that `main` lacks.
    ChangedFromMain,
}

/// Reads one state of a lake. Await it.
#[derive(Clone)]
#[must_use = "nothing is read until this is awaited"]
pub struct ReadLake {
    lake: LakeHandle,
    state: Ref,
    pub(crate) selection: Selection,
}

/// The work of `Lake::at`.
pub fn read(lake: &LakeHandle, state: Ref) -> ReadLake {
    ReadLake { lake: lake.clone(), state, selection: Selection::All }
}

impl ReadLake {
    /// Reads only the tables for whose names `is_wanted` holds, and makes no request for another.
    pub fn only(self, is_wanted: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { selection: Selection::Matching(Arc::new(is_wanted)), ..self }
    }

    #[tracing::instrument(name = "read_lake", skip_all, fields(lake = %self.lake.root()))]
    async fn run(self) -> Result<LakeSnapshot> {
        // The branch is read first, so that it has no part of a commit after `last`.
        let origin = self.origin().await?;
        let last = self.lake.last_record().await?;
        self.as_of(origin, &last).await
    }

    pub(crate) async fn origin(&self) -> Result<Option<LakeRef>> {
        self.lake.ready_ref(self.state.name().unwrap_or(&self.lake.branch)).await
    }

    /// The state, for a reader who has found `last` at the end of the lake's log.
    pub(crate) async fn as_of(
        &self,
        origin: Option<LakeRef>,
        last: &LakeRecord,
    ) -> Result<LakeSnapshot> {
        let name = self.state.name().unwrap_or(&self.lake.branch);
        let is_latest = [Ref::latest(), Ref::named(name)].contains(&self.state);
        let tag = origin.as_ref().filter(|it| it.kind == RefKind::Tag);
        let mut state = LakeSnapshot {
            commit: tag.map_or(last.last_finished(), |tag| tag.commit),
            unfinished: Some(last.number).filter(|_| !last.is_finished()),
            branch: Some(name.to_owned()).filter(|_| is_latest && tag.is_none()),
            origin: origin.clone(),
            logs: BTreeMap::new(),
            dropped: BTreeSet::new(),
        };
        let past = match tag {
            _ if self.state == Ref::empty() => {
                return Ok(LakeSnapshot { commit: 0, origin: None, ..state });
            }
            _ if is_latest => None,
            Some(_) => {
                return Err(Error::invalid(format!("the tag `{name}` names one state"))
                    .with_hint("Only a branch has commits and times."));
            }
            None => Some(Past::find(&self.lake, origin.as_ref(), last, &self.state).await?),
        };
        state.commit = past.as_ref().map_or(state.commit, Past::commit);
        let (lake, past) = (self.lake.on(if tag.is_some() { MAIN } else { name })?, past.as_ref());
        let names = self.names(origin.as_ref()).await?;
        let (lake, origin) = (&lake, origin.as_ref());
        let reads = names.iter().map(|table| async move {
            if tag.is_some() {
                return lake.table(table)?.at(&Ref::named(name)).await.map(Some);
            }
            let Some(latest) = lake.table(table)?.latest_if_exists().await? else {
                let was_there = origin.iter().any(|branch| branch.tables.contains(table));
                let gone = || {
                    Error::not_found(format!("the table `{table}` is gone from branch `{name}`"))
                };
                return if was_there { Err(gone()) } else { Ok(None) };
            };
            match (markers::up_to(latest, &last.intent.lake, last.last_finished()).await?, past) {
                (Some(visible), Some(past)) => past.state_of(table, visible).await,
                (visible, _) => Ok(visible),
            }
        });
        for (name, table) in names.iter().zip(lake.each(reads).await) {
            if let Some(table) = table? {
                state.insert(name.clone(), table).await?;
            }
        }
        Ok(state)
    }

    async fn names(&self, origin: Option<&LakeRef>) -> Result<BTreeSet<String>> {
        let mut names = origin.map(|origin| origin.tables.clone()).unwrap_or_default();
        match (origin, &self.selection) {
            (Some(origin), Selection::ChangedFromMain) => {
                let mut changed = self.lake.store.changed_tables(origin).await?;
                changed.retain(|name| origin.kind == RefKind::Branch || names.contains(name));
                return Ok(changed);
            }
            (None, Selection::ChangedFromMain) | (Some(LakeRef { kind: RefKind::Tag, .. }), _) => {}
            _ => names.extend(self.lake.folders().await?),
        }
        if let Selection::Matching(is_wanted) = &self.selection {
            names.retain(|name| is_wanted(name));
        }
        Ok(names)
    }
}

prodelta_write::runnable!(ReadLake => LakeSnapshot);

impl fmt::Debug for ReadLake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadLake")
            .field("lake", &self.lake)
            .field("state", &self.state)
            .finish_non_exhaustive()
    }
}
