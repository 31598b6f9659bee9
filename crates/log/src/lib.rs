//! The bytes of a Delta Lake table: actions, commits, checkpoints and deletion vectors.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

#[doc(hidden)]
pub mod actions;
#[doc(hidden)]
pub mod cache;
#[doc(hidden)]
pub mod checkpoint;
#[doc(hidden)]
pub mod checksum;
#[doc(hidden)]
pub mod commits;
#[doc(hidden)]
pub mod context;
#[doc(hidden)]
pub mod definition;
#[doc(hidden)]
pub mod deletion_vector;
mod error;
#[doc(hidden)]
pub mod listing;
#[doc(hidden)]
pub mod pandas;
#[doc(hidden)]
pub mod panics;
#[doc(hidden)]
pub mod parquet_file;
#[doc(hidden)]
pub mod progress;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod schema;
#[doc(hidden)]
pub mod storage;
#[doc(hidden)]
pub mod tasks;
#[doc(hidden)]
pub mod versioned;
#[doc(hidden)]
pub mod words;

pub use cache::{Cache, CachePart, CacheUsage};
#[doc(hidden)]
pub use context::Context;
pub use error::{Error, ErrorKind, Result};
pub use schema::{DataType, Field, Schema};

/// The number of a commit, and of the table state that it leads to. The first is 0.
pub type Version = u64;
