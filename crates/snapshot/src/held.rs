//! A table whose latest known state is kept between operations.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prodelta_log::Result;
use prodelta_log::storage::Storage;

use crate::{Ref, Snapshot};

/// A table's location, and the last state seen there. Clones share that state.
#[derive(Debug, Clone)]
pub struct HeldTable {
    storage: Storage,
    held: Arc<Mutex<Option<Snapshot>>>,
}

#[doc(hidden)]
impl HeldTable {
    pub fn new(storage: Storage) -> Self {
        Self { storage, held: Arc::default() }
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The latest state. Only commits newer than the held one are read.
    pub async fn latest(&self) -> Result<Snapshot> {
        match self.latest_if_exists().await? {
            Some(latest) => Ok(latest),
            None => Snapshot::load(&self.storage, None).await,
        }
    }

    pub async fn latest_if_exists(&self) -> Result<Option<Snapshot>> {
        let held = self.lock().clone();
        let latest = match held {
            Some(held) => held.refreshed().await?,
            None => Snapshot::load_if_exists(&self.storage, None).await?,
        };
        self.lock().clone_from(&latest);
        Ok(latest)
    }

    pub async fn at(&self, reference: &Ref) -> Result<Snapshot> {
        match *reference == Ref::latest() {
            true => self.latest().await,
            false => Snapshot::at(&self.storage, reference).await,
        }
    }

    /// Keeps the state that a commit just made. Any state will do, as it is refreshed before use.
    pub fn hold(&self, snapshot: Snapshot) {
        *self.lock() = Some(snapshot);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Snapshot>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
