//! Keeping a table small and quick to read, and changing its definition.

pub use prodelta_write::maintenance::{Checkpoint, Checkpointed, CompactLog, Vacuum, Vacuumed};

use crate::Table;

impl Table {
    /// Writes a checkpoint of the latest version, and deletes the expired part of the log.
    ///
    /// Commits do this by themselves, every `delta.checkpointInterval` versions.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::new(&self.held)
    }

    /// Folds the commits after the newest checkpoint into one file, which is quicker to read.
    pub fn compact_log(&self) -> CompactLog {
        CompactLog::new(&self.held)
    }

    /// Deletes the files that no version within the retention needs.
    pub fn vacuum(&self) -> Vacuum {
        Vacuum::new(&self.held)
    }
}
