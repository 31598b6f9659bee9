//! Preparing the merge of each table, and running the checks on the result.

use std::collections::BTreeMap;
use std::mem::take;

use prodelta_branch::{MergeReport, MergeSettings, prepare_merge};
use prodelta_core::Result;
use prodelta_refs::lake::{LakeRecord, LakeRef, Redo};
use prodelta_refs::{CommitId, Ref};
use prodelta_snapshot::Snapshot;
use prodelta_write::Request;

use super::{MergeLake, STRATEGIES};
use crate::commit::{Part, Parts, discard};
use crate::{LakeSnapshot, read};

/// What the rounds of one merge have prepared so far.
#[derive(Default)]
pub(super) struct Staged {
    pub(super) parts: Parts,
    pub(super) reports: BTreeMap<String, MergeReport>,
    pub(super) failed_checks: Vec<String>,
}

impl MergeLake {
    /// Prepares and checks the merge of every table, and returns whether it is to be proposed.
    pub(super) async fn stage(
        &self,
        source: &LakeSnapshot,
        target: Option<&LakeRef>,
        last: &LakeRecord,
        staged: &mut Staged,
    ) -> Result<bool> {
        let is_in_conflict =
            |staged: &Staged| staged.reports.values().any(MergeReport::has_conflicts);
        staged.failed_checks.clear();
        if self.dry_run {
            self.prepare(source, true, staged).await?;
            discard(&self.request.lake, take(&mut staged.parts)).await;
            if is_in_conflict(staged) || self.checks.is_empty() {
                return Ok(false);
            }
        }
        // Only a dry run counts the rows of a fast-forward, so its reports stay.
        let counted = self.dry_run.then(|| take(&mut staged.reports));
        self.prepare(source, false, staged).await?;
        counted.into_iter().for_each(|reports| staged.reports = reports);
        let is_idle = staged.parts.values().all(|part| part.prepared.is_empty());
        if is_in_conflict(staged) || (is_idle && self.request.options.app_versions.is_empty()) {
            return Ok(false);
        }
        staged.failed_checks = self.run_checks(target, last, &staged.parts).await?;
        if self.dry_run || !staged.failed_checks.is_empty() {
            return Ok(false);
        }
        // A conflict that came up meanwhile is cheaper to find now than to undo later.
        self.prepare(source, false, staged).await.map(|()| !is_in_conflict(staged))
    }

    /// Prepares the merge of each table that has none, or has got a commit since it was prepared.
    async fn prepare(
        &self,
        source: &LakeSnapshot,
        dry_run: bool,
        staged: &mut Staged,
    ) -> Result<()> {
        let merges = source.logs.iter().map(|(name, state)| {
            let earlier = staged.parts.remove(name);
            async move {
                if let Some(part) = earlier {
                    if part.prepared.is_on_latest().await.unwrap_or(false) {
                        return Ok((None, part));
                    }
                    part.prepared.discard().await;
                }
                self.prepare_table(name, state, source.tag(), dry_run)
                    .await
                    .map(|(report, part)| (Some(report), part))
            }
        });
        let (merges, mut failure) = (self.request.lake.each(merges).await, Ok(()));
        for (name, merged) in source.logs.keys().zip(merges) {
            match merged {
                Ok((report, part)) => {
                    staged.reports.extend(report.map(|report| (name.clone(), report)));
                    staged.parts.insert(name.clone(), part);
                }
                Err(error) => failure = failure.and(Err(error)),
            }
        }
        failure
    }

    async fn prepare_table(
        &self,
        name: &str,
        source: &Snapshot,
        tag: Option<&str>,
        dry_run: bool,
    ) -> Result<(MergeReport, Part)> {
        let mut request = Request::new(&self.request.lake.table(name)?);
        request.options = self.request.table_options();
        let (key, commit) =
            (self.keys.get(name).cloned().unwrap_or_default(), CommitId::of(source));
        let strategy = STRATEGIES.into_iter().find(|(_, known)| *known == self.strategy);
        let redo = Redo::Merge {
            source: tag.map_or(commit.to_string(), str::to_owned),
            source_id: commit.table_id,
            key: key.clone(),
            strategy: strategy.map(|(name, _)| name.to_owned()).unwrap_or_default(),
        };
        let settings = MergeSettings { key, strategy: self.strategy, dry_run };
        let (report, prepared) = prepare_merge(request, source, settings).await?;
        Ok((report, Part { prepared, redo: Some(redo) }))
    }

    /// What the checks find in the target, as it would be with `parts`.
    async fn run_checks(
        &self,
        target: Option<&LakeRef>,
        last: &LakeRecord,
        parts: &Parts,
    ) -> Result<Vec<String>> {
        if self.checks.is_empty() {
            return Ok(Vec::new());
        }
        let checks = self.checks.clone();
        let reading = read(&self.request.lake, Ref::latest())
            .only(move |name| checks.iter().any(|it| it.reads(name)));
        let mut state = reading.as_of(target.cloned(), last).await?;
        for (name, part) in parts {
            if !part.prepared.is_empty() {
                state.insert(name.clone(), part.prepared.preview().await?).await?;
            }
        }
        let mut failed = Vec::new();
        for check in &self.checks {
            failed.extend(check.run(state.clone()).await?);
        }
        Ok(failed)
    }
}
