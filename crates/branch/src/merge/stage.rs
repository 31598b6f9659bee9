//! One attempt at a merge, on the target's latest state.

use futures::TryStreamExt;
use prodelta_cdf::Compare;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::{have_same_files, restore_state};
use prodelta_write::{Operation, Patch, TransactionState};

use super::Options;
use super::added::require_new_keys;
use super::base::MergeBase;
use super::config::{self, describe, is_same};
use super::dropped::lost_edits;
use super::pick::Pick;
use super::report::{Findings, SchemaConflict};
use super::rows::{RowMerge, key_columns};
use super::three_way::ThreeWay;
use super::whole::{self, WholeMerge};

const CLUSTERING_DOMAIN: &str = "delta.clustering";

/// What a merge takes its changes from.
pub(super) enum MergeSource {
    /// All that this state has and the target lacks.
    Branch(Snapshot),
    Commit(Pick),
}

pub(super) struct Attempt<'a> {
    pub(super) source: &'a MergeSource,
    pub(super) options: &'a Options,
    pub(super) findings: &'a mut Findings,
    /// The ID of the source's pin, once one may exist.
    pub(super) pin: &'a mut Option<String>,
}

/// How the target gets the source's changes.
pub(super) enum MergeMethod {
    /// No row or column changes.
    Nothing,
    /// The target has not changed, and becomes the source. No row is compared.
    FastForward,
    /// A fast-forward that also takes a view's definition, and may create the table.
    TakeWhole,
    Drop,
    /// Row by row, with these key columns.
    Rows(Box<TableConfiguration>, Vec<usize>),
}

type States<'a> = ThreeWay<&'a Snapshot>;

impl Operation for Attempt<'_> {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        if self.options.dry_run {
            transaction.skip_app_versions();
        }
        // A concurrent commit could add a key or change a row that the comparison relied on, so the
        // merge starts over rather than rebase.
        transaction.forbid_rebase();
        match self.source {
            MergeSource::Branch(source) => self.stage_branch(transaction, source).await,
            MergeSource::Commit(pick) => self.stage_commit(transaction, pick).await,
        }
    }
}

