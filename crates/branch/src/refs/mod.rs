//! Creating, listing and deleting branches and tags.

mod create;
mod delete;
mod fork;
mod lake_part;
mod list;
mod relocate;

pub use self::create::{CreateBranch, create_branch, create_tag};
pub use self::delete::{DeleteBranch, delete_branch, delete_tag};
pub use self::lake_part::LakePart;
pub use self::list::{BranchInfo, TagInfo, branches, tags};
