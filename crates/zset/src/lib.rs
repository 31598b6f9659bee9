//! Rows as weighted Arrow batches: equality, consolidation, sorting and spilling.
//!
//! This crate is a part of `prodelta`, which is the one to depend on. Everything here is
//! synchronous, and may block on a temporary file.

mod batch;
mod compare;
mod describe;
mod memory;
mod pairing;
mod partition;
mod sorter;
#[cfg(test)]
mod tests;
mod zset;

pub use zset::ZSet;
pub use {
    compare::{Groups, KeyIndex, Matches, equal_at, equal_rows, group_rows, hash_rows},
    describe::describe_row,
    memory::{Spill, SpillReader, compact, retained_bytes},
    pairing::{Paired, pair_by_key},
    partition::{Consolidator, Part, Partitioner, Partitions, Parts},
    sorter::Sorter,
};
