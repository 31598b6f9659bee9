//! The fresh row IDs and commit versions that commits give their files.

use std::collections::BTreeMap;

use prodelta_log::actions::{Actions, DataFile};
use prodelta_log::configuration::TableConfiguration;
use serde_json::Value;

use super::commit::Commit;
use super::files::Files;
use crate::clause::{Clause, Findings};

const DOMAIN: &str = "delta.rowTracking";

/// The fresh row IDs that have been given out.
#[derive(Debug, Default)]
pub(super) struct RowIds {
    high_water_mark: Option<i64>,
    /// The last ID of each run of IDs, by its first. Runs neither overlap nor touch.
    given: BTreeMap<i64, i64>,
}

impl RowIds {
    /// Takes the high-water mark from `actions`, if they have it.
    pub(super) fn update_mark(&mut self, actions: &Actions, found: &mut Findings) {
        let Some(domain) = actions.domains.get(DOMAIN) else { return };
        let settings = serde_json::from_str::<Value>(&domain.configuration).unwrap_or_default();
        self.high_water_mark = settings["rowIdHighWaterMark"].as_i64().filter(|_| !domain.removed);
        if self.high_water_mark.is_none() && !domain.removed {
            found.add(Clause::ROW_TRACKING, format!("domain `{DOMAIN}` has no high-water mark"));
        }
    }

    /// Records the IDs of `file`. Returns whether any had been given out before.
    pub(super) fn claim(&mut self, file: &DataFile) -> bool {
        let Some((first, last)) = id_range(file) else { return false };
        let (mut run, mut overlaps) = ((first, last), false);
        while let Some((&start, &end)) = self.given.range(..=last.saturating_add(1)).next_back()
            && end >= first.saturating_sub(1)
        {
            overlaps |= start <= last && end >= first;
            run = (run.0.min(start), run.1.max(end));
            self.given.remove(&start);
        }
        self.given.insert(run.0, run.1);
        overlaps
    }

    pub(super) fn check(&mut self, commit: &Commit<'_>, found: &mut Findings) {
        let old_mark = self.high_water_mark;
        self.update_mark(commit.actions, found);
        if commit.operation() == "CLONE" || !commit.after.assigns_row_ids() {
            // IDs start afresh: a clone has its source's, and Spark strips suspended ones.
            self.given.clear();
        } else if let Some(old) = old_mark.filter(|_| self.high_water_mark < old_mark) {
            let what = format!("the high-water mark of row IDs falls back from {old}");
            found.add(Clause::ROW_TRACKING, what);
        }
        if !commit.after.assigns_row_ids() {
            return;
        }
        for file in commit.added {
            if let Some(fault) = self.fault_of_add(commit, file) {
                found.add(Clause::ROW_TRACKING, format!("`{}` is added {fault}", file.path));
            }
        }
        for file in commit.removed.iter().filter(|file| changes_ids(commit, file)) {
            let what = format!("`{}` is removed without the row IDs that it has", file.path);
            found.add(Clause::ROW_TRACKING, what);
        }
    }

    fn fault_of_add(&mut self, commit: &Commit<'_>, file: &DataFile) -> Option<String> {
        let was_given = self.claim(file);
        let Some(version) = file.base_row_id.and(file.default_row_commit_version) else {
            return Some("without `baseRowId` or `defaultRowCommitVersion`".to_owned());
        };
        let last = id_range(file).map(|(_, last)| last);
        if let Some(id) = last.filter(|_| last > self.high_water_mark) {
            return Some(format!("with row ID {id}, which is above the high-water mark"));
        }
        if commit.copies_a_state() {
            return None;
        }
        if commit.files.last_add(file).is_some_and(|old| old.base_row_id.is_some()) {
            return changes_ids(commit, file).then(|| "again, with other row IDs".to_owned());
        }
        if was_given {
            return Some("with row IDs that were given out before".to_owned());
        }
        // The preview of type widening logged commit versions without row IDs. A backfill keeps them.
        let kept = commit.files.last_add(file).and_then(|old| old.default_row_commit_version);
        (version != commit.version.cast_signed() && Some(version) != kept)
            .then(|| format!("with `defaultRowCommitVersion` {version}, and not its commit's"))
    }
}

/// Checks that the commit that enables row tracking leaves no file without IDs. `files` are those
/// after it.
pub(super) fn check_backfill(
    before: Option<&TableConfiguration>,
    after: &TableConfiguration,
    files: &Files,
    found: &mut Findings,
) {
    if after.tracks_rows()
        && before.is_some_and(|config| !config.tracks_rows())
        && files.live().any(|add| add.base_row_id.and(add.default_row_commit_version).is_none())
    {
        found.add(Clause::ROW_TRACKING, "row tracking is enabled while a file has no row IDs");
    }
}

/// Whether `file` lacks the base row ID or the commit version that it is live with.
fn changes_ids(commit: &Commit<'_>, file: &DataFile) -> bool {
    let differs = |old: Option<i64>, new| old.is_some() && old != new;
    commit.files.live_at(file).is_some_and(|old| {
        differs(old.base_row_id, file.base_row_id)
            || differs(old.default_row_commit_version, file.default_row_commit_version)
    })
}

/// The first and the last fresh ID of `file`, if it has rows and the log counts them.
fn id_range(file: &DataFile) -> Option<(i64, i64)> {
    let (first, after_first) = (file.base_row_id?, file.num_records()?.checked_sub(1)?);
    Some((first, first.saturating_add_unsigned(after_first)))
}
