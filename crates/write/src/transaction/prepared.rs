//! A commit that is staged now and lands later, as one table's part of a lake commit.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::FileInfo;
use prodelta_core::{Error, Result, Version};
use prodelta_log::actions::{Action, Actions, AppTransaction, FileKind};
use prodelta_log::segment::{CommitSource, LogSegment};
use prodelta_refs::RefStore;
use prodelta_snapshot::Snapshot;
use tokio::sync::mpsc::unbounded_channel;

use super::render::ROW_IDS_PRESERVED;
use super::{Operation, Outcome, Request, TransactionState};
use crate::files::NewFiles;
use crate::hooks::Committed;
use crate::maintenance::free_kept_files;

/// The operations that a [`Transaction`](crate::Transaction) of one step is named after.
const ROW_OPERATIONS: [&str; 4] = ["DELETE", "MERGE", "UPDATE", "WRITE"];

/// A commit whose files are written, and which the log does not have yet.
#[derive(Debug)]
#[must_use = "its files stay unless it is landed or discarded"]
pub struct Prepared {
    state: TransactionState,
    /// The files that the steps of a transaction wrote.
    pub(crate) step_files: Vec<NewFiles>,
    /// The pin that only this commit needs.
    pin: Option<String>,
}

/// A [`Prepared`] commit that is in the log.
#[derive(Debug)]
pub struct Landed {
    /// What it did.
    pub outcome: Outcome,
    upkeep: Option<Committed>,
}

impl Request {
    /// Stages `operation`, and commits nothing yet.
    pub async fn prepare(self, operation: impl Operation) -> Result<Prepared> {
        let table = self.table.storage().clone();
        let prepared = async {
            self.options.check()?;
            let mut state = TransactionState::begin(self).await?;
            match state.stage(operation).await {
                Ok(()) => Ok(Prepared::of(state)),
                Err(error) => Err(state.abandon(error).await),
            }
        };
        prepared.await.map_err(|error| error.with_table(table))
    }

    /// Prepares the `actions` that [`Prepared::to_actions`] gave on `version`, on the latest state.
    ///
    /// What they read is not known, so unless they only append, any changed row is a conflict.
    pub async fn resume(self, version: Version, actions: &[u8]) -> Result<Prepared> {
        let (table, actions) = (self.table.clone(), Actions::parse(actions)?);
        let base = Some(Snapshot::load(table.log(), Some(version)).await?);
        Self { base, ..self }.prepare(Resume(actions)).await
    }
}

impl Prepared {
    fn of(state: TransactionState) -> Self {
        Self { state, step_files: Vec::new(), pin: None }
    }

    /// Has the pin `id` released if the commit does not land.
    pub fn holding_pin(self, id: Option<String>) -> Self {
        Self { pin: id, ..self }
    }

    /// The state that it is staged on. `None` if it creates the table.
    pub fn base(&self) -> Option<&Snapshot> {
        self.state.base.as_ref()
    }

    /// Whether it changes and records nothing.
    pub fn is_empty(&self) -> bool {
        self.state.is_empty()
    }

    /// What it has done so far.
    pub fn outcome(&self) -> Outcome {
        let version = self.base().map_or(0, Snapshot::version);
        let (metrics, warnings) =
            (self.state.description.metrics.clone(), self.state.warnings.clone());
        Outcome { version, committed: false, metrics, warnings }
    }

    /// Moves on to the table's latest state, or fails with a conflict.
    pub async fn catch_up(&mut self) -> Result<()> {
        let Some(latest) = self.newer_state().await? else { return Ok(()) };
        let table = self.state.storage().clone();
        self.state.rebase(latest).await.map_err(|error| error.with_table(table))
    }

    /// Whether the table has got no commit since this was staged.
    pub async fn is_on_latest(&self) -> Result<bool> {
        Ok(self.newer_state().await?.is_none())
    }

    async fn newer_state(&self) -> Result<Option<Snapshot>> {
        let id = |state: &Snapshot| (state.version(), state.table_id().to_owned());
        let latest = self.state.request.table.latest_if_exists().await?;
        Ok(latest.filter(|latest| Some(id(latest)) != self.base().map(id)))
    }

    /// The ID of the table, which may be a new one.
    pub fn table_id(&self) -> Result<&str> {
        Ok(&self.state.config()?.metadata().id)
    }

    /// The table as it would be if this landed now.
    pub async fn preview(&self) -> Result<Snapshot> {
        let commit = self.state.render("preview").await?;
        if let Some(base) = self.base() {
            return base.after_commit(&commit);
        }
        let file =
            FileInfo { size: commit.len() as u64, modified_ms: self.state.context().now_ms() };
        let mut segment = LogSegment::empty(0);
        segment.insert_commit(0, file, CommitSource::Inline(commit));
        Snapshot::from_segment(self.state.log(), Arc::new(segment), 0).await
    }

