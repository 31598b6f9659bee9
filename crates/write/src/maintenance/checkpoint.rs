//! Writing a table's state down, so that readers need not replay its commits.

use prodelta_core::{Result, Version};
use prodelta_log::Maintenance;
use prodelta_refs::TableHandle;

use crate::hooks::{self, clean_log};

/// Writes a checkpoint of the latest version, then deletes the expired part of the log. Await it
/// to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is written until this is awaited"]
pub struct Checkpoint {
    table: TableHandle,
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
    /// How many expired commits, checkpoints and other log files were deleted.
    pub log_files_deleted: u64,
}

/// The work of `Table::checkpoint`.
pub fn checkpoint(table: &TableHandle) -> Checkpoint {
    Checkpoint { table: table.clone(), keep_log: false }
}

impl Checkpoint {
    /// Deletes nothing, whatever `delta.logRetentionDuration` says.
    pub fn keep_log(mut self) -> Self {
        self.keep_log = true;
        self
    }

    async fn run(self) -> Result<Checkpointed> {
        let snapshot = self.table.latest().await?;
        let written = hooks::checkpoint(&snapshot).await.map_err(snapshot.with_context())?;
        let log_files_deleted =
            match self.keep_log || !snapshot.log().allows(Maintenance::LogCleanup) {
                true => 0,
                false => clean_log(&snapshot).await.map_err(snapshot.with_context())?,
            };
        Ok(Checkpointed { version: snapshot.version(), written, log_files_deleted })
    }
}

crate::runnable!(Checkpoint => Checkpointed);
