//! Second paths for pinned files, in a folder that no other engine's vacuum enters.
//!
//! `_kept/ID/PATH` is a hard link to, or a copy of, the main table's `PATH`. The pin `ID` made it,
//! and any later pin or branch may name it too.

use std::collections::HashSet;

use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage};
use uuid::Uuid;

use crate::pin::PIN_FOLDER;
use crate::{BRANCH_FOLDER, RefStore};

pub const KEPT_FOLDER: &str = "_kept";

/// The pin's ID and the original's path, if `path` within the main table is of a kept file.
pub fn split_kept(path: &str) -> Option<(&str, &str)> {
    let (id, original) = path.strip_prefix(KEPT_FOLDER)?.strip_prefix('/')?.split_once('/')?;
    Uuid::try_parse(id).is_ok().then_some((id, original))
}

/// The file that `file` was kept from, or else `file`. Two files with one original are equal.
///
/// `table` is the main table or any of its branches.
pub fn original_of(table: &Storage, file: Location) -> Location {
    let main = table.above(BRANCH_FOLDER).map_or(table.clone(), |(main, _)| main);
    let kept = main.relative(&file).and_then(split_kept);
    kept.and_then(|(_, original)| main.file(original).ok()).unwrap_or(file)
}

impl RefStore {
    /// The IDs of the pins that have a checkpoint and are not published. Their kept files are still
    /// being made, and nothing names them yet.
    pub async fn unpublished_pins(&self) -> Result<HashSet<String>> {
        let listed = self.main().list_folder(PIN_FOLDER, "").await?;
        let ids = |suffix: &'static str| {
            listed.iter().filter_map(move |(name, _)| name.strip_suffix(suffix))
        };
        let published: HashSet<_> = ids(".json").collect();
        Ok(ids(".parquet").filter(|id| !published.contains(id)).map(str::to_owned).collect())
    }
}
