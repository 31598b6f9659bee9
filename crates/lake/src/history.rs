//! The commits of a lake.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prodelta_core::{Result, Version};
use prodelta_refs::lake::{Decision, LakeRecord};

use crate::LakeHandle;

/// One commit in a lake's history.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LakeCommit {
    /// Its number, counted from 0 over all branches.
    pub commit: u64,
    /// When it began, by its writer's clock.
    pub time: DateTime<Utc>,
    /// `CREATE LAKE`, `MERGE BRANCH` or `TRANSACTION`.
    pub operation: String,
    /// The branch that it was made to, or `main`.
    pub branch: String,
    /// The state that it merged.
    pub source: Option<String>,
    /// Whether it stands.
    pub status: LakeCommitStatus,
    /// Why it does not.
    pub reason: Option<String>,
    /// Its tables, each with the version that it made if it stands.
    pub tables: BTreeMap<String, Option<Version>>,
    /// Who made it.
    pub user: Option<String>,
    /// The message that the writer attached.
    pub message: Option<String>,
    /// The writer's own fields.
    pub metadata: BTreeMap<String, String>,
}

/// What has become of a lake commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LakeCommitStatus {
    /// Every table has it.
    Committed,
    /// It is under way, or was abandoned. Readers of the lake see nothing of it.
    Unfinished,
    /// It met a conflict, and no table keeps it unless the reason says so.
    Undone,
}

/// The work of `Lake::history`.
pub async fn history(lake: &LakeHandle) -> Result<BoxStream<'static, Result<LakeCommit>>> {
    let last = lake.last_record().await?.number;
    Ok(records(lake, 0..=last).map_ok(|record| LakeCommit::of(&record)).boxed())
}

/// The records of the commits `numbers`, newest first.
pub(crate) fn records(
    lake: &LakeHandle,
    numbers: RangeInclusive<u64>,
) -> BoxStream<'static, Result<LakeRecord>> {
    let store = lake.store.clone();
    let width = store.root().concurrency();
    let reads = stream::iter(numbers.rev()).map(move |number| {
        let store = store.clone();
        async move { store.record(number).await }
    });
    reads.buffered(width).boxed()
}

impl LakeCommit {
    pub(crate) fn of(record: &LakeRecord) -> Self {
        let intent = record.intent.clone();
        let mut tables: BTreeMap<_, _> =
            intent.tables.into_keys().map(|name| (name, None)).collect();
        let (status, reason) = match record.decision.clone() {
            Some(Decision::Committed { tables: made }) => {
                tables.extend(made.into_iter().map(|(name, range)| (name, Some(range.first))));
                (LakeCommitStatus::Committed, None)
            }
            Some(Decision::Aborted { reason }) if record.is_finished() => {
                let kept = record.undone.iter().flatten().filter(|(_, range)| range.kept);
                let kept = kept.map(|(name, _)| format!("; `{name}` was forced to keep its part"));
                (LakeCommitStatus::Undone, Some(reason + &String::from_iter(kept)))
            }
            Some(Decision::Aborted { reason }) => (LakeCommitStatus::Unfinished, Some(reason)),
            None => (LakeCommitStatus::Unfinished, None),
        };
        Self {
            commit: record.number,
            time: DateTime::from_timestamp_millis(intent.time).unwrap_or_default(),
            operation: intent.operation,
            branch: intent.branch,
            source: intent.source,
            status,
            reason,
            tables,
            user: intent.user,
            message: intent.message,
            metadata: intent.metadata,
        }
    }
}

impl fmt::Display for LakeCommitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Committed => "committed",
            Self::Unfinished => "unfinished",
            Self::Undone => "undone",
        })
    }
}
