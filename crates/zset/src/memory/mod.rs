//! Measuring the memory that batches retain, and spilling batches to disk.

mod retention;
mod spill;

pub use retention::{compact, retained_bytes};
pub use spill::{Spill, SpillReader};
pub(crate) use spill::{SpillFile, SpilledBatch};
