//! Getting a transaction into the log: the race for the next version, and what follows a win.

use std::mem::take;
use std::sync::Arc;

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::Actions;
use prodelta_log::checksum::Digest;
use prodelta_log::queue::Landed;
use prodelta_log::{CommitOutcome, PreparedCommit};
use prodelta_refs::announce_commit;
use prodelta_snapshot::Snapshot;

use super::{Outcome, TransactionState};
use crate::hooks::Committed;

/// Races that a commit may lose without a conflict. Blind appends have no limit.
const MAX_LOST_RACES: u32 = 1000;

impl TransactionState {
    #[tracing::instrument(skip_all, fields(operation = self.description.operation))]
    pub(crate) async fn commit(mut self) -> Result<Outcome> {
        // Even if no row changes: unrecorded, a replay would change rows that came later.
        self.record_app_versions();
        if self.is_empty() {
            return self.unchanged();
        }
        let id = self.context().new_id().to_string();
        let announced = announce_commit(self.log(), self.base.as_ref()).await;
        if let Err(error) = async {
            announced?;
            self.wait_for_turn().await
        }
        .await
        {
            return Err(self.abandon(error).await);
        }
        let mut lost_races = 0;
        loop {
            let commit = match self.prepare(&id).await {
                Ok(commit) => commit,
                Err(error) => return Err(self.abandon(error).await),
            };
            match self.log().commit(&commit).await {
                Ok(CommitOutcome::Committed) => return Ok(self.landed(&commit).await),
                Ok(CommitOutcome::Conflict) => {}
                // The commit may yet land, so its files must stay.
                Ok(CommitOutcome::Unknown(cause)) => return Err(in_doubt(cause)),
                Err(error) if error.is_in_doubt() => return Err(error),
                Err(error) => return Err(self.abandon(error).await),
            }
            lost_races += 1;
            tracing::debug!(version = commit.version, "another writer took the version");
            if let Err(error) = self.try_again(lost_races).await {
                return Err(self.abandon(error).await);
            }
        }
    }

    pub(super) fn next_version(&self) -> Version {
        self.base.as_ref().map_or(0, |base| base.version() + 1)
    }

    /// Waits for the clones of the table that are committing, and moves on past their commits.
    async fn wait_for_turn(&mut self) -> Result<()> {
        let next = self.next_version();
        let Some(place) = &mut self.place else { return Ok(()) };
        place.wait_for_turn().await;
        let heard = place.heard_since(next);
        let latest = match &self.base {
            _ if heard.is_empty() => return Ok(()),
            Some(base) if heard.iter().all(|commit| commit.table_id == base.table_id()) => {
                base.after_commits(&heard)?
            }
            _ => self.request.table.latest().await?,
        };
        self.rebase(latest).await
    }

    /// The commit for the version after the base. `id` is the same in every attempt.
    async fn prepare(&self, id: &str) -> Result<PreparedCommit> {
        let mut commit = PreparedCommit::new(self.next_version(), self.render(id).await?);
        commit.base = self.base.as_ref().map(|base| base.config().clone());
        Ok(commit)
    }

    async fn try_again(&mut self, lost_races: u32) -> Result<()> {
        if lost_races >= MAX_LOST_RACES && !self.is_blind_append() {
            let message = format!("other writers got there first {lost_races} times");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.context().back_off(lost_races).await;
        self.rebase(self.request.table.latest().await?).await
    }

    /// The commit stands, so nothing that fails from here on may look like a failed write.
    async fn landed(mut self, commit: &PreparedCommit) -> Outcome {
        let version = commit.version;
        tracing::info!(version, "committed");
        let warnings = match self.state_after(&commit.bytes).await {
            Ok(after) => self.run_hooks(after, commit).await,
            Err(error) => vec![format!("the new version could not be read back: {error}")],
        };
        warnings.into_iter().for_each(|warning| self.warn(warning));
        self.withdraw_intent().await;
        let metrics = self.description.metrics;
        Outcome { version, committed: true, metrics, warnings: self.warnings }
    }

    async fn run_hooks(&mut self, after: Snapshot, commit: &PreparedCommit) -> Vec<String> {
        let mut committed = Committed {
            table: self.request.table.clone(),
            before: self.base.clone(),
            after,
            bytes: commit.bytes.clone(),
            added: take(&mut self.added),
            amended: take(&mut self.amended),
            removed: take(&mut self.removed),
            changes_config: self.new_config.is_some(),
            is_checkpointed: false,
            registered: self.hook,
        };
        let mut warnings = committed.run_prompt_hooks().await;
        self.request.table.hold(committed.after.clone());
        self.leave_queue(&committed);
        match &self.request.upkeep {
            Some(background) => drop(background.send(committed)),
            None => warnings.extend(committed.run_upkeep().await),
        }
        warnings
    }

    /// Ends the turn, and tells the writers that wait for theirs of `commit`.
    fn leave_queue(&mut self, commit: &Committed) {
        if let Some(place) = self.place.take().filter(|place| place.has_company())
            && let Ok(actions) = Actions::parse(&commit.bytes)
        {
            place.announce(Landed {
                table_id: commit.after.table_id().to_owned(),
                version: commit.after.version(),
                actions: Arc::new(actions),
                digest: Digest::of(&commit.bytes),
                checksum: commit.after.checksum(),
            });
        }
    }

    async fn state_after(&self, commit: &[u8]) -> Result<Snapshot> {
        match &self.base {
            Some(base) => base.after_commit(commit),
            None => Snapshot::load(self.log(), Some(0)).await,
        }
    }
}

fn in_doubt(cause: Error) -> Error {
    let hint = "Look at the table's history. With an application transaction (`txn`), it is safe \
                to simply run the operation again.";
    let error = cause.prefixed("the commit may or may not have landed");
    error.with_kind(ErrorKind::Unavailable).in_doubt().with_new_hint(hint).with_option("txn")
}
