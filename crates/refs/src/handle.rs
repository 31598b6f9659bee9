//! A table whose latest known state is kept between operations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result};
use prodelta_log::DeltaLog;
use prodelta_snapshot::{Snapshot, TooLate};

use crate::{MAIN, Ref, RefKind, RefStore};

/// A table's location, and the last state seen there. Clones share that state.
#[derive(Debug, Clone)]
pub struct TableHandle {
    log: DeltaLog,
    /// Set for a branch that was opened by name, which a write must never create.
    branch: Option<String>,
    held: Arc<Mutex<Option<Snapshot>>>,
}

impl TableHandle {
    pub fn new(log: DeltaLog) -> Self {
        Self { log, branch: None, held: Arc::default() }
    }

    /// `main`, or a branch of the same main table. No request is made.
    pub fn on(&self, name: &str) -> Result<Self> {
        if name == RefStore::name_of(self.storage()) {
            return Ok(self.clone());
        }
        let branch = (name != MAIN).then(|| name.to_owned());
        Ok(Self { branch, ..Self::new(RefStore::of(&self.log).log(name)?) })
    }

    pub fn storage(&self) -> &Storage {
        self.log.storage()
    }

    /// The table's log.
    pub fn log(&self) -> &DeltaLog {
        &self.log
    }

    /// The latest state. Only commits newer than the held one are read.
    pub async fn latest(&self) -> Result<Snapshot> {
        match self.latest_if_exists().await? {
            Some(latest) => Ok(latest),
            None => Snapshot::load(&self.log, None).await,
        }
    }

    pub async fn latest_if_exists(&self) -> Result<Option<Snapshot>> {
        let held = self.lock().clone();
        let latest = async {
            match held {
                Some(held) => held.refreshed().await,
                None => Snapshot::load_if_exists(&self.log, None).await,
            }
        };
        let (is_usable, latest) = futures::join!(self.check_branch(), latest);
        let latest = is_usable.and(latest)?;
        if let (Some(name), None) = (&self.branch, &latest) {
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

    /// Keeps the state that a commit just made. Any state will do, as it is refreshed before use.
    pub fn hold(&self, snapshot: Snapshot) {
        *self.lock() = Some(snapshot);
    }

    /// Fails if this was opened by a name that no branch has.
    pub async fn check_branch(&self) -> Result<()> {
        let Some(name) = &self.branch else { return Ok(()) };
        match RefStore::of(&self.log).ready_entry(name).await?.kind {
            RefKind::Branch => Ok(()),
            RefKind::Tag => Err(Error::invalid(format!("`{name}` is a tag, not a branch"))
                .with_hint("A tag never changes. Read it as a state, or create a branch from it.")),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
