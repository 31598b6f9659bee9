//! Rows as weighted Arrow batches: equality, consolidation, sorting and spilling.
//!
//! This crate is a part of `prodelta`, which is the one to depend on. Its synchronous functions
//! may block on a temporary file.

mod batch;
mod compare;
mod counting_sort;
mod describe;
mod memory;
mod pairing;
mod partition;
mod sieve;
mod sorter;
#[cfg(test)]
mod tests;
mod zset;

pub use zset::ZSet;
pub use {
    compare::{Groups, KeyIndex, Matches, equal_at, equal_rows, group_rows, hash_rows},
    counting_sort::{Bucketed, counting_sort},
    describe::describe_row,
    memory::{Spill, SpillReader, compact, narrowed, retained_bytes, widened},
    pairing::{Paired, pair_by_key},
    partition::{Consolidator, Part, Partitioner, Partitions, Parts, ShardedPartitioner},
    sieve::Sieve,
    sorter::Sorter,
};
