//! Keeping a table small and quick to read, and changing its definition.

pub use prodelta_write::Alter;
pub use prodelta_write::maintenance::{
    Checkpoint, Checkpointed, CompactLog, Convert, DropFeature, Optimize, Restore, Vacuum, Vacuumed,
};

use crate::{Ref, Table};

impl Table {
    /// Changes the table's columns, properties or constraints, in one commit.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// let alter = table.alter().add_column("note", prodelta::DataType::String);
    /// alter.add_constraint("positive", "amount > 0").await?;
    /// assert!(table.append(orders(&[(4, "open", -1)])).await.is_err());
    /// # Ok(()) });
    /// ```
    pub fn alter(&self) -> Alter {
        prodelta_write::alter(&self.handle)
    }

    /// Takes a feature such as `deletionVectors` out of the protocol, so that older engines can use
    /// the table. No row changes, and the history stays.
    pub fn drop_feature(&self, name: impl Into<String>) -> DropFeature {
        prodelta_write::maintenance::drop_feature(&self.handle, name.into())
    }

    /// Makes the rows, schema and properties of an earlier state the latest, in a new commit.
    pub fn restore(&self, state: impl Into<Ref>) -> Restore {
        prodelta_write::maintenance::restore(&self.handle, state.into())
    }

    /// Rewrites files so that they are quicker to read. No row changes.
    pub fn optimize(&self) -> Optimize {
        prodelta_write::maintenance::optimize(&self.handle)
    }

    /// Makes the Parquet files at this location a table, in place.
    pub fn convert(&self) -> Convert {
        prodelta_write::maintenance::convert(&self.handle)
    }

    /// Writes a checkpoint of the latest version, and deletes the expired part of the log.
    ///
    /// Commits do this by themselves, every `delta.checkpointInterval` versions.
    pub fn checkpoint(&self) -> Checkpoint {
        prodelta_write::maintenance::checkpoint(&self.handle)
    }

    /// Folds the commits after the newest checkpoint into one file, which is quicker to read.
    pub fn compact_log(&self) -> CompactLog {
        prodelta_write::maintenance::compact_log(&self.handle)
    }

    /// Deletes the files that no version within the retention needs.
    pub fn vacuum(&self) -> Vacuum {
        prodelta_write::maintenance::vacuum(&self.handle)
    }
}
