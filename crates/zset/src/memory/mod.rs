//! Measuring the memory that batches retain, making them smaller, and spilling them to disk.

mod narrow;
mod retention;
mod spill;

pub use narrow::{narrowed, widened};
pub(crate) use retention::compact_array;
pub use retention::{compact, retained_bytes};
pub use spill::{Spill, SpillReader};
pub(crate) use spill::{SpillFile, SpilledBatch, SpilledBytes};
