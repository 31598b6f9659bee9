//! What every part of prodelta builds on: errors, Delta's types, the runtime, the cache and storage.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

pub mod arrays;
pub mod cache;
mod cells;
mod context;
mod error;
pub mod pandas;
pub mod panics;
pub mod progress;
mod runtime;
pub mod schema;
pub mod storage;
pub mod tasks;
pub mod versioned;
pub mod words;

pub use cache::{Cache, CachePart, CacheUsage};
pub use cells::Cells;
pub use context::Context;
pub use error::{Error, ErrorKind, Result};
pub use runtime::{Admission, MemoryBudget, Reservation, Runtime};
pub use schema::{DataType, Field, Schema};

/// The number of a commit, and of the table state that it leads to. The first is 0.
pub type Version = u64;

/// The writer's name in commits and Parquet footers.
pub const ENGINE: &str = concat!("prodelta version ", env!("CARGO_PKG_VERSION"));
