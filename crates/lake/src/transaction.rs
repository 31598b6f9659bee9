//! A transaction over several tables of a lake.

use std::collections::BTreeMap;
use std::mem::take;

use prodelta_core::{Error, Result};
use prodelta_expr::Expr;
use prodelta_refs::RefStore;
use prodelta_refs::lake::{LakeRecord, LakeRef, LakeStore};
use prodelta_snapshot::Scan;
use prodelta_write::{Outcome, RowOperation, Transaction, begin, is_dropped};

use crate::commit::{LakeRequest, Part, Parts, discard};
use crate::state::markers;
use crate::{LakeHandle, LakeOutcome};

/// Operations on several tables that see each other, and commit as one lake commit. Await it to
/// commit.
///
/// It is a [`Conflict`](prodelta_core::ErrorKind::Conflict) if, since it began, another commit has
/// changed rows that it read or changed in any of them. Dropping it commits nothing.
#[derive(Debug)]
#[must_use = "nothing is committed until this is awaited"]
pub struct LakeTransaction {
    request: LakeRequest,
    branch: Option<LakeRef>,
    /// The lake commit that it began at.
    start: LakeRecord,
    tables: BTreeMap<String, Transaction>,
}

/// The work of `Lake::transaction`.
pub async fn transaction(lake: &LakeHandle) -> Result<LakeTransaction> {
    let (branch, start) = (lake.target().await?, lake.settle().await?);
    Ok(LakeTransaction { request: LakeRequest::new(lake), branch, start, tables: BTreeMap::new() })
}

impl LakeTransaction {
    /// Runs `operation` on its table as the earlier ones left it, and commits nothing yet. If it fails,
    /// the transaction is as it was before.
    ///
    /// The table must exist, and be one of this lake on this branch.
    pub async fn run(&mut self, operation: impl RowOperation) -> Result<Outcome> {
        let (lake, table) = (&self.request.lake, operation.request().table.storage().clone());
        let is_ours = |store: &LakeStore| {
            store.root().is_same_folder(lake.store.root())
                && RefStore::name_of(&table) == lake.branch
        };
        let Some((_, name)) = LakeStore::around(&table).filter(|(store, _)| is_ours(store)) else {
            return Err(Error::invalid(format!(
                "{table} is no table of the lake {} on `{}`",
                lake.root(),
                lake.branch
            )));
        };
        self.of_table(&name).await?.run(operation).await
    }

    /// Starts a read of the rows of `table` for which `predicate` is true, as the operations so far
    /// left them. A commit that changes or adds such a row meanwhile is then a conflict.
    pub async fn scan(&mut self, table: &str, predicate: impl Into<Expr>) -> Result<Scan> {
        let predicate = predicate.into();
        self.of_table(table).await?.scan(predicate).await
    }

    /// Commits nothing, and deletes the files that the operations wrote.
    pub async fn rollback(self) {
        self.request.lake.each(self.tables.into_values().map(Transaction::rollback)).await;
    }

    async fn of_table(&mut self, name: &str) -> Result<&mut Transaction> {
        let begun = match self.tables.remove(name) {
            Some(begun) => begun,
            None => {
                let state = match self.request.lake.table(name)?.latest_if_exists().await? {
                    Some(latest) => {
                        markers::up_to(latest, &self.start.intent.lake, self.start.number).await?
                    }
                    None => None,
                };
                match state {
                    Some(state) if !is_dropped(&state).await? => begin(&state),
                    _ => {
                        return Err(Error::not_found(format!("the lake has no table `{name}`"))
                            .with_hint(
                                "A transaction creates none. Create it first, or on a branch.",
                            ));
                    }
                }
            }
        };
        Ok(self.tables.entry(name.to_owned()).or_insert(begun))
    }

    #[tracing::instrument(name = "lake_transaction", skip_all, fields(lake = %self.request.lake.root()))]
    async fn commit(mut self) -> Result<LakeOutcome> {
        let mut parts = Parts::new();
        let outcome = self.rounds(&mut parts).await;
        discard(&self.request.lake, parts).await;
        self.rollback().await;
        outcome
    }

    async fn rounds(&mut self, parts: &mut Parts) -> Result<LakeOutcome> {
        let (request, lake, mut round) = (&self.request, &self.request.lake, 0);
        loop {
            let last = lake.settle().await?;
            if request.is_replay(&last)? {
                return Ok(LakeOutcome::unchanged(&last));
            }
            let caught_up =
                lake.each(parts.values_mut().map(|part| part.prepared.catch_up())).await;
            let mut failure: Result<()> = caught_up.into_iter().collect();
            let (names, tables): (Vec<_>, Vec<_>) = take(&mut self.tables).into_iter().unzip();
            let prepared =
                lake.each(tables.into_iter().map(|it| it.prepare(request.table_options()))).await;
            for (name, prepared) in names.into_iter().zip(prepared) {
                failure = failure.and(
                    prepared
                        .map(|prepared| drop(parts.insert(name, Part { prepared, redo: None }))),
                );
            }
            failure?;
            if parts.values().all(|part| part.prepared.is_empty())
                && request.options.app_versions.is_empty()
            {
                return Ok(LakeOutcome::unchanged(&last));
            }
            if let Some(record) =
                request.propose(("TRANSACTION", None), self.branch.as_ref(), &last, parts).await?
            {
                return lake.complete(record, take(parts)).await;
            }
            round += 1;
            request.lose_race(round).await?;
        }
    }
}

prodelta_write::recordable!(LakeTransaction);

impl IntoFuture for LakeTransaction {
    type Output = Result<LakeOutcome>;
    type IntoFuture = futures::future::BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.commit())
    }
}
