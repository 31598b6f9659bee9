//! Finding the log and the version that a reference stands for.

use prodelta_core::{Error, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_snapshot::{Snapshot, Timeline, TooLate};

use crate::reference::Point;
use crate::{CommitId, MAIN, Pin, Ref, RefEntry, RefKind, RefStore, TableHandle};

/// What a [`Ref`] stands for in one log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolved {
    /// The state before version 0.
    Empty,
    /// The state after this commit.
    Version(Version),
    /// The newest state.
    Latest,
}

/// The log that a [`Ref`] leads to, and the point in it.
#[derive(Debug, Clone)]
pub struct Located {
    /// The main table or the branch that has the state.
    pub table: TableHandle,
    /// The point in that table's log.
    pub point: Resolved,
    /// The pin, if the reference is a tag. It is readable even after the version has expired from
    /// the log.
    pin: Option<Pin>,
}

impl Located {
    /// Loads the snapshot. Fails for [`Resolved::Empty`], which has no schema.
    pub async fn state(&self) -> Result<Snapshot> {
        let log = self.table.log();
        match (&self.pin, self.point) {
            (Some(pin), _) => RefStore::of(log).pinned(pin).await,
            (None, Resolved::Latest) => self.table.latest().await,
            (None, Resolved::Version(version)) => Snapshot::load(log, Some(version)).await,
            (None, Resolved::Empty) => {
                Err(Error::invalid("`empty` has no columns and no rows to read")
                    .with_hint("It can only start a range of changes. The first version is 0."))
            }
        }
    }

    /// `main`, or the branch's name.
    pub fn log_name(&self) -> String {
        RefStore::name_of(self.table.storage())
    }

    /// The same state as a point in the log of `table`, or `None` if that log lacks it. A branch's
    /// log has the state that it was forked from.
    pub async fn within(&self, table: &DeltaLog) -> Result<Option<Resolved>> {
        let name = RefStore::name_of(table.storage());
        if self.point == Resolved::Empty || self.log_name() == name {
            return Ok(Some(self.point));
        }
        let Some(from) = CommitId::fork_of(table).await? else { return Ok(None) };
        let is_fork = self.log_name() == from.log && CommitId::of(&self.state().await?) == from;
        Ok(is_fork.then_some(Resolved::Version(from.version)))
    }
}

impl TableHandle {
    /// Finds the log of `reference`. Before its fork, a branch's history is its parent's.
    pub async fn locate(&self, reference: &Ref, too_late: TooLate) -> Result<Located> {
        let Point::Back(commits) = reference.point() else {
            return self.locate_directly(reference, too_late).await;
        };
        let start = reference.name().map_or(Ref::latest(), Ref::named);
        let start = self.locate_directly(&start, too_late).await?;
        let newest = start.state().await?.version();
        let version = newest.checked_sub(commits).ok_or_else(|| {
            Error::not_found(format!("`{reference}` lies before version 0")).with_hint(format!(
                "It counts back from version {newest}. `empty` is the state before 0."
            ))
        })?;
        start.table.locate_directly(&version.into(), too_late).await
    }

    /// [`Self::locate`] for a reference that does not count back.
    async fn locate_directly(&self, reference: &Ref, too_late: TooLate) -> Result<Located> {
        let refs = RefStore::of(self.log());
        let entry = match reference.name() {
            Some(MAIN) => None,
            Some(name) => Some(refs.ready_entry(name).await?),
            None if matches!(reference.point(), Point::Latest | Point::Empty) => None,
            None => self.check_branch().await.and(branch_entry(self.log()).await)?,
        };
        if let Some(tag) = entry.as_ref().filter(|entry| entry.kind == RefKind::Tag) {
            if reference.point() != Point::Latest {
                let state = tag.from.as_ref().map(|from| format!(", {from}")).unwrap_or_default();
                return Err(Error::invalid(format!("{tag} names one state{state}"))
                    .with_hint("Only a branch has versions and times."));
            }
            let pin = refs.pin(&tag.id).await?;
            let (table, point) = (self.on(&pin.home)?, Resolved::Version(pin.state.version));
            return Ok(Located { table, point, pin: Some(pin) });
        }
        let table = reference.name().map_or(Ok(self.clone()), |name| self.on(name))?;
        in_branch(table, entry, reference.point(), too_late).await
    }

