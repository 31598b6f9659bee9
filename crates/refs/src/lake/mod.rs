//! A lake's own files (spec/lakes.md). Crate `lake` commits and reads through them. They are here
//! because a table's vacuum and its branches must respect them.

mod lake_ref;
mod log;
mod marker;
mod record;

use prodelta_core::storage::{Location, Storage};
use prodelta_core::versioned::Format;
use prodelta_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::lake_ref::LakeRef;
pub use self::marker::{MARKER_PREFIX, Marker};
pub use self::record::{Decision, Intent, LakeRecord, Redo, TableChange, VersionRange, Versions};
use crate::BRANCH_FOLDER;

const LAKE_FOLDER: &str = "_lake";
const FORMAT: Format = Format { name: "the lake's file", field: "formatVersion", versions: 1..=1 };
/// How often the same file is sent to a store that fails.
const MAX_SENDS: u32 = 3;

/// The log, branches and tags of the lake in one folder, which need not be a lake.
#[derive(Debug, Clone)]
pub struct LakeStore {
    root: Storage,
}

impl LakeStore {
    /// The lake in the folder `root`. No request is made.
    pub fn new(root: Storage) -> Self {
        Self { root }
    }

    /// The lake that `table` or its main table would be in, and the name that it has there.
    pub fn around(table: &Storage) -> Option<(Self, String)> {
        let main = table.above(BRANCH_FOLDER).map_or(table.clone(), |(main, _)| main);
        let name = main.file("").ok()?.path().filename()?.to_owned();
        let is_member = !main.is_named() && check_table_name(&name).is_ok();
        Some((Self::new(main.below("..").ok().filter(|_| is_member)?), name))
    }

    /// The lake's folder.
    pub fn root(&self) -> &Storage {
        &self.root
    }

    fn file(&self, path: &str) -> Result<Location> {
        self.root.file(&format!("{LAKE_FOLDER}/{path}"))
    }

    async fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        let listed = self.root.list_folder(&format!("{LAKE_FOLDER}/{folder}"), "").await?;
        Ok(listed.into_iter().map(|(name, _)| name).collect())
    }

    async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let file = self.file(path)?;
        let Some(bytes) = file.read_if_exists().await? else { return Ok(None) };
        let parsed = FORMAT.from_json(&bytes).map(Some);
        parsed.map_err(|error| error.with_file(file).with_hint("Restore it from a backup."))
    }

    async fn write(&self, path: &str, content: &impl Serialize) -> Result<()> {
        self.file(path)?.write(FORMAT.to_json(content)?).await
    }

    /// Writes `content` with put-if-absent, and returns what the file then has, whoever wrote it.
    async fn create<T: Serialize + DeserializeOwned>(&self, path: &str, content: T) -> Result<T> {
        let (file, bytes) = (self.file(path)?, bytes::Bytes::from(FORMAT.to_json(&content)?));
        let mut sends = 0;
        loop {
            let Err(error) = file.create(bytes.clone()).await else { return Ok(content) };
            sends += 1;
            if sends == 1
                && !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Unavailable)
            {
                return Err(error);
            }
            // The request may have landed and lost its reply.
            match self.read(path).await {
                Ok(Some(found)) => return Ok(found),
                Err(unreadable) if !unreadable.is_from_storage() => return Err(unreadable),
                _ if sends == MAX_SENDS => {
                    return Err(error.with_kind(ErrorKind::Unavailable).in_doubt());
                }
                _ => self.root.context().back_off(sends + 3).await,
            }
        }
    }
}

/// Refuses a name that is not that of a visible folder directly in the lake.
pub fn check_table_name(name: &str) -> Result<()> {
    const MAX_NAME_BYTES: usize = 200;
    let fault = if name.is_empty() || name.len() > MAX_NAME_BYTES {
        "it must have 1 to 200 bytes"
    } else if name.contains(['/', '\\']) {
        "it must be one folder's name, and no path"
    } else if name.starts_with(['_', '.']) {
        "a folder that starts with `_` or `.` is hidden"
    } else if name.contains(char::is_control) {
        "it has a control character"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("`{name}` cannot name a table of a lake: {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tables_name_never_leads_out_of_the_lake() {
        for good in ["orders", "Order Lines", "größe", "2026", "a..b", "a%2Fb"] {
            check_table_name(good).unwrap();
        }
        for bad in ["", ".", "..", "../t", "a/b", "/t", "a\\b", "_lake", "a\n", &"a".repeat(201)] {
            assert!(check_table_name(bad).is_err(), "{bad}");
        }
    }
}
