//! What follows a commit. To add a step, implement [`PostCommitHook`] and list it here, or have an
//! operation register it.

mod checkpoint;
mod checksum;
mod lake;
mod log_cleanup;
mod manifests;
mod publish;

use std::fmt::Debug;

use bytes::Bytes;
use futures::future::BoxFuture;
use prodelta_core::Result;
use prodelta_log::actions::DataFile;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

pub(crate) use self::checkpoint::checkpoint;
pub use self::checkpoint::write_standalone_checkpoint;
pub(crate) use self::log_cleanup::clean_log;

/// What readers and the next commit wait for. It runs before the next writer in the queue.
const PROMPT: [&dyn PostCommitHook; 3] =
    [&publish::Publish, &checksum::WriteChecksum, &manifests::RenewManifests];
/// What keeps the table quick. It may run beside later commits.
const UPKEEP: [&dyn PostCommitHook; 3] =
    [&lake::FinishLakeCommit, &checkpoint::CheckpointOnInterval, &log_cleanup::CleanLogDaily];

/// A commit that has landed.
#[derive(Debug)]
pub(crate) struct Committed {
    pub(crate) table: TableHandle,
    /// The state that it was staged on, unless it created the table.
    pub(crate) before: Option<Snapshot>,
    /// The state that it made. A hook may replace it by one that knows more.
    pub(crate) after: Snapshot,
    /// Its lines of JSON.
    pub(crate) bytes: Bytes,
    pub(crate) added: Vec<DataFile>,
    /// Live files that it logged again.
    pub(crate) amended: Vec<DataFile>,
    pub(crate) removed: Vec<DataFile>,
    /// Whether it changed the protocol or the metadata.
    pub(crate) changes_config: bool,
    /// Whether a hook has given it a checkpoint.
    pub(crate) is_checkpointed: bool,
    /// The upkeep that its operation asked for.
    pub(crate) registered: Option<&'static dyn PostCommitHook>,
}

/// Work that follows a commit. The commit stands whatever happens here, so a failure is only a
/// warning, and the later hooks still run.
pub(crate) trait PostCommitHook: Debug + Sync {
    /// What the warning says if it fails.
    fn failure(&self) -> &'static str;

    /// Does the work if it is due, and if the table's log store allows it.
    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>>;
}

impl Committed {
    /// Runs the prompt hooks, and gives a warning for each that failed.
    pub(crate) async fn run_prompt_hooks(&mut self) -> Vec<String> {
        self.run(PROMPT.to_vec()).await
    }

    /// Runs the other hooks, and gives a warning for each that failed.
    pub(crate) async fn run_upkeep(mut self) -> Vec<String> {
        self.run(UPKEEP.into_iter().chain(self.registered).collect()).await
    }

    async fn run(&mut self, hooks: Vec<&'static dyn PostCommitHook>) -> Vec<String> {
        let mut warnings = Vec::new();
        for hook in hooks {
            if let Err(error) = hook.run(self).await {
                warnings.push(format!("{}: {error}", hook.failure()));
            }
        }
        warnings
    }
}
