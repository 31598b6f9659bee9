//! What tests of every area share: tables to work on, a store that spies, and rows to compare.

pub(crate) mod actions;
mod columns;
mod errors;
mod folder;
pub(crate) mod items;
mod rows;
mod spy;

pub(crate) use self::columns::random_column;
pub(crate) use self::errors::assert_error;
pub(crate) use self::folder::{Folder, Place, answer, testdata};
pub(crate) use self::rows::{
    assert_same_rows, batch, doubles, ids, int64s, longs, parquet_bytes, rows, scan, strings,
};
pub(crate) use self::spy::{Kind, SpyStore, When};

/// The seeds of a randomised test: `usual` many, unless `PRODELTA_SEEDS` gives another number.
pub(crate) fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("PRODELTA_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Options for a randomised test. Every third seed has so little memory that all rows spill.
pub(crate) fn options_of(seed: u64) -> prodelta::TableOptions {
    prodelta::TableOptions::new().memory_limit(if seed % 3 == 1 { 1 << 10 } else { 1 << 30 })
}
