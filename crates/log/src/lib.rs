//! The bytes of a Delta Lake table: actions, commits, checkpoints and deletion vectors.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod error;
#[doc(hidden)]
pub mod schema;

pub use error::{Error, ErrorKind, Result};

/// The number of a commit, and of the table state that it leads to. The first is 0.
pub type Version = u64;
