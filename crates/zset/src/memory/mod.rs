//! Measuring the memory that batches retain, and spilling batches to disk.

mod retention;
mod spill;

pub(crate) use retention::compact_array;
pub use retention::{compact, retained_bytes};
pub use spill::{Spill, SpillReader};
pub(crate) use spill::{SpillFile, SpilledBatch, SpilledBytes};
