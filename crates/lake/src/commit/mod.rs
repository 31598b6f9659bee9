//! A lake commit: one commit in each of several tables, which stand or fall together.
//!
//! 1. The writer prepares each table's commit, and proposes an *intent* as the lake's next commit.
//! 2. It lands the commits.
//! 3. It records the *decision*: committed if all have landed, and else aborted.
//! 4. If aborted, it cancels the commit in each table, and records that it is undone.
//!
//! Any writer can do steps 2 to 4 from the intent alone, and several can at once. Each record is
//! written with put-if-absent, and each table's marker lets a step happen only once there.

mod cancel;
mod land;
mod propose;

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_refs::lake::{Decision, LakeRecord, LakeStore, Versions};
use prodelta_refs::{MAIN, RefStore};
use prodelta_write::{Landed, Prepared};

use self::land::Participant;
pub(crate) use self::propose::{LakeRequest, Part, Parts, discard};
use crate::{LakeCommit, LakeHandle};

/// What an operation did to a lake.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LakeOutcome {
    /// The lake's newest commit afterwards.
    pub commit: u64,
    /// False if there was nothing to change or record, or its `txn` had been committed before.
    pub committed: bool,
    /// The new version of each table that it changed.
    pub tables: BTreeMap<String, Version>,
    /// What the caller should know although the operation succeeded.
    pub warnings: Vec<String>,
}

impl LakeOutcome {
    pub(crate) fn unchanged(last: &LakeRecord) -> Self {
        Self {
            commit: last.number,
            committed: false,
            tables: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn committed(commit: u64, versions: &Versions) -> Self {
        let tables = versions.iter().map(|(name, range)| (name.clone(), range.first)).collect();
        Self { commit, committed: true, tables, warnings: Vec::new() }
    }
}

/// Finishes or undoes a lake commit that was abandoned. Await it: it gives that commit, if there was
/// one.
#[derive(Debug, Clone)]
#[must_use = "nothing is recovered until this is awaited"]
pub struct RecoverLake {
    lake: LakeHandle,
    force: bool,
}

/// The work of `Lake::recover`.
pub fn recover(lake: &LakeHandle) -> RecoverLake {
    RecoverLake { lake: lake.clone(), force: false }
}

/// Recovers the lake that `table` is in. It is every table's [`LakeRecovery`](prodelta_log::LakeRecovery).
pub fn recover_around(table: DeltaLog) -> BoxFuture<'static, Result<()>> {
    Box::pin(async move {
        let Some((store, _)) = LakeStore::around(table.storage()) else { return Ok(()) };
        LakeHandle::new(table.of_table(store.root().clone()))?.settle().await.map(drop)
    })
}

impl RecoverLake {
    /// Lets a table keep its part of an aborted commit, if later changes to it make undoing that
    /// impossible. The lake then has a part of a commit.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    async fn run(self) -> Result<Option<LakeCommit>> {
        let last = self.lake.last_record().await?;
        if last.is_finished() {
            return Ok(None);
        }
        let (finished, _) = self.lake.finish(last, BTreeMap::new(), self.force).await?;
        Ok(Some(LakeCommit::of(&finished)))
    }
}

prodelta_write::runnable!(RecoverLake => Option<LakeCommit>);

impl LakeHandle {
    /// The lake's last commit, which is first finished if it is not.
    pub(crate) async fn settle(&self) -> Result<LakeRecord> {
        let last = self.last_record().await?;
        if last.is_finished() {
            return Ok(last);
        }
        let number = last.number;
        match self.finish(last, BTreeMap::new(), false).await {
            Ok((finished, _)) => Ok(finished),
            Err(error) => Err(not_ours(
                error.prefixed(format!("lake commit {number} must be finished first")),
            )),
        }
    }

