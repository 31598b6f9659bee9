//! Holds each commit against the protocol's requirements for writers, oldest first.
//!
//! `lines` needs only a commit's text. `state` replays the log, and gives each commit with the state
//! before it to the other checks. Those in `changes` and `new_file` read data files, and run beside
//! the replay.

mod changes;
mod commit;
mod domains;
mod evolution;
mod file_actions;
mod files;
mod lines;
mod new_file;
mod row_ids;
mod state;
mod tally;
mod timestamps;

use futures::stream::FuturesOrdered;
use futures::{StreamExt, stream};
use prodelta_core::tasks::{compute, spawn};
use prodelta_core::{Error, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::Actions;
use prodelta_log::segment::commit_name;

use self::changes::ChangeCheck;
use self::lines::Outline;
use self::new_file::NewFileCheck;
use self::state::State;
use crate::Verification;
use crate::clause::Findings;
use crate::replay::starting_checkpoint;

/// A writer tends to repeat its mistake in each action of a commit.
const MAX_PROBLEMS_PER_COMMIT: usize = 100;

/// A check that reads data files.
enum DataCheck {
    Changes(ChangeCheck),
    NewFile(NewFileCheck),
}

pub(super) async fn check(log: &DeltaLog, report: &mut Verification) -> Result<()> {
    let (storage, segment) = (log.storage(), log.segment(0).await?);
    let mut state = State::new(storage);
    if let Some(files) = starting_checkpoint(&segment) {
        let Some(found) = if_readable(state.load(files).await)? else { return Ok(()) };
        report.record(found);
    }
    let versions = Vec::from_iter(segment.commits.keys().copied());
    let reads = stream::iter(versions).map(|version| spawn(read(log.clone(), version)));
    let mut commits = reads.buffered(storage.runtime().threads() + 1).boxed();
    let mut running = FuturesOrdered::new();
    while let Some(commit) = commits.next().await {
        let Some((version, actions, outline, mut found)) = if_readable(commit)? else { continue };
        let checks;
        (state, found, checks) = compute(move || {
            let checks = state.advance(version, &actions, outline, &mut found);
            Ok((state, found, checks))
        })
        .await?;
        for files in segment.checkpoints.iter().filter(|files| files.version == version) {
            found.extend(state.check_checkpoint(files));
        }
        report.record(in_commit(found, version));
        for check in checks {
            running.push_back(spawn(check.run(version)));
            if running.len() > storage.runtime().threads()
                && let Some(found) = running.next().await
            {
                report.record(found?);
            }
        }
    }
    while let Some(found) = running.next().await {
        report.record(found?);
    }
    Ok(())
}

async fn read(log: DeltaLog, version: Version) -> Result<(Version, Actions, Outline, Findings)> {
    let gone = || Error::not_found(format!("commit {version} is gone"));
    let bytes = log.commit_bytes(version).await?.ok_or_else(gone)?;
    compute(move || {
        let (actions, mut found) = (Actions::parse(&bytes)?, Findings::default());
        let outline = lines::check(&bytes, &mut found);
        Ok((version, actions, outline, found))
    })
    .await
}

impl DataCheck {
    async fn run(self, version: Version) -> Result<Findings> {
        let found = match self {
            Self::Changes(check) => check.run().await?,
            Self::NewFile(check) => if_readable(check.run().await)?.unwrap_or_default(),
        };
        Ok(in_commit(found, version))
    }
}

/// Gives `None` for a file that is gone or damaged. Vacuum deletes the files of old versions, and
/// other checks report the log files and the live files that cannot be read.
fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_from_storage() => Err(error),
        other => Ok(other.ok()),
    }
}

fn in_commit(mut found: Findings, version: Version) -> Findings {
    if found.problems.len() > MAX_PROBLEMS_PER_COMMIT {
        let more = found.problems.drain(MAX_PROBLEMS_PER_COMMIT - 1..).count();
        found.problems.push(Error::corrupt(format!("the commit has {more} more problems")));
    }
    found.map(|problem| problem.with_file(commit_name(version)).with_version(version))
}
