//! The state of a lake at an earlier lake commit or time.
//!
//! The lake's log has only the versions that its commits made, so each table's version is found by
//! time. Writers' clocks differ, so it is then held between the lake commits before and after.

use futures::TryStreamExt;
use prodelta_core::{Error, Result, Version};
use prodelta_log::commits::read_commit;
use prodelta_refs::lake::{LakeRecord, LakeRef};
use prodelta_refs::{CommitId, Ref};
use prodelta_snapshot::{Snapshot, Timeline, format_time};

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
        let mut records: Vec<_> = records(lake, oldest..=newest).try_collect().await?;
        let times =
            Vec::from_iter(records.iter().rev().map(|record| (record.number, record.intent.time)));
        records
            .retain(|record| record.intent.branch_id.as_ref() == branch.map(|branch| &branch.id));
        let began = branch
            .map(|it| it.created_time)
            .or(times.first().map(|(_, time)| *time))
            .unwrap_or_default();
        let time = state.as_time().map(|time| time.timestamp_millis());
        let number = match state.as_back() {
            Some(back) => {
                let own = records.iter().filter(|it| it.is_committed()).map(|it| it.number);
                own.chain(branch.map(|_| oldest)).nth(usize::try_from(back).unwrap_or(usize::MAX))
            }
            None => state.as_version(),
        };
        let found = match time {
            Some(time) => times.iter().take_while(|(_, then)| began.max(*then) <= time).last(),
            None => times.iter().find(|(commit, _)| Some(*commit) == number),
        };
        let Some(&(commit, commit_ms)) = found else {
            let hint = format!(
                "Its commits {oldest} to {newest} can be read, and the times from {} on.",
                format_time(began)
            );
            return Err(
                Error::not_found(format!("`{state}` names no state of the lake")).with_hint(hint)
            );
        };
        Ok(Self { commit, time_ms: time.unwrap_or(commit_ms), is_exact: time.is_none(), records })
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
        let (later, earlier): (Vec<_>, Vec<_>) =
            made.partition(|(number, _)| *number > self.commit);
        let lowest = earlier.first().map(|(_, range)| range.last);
        let is_recorded = earlier.first().is_some_and(|(number, _)| *number == self.commit);
        let is_adoption = self.commit == 0 && self.records.last().is_some_and(|it| it.number == 0);
        let mut version = match self.is_exact && (is_recorded || is_adoption) {
            true => lowest,
            false => {
                self.version_by_time(&latest).await.map_err(latest.with_context())?.max(lowest)
            }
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

    /// Goes by the times that writers logged. Unlike a file's time, which Delta's time travel uses,
    /// they survive a copy of the folder.
    async fn version_by_time(&self, latest: &Snapshot) -> Result<Option<Version>> {
        let timeline = Timeline::load(latest, 0).await?;
        let oldest = timeline.segment().unbroken_since(latest.version());
        // The first version that is too late lies within these bounds. Most tables have none, so the
        // search starts at the last.
        let (mut low, mut high, mut next) = (oldest, latest.version() + 1, latest.version());
        while low < high {
            let info = read_commit(latest.log(), next, None).await?.commit_info;
            let logged = info
                .as_ref()
                .and_then(|it| it.in_commit_timestamp().or(it.0["timestamp"].as_i64()));
            match logged.map_or_else(|| timeline.time_of(next, info.as_ref()), Ok)? <= self.time_ms
            {
                true => low = next + 1,
                false => high = next,
            }
            next = low.midpoint(high);
        }
        if low > oldest {
            return Ok(Some(low - 1));
        }
        // The table did not exist yet, or its branch was as it began, unless commits were cleaned up.
        let fork = CommitId::fork_of(latest.log()).await?.map(|fork| fork.version);
        match oldest <= fork.unwrap_or(0) {
            true => Ok(fork),
            false => Err(Error::not_found(format!(
                "the table's log no longer goes back to {}",
                format_time(self.time_ms)
            ))
            .with_hint("Only a tag keeps a state of the lake.")),
        }
    }
}
