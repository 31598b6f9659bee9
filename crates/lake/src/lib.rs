//! Lakes: folders of Delta Lake tables that are branched, read and committed to as one
//! (spec/lakes.md).
//!
//! Every table keeps its own log. The lake's log only orders the commits that span tables, and
//! tells a reader which of them to see.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod check;
mod commit;
mod diff;
mod handle;
mod history;
mod merge;
mod refs;
mod state;
mod transaction;

pub use crate::check::LakeCheck;
pub use crate::commit::{LakeOutcome, RecoverLake, recover, recover_around};
pub use crate::diff::{LakeDiff, LakeDiffReport, TableDiff, TableDiffKind, diff};
pub use crate::handle::LakeHandle;
pub use crate::history::{LakeCommit, LakeCommitStatus, history};
pub use crate::merge::{LakeMergeReport, MergeLake, merge};
pub use crate::refs::{
    CreateLakeRef, DeleteLakeRef, LakeRefInfo, create_ref, delete_ref, list_refs,
};
pub use crate::state::{LakeSnapshot, ReadLake, read};
pub use crate::transaction::{LakeTransaction, transaction};
