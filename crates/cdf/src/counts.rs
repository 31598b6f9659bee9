//! How many rows a net change touches.

/// Rows by what happens to them between two states. Without a key or row IDs, an edited row counts
/// as deleted and added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct RowCounts {
    /// Only the new state has them.
    pub added: u64,
    /// Both states have them, with different values.
    pub modified: u64,
    /// Only the old state has them.
    pub deleted: u64,
}

impl RowCounts {
    #[doc(hidden)]
    pub fn new(added: u64, modified: u64, deleted: u64) -> Self {
        Self { added, modified, deleted }
    }

    /// The rows that change in any way.
    pub fn total(&self) -> u64 {
        self.added + self.modified + self.deleted
    }
}