impl Attempt<'_> {
    pub(super) fn method_for(
        &mut self,
        whole: WholeMerge,
        transaction: &mut TransactionState,
    ) -> MergeMethod {
        self.findings.is_fast_forward = matches!(whole, WholeMerge::TakeSource | WholeMerge::Drop);
        match whole {
            WholeMerge::Keep => {}
            WholeMerge::KeepStale => {
                transaction.warn("both sides changed the view, so it keeps the target's rows until it is refreshed".to_owned());
            }
            WholeMerge::TakeSource => {
                self.findings
                    .schema_changes
                    .extend((!transaction.table_exists()).then(|| "table created".to_owned()));
                return MergeMethod::TakeWhole;
            }
            WholeMerge::Drop => {
                self.findings.schema_changes.push("table dropped".to_owned());
                return MergeMethod::Drop;
            }
            WholeMerge::Conflict(reason) => {
                self.findings
                    .schema_conflicts
                    .push(SchemaConflict { column: None, reason: reason.to_owned() });
            }
        }
        MergeMethod::Nothing
    }

    /// `method`, unless nothing is to be committed, in a dry run or for conflicts.
    pub(super) fn unless_only_tried(
        &self,
        method: MergeMethod,
        transaction: &mut TransactionState,
    ) -> Option<MergeMethod> {
        if self.options.dry_run || self.findings.has_conflicts() {
            transaction.skip_app_versions();
            return None;
        }
        Some(method)
    }

    /// Unlike a branch, one commit leaves no lineage: the target does not come to contain it.
    async fn stage_commit(mut self, transaction: &mut TransactionState, pick: &Pick) -> Result<()> {
        let target = &transaction.base()?.clone();
        transaction.name(pick.operation());
        transaction.parameter("commit", pick.commit().to_string());
        self.findings.schema_conflicts = pick.lost_columns(target);
        if self.findings.has_conflicts() {
            transaction.skip_app_versions();
        }
        if pick.is_idle || self.findings.has_conflicts() {
            return Ok(());
        }
        let (source, warnings) = pick.source(target)?;
        source.config().protocol().check_writable().map_err(source.with_context())?;
        warnings.into_iter().for_each(|warning| transaction.warn(warning));
        let base = MergeBase::of(pick.base().clone()).await?;
        let base = MergeBase { picked_ms: Some(pick.time_ms), ..base };
        let states = ThreeWay { base: &base.state, source: &source, target };
        match self.decide(transaction, &base, states).await? {
            Some(method) => self.apply(transaction, method, states).await,
            None => Ok(()),
        }
    }

    /// Compares the states. `None` if nothing is to be committed, in a dry run or for conflicts.
    pub(super) async fn decide(
        &mut self,
        transaction: &mut TransactionState,
        base: &MergeBase,
        states: States<'_>,
    ) -> Result<Option<MergeMethod>> {
        self.findings.base = Some(base.commit.clone());
        let whole = match self.source {
            MergeSource::Branch(_) => whole::decide(states).await.map_err(explain_lost_files)?,
            MergeSource::Commit(_) => None,
        };
        let method = match whole {
            Some(whole) => self.method_for(whole, transaction),
            None => self.plan(base, states).await.map_err(explain_lost_files)?,
        };
        if let MergeMethod::Rows(merged, key) = &method {
            for lost in lost_edits(states, merged, key).await? {
                transaction.warn(lost);
            }
        }
        Ok(self.unless_only_tried(method, transaction))
    }

    pub(super) async fn apply(
        &self,
        transaction: &mut TransactionState,
        method: MergeMethod,
        states: States<'_>,
    ) -> Result<()> {
        match method {
            MergeMethod::Nothing => Ok(()),
            MergeMethod::FastForward => restore_state(transaction, states.source).await,
            MergeMethod::TakeWhole => whole::take(transaction, states.source).await,
            MergeMethod::Drop => transaction.drop_table().await,
            MergeMethod::Rows(merged, key) => {
                transaction.update_metadata(*merged);
                carry_clustering(transaction, states).await?;
                self.patch(transaction, key).await
            }
        }
    }

    async fn plan(&mut self, base: &MergeBase, states: States<'_>) -> Result<MergeMethod> {
        let (options, sides) = (self.options, states.map(|state| &**state.config()));
        let merged = match config::merge(sides, states.target.storage().context()) {
            Ok(merged) => merged,
            Err(_) if is_unchanged(states.base, states.source).await? => {
                return Ok(MergeMethod::Nothing);
            }
            Err(_) if is_unchanged(states.base, states.target).await? => {
                return self.fast_forward(base, states).await;
            }
            Err(conflicts) => {
                self.findings.schema_conflicts = conflicts;
                return Ok(MergeMethod::Nothing);
            }
        };
        let key = key_columns(&merged, options)?;
        // A fast-forward swaps whole files. That writes no change data and preserves no row IDs,
        // and in an append-only table a compaction would count as a delete.
        let needs_rows = merged.has_change_data_feed()
            || merged.assigns_row_ids()
            || sides.target.is_append_only();
        if options.resolutions.is_none()
            && !needs_rows
            && is_same(sides.base, sides.target)
            && have_same_files(states.base, states.target).await?
        {
            return self.fast_forward(base, states).await;
        }
        self.findings.schema_changes = describe(sides.target, &merged);
        let found = RowMerge::new(base, states, &merged, key.clone(), options)?.run().await?;
        require_new_keys(&found, states.target, &merged, &key).await?;
        self.findings.rows = Some(found);
        self.require_allowed(sides.target).map(|()| MergeMethod::Rows(merged.into(), key))
    }

    async fn fast_forward(&mut self, base: &MergeBase, states: States<'_>) -> Result<MergeMethod> {
        let (source, target) = (states.source.config(), states.target.config());
        self.findings.schema_changes = describe(target, source);
        self.findings.is_fast_forward = true;
        let key = key_columns(source, self.options)?;
        let is_wanted = self.options.dry_run || target.is_append_only();
        // The rows are compared only to count them. A fast-forward needs neither a unique key nor
        // comparable columns, so fall back to whole rows, and then to no counts.
        for key in [key, Vec::new()].into_iter().filter(|_| is_wanted) {
            let rows =
                async { RowMerge::new(base, states, source, key, self.options)?.run().await };
            match rows.await {
                Err(error) if !error.is_from_storage() => {}
                rows => {
                    self.findings.rows = Some(rows?);
                    break;
                }
            }
        }
        self.require_allowed(target).map(|()| MergeMethod::FastForward)
    }

    fn require_allowed(&self, target: &TableConfiguration) -> Result<()> {
        let counts = self.findings.rows.as_ref().map(|rows| rows.counts);
        match target.is_append_only() && counts.is_none_or(|rows| rows.modified + rows.deleted > 0)
        {
            true => Err(Error::invalid("the target is append-only, and rows would change or go")),
            false => Ok(()),
        }
    }

    async fn patch(&self, transaction: &mut TransactionState, key: Vec<usize>) -> Result<()> {
        let Some(rows) = &self.findings.rows else { return Ok(()) };
        let mut patch =
            Patch::new(transaction, key, rows.counts.modified + rows.counts.deleted == 0)?;
        let mut changes = rows.changes();
        while let Some(changes) = changes.try_next().await? {
            patch.push(transaction, changes).await?;
        }
        patch.finish(transaction).await
    }
}

fn explain_lost_files(error: Error) -> Error {
    match error.kind() == ErrorKind::NotFound && error.file().is_some() {
        true => error.with_new_hint(
            "Another engine's vacuum takes a shallow merge base. Name a state with its rows (`base`).").with_option("base"),
        false => error,
    }
}

/// Whether `side` has the configuration and the rows of `base`.
pub(super) async fn is_unchanged(base: &Snapshot, side: &Snapshot) -> Result<bool> {
    if !is_same(base.config(), side.config()) {
        return Ok(false);
    }
    let compare = Compare::new(Some(base.clone()), Some(side.clone())).of_pinned_states();
    Ok(compare.start().await?.chunks.try_next().await?.is_none())
}

/// Clustering only guides compaction, so where both sides changed it the target's stays.
async fn carry_clustering(transaction: &mut TransactionState, states: States<'_>) -> Result<()> {
    let (mut base, mut source, mut target) = futures::try_join!(
        states.base.domains(),
        states.source.domains(),
        states.target.domains()
    )?;
    let [base, source, target] =
        [&mut base, &mut source, &mut target].map(|domains| domains.remove(CLUSTERING_DOMAIN));
    if let Some(changed) = source.filter(|source| base == target && base.as_ref() != Some(source)) {
        transaction.set_domain(changed);
    }
    Ok(())
}
