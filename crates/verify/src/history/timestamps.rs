//! In-commit timestamps.

use prodelta_log::actions::{Actions, CommitInfo};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;

use super::commit::Commit;
use super::lines::Outline;
use crate::clause::{Clause, Findings};

pub(super) fn timestamp_of(actions: &Actions) -> Option<i64> {
    actions.commit_info.as_ref().and_then(CommitInfo::in_commit_timestamp)
}

/// `previous` is the in-commit timestamp of the commit before.
pub(super) fn check(
    commit: &Commit<'_>,
    outline: Outline,
    previous: Option<i64>,
    found: &mut Findings,
) {
    if !is_enabled(commit.after) {
        return;
    }
    let mut broken = |what: &str| found.add(Clause::IN_COMMIT_TIMESTAMPS, what);
    let Some(time) = timestamp_of(commit.actions) else {
        return broken("the commit has no `inCommitTimestamp`");
    };
    if !outline.starts_with_commit_info {
        broken("`commitInfo` is not the commit's first action");
    }
    let Some(before) = commit.before else { return };
    if let Some(previous) = previous.filter(|previous| is_enabled(before) && time <= *previous) {
        broken(&format!("`inCommitTimestamp` is {time}, and not after the last one, {previous}"));
    }
    for (key, now) in [
        (property::IN_COMMIT_TIMESTAMPS_VERSION, commit.version.to_string()),
        (property::IN_COMMIT_TIMESTAMPS_TIME, time.to_string()),
    ] {
        let logged = commit.after.property(key);
        if !is_enabled(before) && logged != Some(&now) {
            broken(&format!("the commit enables in-commit timestamps, so `{key}` must be {now}"));
        } else if is_enabled(before) && logged != before.property(key) && !commit.copies_a_state() {
            broken(&format!("the commit changes `{key}`"));
        }
    }
}

fn is_enabled(config: &TableConfiguration) -> bool {
    config.protocol().has(Feature::IN_COMMIT_TIMESTAMP)
        && config.flag(property::IN_COMMIT_TIMESTAMPS) == Some(true)
}