    /// Its actions as lines of JSON, without what depends on its version.
    pub fn to_actions(&self) -> Result<Bytes> {
        let (state, mut out) = (&self.state, Vec::new());
        state.render_all_but_additions("staged", None, &mut out)?;
        state.added.iter().try_for_each(|file| Action::Add(file).write_line(&mut out))?;
        state.change_files.iter().try_for_each(|file| Action::Cdc(file).write_line(&mut out))?;
        Ok(out.into())
    }

    /// Spares its files from now on, as another writer may land [its actions](Self::to_actions).
    pub fn share_files(&mut self) {
        self.state.new_files = NewFiles::default();
        self.step_files.clear();
    }

    /// Commits with `marker`, as a part of the lake commit `number`. Another commit that sets the
    /// same application is a conflict.
    pub async fn land(mut self, number: u64, marker: AppTransaction) -> Result<Landed> {
        let (refs, table) = (RefStore::of(self.state.log()), self.state.storage().clone());
        let (upkeep, mut deferred) = unbounded_channel();
        self.state.request.upkeep = Some(upkeep);
        self.state.parameter("lakeCommit", number);
        self.state.set_transaction(marker);
        match self.state.commit().await {
            Ok(outcome) => Ok(Landed { outcome, upkeep: deferred.try_recv().ok() }),
            Err(error) => {
                release(&refs, self.pin.filter(|_| !error.is_in_doubt())).await;
                Err(error.with_table(table))
            }
        }
    }

    /// Commits nothing, and deletes the files that it wrote.
    pub async fn discard(mut self) {
        let concurrency = self.state.storage().concurrency();
        self.state.withdraw_intent().await;
        for files in self.step_files.iter().chain([&self.state.new_files]) {
            files.delete(concurrency).await;
        }
        release(&RefStore::of(self.state.log()), self.pin).await;
    }
}

async fn release(refs: &RefStore, pin: Option<String>) {
    if let Some(id) = pin {
        let _or_left_to_vacuum = (refs.release(&id).await, free_kept_files(refs).await);
    }
}

impl Landed {
    /// Runs the hooks that keep the table quick, and gives the outcome with their warnings.
    pub async fn finish(mut self) -> Outcome {
        if let Some(commit) = self.upkeep {
            self.outcome.warnings.extend(commit.run_upkeep().await);
        }
        self.outcome
    }
}

/// Stages the actions of another writer.
struct Resume(Actions);

impl Operation for Resume {
    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        let info = take(&mut self.0.commit_info).unwrap_or_default();
        if !info.is_blind_append() {
            transaction.read_files(None).await?;
        }
        let known = ROW_OPERATIONS.into_iter().find(|name| info.operation() == Some(name));
        transaction.name(known.unwrap_or("TRANSACTION"));
        let object = |key: &str| info.0[key].as_object().cloned().unwrap_or_default();
        transaction.description.parameters = object("operationParameters");
        for (key, count) in object("operationMetrics") {
            transaction.metric(&key, count.as_str().and_then(|it| it.parse().ok()).unwrap_or(0));
        }
        transaction.description.loses_row_ids = info.tag(ROW_IDS_PRESERVED) == Some("false");

        let actions = self.0;
        let config = transaction.config()?;
        let config = config.updated(actions.protocol.as_ref(), actions.metadata.as_ref())?;
        transaction.update_metadata(config);
        transaction.added = actions.files_of(FileKind::Add).collect();
        transaction.removed = actions.files_of(FileKind::Remove).collect();
        transaction.change_files = actions.files_of(FileKind::Cdc).collect();
        (transaction.transactions, transaction.domains) = (actions.transactions, actions.domains);
        require_files(transaction).await
    }
}

/// Another engine's vacuum takes the files that no commit names, once they are old enough.
async fn require_files(transaction: &TransactionState) -> Result<()> {
    let (storage, mut files) = (transaction.storage(), Vec::new());
    for file in transaction.added.iter().chain(&transaction.change_files) {
        files.push(storage.resolve(&file.path)?);
        files.extend(
            file.deletion_vector.as_ref().map(|it| it.location(storage)).transpose()?.flatten(),
        );
    }
    let checks = stream::iter(files).map(|file| async move {
        let gone = || Error::not_found("a file that the commit wrote is gone").with_file(&file);
        file.head().await?.map(drop).ok_or_else(gone)
    });
    checks.buffer_unordered(storage.concurrency()).boxed().try_collect().await
}
