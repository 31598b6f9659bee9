//! One commit, as the checks see it.

use std::sync::Arc;

use prodelta_core::Version;
use prodelta_log::actions::{Actions, CommitInfo, DataFile};
use prodelta_log::configuration::TableConfiguration;

use super::files::Files;

pub(super) struct Commit<'a> {
    pub(super) version: Version,
    pub(super) actions: &'a Actions,
    pub(super) added: &'a [DataFile],
    pub(super) removed: &'a [DataFile],
    pub(super) change_files: &'a [DataFile],
    /// The table's files before the commit.
    pub(super) files: &'a Files,
    /// The configuration before the commit, if there was one that we can read.
    pub(super) before: Option<&'a TableConfiguration>,
    pub(super) after: &'a Arc<TableConfiguration>,
}

impl Commit<'_> {
    pub(super) fn operation(&self) -> &str {
        self.actions.commit_info.as_ref().and_then(CommitInfo::operation).unwrap_or_default()
    }

    /// Whether the commit takes its files and metadata from an earlier version or another table.
    /// These then need not follow from the version before.
    pub(super) fn copies_a_state(&self) -> bool {
        ["RESTORE", "CLONE", "CREATE BRANCH", "MERGE BRANCH", "REVERT", "CHERRY-PICK"]
            .contains(&self.operation())
    }

    /// Whether `file` was written for this commit, as far as the log tells.
    pub(super) fn wrote(&self, file: &DataFile) -> bool {
        !self.copies_a_state() && self.files.last_add(file).is_none()
    }

    /// Whether a file from before the commit is still live after it. If none is, the new
    /// configuration owes nothing to the old.
    pub(super) fn keeps_files(&self) -> bool {
        let removed = self.removed.iter().filter(|file| self.files.has_live(file));
        removed.count() < self.files.live_count()
    }
}
