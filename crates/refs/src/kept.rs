//! Kept files: links to or copies of pinned files, in a folder that other engines' vacuum skips.
//!
//! `_kept/ID/PATH` is a hard link to, or a copy of, the main table's `PATH`, which is called its
//! *original*. The pin `ID` made it, and any later pin or branch may refer to it too.

use std::collections::HashSet;

use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage};
use uuid::Uuid;

use crate::pin::PIN_FOLDER;
use crate::{BRANCH_FOLDER, RefStore};

/// The folder of kept files, within the main table.
pub const KEPT_FOLDER: &str = "_kept";

/// Splits the `path` of a kept file, relative to the main table, into the pin's ID and the
/// original's path. `None` for any other file.
pub fn split_kept(path: &str) -> Option<(&str, &str)> {
    let (id, original) = path.strip_prefix(KEPT_FOLDER)?.strip_prefix('/')?.split_once('/')?;
    Uuid::try_parse(id).is_ok().then_some((id, original))
}

/// The original of `file` if it is a kept file, or else `file`. Files with the same original have
/// the same content.
///
/// `table` is the main table or any of its branches.
pub fn original_of(table: &Storage, file: Location) -> Location {
    let main = table.above(BRANCH_FOLDER).map_or(table.clone(), |(main, _)| main);
    let kept = main.relative(&file).and_then(split_kept);
    kept.and_then(|(_, original)| main.file(original).ok()).unwrap_or(file)
}

impl RefStore {
    /// The IDs of the pins that have a checkpoint but are not published yet. Their kept files are
    /// still being made, and must not be deleted although nothing refers to them.
    pub async fn unpublished_pins(&self) -> Result<HashSet<String>> {
        let listed = self.main().list_folder(PIN_FOLDER, "").await?;
        let ids = |suffix: &'static str| {
            listed.iter().filter_map(move |(name, _)| name.strip_suffix(suffix))
        };
        let published: HashSet<_> = ids(".json").collect();
        Ok(ids(".parquet").filter(|id| !published.contains(id)).map(str::to_owned).collect())
    }
}
