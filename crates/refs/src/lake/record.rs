//! What the lake's log says of one lake commit.

use std::collections::BTreeMap;

use prodelta_core::Version;
use serde::{Deserialize, Serialize};

/// The announcement of a lake commit, with all that another writer needs to finish it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// The lake's ID.
    pub lake: String,
    /// A UUID, by which a writer knows its own intent.
    pub id: String,
    /// In milliseconds since the Unix epoch.
    pub time: i64,
    /// `CREATE LAKE`, `MERGE BRANCH` or `TRANSACTION`.
    pub operation: String,
    /// The branch that is committed to, or `main`.
    pub branch: String,
    /// The ID of that branch, unless it is `main`.
    pub branch_id: Option<String>,
    /// The state that is merged, as its caller named it.
    pub source: Option<String>,
    /// Who commits.
    pub user: Option<String>,
    /// The commit's message.
    pub message: Option<String>,
    /// The caller's own fields.
    pub metadata: BTreeMap<String, String>,
    /// The version of each application before this commit.
    pub applications: BTreeMap<String, i64>,
    /// The versions of applications that this commit records.
    pub txn: BTreeMap<String, i64>,
    /// The tables that get a commit, by name.
    pub tables: BTreeMap<String, TableChange>,
    /// In commit 0, the tables that the folder had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub adopted: Versions,
}

/// One table's part in a lake commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableChange {
    /// `None` if the commit creates the table's log.
    pub table_id: Option<String>,
    /// How to prepare the table's commit again.
    pub redo: Redo,
}

/// How to prepare a table's commit again, on whatever state the table has by then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Redo {
    /// Merge a state of one of the table's branches.
    Merge {
        /// The state, as a [`Ref`](crate::Ref).
        source: String,
        /// Its table ID.
        source_id: String,
        /// The key's columns, if the caller gave any.
        key: Vec<String>,
        /// The strategy's name.
        strategy: String,
    },
    /// Rebase the actions that are [staged](super::LakeStore::stage_actions) in the lake.
    Actions {
        /// The UUID in their file's name.
        id: String,
        /// The table's version that they were prepared on.
        version: Version,
    },
}

/// Whether a lake commit stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "camelCase")]
pub enum Decision {
    /// Every table has its commit.
    Committed {
        /// Their versions.
        tables: Versions,
    },
    /// The tables that have their commit must undo it.
    Aborted {
        /// Why, in words.
        reason: String,
    },
}

/// By table name.
pub type Versions = BTreeMap<String, VersionRange>;

/// The versions of one table that a lake commit made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionRange {
    /// The ID of the table or branch.
    pub table_id: String,
    /// The version in which the commit landed.
    pub first: Version,
    /// The version that undid it, or else `first`.
    pub last: Version,
    /// Whether the table keeps its part of an aborted commit, as that could not be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
}

impl VersionRange {
    /// The range of one version, which nothing has undone.
    pub fn single(table_id: impl Into<String>, version: Version) -> Self {
        Self { table_id: table_id.into(), first: version, last: version, kept: false }
    }
}

/// All that the log has of one lake commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LakeRecord {
    /// Counted from 0, over all branches.
    pub number: u64,
    /// What it set out to do.
    pub intent: Intent,
    /// `None` while its tables' commits are landing.
    pub decision: Option<Decision>,
    /// Set once an aborted commit is undone in every table.
    pub undone: Option<Versions>,
}

impl LakeRecord {
    /// The versions that it made. `None` while it is unfinished.
    pub fn versions(&self) -> Option<&Versions> {
        match &self.decision {
            Some(Decision::Committed { tables }) => Some(tables),
            _ => self.undone.as_ref(),
        }
    }

    /// Whether it is committed or undone, so that the next one may begin.
    pub fn is_finished(&self) -> bool {
        self.versions().is_some()
    }

    /// Whether it stands.
    pub fn is_committed(&self) -> bool {
        matches!(self.decision, Some(Decision::Committed { .. }))
    }

    /// The number of the newest finished commit, if this is the log's last.
    pub fn last_finished(&self) -> u64 {
        self.number.saturating_sub((!self.is_finished()).into())
    }

    /// The version of each application after this commit.
    pub fn applications(&self) -> BTreeMap<String, i64> {
        let recorded = self.intent.txn.iter().filter(|_| self.is_committed());
        let all = self.intent.applications.iter().chain(recorded);
        all.map(|(app_id, version)| (app_id.clone(), *version)).collect()
    }
}
