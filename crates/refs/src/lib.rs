//! Branches and tags as they are stored, and what they keep from vacuum (spec/branches.md). Crate
//! `branch` creates and merges them.
//!
//! - A *state* is one version of the main table or of a branch, and a [`Ref`] is how a user names
//!   one.
//! - A [`RefEntry`] is the file that gives a branch or a tag its name.
//! - A [`Pin`] is a checkpoint of one state, stored outside the log, whose files vacuum must keep.
//! - [`GcRoots`] are all the pins and branch heads that vacuum must respect.
//! - A [`FileIntent`] announces a deletion, so that a pin which is being made does not lose files.
//! - Module [`lake`] has the files of a lake, whose branches and tags span many tables.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod entry;
mod gc_roots;
mod handle;
mod intent;
mod kept;
pub mod lake;
mod lake_branch;
mod lineage;
mod located;
mod name;
mod pin;
mod reference;
mod store;

pub use self::entry::{CommitId, RefEntry, RefKind, RefStatus};
pub use self::gc_roots::{GcRoots, Head};
pub use self::handle::TableHandle;
pub use self::intent::{FileIntent, PendingDeletes};
pub use self::kept::{KEPT_FOLDER, original_of, split_kept};
pub use self::lake_branch::{announce_commit, is_on_lake_branch, lake_branch_around};
pub use self::lineage::{LINEAGE_PREFIX, Lineage};
pub use self::located::{Located, Resolved};
pub use self::name::{MAIN, check_name};
pub use self::pin::{Pin, locations, missing_files};
pub use self::reference::Ref;
pub use self::store::{BRANCH_FOLDER, RefStore};

/// The metadata domain with the definition of a view (spec/views.md).
pub const VIEW_DOMAIN: &str = "prodelta.view";
