//! Deciding from the log alone which rows of which files to read.

mod backwards;
mod commits;
mod file_set_diff;
mod fold;
mod net;
mod per_commit;
mod prepared;
mod presence;
mod replacements;
mod sides;
mod states;
mod step;

use prodelta_core::{Error, Version};
use prodelta_log::configuration::property;

pub(crate) use self::backwards::{Dating, History, PastCommits};
pub(crate) use self::net::NetRequest;
pub(crate) use self::per_commit::{PlannedCommits, plan_commits};
pub(crate) use self::prepared::Prepared;
pub use self::replacements::{aligned_by_name, aligned_with};
pub(crate) use self::sides::Sides;
pub(crate) use self::step::{Basis, FileDelta, PlannedFile, Slice, Stamp, Step, packed};
use crate::columns::{Origin, Shape, hides_and_shows};

/// Whether each file gives the same compared values under all of `origins`. If not, files that two
/// states share must be read too.
fn reads_alike(shape: &Shape, origins: &[Origin]) -> bool {
    let versions: Vec<_> = origins.iter().map(|origin| &*origin.config).collect();
    !hides_and_shows(shape.compared_fields(), &versions)
}

fn revived_column() -> Error {
    Error::invalid("a dropped column came back, which changes rows without changing their files")
        .with_hint("Use the `full` algorithm, or leave it to be chosen.")
}

fn without_row_ids(version: Version) -> Error {
    Error::invalid(format!("version {version} has no row IDs"))
        .with_hint(format!("Give a key, or keep to versions with {}=true.", property::ROW_TRACKING))
}
