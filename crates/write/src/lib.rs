//! Transactions and data files for Delta Lake tables.
//!
//! Every operation stages its files and actions in a [`TransactionState`], which is the one way to
//! commit. From the bottom up: `files` writes Parquet, `rows` checks what goes into it,
//! `configuration` changes a table's metadata, `hooks` follow a commit, `transaction` makes one,
//! and `row_level` finds and changes rows. The operations stand on top.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod alter;
mod column_paths;
pub mod configuration;
mod create;
mod delete;
mod deleted_keys;
mod drop_table;
mod explicit;
pub mod files;
mod folder;
mod hooks;
mod ingest;
pub mod maintenance;
mod merge;
mod row_level;
mod rows;
mod staged;
mod transaction;
mod update;
mod write;

pub use crate::alter::{Alter, alter};
pub use crate::create::{Create, create};
pub use crate::delete::{Delete, delete};
pub use crate::deleted_keys::{DELETED_KEYS_PREFIX, combine_deleted_keys};
pub use crate::drop_table::{DropTable, drop_table, is_dropped};
pub use crate::explicit::{Transaction, begin, transaction};
pub use crate::folder::{empty_folder, list_folder, list_subfolders};
pub use crate::hooks::write_standalone_checkpoint;
pub use crate::ingest::{Ingest, Ingested, StreamWriter, ingest};
pub use crate::merge::{Clause, Merge, merge, merge_on_key};
pub use crate::row_level::{Patch, find_any_key, key_filter};
pub use crate::rows::{Input, Rejected, RowRules, convert};
pub use crate::staged::{StagedFiles, stage, stage_parquet};
pub use crate::transaction::{
    CommitOptions, Landed, Operation, Outcome, Prepared, Request, RowOperation, TransactionState,
};
pub use crate::update::{Update, update};
pub use crate::write::{Write, WriteMode, write};

const DAY_MS: i64 = 86_400_000;
