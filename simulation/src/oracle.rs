//! What each version must hold. It learns of commits from the bucket, and not from prodelta: the
//! message of each names an attempt, whose edit is then applied to the model.

use std::collections::BTreeMap;

use prodelta::{Error, Outcome, Version};
use serde_json::Value;

use crate::model::{Edit, Filter, Rows, sum_of, three_way, with};
use crate::{Verdict, Violation, promise};

pub(crate) const MAIN: &str = "main";

#[derive(Default)]
pub(crate) struct Oracle {
    logs: BTreeMap<String, Log>,
    edits: Vec<Planned>,
    attempts: Vec<Attempt>,
    /// The row that each row ID was seen to name.
    row_ids: BTreeMap<i64, i64>,
    last_id: i64,
    /// The table's version at the end of each day.
    day_ends: Vec<Version>,
    /// The commits that a catalog has ratified, which are all that may be published.
    ratified: BTreeMap<Version, Vec<u8>>,
    /// The bucket cannot fail a run, so the next question does.
    noticed: Option<Violation>,
}

#[derive(Default)]
struct Log {
    states: BTreeMap<Version, Rows>,
    /// Of a branch: its newest version that the main table contains.
    merged: Version,
    /// A late copy of a request may still put a commit into a deleted branch's folder.
    is_deleted: bool,
}

struct Planned {
    log: String,
    edit: Edit,
    has_landed: bool,
}

struct Attempt {
    edit: usize,
    began_on: Version,
    landed_as: Option<Version>,
    /// Whether the caller was told that nothing was committed.
    is_denied: bool,
}

/// The log and the version, if `path` is that of a commit to the table or to a branch.
pub(crate) fn commit_at(path: &str) -> Option<(&str, Version)> {
    let (table, name) = path.split_once("/_delta_log/")?;
    let log = table.strip_prefix("t/_branches/").unwrap_or(if table == "t" { MAIN } else { table });
    Some((log, name.strip_suffix(".json")?.parse().ok()?))
}

impl Oracle {
    pub(crate) fn new_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    /// Gives the number of the edit. It must land at most once, however often it is attempted.
    pub(crate) fn plan(&mut self, log: &str, edit: Edit) -> usize {
        self.edits.push(Planned { log: log.to_owned(), edit, has_landed: false });
        self.edits.len() - 1
    }

    /// Gives the number of the attempt, which its commit must have as its message.
    pub(crate) fn begin(&mut self, edit: usize) -> usize {
        let began_on = self.latest(&self.edits[edit].log);
        self.attempts.push(Attempt { edit, began_on, landed_as: None, is_denied: false });
        self.attempts.len() - 1
    }

    /// Holds what the caller was told against what happened.
    pub(crate) fn end(&mut self, number: usize, told: Result<&Outcome, &Error>) -> Verdict {
        self.require_sound()?;
        let Attempt { edit, began_on, landed_as, .. } = self.attempts[number];
        let Planned { log, edit, has_landed } = &self.edits[edit];
        match told {
            Err(error) if error.is_in_doubt() => return Ok(()),
            Ok(Outcome { committed: true, version, .. }) => {
                let is_there = landed_as == Some(*version);
                promise!(is_there, "attempt {number} was acknowledged, and is not in the log");
                return Ok(());
            }
            Ok(Outcome { version, .. }) if !has_landed => {
                let before = self.state(log, *version)?;
                let is_idle = *version >= began_on && self.after(before, edit)? == *before;
                promise!(is_idle, "attempt {number} found nothing to do in version {version}");
            }
            _ => {}
        }
        promise!(landed_as.is_none(), "attempt {number} landed, and its caller was told otherwise");
        self.attempts[number].is_denied = true;
        Ok(())
    }

    /// To be called with each file that is stored.
    pub(crate) fn witness(&mut self, path: &str, bytes: &[u8]) {
        let Some((log, version)) = commit_at(path).filter(|(log, _)| *log != "view") else {
            return;
        };
        let is_published = self.ratified.get(&version).is_some_and(|it| it == bytes);
        if !is_published && self.logs.get(log).is_none_or(|log| !log.is_deleted) {
            self.witness_commit(log, version, bytes);
        }
    }

    /// To be called with each commit that a catalog ratifies.
    pub(crate) fn witness_ratified(&mut self, version: Version, bytes: &[u8]) {
        self.ratified.insert(version, bytes.to_vec());
        self.witness_commit(MAIN, version, bytes);
    }

