//! Checks a Delta Lake table for damage, and for breaches of the protocol by its writers.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod clause;
mod configuration;
mod contents;
mod data;
mod history;
mod log;
mod pins;
mod replay;
mod statistics;
mod vectors;

use std::pin::Pin;

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_snapshot::Snapshot;

use self::clause::Findings;

/// A check of a table's log and deletion vectors. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is checked until this is awaited"]
pub struct Verify {
    log: DeltaLog,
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
    /// Everything that is damaged or missing, or that breaks the protocol. A sound table has none.
    pub problems: Vec<Error>,
    /// What a deep run could not judge, each with the reason, such as a constraint that calls an
    /// unknown function.
    pub unchecked: Vec<String>,
}

impl Verification {
    /// Records an error as a problem of the table, so that the run goes on. A failure of storage or
    /// an unsupported feature is no damage, and ends the run.
    fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_from_storage() || error.kind() == ErrorKind::Unsupported => {
                Err(error)
            }
            Err(error) => {
                self.add_problem(error);
                Ok(None)
            }
        }
    }

    fn record(&mut self, found: Findings) {
        found.problems.into_iter().for_each(|problem| self.add_problem(problem));
        for note in found.unchecked {
            if self.unchecked.len() < MAX_UNCHECKED && !self.unchecked.contains(&note) {
                self.unchecked.push(note);
            }
        }
    }

    fn add_problem(&mut self, problem: Error) {
        let same = |e: &Error| (e.file(), e.message()) == (problem.file(), problem.message());
        if !self.problems.iter().rev().take(RECENT_PROBLEMS).any(same) {
            self.problems.push(problem);
        }
    }
}

/// How many of the latest problems a new one is compared with. Several checks can find the same
/// fault, which is reported once.
const RECENT_PROBLEMS: usize = 1000;
/// An expression that fails on some values gives a note for each file.
const MAX_UNCHECKED: usize = 100;

/// The work of `Table::verify`.
pub fn verify(log: &DeltaLog) -> Verify {
    Verify { log: log.of_table(log.storage().without_cache()), deep: false }
}

impl Verify {
    /// Also replays every commit, to compare `.crc` files and checkpoints with the result, and
    /// reads the data files. It checks their sizes and statistics, and holds the commits and the
    /// rows against the protocol's requirements for writers.
    pub fn deep(mut self) -> Self {
        self.deep = true;
        self
    }

    #[tracing::instrument(name = "verify", skip_all, fields(table = %self.log))]
    async fn run(self) -> Result<Verification> {
        let mut report = Verification::default();
        if !log::check(&self.log, &mut report).await? {
            // There is no log. Loading it gives the usual error for a missing table.
            Snapshot::load(&self.log, None).await?;
        }
        if self.deep {
            replay::check(&self.log, &mut report).await?;
            history::check(&self.log, &mut report).await?;
        }
        if let Some(snapshot) = report.note(Snapshot::load(&self.log, None).await)? {
            report.version = Some(snapshot.version());
            vectors::check(&snapshot, &mut report).await?;
            pins::check(&self.log, &mut report).await?;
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
        let table = self.log.clone();
        Box::pin(async move { self.run().await.map_err(|error| error.with_table(&table)) })
    }
}
