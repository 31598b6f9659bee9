//! The names of a table's states: references, the entries of branches and tags, and the pins that
//! keep their files alive (spec/branches.md). Crate `branch` creates and merges them.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod entry;
mod gc_roots;
mod handle;
mod intent;
mod kept;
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
pub use self::lineage::{LINEAGE_PREFIX, Lineage};
pub use self::located::{Located, Resolved};
pub use self::name::{MAIN, check_name};
pub use self::pin::{Pin, locations, missing_files};
pub use self::reference::Ref;
pub use self::store::{BRANCH_FOLDER, RefStore};
