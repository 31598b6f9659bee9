//! What follows a commit. To add a step, implement [`PostCommitHook`] and list it in [`HOOKS`].

mod checkpoint;
mod checksum;
mod log_cleanup;
mod manifests;

use futures::future::BoxFuture;
use prodelta_core::Result;
use prodelta_log::actions::DataFile;
use prodelta_snapshot::Snapshot;

pub(crate) use self::checkpoint::checkpoint;
pub use self::checkpoint::write_standalone_checkpoint;
pub(crate) use self::log_cleanup::clean_log;

/// In the order in which they run. The quick ones, which readers wait for, come first.
const HOOKS: [&dyn PostCommitHook; 4] = [
    &checksum::WriteChecksum,
    &manifests::RenewManifests,
    &checkpoint::CheckpointOnInterval,
    &log_cleanup::CleanLogDaily,
];

/// A commit that has landed.
pub(crate) struct Committed<'a> {
    /// The state that it was staged on, unless it created the table.
    pub(crate) before: Option<&'a Snapshot>,
    /// The state that it made. A hook may replace it by one that knows more.
    pub(crate) after: Snapshot,
    /// Its lines of JSON.
    pub(crate) bytes: &'a [u8],
    pub(crate) added: &'a [DataFile],
    /// Live files that it logged again.
    pub(crate) amended: &'a [DataFile],
    pub(crate) removed: &'a [DataFile],
    /// Whether it changed the protocol or the metadata.
    pub(crate) changes_config: bool,
    /// Whether a hook has given it a checkpoint.
    pub(crate) is_checkpointed: bool,
}

/// Work that follows a commit. The commit stands whatever happens here, so a failure is only a
/// warning, and the later hooks still run.
trait PostCommitHook: Sync {
    /// What the warning says if it fails.
    fn failure(&self) -> &'static str;

    /// Does the work if it is due, and if the table's log store allows it.
    fn run<'a>(&self, commit: &'a mut Committed<'_>) -> BoxFuture<'a, Result<()>>;
}

/// Runs every hook, and gives a warning for each that failed.
pub(crate) async fn run_all(commit: &mut Committed<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    for hook in HOOKS {
        if let Err(error) = hook.run(commit).await {
            warnings.push(format!("{}: {error}", hook.failure()));
        }
    }
    warnings
}
