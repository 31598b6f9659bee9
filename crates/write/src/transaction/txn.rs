//! Application transactions: the `txn` actions by which a job that is run again writes once.

use std::mem::take;

use prodelta_core::{Error, Result};
use prodelta_log::actions::AppTransaction;

use super::TransactionState;

impl TransactionState {
    /// Records an application transaction of our own with the commit.
    pub fn set_transaction(&mut self, transaction: AppTransaction) {
        self.transactions.insert(transaction.app_id.clone(), transaction);
    }

    /// Keeps the caller's versions out of the log, for an operation that was only tried.
    pub fn skip_app_versions(&mut self) {
        self.request.app_versions.clear();
    }

    /// Whether the table has all the caller's versions already. Having only some is an error:
    /// writing would double a part of the rows, and skipping would lose the rest.
    pub(crate) async fn is_replay(&self) -> Result<bool> {
        let wanted = &self.request.app_versions;
        let Some(base) = self.base.as_ref().filter(|_| !wanted.is_empty()) else {
            return Ok(false);
        };
        let logged = base.transactions().await?;
        let (replayed, new): (Vec<_>, Vec<_>) = wanted.iter().partition(|(app_id, version)| {
            logged.get(app_id).is_some_and(|logged| logged.version >= *version)
        });
        match (replayed.first(), new.first()) {
            (Some((app, version)), Some((new_app, new_version))) => Err(Error::invalid(format!(
                "the operation is partly a replay: version {version} of application `{app}` is \
                 committed, but version {new_version} of `{new_app}` is not"
            ))
            .with_hint("Leave out the work that is committed, together with its txn.")),
            (replayed, _) => Ok(replayed.is_some()),
        }
    }

    /// Adds a `txn` action for each of the caller's applications, with its highest version.
    pub(super) fn record_app_versions(&mut self) {
        let last_updated = Some(self.context().now_ms());
        for (app_id, version) in take(&mut self.request.app_versions) {
            if self.transactions.get(&app_id).is_none_or(|staged| staged.version < version) {
                self.set_transaction(AppTransaction { app_id, version, last_updated });
            }
        }
    }
}
