//! Application transactions, by which a job that is run again writes once, and the other
//! conditions that a caller sets for a commit.

use std::collections::BTreeMap;
use std::mem::take;

use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::actions::AppTransaction;
use prodelta_snapshot::Snapshot;

use super::TransactionState;
use crate::DELETED_KEYS_PREFIX;

impl TransactionState {
    /// Records an application transaction of our own with the commit.
    pub fn set_transaction(&mut self, transaction: AppTransaction) {
        self.transactions.insert(transaction.app_id.clone(), transaction);
    }

    /// Sets an application back to before its first version, as no action can remove it.
    pub fn forget_transaction(&mut self, app_id: String) {
        let version = if app_id.starts_with(DELETED_KEYS_PREFIX) { 0 } else { -1 };
        let last_updated = Some(self.context().now_ms());
        self.set_transaction(AppTransaction { app_id, version, last_updated });
    }

    /// Keeps the caller's versions out of the log, for an operation that was only tried.
    pub fn skip_app_versions(&mut self) {
        self.request.options.app_versions.clear();
    }

    /// The version of an application of our own. A commit that changes it is then a conflict.
    pub(crate) async fn read_app_version(&mut self, app_id: &str) -> Result<Option<i64>> {
        self.reads.apps.insert(app_id.to_owned());
        match &self.base {
            Some(base) => base.app_version(app_id).await,
            None => Ok(None),
        }
    }

    /// Whether the table has all the caller's versions already. If not, the caller's conditions
    /// must hold. Having only some is an error: writing would double a part of the rows, and
    /// skipping would lose the rest.
    pub(crate) async fn is_replay(&self) -> Result<bool> {
        let options = &self.request.options;
        let names_apps = options.app_versions.len() + options.expected_app_versions.len() > 0;
        let logged = match self.base.as_ref().filter(|_| names_apps) {
            Some(base) => base.transactions().await?,
            None => BTreeMap::new(),
        };
        let version_of = |app_id: &String| logged.get(app_id).map(|txn| txn.version);
        let (replayed, new): (Vec<_>, Vec<_>) = (options.app_versions.iter())
            .partition(|(app_id, version)| version_of(app_id) >= Some(*version));
        if !replayed.is_empty() && new.is_empty() {
            return Ok(true);
        }
        self.check_expected_version(self.base.as_ref())?;
        let mut expected = options.expected_app_versions.iter();
        if let Some((app, wanted)) = expected.find(|(app, wanted)| version_of(app) != *wanted) {
            let [found, wanted] = [version_of(app), *wanted].map(at_version);
            let message = format!("application `{app}` is at {found}, and not at {wanted}");
            return Err(Error::new(ErrorKind::Conflict, message)
                .with_hint("Another writer has moved it. Go on from the version that it is at."));
        }
        match replayed.first().zip(new.first()) {
            Some(((app, version), (new_app, new_version))) => Err(Error::invalid(format!(
                "the operation is partly a replay: version {version} of application `{app}` is \
                 committed, but version {new_version} of `{new_app}` is not"
            ))
            .with_hint("Leave out the work that is committed, together with its txn.")),
            None => Ok(false),
        }
    }

    /// Fails if the caller insists on another version than `latest`.
    pub(super) fn check_expected_version(&self, latest: Option<&Snapshot>) -> Result<()> {
        let found = latest.map(Snapshot::version);
        match self.request.options.expected_version.filter(|wanted| found != Some(*wanted)) {
            Some(wanted) => Err(Error::new(
                ErrorKind::Conflict,
                format!("the table is at {}, and not at version {wanted}", at_version(found)),
            )
            .with_hint("Read the table again before you change it.")),
            None => Ok(()),
        }
    }

    /// Adds a `txn` action for each of the caller's applications, with its highest version.
    pub(super) fn record_app_versions(&mut self) {
        let expected = self.request.options.expected_app_versions.iter();
        self.reads.apps.extend(expected.map(|(app_id, _)| app_id.clone()));
        let last_updated = Some(self.context().now_ms());
        for (app_id, version) in take(&mut self.request.options.app_versions) {
            if self.transactions.get(&app_id).is_none_or(|staged| staged.version < version) {
                self.set_transaction(AppTransaction { app_id, version, last_updated });
            }
        }
    }
}

fn at_version(version: Option<impl std::fmt::Display>) -> String {
    version.map_or("no version".to_owned(), |version| format!("version {version}"))
}
