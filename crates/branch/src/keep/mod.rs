//! Keeping a pinned state's files from other engines' vacuums (spec/branches.md, "Kept files").

mod keeper;
mod policy;

pub(crate) use self::keeper::Keeper;
pub(crate) use self::policy::{is_wanted, is_wanted_for_base};
