//! Naming a tag's files as the table's own log does.
//!
//! A tag names kept files. A restore logs their originals, so that the files which are live already
//! stay as they are, and other engines can vacuum what it brings back.

use std::collections::HashMap;

use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage, encode_path};
use prodelta_log::actions::DataFile;
use prodelta_refs::{BRANCH_FOLDER, RefStore, original_of, split_kept};

pub(super) struct Originals {
    table: Storage,
    /// For each original that has come up, the kept file.
    kept: HashMap<Location, Location>,
}

impl Originals {
    pub(super) fn of(table: &Storage) -> Self {
        Self { table: table.clone(), kept: HashMap::new() }
    }

    /// `file` with the paths of the originals, where those belong to the table's own folder.
    pub(super) fn respell(&mut self, mut file: DataFile) -> Result<DataFile> {
        if let Some(path) = self.own_path(self.table.resolve(&file.path)?) {
            // A kept path ends with the log's spelling, which a `remove` of the live file must match.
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

    /// The kept file that can bring `original` back.
    pub(super) fn kept(&self, original: &Location) -> Option<&Location> {
        self.kept.get(original)
    }

    /// The path in the table's folder of the original, if `file` is a kept one.
    fn own_path(&mut self, file: Location) -> Option<String> {
        let original =
            Some(original_of(&self.table, file.clone())).filter(|found| *found != file)?;
        let path = self.table.relative(&original)?.to_owned();
        self.kept.insert(original, file);
        Some(path)
    }
}