    /// Finishes the caller's own commit `record` with its `parts`. If that is undone, it is a conflict.
    pub(crate) async fn complete(&self, record: LakeRecord, parts: Parts) -> Result<LakeOutcome> {
        let number = record.number;
        let prepared = parts.into_iter().map(|(name, part)| (name, part.prepared)).collect();
        let (record, warnings) = self.finish(record, prepared, false).await.map_err(|error| {
            let error = error.prefixed(format!("lake commit {number} is unfinished")).in_doubt();
            error.with_hint(
                "Readers of the lake see none of it yet. The lake's next writer finishes it.",
            )
        })?;
        match record.decision {
            Some(Decision::Committed { tables }) => {
                Ok(LakeOutcome { warnings, ..LakeOutcome::committed(number, &tables) })
            }
            Some(Decision::Aborted { reason }) => Err(Error::new(
                ErrorKind::Conflict,
                format!("lake commit {number} was undone: {reason}"),
            )),
            None => Err(Error::internal("a finished lake commit has no decision")),
        }
    }

    /// Takes `record` to its end. A table that is not among the `prepared` ones is prepared anew.
    #[tracing::instrument(name = "finish_lake_commit", skip_all, fields(commit = record.number))]
    async fn finish(
        &self,
        mut record: LakeRecord,
        prepared: BTreeMap<String, Prepared>,
        force: bool,
    ) -> Result<(LakeRecord, Vec<String>)> {
        let (number, intent) = (record.number, record.intent.clone());
        let lake = self.for_committing().on(&intent.branch)?;
        let participants = intent
            .tables
            .iter()
            .map(|(name, change)| Participant::new(&lake, number, &intent, name, change));
        let participants: Vec<_> = participants.collect::<Result<_>>()?;
        // The publisher has just read the branch.
        let has_branch = intent.branch == MAIN
            || !prepared.is_empty()
            || lake.store.lake_ref(&intent.branch).await?.map(|branch| branch.id)
                == intent.branch_id;
        let mut landed = Vec::new();
        if record.decision.is_none() {
            let decision = match has_branch {
                true => land::land_all(&lake, &participants, prepared, &mut landed).await?,
                false => Decision::Aborted { reason: "its branch was deleted".to_owned() },
            };
            record.decision = Some(lake.store.decide(number, decision).await?);
        }
        if !record.is_committed() {
            let cancelled = lake
                .each(participants.iter().filter(|_| has_branch).map(|it| it.cancel(force)))
                .await;
            let mut versions = Versions::new();
            for (participant, range) in participants.iter().zip(cancelled) {
                versions.extend(range?.map(|range| (participant.name.to_owned(), range)));
            }
            record.undone = Some(lake.store.record_undone(number, versions).await?);
        }
        Ok((record, lake.upkeep(number, &participants, landed).await))
    }

    /// What follows a finished commit. It stands whatever happens here, so a failure is a warning.
    async fn upkeep(
        &self,
        number: u64,
        participants: &[Participant<'_>],
        landed: Vec<(&str, Landed)>,
    ) -> Vec<String> {
        let hooks = self.each(landed.into_iter().map(|(name, landed)| async move {
            Vec::from_iter(
                landed.finish().await.warnings.iter().map(|text| format!("{name}: {text}")),
            )
        }));
        let merged = participants.iter().filter(|participant| participant.is_merge());
        let pins = self.each(merged.map(|it| async { RefStore::of(it.table.log()).tidy().await }));
        let (warnings, pins, own) = futures::join!(hooks, pins, self.store.tidy(number));
        let failures = pins.into_iter().chain([own]).filter_map(Result::err);
        let failures = failures
            .map(|error| format!("files that are no longer needed were not deleted: {error}"));
        warnings.into_iter().flatten().chain(failures).collect()
    }
}

/// `error` as one of another writer's commit, which leaves the caller's own in no doubt.
fn not_ours(error: Error) -> Error {
    match error.is_in_doubt() {
        true => Error::new(error.kind(), error.to_string()),
        false => error,
    }
}
