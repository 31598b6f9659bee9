//! Which states a state descends from.

use std::collections::BTreeMap;

use prodelta_core::{Result, Version};
use prodelta_log::actions::AppTransaction;
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::CommitId;

/// The start of the `appId` of a `txn` action that records lineage. The ID of the forked or merged
/// table follows it.
pub const LINEAGE_PREFIX: &str = "prodelta.merged.";
/// The end of the year 9999, so that `delta.setTransactionRetentionDuration` never expires the
/// action.
pub(crate) const NEVER_EXPIRES_MS: i64 = 253_402_300_799_000;

/// The ancestry of a state, as a version vector: for each table ID, the newest version that the
/// state *contains*, by a fork, by a merge or in its own log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lineage(BTreeMap<String, Version>);

impl Lineage {
    /// Reads the lineage of `state` from its `txn` actions.
    pub async fn of(state: &Snapshot) -> Result<Self> {
        let transactions = state.transactions().await?;
        let merged = transactions.values().filter_map(|txn| {
            Some((txn.app_id.strip_prefix(LINEAGE_PREFIX)?.into(), txn.version.try_into().ok()?))
        });
        Ok(Self(merged.chain([(state.table_id().to_owned(), state.version())]).collect()))
    }

    /// The newest contained version of the table `table_id`, if there is one.
    pub fn version_of(&self, table_id: &str) -> Option<Version> {
        self.0.get(table_id).copied()
    }

    /// Whether `commit` is this state or one of its ancestors.
    pub fn contains(&self, commit: &CommitId) -> bool {
        self.version_of(&commit.table_id) >= Some(commit.version)
    }

    /// Whether this contains all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        other.beyond(self).next().is_none()
    }

    /// Whether it has no state at all, as when two tables share no history.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ancestry that both lineages share.
    #[must_use]
    pub fn common(&self, other: &Self) -> Self {
        let both =
            |(id, ours): (&String, &Version)| Some((id.clone(), other.version_of(id)?.min(*ours)));
        Self(self.0.iter().filter_map(both).collect())
    }

    /// The `txn` actions that add this lineage to a state whose lineage is `other`.
    pub fn transactions_for(&self, other: &Self) -> Vec<AppTransaction> {
        let recorded = self.beyond(other).map(|(id, version)| AppTransaction {
            app_id: format!("{LINEAGE_PREFIX}{id}"),
            version: version.cast_signed(),
            last_updated: Some(NEVER_EXPIRES_MS),
        });
        recorded.collect()
    }

    fn beyond<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a String, &'a Version)> {
        self.0.iter().filter(|(id, version)| other.version_of(id) < Some(**version))
    }
}