    /// A reference to the same state, which later commits do not move.
    pub async fn pin(&self, reference: &Ref, too_late: TooLate) -> Result<Ref> {
        let located = self.locate(reference, too_late).await?;
        let version = match (reference.point(), located.point, &located.pin) {
            (Point::Latest, Resolved::Latest, _) => located.state().await?.version(),
            (Point::Time(_) | Point::Back(_), Resolved::Version(version), None) => version,
            _ => return Ok(reference.clone()),
        };
        let is_here =
            reference.name().is_none() && located.log_name() == RefStore::name_of(self.storage());
        Ok(if is_here { version.into() } else { Ref::version(version).on(located.log_name()) })
    }

    /// The point that `reference` names in this table's log. Fails if it names a state of another
    /// log.
    pub async fn resolve(&self, reference: &Ref, too_late: TooLate) -> Result<Resolved> {
        let located = self.locate(reference, too_late).await?;
        located.within(self.log()).await?.ok_or_else(|| {
            let (theirs, ours) = (located.log_name(), RefStore::name_of(self.storage()));
            Error::invalid(format!(
                "`{reference}` is a state of `{theirs}`, so no commits of `{ours}` lead from or to it"
            ))
            .with_hint("Between two branches, ask for the net change (`net`) or a diff.").with_option("net")
        })
    }
}

impl CommitId {
    /// The commit at which the branch with this `log` was created. `None` for `main`, and for a
    /// table that was created on a lake's branch.
    pub async fn fork_of(log: &DeltaLog) -> Result<Option<Self>> {
        Ok(branch_entry(log).await?.and_then(|entry| entry.from))
    }

    /// The state at this commit, from the main table or branch of `relative` that has it.
    pub async fn load(&self, relative: &DeltaLog) -> Result<Snapshot> {
        let log = RefStore::of(relative).log(&self.log)?;
        let state = Snapshot::load(&log, Some(self.version)).await?;
        match state.table_id() == self.table_id {
            true => Ok(state),
            false => Err(Error::not_found(format!("branch `{}` was deleted", self.log))),
        }
    }
}

pub(crate) async fn branch_entry(table: &DeltaLog) -> Result<Option<RefEntry>> {
    let name = RefStore::name_of(table.storage());
    // The table is `main`, or lies under a `_branches/` folder with a name that no branch can have.
    if crate::check_name(&name).is_err() {
        return Ok(None);
    }
    Ok(RefStore::of(table).entry(&name).await?.filter(|entry| entry.kind == RefKind::Branch))
}

/// Resolves `point` in `table`, or in the nearest ancestor that has it if it lies before the fork.
async fn in_branch(
    mut table: TableHandle,
    mut entry: Option<RefEntry>,
    point: Point,
    mut too_late: TooLate,
) -> Result<Located> {
    let mut newest = Version::MAX;
    while let Some(branch) = entry.take()
        && let Some(fork) = branch.from.as_ref().filter(|fork| is_before(point, fork, &branch))
    {
        let parent = table.on(&fork.log)?;
        entry = branch_entry(parent.log()).await?;
        let is_same = |parent: &RefEntry| parent.id == fork.table_id || parent.from.is_none();
        if fork.log != MAIN && !entry.as_ref().is_some_and(is_same) {
            let message = format!("that is before {branch} began, and its parent is deleted");
            let hint = format!("Its first version is {}.", fork.version);
            return Err(Error::not_found(message).with_hint(hint));
        }
        (table, too_late) = (parent, TooLate::TakeLatest);
        newest = newest.min(fork.version);
    }
    let point = match point {
        Point::Latest => Resolved::Latest,
        Point::Empty => Resolved::Empty,
        Point::Version(version) => Resolved::Version(version),
        Point::Back(_) => return Err(Error::internal("a count of commits was not resolved")),
        Point::Time(time) => {
            let latest = Snapshot::load(table.log(), None).await?;
            let timeline = Timeline::load(&latest, 0).await?;
            let found = timeline.version_at(time.timestamp_millis(), too_late).await;
            Resolved::Version(found.map_err(|e| e.with_table(table.storage()))?.min(newest))
        }
    };
    Ok(Located { table, point, pin: None })
}

fn is_before(point: Point, fork: &CommitId, branch: &RefEntry) -> bool {
    match point {
        Point::Latest | Point::Empty | Point::Back(_) => false,
        Point::Version(version) => version < fork.version,
        Point::Time(time) => time.timestamp_millis() < branch.created_time,
    }
}
