//! Getting a draft into the log: the race for the next version, and what follows a win.

use std::time::Duration;

use bytes::Bytes;
use prodelta_log::listing::commit_path;
use prodelta_log::storage::Location;
use prodelta_log::tasks::pause;
use prodelta_log::{Error, ErrorKind, Result, Version};
use prodelta_snapshot::Snapshot;

use super::Draft;
use crate::operation::Outcome;

/// Races that a commit may lose without a conflict. Blind appends have no limit.
const MOST_LOST_RACES: u32 = 1000;
/// How often the same commit is sent to a store that fails.
const MOST_SENDS: u32 = 3;
const LONGEST_PAUSE_MS: u64 = 256;

impl Draft {
    #[tracing::instrument(skip_all, fields(operation = self.description.operation))]
    pub(crate) async fn commit(mut self) -> Result<Outcome> {
        // Even if no row changes: unrecorded, a replay would change rows that came later.
        self.record_app_versions();
        if self.is_empty() {
            return self.unchanged();
        }
        let id = self.context().new_id().to_string();
        let mut lost_races = 0;
        loop {
            let version = self.next_version();
            let commit = match self.render(&id).await {
                Ok(commit) => commit,
                Err(error) => return Err(self.abandon(error).await),
            };
            match self.claim(&self.storage().file(&commit_path(version))?, &commit).await {
                Ok(true) => return Ok(self.landed(version, &commit).await),
                Ok(false) => {}
                // The commit may yet land, so its files must stay.
                Err(error) if error.is_in_doubt() => return Err(error),
                Err(error) => return Err(self.abandon(error).await),
            }
            lost_races += 1;
            tracing::debug!(version, "another writer took the version");
            if let Err(error) = self.try_again(lost_races).await {
                return Err(self.abandon(error).await);
            }
        }
    }

    pub(super) fn next_version(&self) -> Version {
        self.base.as_ref().map_or(0, |base| base.version() + 1)
    }

    /// Whether `place` now holds `commit`, rather than another writer's.
    async fn claim(&self, place: &Location, commit: &Bytes) -> Result<bool> {
        let mut sends = 0;
        loop {
            let Err(error) = place.create(commit.clone()).await else { return Ok(true) };
            let may_have_landed =
                matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Unavailable);
            if sends == 0 && !may_have_landed {
                return Err(error);
            }
            // The request may have landed and lost its reply. Our bytes hold a unique ID.
            let is_local = place.local_path().is_some();
            match place.read_if_exists().await {
                // It is in place, so the sync of its directory is what failed.
                Ok(Some(found)) if is_local && found == commit => {
                    return Err(in_doubt(&error, place));
                }
                Ok(Some(found)) => return Ok(found == commit),
                // A file system that has failed, as when it is full, has nothing still on its way.
                Ok(None) if is_local => return Err(error),
                _ => {}
            }
            sends += 1;
            if sends == MOST_SENDS || self.pause(sends + 3).await.is_err() {
                return Err(in_doubt(&error, place));
            }
            tracing::warn!(%error, "the commit is sent again");
        }
    }

    async fn try_again(&mut self, lost_races: u32) -> Result<()> {
        if lost_races >= MOST_LOST_RACES && !self.is_blind_append() {
            let message = format!("other writers got there first {lost_races} times");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.pause(lost_races).await?;
        self.rebase(self.request.table.latest().await?).await
    }

    /// Waits for a random time of up to 2^`exponent` ms, so that rivals fall out of step.
    async fn pause(&self, exponent: u32) -> Result<()> {
        let longest_us = 2_u64.saturating_pow(exponent).min(LONGEST_PAUSE_MS) * 1000;
        pause(Duration::from_micros(self.context().new_id().as_u64_pair().1 % longest_us)).await
    }

    /// The commit stands, so nothing that fails from here on may look like a failed write.
    async fn landed(mut self, version: Version, commit: &[u8]) -> Outcome {
        tracing::info!(version, "committed");
        match self.state_after(commit).await {
            Ok(mut state) => {
                match self.write_companion(&state, commit).await {
                    Ok(checksum) => state = state.with_checksum(checksum),
                    Err(error) => self.warn(format!("the checksum file was not written: {error}")),
                }
                self.request.table.hold(state.clone());
                if let Err(error) = self.renew_manifests(&state).await {
                    self.warn(format!("the symlink manifests are out of date: {error}"));
                }
                if let Err(error) = crate::maintenance::after_commit(&state).await {
                    self.warn(format!("the checkpoint or the log's clean-up failed: {error}"));
                }
            }
            Err(error) => self.warn(format!("the new version could not be read back: {error}")),
        }
        self.withdraw_notice().await;
        let metrics = self.description.metrics;
        Outcome { version, committed: true, metrics, warnings: self.warnings }
    }

    async fn renew_manifests(&self, state: &Snapshot) -> Result<()> {
        if !state.definition().has_symlink_manifests() {
            return Ok(());
        }
        // A new definition may have other partitions, or have just turned the manifests on.
        let changed = self.new_definition.is_none().then(|| self.file_actions().collect());
        crate::maintenance::renew_manifests(state, changed).await
    }

    async fn state_after(&self, commit: &[u8]) -> Result<Snapshot> {
        match &self.base {
            Some(base) => base.after_commit(commit),
            None => Snapshot::load(self.storage(), Some(0)).await,
        }
    }
}

fn in_doubt(cause: &Error, place: &Location) -> Error {
    let message = format!("the commit may or may not have landed: {}", cause.message());
    Error::new(ErrorKind::Unavailable, message).in_doubt().with_file(place).with_hint(
        "Look at the table's history. With an application transaction (--txn), it is safe to \
         simply run the operation again.",
    )
}
