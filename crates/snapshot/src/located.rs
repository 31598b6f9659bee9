//! Finding the log and the version that a reference stands for.

use prodelta_log::storage::Storage;
use prodelta_log::{Error, Result, Version};

use crate::family::{Family, Kind, MAIN, Pin, Place, Record};
use crate::reference::Point;
use crate::{HeldTable, Ref, Snapshot, Timeline};

/// What a [`Ref`] stands for in one log.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolved {
    Empty,
    Version(Version),
    Latest,
}

/// What to make of a time after the last commit, whose state could still change.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TooLate {
    Refuse,
    TakeLatest,
}

/// A point in the log of `table`.
#[doc(hidden)]
#[derive(Debug, Clone)]
pub struct Located {
    pub table: HeldTable,
    pub point: Resolved,
    /// A tag's, which serves when the log has let the version go.
    pin: Option<Pin>,
}

#[doc(hidden)]
impl Located {
    pub async fn state(&self) -> Result<Snapshot> {
        let storage = self.table.storage();
        match (&self.pin, self.point) {
            (Some(pin), _) => Family::of(storage).pinned(pin).await,
            (None, Resolved::Latest) => self.table.latest().await,
            (None, Resolved::Version(version)) => Snapshot::load(storage, Some(version)).await,
            (None, Resolved::Empty) => {
                Err(Error::invalid("`empty` has no columns and no rows to read")
                    .with_hint("It can only start a range of changes. The first version is 0."))
            }
        }
    }

    /// `main`, or the branch's name.
    pub fn log(&self) -> String {
        Family::name_of(self.table.storage())
    }

    /// The same state in the log of `table`, if it has it. A branch starts with its fork's.
    pub async fn within(&self, table: &Storage) -> Result<Option<Resolved>> {
        let name = Family::name_of(table);
        if self.point == Resolved::Empty || self.log() == name {
            return Ok(Some(self.point));
        }
        let Some(Record { from, .. }) = branch_record(table).await? else { return Ok(None) };
        let is_fork = self.log() == from.log && Place::of(&self.state().await?) == from;
        Ok(is_fork.then_some(Resolved::Version(from.version)))
    }
}

#[doc(hidden)]
impl Ref {
    /// Finds the log. Before its fork, a branch's history is its parent's.
    pub async fn locate(&self, table: &HeldTable, too_late: TooLate) -> Result<Located> {
        let family = Family::of(table.storage());
        let record = match self.name() {
            Some(MAIN) => None,
            Some(name) => Some(family.ready_record(name).await?),
            None if matches!(self.point(), Point::Latest | Point::Empty) => None,
            None => table.check_branch().await.and(branch_record(table.storage()).await)?,
        };
        if let Some(tag) = record.as_ref().filter(|record| record.kind == Kind::Tag) {
            if self.point() != Point::Latest {
                return Err(Error::invalid(format!("{tag} names one state, {}", tag.from))
                    .with_hint("Only a branch has versions and times."));
            }
            let pin = family.pin(&tag.id).await?;
            let (table, point) = (table.on(&pin.home)?, Resolved::Version(pin.state.version));
            return Ok(Located { table, point, pin: Some(pin) });
        }
        let table = self.name().map_or(Ok(table.clone()), |name| table.on(name))?;
        in_branch(table, record, self.point(), too_late).await
    }

    /// A reference to the same state, which later commits do not move.
    pub async fn pinned(&self, table: &HeldTable, too_late: TooLate) -> Result<Self> {
        let located = self.locate(table, too_late).await?;
        let version = match (self.point(), located.point, &located.pin) {
            (Point::Latest, Resolved::Latest, _) => located.state().await?.version(),
            (Point::Time(_), Resolved::Version(version), None) => version,
            _ => return Ok(self.clone()),
        };
        let is_here = self.name().is_none() && located.log() == Family::name_of(table.storage());
        Ok(if is_here { version.into() } else { Self::version(version).on(located.log()) })
    }

    /// The point in the log at `storage`. Fails if the reference leads to another log.
    pub async fn resolve(&self, storage: &Storage, too_late: TooLate) -> Result<Resolved> {
        let located = self.locate(&HeldTable::new(storage.clone()), too_late).await?;
        located.within(storage).await?.ok_or_else(|| {
            let (theirs, ours) = (located.log(), Family::name_of(storage));
            Error::invalid(format!(
                "`{self}` is a state of `{theirs}`, so no commits of `{ours}` lead from or to it"
            ))
            .with_hint("Between two branches, ask for the net change (--net) or a diff.")
        })
    }
}

async fn branch_record(table: &Storage) -> Result<Option<Record>> {
    let name = Family::name_of(table);
    // `main`, or a folder that only looks like a branch's.
    if crate::family::check_name(&name).is_err() {
        return Ok(None);
    }
    Ok(Family::of(table).record(&name).await?.filter(|record| record.kind == Kind::Branch))
}

async fn in_branch(
    mut table: HeldTable,
    mut record: Option<Record>,
    point: Point,
    mut too_late: TooLate,
) -> Result<Located> {
    let mut newest = Version::MAX;
    while let Some(branch) = record.take().filter(|branch| is_before(point, branch)) {
        let parent = table.on(&branch.from.log)?;
        record = branch_record(parent.storage()).await?;
        let is_same = |parent: &Record| parent.id == branch.from.table_id;
        if branch.from.log != MAIN && !record.as_ref().is_some_and(is_same) {
            let message = format!("that is before {branch} began, and its parent is deleted");
            let hint = format!("Its first version is {}.", branch.from.version);
            return Err(Error::not_found(message).with_hint(hint));
        }
        (table, too_late) = (parent, TooLate::TakeLatest);
        newest = newest.min(branch.from.version);
    }
    let point = match point {
        Point::Latest => Resolved::Latest,
        Point::Empty => Resolved::Empty,
        Point::Version(version) => Resolved::Version(version),
        Point::Time(time) => {
            let latest = Snapshot::load(table.storage(), None).await?;
            let timeline = Timeline::load(&latest, 0).await?;
            let found = timeline.version_at(time.timestamp_millis(), too_late).await;
            Resolved::Version(found.map_err(|e| e.with_table(table.storage()))?.min(newest))
        }
    };
    Ok(Located { table, point, pin: None })
}

fn is_before(point: Point, branch: &Record) -> bool {
    match point {
        Point::Latest | Point::Empty => false,
        Point::Version(version) => version < branch.from.version,
        Point::Time(time) => time.timestamp_millis() < branch.created_time,
    }
}
