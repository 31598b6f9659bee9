//! Row equality, and the hashing, grouping and lookup that build on it.
//!
//! Null equals null, NaN equals NaN, -0.0 equals 0.0, maps are unordered, and variants compare by
//! value. Hashes only find candidates, which are then compared. All work is done a column at a
//! time.

mod column;
mod encode;
mod equal_bytes;
mod equality;
mod group;
mod hash;
mod hash_filter;
mod key_index;
mod variant;

pub(crate) use encode::for_each_encoded;
pub use equality::{equal_at, equal_rows};
pub use group::{Groups, group_rows};
#[cfg(test)]
pub(crate) use hash::collisions;
pub use hash::hash_rows;
pub use key_index::{KeyIndex, Matches};
