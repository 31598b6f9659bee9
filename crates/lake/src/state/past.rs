//! The state of a lake at an earlier lake commit or time.
//!
//! The lake's log has only the versions that its commits made, so each table's version is found by
//! time. Clocks differ, so it is then held between the lake commits before and after.

use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_refs::lake::{LakeRecord, LakeRef, VersionRange};
use prodelta_refs::{CommitId, Ref};
use prodelta_snapshot::{Snapshot, Timeline, TooLate, format_time};

use crate::LakeHandle;
use crate::history::records;

pub(super) struct Past {
    /// The newest lake commit that the state has.
    commit: u64,
    time_ms: i64,
    /// Whether the state is that of `commit` itself, and not of some later time.
    is_exact: bool,
    /// The finished commits to the branch, newest first.
    records: Vec<LakeRecord>,
}

impl Past {
    /// The point that `state` names on `branch`, or on `main`. `last` ends the lake's log.
    pub(super) async fn find(
        lake: &LakeHandle,
        branch: Option<&LakeRef>,
        last: &LakeRecord,
        state: &Ref,
    ) -> Result<Self> {
        let (oldest, newest) = (branch.map_or(0, |branch| branch.commit), last.last_finished());
        let (times, mut records): (_, Vec<_>) = futures::try_join!(
            lake.store.times_from(oldest),
            records(lake, oldest..=newest).try_collect()
        )?;
        records
            .retain(|record| record.intent.branch_id.as_ref() == branch.map(|branch| &branch.id));
        let time = state.as_time().map(|time| time.timestamp_millis());
        let commit = match (state.as_version(), state.as_back()) {
            (Some(number), _) => Some(number).filter(|number| (oldest..=newest).contains(number)),
            (_, Some(back)) => {
                let own = records.iter().filter(|it| it.is_committed()).map(|it| it.number);
                own.chain(branch.map(|_| oldest)).nth(usize::try_from(back).unwrap_or(usize::MAX))
            }
            _ => {
                let earlier =
                    times.range(..=newest).take_while(|(_, stored)| Some(**stored) <= time);
                let has_begun = branch.is_none_or(|branch| Some(branch.created_time) <= time);
                earlier.last().map(|(number, _)| *number).filter(|_| has_begun)
            }
        };
        let Some((commit, stored_ms)) = commit.and_then(|it| Some((it, *times.get(&it)?))) else {
            let began =
                branch.map(|it| it.created_time).or(times.get(&0).copied()).unwrap_or_default();
            return Err(Error::not_found(format!("`{state}` names no state of the lake"))
                .with_hint(format!(
                    "Its commits {oldest} to {newest} can be read, and the times from {} on.",
                    format_time(began)
                )));
        };
        Ok(Self { commit, time_ms: time.unwrap_or(stored_ms), is_exact: time.is_none(), records })
    }

    pub(super) fn commit(&self) -> u64 {
        self.commit
    }

    /// The table `name` at this point, given its `latest` state. `None` if it did not exist yet.
    pub(super) async fn state_of(&self, name: &str, latest: Snapshot) -> Result<Option<Snapshot>> {
        let made = self.records.iter().filter_map(|record| {
            let range =
                record.versions()?.get(name).filter(|it| it.table_id == latest.table_id())?;
            Some((record.number, range))
        });
        let (later, earlier): (Vec<(u64, &VersionRange)>, Vec<_>) =
            made.partition(|(number, _)| *number > self.commit);
        let lowest = earlier.first().map(|(_, range)| range.last);
        let is_recorded = earlier.first().is_some_and(|(number, _)| *number == self.commit);
        let is_adoption = self.commit == 0 && self.records.last().is_some_and(|it| it.number == 0);
        let mut version = match self.is_exact && (is_recorded || is_adoption) {
            true => lowest,
            false => self.version_by_time(&latest).await?.max(lowest),
        };
        if let Some((_, next)) = later.last() {
            version = version.min(next.first.checked_sub(1));
        }
        match version {
            Some(version) if version != latest.version() => {
                Snapshot::load(latest.log(), Some(version)).await.map(Some)
            }
            version => Ok(version.map(|_| latest)),
        }
    }

    async fn version_by_time(&self, latest: &Snapshot) -> Result<Option<Version>> {
        let timeline = Timeline::load(latest, 0).await?;
        match timeline.version_at(self.time_ms, TooLate::TakeLatest).await {
            // The time lies before all commits that the log has. If the first is among them, the
            // table did not exist, or its branch was as it began.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let fork = CommitId::fork_of(latest.log()).await?.map(|fork| fork.version);
                match timeline.segment().unbroken_since(latest.version()) <= fork.unwrap_or(0) {
                    true => Ok(fork),
                    false => Err(error.with_table(latest.storage())),
                }
            }
            found => found.map(Some),
        }
    }
}