    fn witness_commit(&mut self, log: &str, version: Version, bytes: &[u8]) {
        if let Err(Violation(what)) = self.apply_commit(log, version, bytes) {
            self.noticed.get_or_insert(Violation(format!("{log}@{version}: {what}")));
        }
    }

    pub(crate) fn require_sound(&self) -> Verdict {
        self.noticed.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn latest(&self, log: &str) -> Version {
        let last = self.logs.get(log).and_then(|log| log.states.last_key_value());
        last.map_or(0, |(version, _)| *version)
    }

    pub(crate) fn delete_branch(&mut self, name: &str) {
        self.logs.entry(name.to_owned()).and_modify(|log| log.is_deleted = true);
    }

    pub(crate) fn end_day(&mut self) {
        self.day_ends.push(self.latest(MAIN));
    }

    /// The version that was the latest 36 hours ago. The retention keeps it, and all after it.
    pub(crate) fn oldest_kept(&self) -> Version {
        self.day_ends.iter().rev().nth(1).map_or(0, |version| *version)
    }

    pub(crate) fn state(&self, log: &str, version: Version) -> Verdict<&Rows> {
        self.require_sound()?;
        let state = self.logs.get(log).and_then(|log| log.states.get(&version));
        state.ok_or_else(|| Violation(format!("{log}@{version} was never committed")))
    }

    pub(crate) fn check_rows(&self, log: &str, version: Version, found: &Rows) -> Verdict {
        let serial = self.state(log, version)?;
        promise!(found == serial, "{log}@{version} has {found:?}, and not {serial:?}");
        Ok(())
    }

    pub(crate) fn check_row_id(&mut self, row_id: i64, id: i64) -> Verdict {
        let first = *self.row_ids.entry(row_id).or_insert(id);
        promise!(first == id, "row ID {row_id} was given to rows {first} and {id}");
        Ok(())
    }

    fn apply_commit(&mut self, log: &str, version: Version, commit: &[u8]) -> Verdict {
        let first_line = commit.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let info = &serde_json::from_slice::<Value>(first_line).unwrap_or_default()["commitInfo"];
        if info["operation"] == "CREATE BRANCH" {
            let states = [(version, self.state(MAIN, version)?.clone())].into();
            self.logs.entry(log.to_owned()).or_insert(Log {
                states,
                merged: version,
                is_deleted: false,
            });
            return Ok(());
        }
        let number = info["userMetadata"].as_str().and_then(|text| text.parse::<usize>().ok());
        let number = number.ok_or_else(|| Violation("nobody meant to commit this".to_owned()))?;
        let Attempt { edit, is_denied, .. } = self.attempts[number];
        promise!(!is_denied, "attempt {number} landed, and its caller was told otherwise");
        promise!(!self.edits[edit].has_landed, "attempt {number} repeats an edit");
        let before = match version.checked_sub(1) {
            Some(before) => self.state(log, before)?,
            None => &Rows::new(),
        };
        let after = self.after(before, &self.edits[edit].edit)?;
        let states = &mut self.logs.entry(log.to_owned()).or_default().states;
        promise!(states.insert(version, after).is_none(), "it replaced another commit");
        if let Edit::Merge { branch, version, .. } = &self.edits[edit].edit {
            self.logs.entry(branch.clone()).and_modify(|log| log.merged = *version);
        }
        (self.edits[edit].has_landed, self.attempts[number].landed_as) = (true, Some(version));
        Ok(())
    }

    fn after(&self, rows: &Rows, edit: &Edit) -> Verdict<Rows> {
        Ok(match edit {
            Edit::Append(new) | Edit::Upsert(new) => with(rows.clone(), new),
            Edit::ReplacePart(part, new) => with(Filter::Part(part).map(rows, |_| None), new),
            Edit::Delete(filter) => filter.map(rows, |_| None),
            Edit::Scramble(filter, by) => filter.map(rows, |(p, n)| Some((p, (n * 7 + by) % 1000))),
            Edit::Move(filter, to) => filter.map(rows, |(_, n)| Some((to, n))),
            Edit::Sum(filter, id) => with(rows.clone(), &sum_of(&filter.select(rows), *id)),
            Edit::Transaction(edits) => {
                edits.iter().try_fold(rows.clone(), |rows, edit| self.after(&rows, edit))?
            }
            Edit::Optimize | Edit::SetProperty => rows.clone(),
            Edit::Restore(version) => self.state(MAIN, *version)?.clone(),
            Edit::Merge { branch, version, source_wins } => {
                let source = self.state(branch, *version)?;
                three_way(self.state(branch, self.logs[branch].merged)?, source, rows, *source_wins)
            }
        })
    }
}
