//! The log of a Delta Lake table: actions, protocol, commits, checkpoints, `.crc` files and
//! deletion vectors. [`DeltaLog`] is the way to all of them.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

pub mod actions;
pub mod checkpoint;
pub mod checksum;
pub mod commits;
pub mod configuration;
pub mod deletion_vector;
mod delta_log;
mod file_store;
pub mod protocol;
pub mod queue;
pub mod segment;
mod store;
mod vector_reader;

pub use self::vector_reader::VectorReader;
pub use delta_log::{BeforeCommit, DeltaLog, LakeRecovery};
pub use file_store::FileLogStore;
pub use store::{Catalog, CommitOutcome, LogStore, Maintenance, PreparedCommit};
