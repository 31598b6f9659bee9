//! A merge as one table's part of a lake commit, and the commit that undoes such a part.

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::{Actions, DataFile, DomainMetadata, FileKind};
use prodelta_log::commits::read_commit;
use prodelta_refs::lake::MARKER_PREFIX;
use prodelta_refs::{Ref, RefStore, TableHandle, VIEW_DOMAIN};
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::{have_same_files, restore_state};
use prodelta_write::{Operation, Prepared, Request, TransactionState};

use super::config::is_same;
use super::pick::{Direction, Pick};
use super::report::Findings;
use super::stage::{Attempt, MergeSource};
use super::{MergeReport, Options, Strategy};

/// How a lake merges one of its tables.
#[derive(Debug, Clone, Default)]
pub struct MergeSettings {
    /// The key's columns, if not those of the table's property.
    pub key: Vec<String>,
    /// What becomes of a row that both sides changed.
    pub strategy: Strategy,
    /// Whether rows are only compared. The prepared commit is then empty.
    pub dry_run: bool,
}

/// Stages the merge of `source` into the table of `request`. With conflicts, the commit is empty.
pub async fn prepare_merge(
    request: Request,
    source: &Snapshot,
    MergeSettings { key, strategy, dry_run }: MergeSettings,
) -> Result<(MergeReport, Prepared)> {
    let (table, source) = (request.table.clone(), MergeSource::Branch(source.clone()));
    let options = Options { key, strategy, dry_run, is_of_lake: true, ..Options::default() };
    let (mut findings, mut pin) = (Findings::default(), None);
    let attempt =
        Attempt { source: &source, options: &options, findings: &mut findings, pin: &mut pin };
    match request.prepare(attempt).await {
        Ok(prepared) => {
            let report = findings.into_report(prepared.outcome(), table.storage().to_string());
            Ok((report, prepared.holding_pin(pin)))
        }
        Err(error) => {
            if let Some(pin) = pin {
                crate::pin::roll_back(&RefStore::of(table.log()), &pin, &error).await;
            }
            Err(error)
        }
    }
}

/// Stages the undoing of commit `version`. Unlike a revert, it also takes back what the commit
/// recorded, so that the same merge or job can run again. A row that was changed since stays.
pub async fn prepare_undo(
    request: Request,
    version: Version,
    key: Vec<String>,
) -> Result<Prepared> {
    request.prepare(Undo { version, key }).await
}

struct Undo {
    version: Version,
    key: Vec<String>,
}

impl Operation for Undo {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let (latest, log) = (transaction.base()?.clone(), transaction.log().clone());
        transaction.forbid_rebase();
        let actions = read_commit(&log, self.version, None).await?;
        let before = match self.version.checked_sub(1) {
            Some(version) => Some(Snapshot::load(&log, Some(version)).await?),
            None => None,
        };
        let after = Snapshot::load(&log, Some(self.version)).await?;
        match &before {
            None => undo_creation(transaction, &actions).await?,
            Some(before)
                if is_same(after.config(), latest.config())
                    && have_same_files(&after, &latest).await? =>
            {
                restore_state(transaction, before).await?;
            }
            Some(_) => Box::pin(revert(transaction, self.version, self.key)).await?,
        }
        transaction.name("UNDO");
        transaction.parameter("version", self.version);
        undo_records(transaction, &actions, before.as_ref()).await
    }
}

async fn undo_creation(transaction: &mut TransactionState, creation: &Actions) -> Result<()> {
    let (live, created) = (transaction.read_files(None).await?, creation.files_of(FileKind::Add));
    let mut others = live.len();
    for file in created {
        let is_it = |live: &&DataFile| {
            live.path == file.path && live.deletion_vector == file.deletion_vector
        };
        let rewritten =
            || Error::invalid("another writer has rewritten the rows that it was created with");
        transaction.remove(live.iter().find(is_it).ok_or_else(rewritten)?.clone(), true)?;
        others -= 1;
    }
    if others == 0 { transaction.mark_dropped().await } else { Ok(()) }
}

async fn revert(
    transaction: &mut TransactionState,
    version: Version,
    key: Vec<String>,
) -> Result<()> {
    let table = TableHandle::of(transaction.base()?);
    let source =
        MergeSource::Commit(Pick::new(&table, &Ref::version(version), Direction::Undo).await?);
    let options = Options { key, strategy: Strategy::Target, ..Options::default() };
    let (mut findings, mut pin) = (Findings::default(), None);
    Attempt { source: &source, options: &options, findings: &mut findings, pin: &mut pin }
        .stage(transaction)
        .await?;
    match findings.schema_conflicts.first() {
        Some(conflict) => Err(Error::new(ErrorKind::MergeConflict, conflict.reason.clone())),
        None => Ok(()),
    }
}

/// Puts back the `txn` actions and the view's definition of `before`, where they are still as the
/// commit with `actions` left them.
async fn undo_records(
    transaction: &mut TransactionState,
    actions: &Actions,
    before: Option<&Snapshot>,
) -> Result<()> {
    let latest = transaction.base()?.clone();
    let (now, domains) = futures::try_join!(latest.transactions(), latest.domains())?;
    let (mut old, mut old_domains) = match before {
        Some(before) => futures::try_join!(before.transactions(), before.domains())?,
        None => Default::default(),
    };
    for (app_id, txn) in
        actions.transactions.iter().filter(|(id, _)| !id.starts_with(MARKER_PREFIX))
    {
        match old.remove(app_id) {
            _ if now.get(app_id).is_some_and(|now| now.version != txn.version) => {}
            Some(old) => transaction.set_transaction(old),
            None => transaction.forget_transaction(app_id.clone()),
        }
    }
    if let Some(set) = actions.domains.get(VIEW_DOMAIN)
        && domains.get(VIEW_DOMAIN) == Some(set).filter(|set| !set.removed)
    {
        let removed = DomainMetadata { removed: true, ..set.clone() };
        transaction.set_domain(old_domains.remove(VIEW_DOMAIN).unwrap_or(removed));
    }
    Ok(())
}
