//! Transactions and data files for Delta Lake tables.
//!
//! Every operation stages its files and actions in a `Draft`, which is the one way to commit.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod alter;
mod create;
mod delete;
#[doc(hidden)]
pub mod design;
mod draft;
mod edit;
#[doc(hidden)]
pub mod files;
pub mod maintenance;
mod merge;
mod operation;
mod own_folder;
mod rows;
mod staged;
mod update;
mod write;

pub use crate::alter::Alter;
pub use crate::create::Create;
pub use crate::delete::Delete;
pub use crate::merge::{Clause, Merge};
pub use crate::operation::Outcome;
pub use crate::rows::Input;
pub use crate::staged::{StagedFiles, Transaction};
pub use crate::update::Update;
pub use crate::write::{Write, WriteMode};
#[doc(hidden)]
pub use crate::{
    draft::Draft,
    edit::{Patch, find_any_key},
    operation::{Operation, Request},
    rows::{RowRules, convert},
};

/// The writer's name in commits and Parquet footers.
#[doc(hidden)]
pub const ENGINE: &str = concat!("prodelta version ", env!("CARGO_PKG_VERSION"));
