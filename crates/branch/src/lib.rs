//! Branches, tags and three-way merge on plain Delta Lake tables (spec/branches.md).
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod keep;
mod merge;
mod pin;
mod refs;

pub use crate::merge::{Conflict, MergeBranch, MergeReport, Resolution, SchemaConflict, Strategy};
pub use crate::refs::{BranchInfo, CreateBranch, DeleteBranch, TagInfo};
#[doc(hidden)]
pub use crate::refs::{branches, create_tag, delete_tag, tags};
