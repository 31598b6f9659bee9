//! Recognising a file under another path.
//!
//! A file system may ignore case and Unicode normalisation, and may have symbolic links. A log and a
//! listing can then give different paths for one file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use icu_normalizer::DecomposingNormalizerBorrowed;

use super::{Location, Storage};
use crate::Result;

/// Linux gives up on a longer chain of links.
const MAX_LINKS: usize = 40;

/// Finds the paths by which a listing of one table's folder shows a file.
#[derive(Debug)]
pub struct Spellings {
    table: Storage,
    /// The table's folder with its links resolved, if it is on a file system.
    root: Option<PathBuf>,
    real_folders: Mutex<HashMap<PathBuf, Option<PathBuf>>>,
}

impl Spellings {
    /// Recognises the files in the folder of `table`.
    pub fn within(table: &Storage) -> Result<Self> {
        let root = table.local_folder()?.and_then(|root| root.canonicalize().ok());
        Ok(Self { table: table.clone(), root, real_folders: Mutex::default() })
    }

    /// The paths within the folder that `file` depends on: its own, and those that links lead to.
    pub fn paths_of(&self, file: &Location) -> Vec<String> {
        let mut paths = Vec::from_iter(self.table.relative(file).map(str::to_owned));
        let Some(root) = &self.root else { return paths };
        let first = file.local_path().and_then(|path| self.in_real_folder(&path));
        let chain = std::iter::successors(first, |link| {
            self.in_real_folder(&link.parent()?.join(link.read_link().ok()?))
        });
        for real in chain.take(MAX_LINKS) {
            let path = real.strip_prefix(root).ok().and_then(Path::to_str);
            paths.extend(path.map(|path| path.replace(std::path::MAIN_SEPARATOR, "/")));
        }
        paths.dedup();
        paths
    }

    fn in_real_folder(&self, file: &Path) -> Option<PathBuf> {
        let (folder, name) = (file.parent()?, file.file_name()?);
        let mut known = self.real_folders.lock().unwrap_or_else(PoisonError::into_inner);
        let real = known.entry(folder.to_owned()).or_insert_with(|| folder.canonicalize().ok());
        Some(real.as_ref()?.join(name))
    }
}

impl Storage {
    /// The table's folder, if it is on a file system.
    pub fn local_folder(&self) -> Result<Option<PathBuf>> {
        // The store gives paths only for what could be a file, which a file system's root cannot.
        let inside = self.file("_")?.local_path();
        Ok(inside.and_then(|path| path.parent().map(Path::to_owned)))
    }
}

/// A form that is equal for two paths which differ only in case or in Unicode normalisation.
pub fn folded(path: &str) -> String {
    if path.is_ascii() {
        return path.to_ascii_lowercase();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfd();
    // Only by way of upper case do `ς` and `σ`, or `ß` and `ss`, meet.
    let lower = decomposed.normalize(path).to_lowercase().to_uppercase().to_lowercase();
    decomposed.normalize(&lower).into_owned()
}

#[cfg(test)]
mod tests {
    use super::folded;

    #[test]
    fn paths_that_a_file_system_may_confuse_fold_alike() {
        for (a, b) in [("c=US/f", "c=us/F"), ("É", "e\u{301}"), ("ΟΔΟΣ", "οδοσ"), ("ẞ", "ss")]
        {
            assert_eq!(folded(a), folded(b));
        }
        assert_ne!(folded("é"), folded("e"));
    }
}
