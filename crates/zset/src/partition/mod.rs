//! Bringing rows with equal keys together, within a memory budget.
//!
//! [`Partitioner`] and [`Consolidator`] are thin layers over one `Splitter`, which holds rows
//! while they fit and otherwise spills them to buckets by hash. A bucket that is still too large
//! is split again by the next bits of the hash.

mod consolidator;
mod partitioner;
mod scatter;
mod shards;
mod splitter;

pub use consolidator::{Consolidator, Part, Parts};
pub use partitioner::{Partitioner, Partitions};
pub use shards::ShardedPartitioner;
