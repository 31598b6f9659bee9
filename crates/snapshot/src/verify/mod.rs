//! Checking a table for damage.

mod data;
mod log;
mod pins;
mod replay;
mod statistics;
mod vectors;

use std::pin::Pin;

use prodelta_log::storage::Storage;
use prodelta_log::{Error, ErrorKind, Result, Version};

use crate::Snapshot;

/// A check of a table's log and deletion vectors. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is checked until this is awaited"]
pub struct Verify {
    storage: Storage,
    deep: bool,
}

/// What a [`Verify`] looked at, and what it found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The latest version, if the log is sound enough to tell.
    pub version: Option<Version>,
    /// The commits, checkpoints, compactions and `.crc` files checked.
    pub log_files: u64,
    /// The deletion vectors checked.
    pub deletion_vectors: u64,
    /// The data files checked, in a [deep](Verify::deep) run.
    pub data_files: u64,
    /// The live rows read from them.
    pub rows: u64,
    /// Everything that is damaged or missing. A sound table has none.
    pub problems: Vec<Error>,
}

impl Verification {
    /// Notes damage and goes on. A failure of storage says nothing of the table, so it ends the run.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_from_storage() || error.kind() == ErrorKind::Unsupported => {
                Err(error)
            }
            Err(error) => {
                let same = |e: &Error| (e.file(), e.message()) == (error.file(), error.message());
                if !self.problems.iter().rev().take(RECENT_PROBLEMS).any(same) {
                    self.problems.push(error);
                }
                Ok(None)
            }
        }
    }
}

/// One fault shows in several checks in a row, and is reported once.
const RECENT_PROBLEMS: usize = 1000;

impl Verify {
    #[doc(hidden)]
    pub fn new(storage: &Storage) -> Self {
        Self { storage: storage.without_cache(), deep: false }
    }

    /// Also replays every commit, to hold `.crc` files and checkpoints against it, and reads every
    /// live data file, to check its size, its statistics and that no row ID repeats.
    pub fn deep(mut self) -> Self {
        self.deep = true;
        self
    }

    #[tracing::instrument(name = "verify", skip_all, fields(table = %self.storage))]
    async fn run(self) -> Result<Verification> {
        let mut report = Verification::default();
        if !log::check(&self.storage, &mut report).await? {
            // Gives the usual error for a missing table.
            Snapshot::load(&self.storage, None).await?;
        }
        if self.deep {
            replay::check(&self.storage, &mut report).await?;
        }
        if let Some(snapshot) = report.note(Snapshot::load(&self.storage, None).await)? {
            report.version = Some(snapshot.version());
            vectors::check(&snapshot, &mut report).await?;
            pins::check(&self.storage, &mut report).await?;
            if self.deep {
                data::check(&snapshot, &mut report).await?;
            }
        }
        Ok(report)
    }
}

impl IntoFuture for Verify {
    type Output = Result<Verification>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let storage = self.storage.clone();
        Box::pin(async move { self.run().await.map_err(|error| error.with_table(&storage)) })
    }
}
