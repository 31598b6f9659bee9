//! The merge of a whole branch: finding what the target lacks of it, and recording that it no
//! longer does.

use futures::future::OptionFuture;
use prodelta_core::Result;
use prodelta_refs::lake::MARKER_PREFIX;
use prodelta_refs::{CommitId, LINEAGE_PREFIX, Lineage};
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::copy_table;
use prodelta_write::{DELETED_KEYS_PREFIX, TransactionState, combine_deleted_keys};

use super::base::MergeBase;
use super::stage::{Attempt, MergeMethod};
use super::three_way::ThreeWay;
use super::whole::{self, WholeMerge};
use crate::keep;

impl Attempt<'_> {
    pub(super) async fn stage_branch(
        mut self,
        transaction: &mut TransactionState,
        source: &Snapshot,
    ) -> Result<()> {
        let target = transaction.base().ok().cloned();
        source.config().protocol().check_writable().map_err(source.with_context())?;
        let ours = OptionFuture::from(target.as_ref().map(Lineage::of));
        let (theirs, ours) = futures::join!(Lineage::of(source), ours);
        let (theirs, ours) = (theirs?, ours.transpose()?.unwrap_or_default());
        transaction.name("MERGE BRANCH");
        if ours.contains(&CommitId::of(source))
            || target.iter().any(|it| it.table_id() == source.table_id())
        {
            return Ok(());
        }
        // Most tables of a lake's branch are untouched, and must not each cost a commit.
        if self.options.is_of_lake
            && let Some(fork) = CommitId::fork_of(source.log()).await?
            && fork.version == source.version()
            && ours.contains(&fork)
        {
            return Ok(());
        }
        let common = theirs.common(&ours);
        let base = match (&target, &self.options.base) {
            (Some(target), Some(reference)) => Some(MergeBase::named(target, reference).await?),
            (Some(target), None) if !common.is_empty() => {
                Some(MergeBase::find(source, target, &common).await?)
            }
            _ => None,
        };
        let states = base.as_ref().zip(target.as_ref());
        let states =
            states.map(|(base, target)| (base, ThreeWay { base: &base.state, source, target }));
        let method = match states {
            Some((base, states)) => Box::pin(self.decide(transaction, base, states)).await?,
            None => self.decide_unrelated(transaction, source).await?,
        };
        let Some(method) = method else { return Ok(()) };
        let is_kept = keep::is_wanted_for_base(source.log(), transaction.log()).await?;
        // The pin names the target's ID, which a new table gets only with its configuration.
        let is_new = target.is_none();
        if is_new {
            Box::pin(copy_table(transaction, source)).await?;
        }
        let holder = transaction.config()?.metadata().id.clone();
        let pin = self.pin.insert(transaction.context().new_id().to_string());
        Box::pin(crate::pin::pin(source, pin, &holder, is_kept)).await?;

        transaction.parameter("source", CommitId::of(source).to_string());
        base.iter().for_each(|base| transaction.parameter("base", base.commit.to_string()));
        theirs.transactions_for(&ours).into_iter().for_each(|txn| transaction.set_transaction(txn));
        carry_transactions(transaction, source).await?;
        match states {
            Some((_, states)) => Box::pin(self.apply(transaction, method, states)).await,
            None if is_new => whole::carry_view(transaction, source).await,
            None => Box::pin(whole::take(transaction, source)).await,
        }
    }

    /// Like [`Self::decide`], for a table that was created on a branch of a lake.
    async fn decide_unrelated(
        &mut self,
        transaction: &mut TransactionState,
        source: &Snapshot,
    ) -> Result<Option<MergeMethod>> {
        let whole = whole::decide_unrelated(source, transaction.base().ok()).await?;
        let method = self.method_for(whole, transaction);
        Ok(self.unless_only_tried(method, transaction).filter(|_| whole != WholeMerge::Keep))
    }
}

/// Carries the source's application transactions over, so that a job which wrote to the source does
/// not write the same batch to the target again.
async fn carry_transactions(transaction: &mut TransactionState, source: &Snapshot) -> Result<()> {
    let ours = OptionFuture::from(transaction.base().ok().map(Snapshot::transactions));
    let (theirs, ours) = futures::join!(source.transactions(), ours);
    let (theirs, ours) = (theirs?, ours.transpose()?.unwrap_or_default());
    for (app_id, txn) in theirs {
        let known = ours.get(&app_id).map(|known| known.version);
        if let Some(known) = known.filter(|_| app_id.starts_with(DELETED_KEYS_PREFIX)) {
            combine_deleted_keys(transaction, app_id, [known, txn.version]).await?;
        } else if known < Some(txn.version)
            && !app_id.starts_with(LINEAGE_PREFIX)
            && !app_id.starts_with(MARKER_PREFIX)
        {
            transaction.set_transaction(txn);
        }
    }
    Ok(())
}
