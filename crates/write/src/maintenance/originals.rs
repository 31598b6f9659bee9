//! Mapping a tag's files back to their paths in the table's own log.
//!
//! A tag refers to *kept files*: hard links or copies under `_kept/`, which other engines do not
//! vacuum. A restore logs the original paths instead, so that files which are live already stay
//! untouched, and other engines can later vacuum the restored ones.

use std::collections::HashMap;

use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage, encode_path};
use prodelta_log::actions::DataFile;
use prodelta_refs::{BRANCH_FOLDER, RefStore, original_of, split_kept};

pub(super) struct Originals {
    table: Storage,
    /// The kept file of each original that [`Self::with_original_paths`] has met.
    kept: HashMap<Location, Location>,
}

impl Originals {
    pub(super) fn of(table: &Storage) -> Self {
        Self { table: table.clone(), kept: HashMap::new() }
    }

    /// `file` with its kept paths replaced by the originals, where those lie in the table's folder.
    pub(super) fn with_original_paths(&mut self, mut file: DataFile) -> Result<DataFile> {
        if let Some(path) = self.own_path(self.table.resolve(&file.path)?) {
            // Prefer the path as the log spelled it, with which the kept path ends. Files are
            // matched by that text, so another encoding of it would not match the live file.
            let above = file.path.trim_start_matches("../");
            let logged = split_kept(above).map_or(above, |(_, original)| original);
            let own = format!("{BRANCH_FOLDER}/{}/", RefStore::name_of(&self.table));
            let logged = logged.strip_prefix(&own).unwrap_or(logged);
            let is_same = self.table.resolve(logged)? == self.table.file(&path)?;
            file.path = if is_same { logged.to_owned() } else { encode_path(&path) };
        }
        if let Some(vector) = &mut file.deletion_vector
            && let Some(path) = vector.location(&self.table)?.and_then(|at| self.own_path(at))
        {
            *vector = vector.clone().moved_to(&self.table, "", &path);
        }
        Ok(file)
    }

    /// The kept file from which a deleted `original` can be recreated.
    pub(super) fn kept(&self, original: &Location) -> Option<&Location> {
        self.kept.get(original)
    }

    /// If `file` is a kept file, records it and returns its original's path in the table's folder.
    fn own_path(&mut self, file: Location) -> Option<String> {
        let original =
            Some(original_of(&self.table, file.clone())).filter(|found| *found != file)?;
        let path = self.table.relative(&original)?.to_owned();
        self.kept.insert(original, file);
        Some(path)
    }
}
