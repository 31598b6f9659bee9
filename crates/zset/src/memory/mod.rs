//! Knowing what rows cost to keep, and putting them on disk when that is too much.

mod retention;
mod spill;

pub use retention::{compact, retained_bytes};
pub use spill::{Spill, SpillReader};
pub(crate) use spill::{SpillFile, Stored};
