//! Writing a table's state down, so that readers need not replay its commits.

mod copy;
mod file;
mod layout;
mod parsed;
mod writer;

use prodelta_log::definition::property;
use prodelta_log::{Result, Version};
use prodelta_snapshot::{HeldTable, Snapshot};

pub use self::copy::write_checkpoint_copy;
use super::log_cleanup;

const DEFAULT_INTERVAL: u64 = 10;

/// Writes a checkpoint of the latest version, then deletes the expired part of the log. Await it
/// to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is written until this is awaited"]
pub struct Checkpoint {
    table: HeldTable,
    keep_log: bool,
}

/// What a [`Checkpoint`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpointed {
    /// The version that now has a checkpoint.
    pub version: Version,
    /// False if it had one already.
    pub written: bool,
    /// The expired commits, checkpoints and other files of the log that were deleted.
    pub log_files_deleted: u64,
}

impl Checkpoint {
    #[doc(hidden)]
    pub fn new(table: &HeldTable) -> Self {
        Self { table: table.clone(), keep_log: false }
    }

    /// Deletes nothing, whatever `delta.logRetentionDuration` says.
    pub fn keep_log(mut self) -> Self {
        self.keep_log = true;
        self
    }

    async fn run(self) -> Result<Checkpointed> {
        let snapshot = self.table.latest().await?;
        checkpoint(&snapshot, self.keep_log).await.map_err(snapshot.blame())
    }
}

runnable!(Checkpoint => Checkpointed);

/// Checkpoints `snapshot` if its version falls on the table's interval.
pub(super) async fn on_interval(snapshot: &Snapshot) -> Result<()> {
    let positive = |text: &str| text.trim().parse().ok().filter(|interval| *interval > 0);
    let key = property::CHECKPOINT_INTERVAL;
    let interval = snapshot.definition().parsed(key, "a positive number", positive)?;
    let version = snapshot.version();
    if version > 0 && version.is_multiple_of(interval.unwrap_or(DEFAULT_INTERVAL)) {
        checkpoint(snapshot, false).await?;
    }
    Ok(())
}

#[tracing::instrument(skip_all, fields(table = %snapshot.storage(), version = snapshot.version()))]
async fn checkpoint(snapshot: &Snapshot, keep_log: bool) -> Result<Checkpointed> {
    let version = snapshot.version();
    let written = snapshot.checkpoint_version() != Some(version) && writer::write(snapshot).await?;
    let log_files_deleted = if keep_log { 0 } else { log_cleanup::clean(snapshot).await? };
    Ok(Checkpointed { version, written, log_files_deleted })
}
