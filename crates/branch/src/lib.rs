//! Branches, tags and three-way merge on plain Delta Lake tables (spec/branches.md).
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod keep;
mod merge;
mod pin;
mod refs;

pub use crate::merge::{
    Conflict, MergeBranch, MergeReport, MergeSettings, Resolution, SchemaConflict, Strategy,
    cherry_pick, merge_branch, prepare_merge, prepare_undo, revert,
};
pub use crate::refs::{
    BranchInfo, CreateBranch, DeleteBranch, LakePart, TagInfo, branches, create_branch, create_tag,
    delete_branch, delete_tag, tags,
};
