//! A handle on a table, which caches its latest snapshot between operations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result};
use prodelta_log::DeltaLog;
use prodelta_snapshot::{Snapshot, TooLate};

use crate::{MAIN, Ref, RefKind, RefStore, lake_branch_around};

/// A table's log, and the last snapshot that was read from it. Clones share that snapshot.
#[derive(Debug, Clone)]
pub struct TableHandle {
    log: DeltaLog,
    /// The branch's name, if it was opened by name. Its entry is then checked, so that a write
    /// cannot create a table in the folder of a branch that does not exist.
    branch: Option<String>,
    cached: Arc<Mutex<Option<Snapshot>>>,
}

impl TableHandle {
    /// A handle on the table of `log`, which need not exist. No request is made.
    pub fn new(log: DeltaLog) -> Self {
        Self { log, branch: None, cached: Arc::default() }
    }

    /// A handle on the table that `state` was read from. No request is made.
    pub fn of(state: &Snapshot) -> Self {
        // A pin's state does not come from the log, and so cannot be brought up to date.
        let cached = Some(state.clone()).filter(|state| !state.is_pinned());
        Self { cached: Arc::new(Mutex::new(cached)), ..Self::new(state.log().clone()) }
    }

    /// A handle on `main`, or on a branch of the same main table. No request is made.
    pub fn on(&self, name: &str) -> Result<Self> {
        if name == RefStore::name_of(self.storage()) {
            return Ok(self.clone());
        }
        let branch = (name != MAIN).then(|| name.to_owned());
        Ok(Self { branch, ..Self::new(RefStore::of(&self.log).log(name)?) })
    }

    /// The table's folder.
    pub fn storage(&self) -> &Storage {
        self.log.storage()
    }

    /// The table's log.
    pub fn log(&self) -> &DeltaLog {
        &self.log
    }

    /// The latest snapshot. Only commits newer than the cached one are read.
    pub async fn latest(&self) -> Result<Snapshot> {
        match self.latest_if_exists().await? {
            Some(latest) => Ok(latest),
            None => Snapshot::load(&self.log, None).await,
        }
    }

    /// Like [`Self::latest`], but `None` if there is no table yet.
    pub async fn latest_if_exists(&self) -> Result<Option<Snapshot>> {
        let cached = self.held();
        let latest = async {
            match cached {
                Some(cached) => cached.refreshed().await,
                None => Snapshot::load_if_exists(&self.log, None).await,
            }
        };
        let (must_exist, latest) = futures::join!(self.check_entry(), latest);
        let (must_exist, latest) = (must_exist?, latest?);
        if let (Some(name), None, true) = (&self.branch, &latest, must_exist) {
            return Err(Error::not_found(format!("the log of branch `{name}` is gone"))
                .with_table(&self.log)
                .with_hint("Restore it from a backup, or delete the branch."));
        }
        self.lock().clone_from(&latest);
        Ok(latest)
    }

    /// The state that `reference` names, which may be of another branch.
    pub async fn at(&self, reference: &Ref) -> Result<Snapshot> {
        self.locate(reference, TooLate::Refuse).await?.state().await
    }

    /// Caches the snapshot that a commit has just made. An outdated one does no harm, as it is
    /// refreshed before use.
    pub fn hold(&self, snapshot: Snapshot) {
        *self.lock() = Some(snapshot);
    }

    /// The cached snapshot, which may be outdated.
    pub fn held(&self) -> Option<Snapshot> {
        self.lock().clone()
    }

    /// Fails if this was opened by a name that no branch has.
    pub async fn check_branch(&self) -> Result<()> {
        self.check_entry().await.map(drop)
    }

    /// [`Self::check_branch`], which also says whether the branch must have a log. On a lake's
    /// branch, a table can be created.
    async fn check_entry(&self) -> Result<bool> {
        let Some(name) = &self.branch else { return Ok(false) };
        let refs = RefStore::of(&self.log);
        let entry = refs.entry(name).await?;
        if entry.is_none() && lake_branch_around(&self.log).await?.is_some() {
            return Ok(false);
        }
        let entry = refs.require_ready(name, entry).await?;
        match entry.kind {
            RefKind::Branch => Ok(entry.from.is_some()),
            RefKind::Tag => Err(Error::invalid(format!("`{name}` is a tag, not a branch"))
                .with_hint("A tag never changes. Read it as a state, or create a branch from it.")),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
