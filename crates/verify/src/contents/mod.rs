//! What a table's configuration asks of one data file: of its partition values, its Parquet schema
//! and its rows.

pub(crate) mod columns;
pub(crate) mod identity;
mod nulls;
pub(crate) mod partitions;
mod predicate;
mod rules;

use prodelta_core::storage::Storage;

pub(crate) use self::rules::{Rules, Verdicts};

/// What findings call the file that the log spells `path`.
pub(crate) fn file_name(storage: &Storage, path: &str) -> String {
    storage.resolve(path).map_or_else(|_| path.to_owned(), |location| location.to_string())
}
