//! Where a table may be created.
//!
//! A vacuum deletes every visible file below its table that the log does not name. So a new table
//! must not lie above other files, nor below another table.

use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::protocol::Feature;
use prodelta_log::segment::{LOG_FOLDER, LogFile};
use prodelta_refs::lake::LakeStore;
use prodelta_refs::{KEPT_FOLDER, MAIN, RefStore, lake_branch_around};
use prodelta_snapshot::Snapshot;
use uuid::fmt::Hyphenated;

use super::TransactionState;
use crate::{folder, is_dropped};

/// What operating systems put into folders of their own accord.
const SYSTEM_NAMES: [&str; 3] = ["Thumbs.db", "desktop.ini", "lost+found"];
/// Hadoop marks a folder on an object store with an empty file of this ending.
const FOLDER_MARK: &str = "_$folder$";

impl TransactionState {
    /// Fails if the vacuum of a table created here would delete others' files, or the reverse.
    ///
    /// On a lake's branch, it also fails if the table would hide one that `main` has got since.
    pub async fn require_own_folder(&mut self) -> Result<()> {
        self.require_free_folder().await?;
        if self.place_features.is_empty() || self.base.is_some() {
            return Ok(());
        }
        self.require_distinct_name().await?;
        match Snapshot::load_if_exists(&RefStore::of(self.log()).log(MAIN)?, None).await? {
            Some(main) if !is_dropped(&main).await? => Err(Error::not_found(
                "the table was created after this branch of the lake, which does not have it",
            )
            .with_hint("Merge the lake's `main` into the branch first.")),
            _ => Ok(()),
        }
    }

    /// SQL could not tell two tables of a lake apart whose names differ only in case.
    async fn require_distinct_name(&self) -> Result<()> {
        let Some((lake, name)) = LakeStore::around(self.storage()) else { return Ok(()) };
        let folders = folder::list_subfolders(lake.root()).await?;
        match folders
            .iter()
            .find(|other| **other != name && other.to_lowercase() == name.to_lowercase())
        {
            Some(other) => Err(Error::invalid(format!(
                "the lake has `{other}`, and `{name}` differs from it only in case"
            ))),
            None => Ok(()),
        }
    }

    /// Like [`Self::require_own_folder`], for a table that starts as a copy of its other branch.
    pub(crate) async fn require_free_folder(&mut self) -> Result<()> {
        let storage = self.storage().clone();
        // A catalog gives each table a folder of its own.
        if storage.is_named() {
            return Ok(());
        }
        if lake_branch_around(self.log()).await?.is_some() {
            self.place_features = vec![Feature::BRANCH];
        }
        let (outer, foreign) =
            futures::join!(self.require_no_outer_table(), foreign_file(&storage));
        outer?;
        let Some(path) = foreign? else { return Ok(()) };
        // The file may be of a writer that has created the table meanwhile.
        if has_log(&storage).await? {
            return Ok(());
        }
        Err(match path.split_once(&format!("/{LOG_FOLDER}/")) {
            Some((inner, _)) => {
                Error::invalid(format!("the folder holds another table, `{inner}`"))
                    .with_hint("A vacuum could delete its files. Choose an empty folder.")
            }
            None => Error::invalid(format!("the folder has other files, such as `{path}`"))
                .with_hint(
                    "A vacuum of the new table would delete them. Choose an empty folder, or make \
                     a table of Parquet files with `convert`.",
                ),
        })
    }

    /// Fails if the folder lies where the vacuum of another table reaches.
    pub async fn require_no_outer_table(&mut self) -> Result<()> {
        let (mut inner, mut outer_folders) = (self.storage().clone(), Vec::new());
        while let Some(name) = inner.file("")?.path().filename().map(str::to_owned) {
            inner = inner.below("..")?;
            if is_vacuumed(&name) || [LOG_FOLDER, KEPT_FOLDER].contains(&&*name) {
                outer_folders.push(inner.clone());
            }
        }
        let found = future::join_all(outer_folders.iter().map(has_log)).await;
        for (outer, found) in outer_folders.iter().zip(found) {
            match found {
                Ok(true) => {
                    let message = format!("the folder lies inside the table {}", outer.url());
                    return Err(Error::invalid(message).with_hint(
                        "Its vacuum could delete the new table. Write to that table, or choose a \
                         folder outside it.",
                    ));
                }
                Err(error) if error.kind() == ErrorKind::Unavailable && !outer.is_local() => {
                    return Err(error);
                }
                // A writer's rights often end at its own folder.
                Ok(false) | Err(_) => {}
            }
        }
        Ok(())
    }
}

/// Whether a vacuum, ours or Spark's, may take a file or enter a folder of this name.
fn is_vacuumed(name: &str) -> bool {
    let is_partition = name.starts_with('_') && name.contains('=');
    !name.starts_with(['_', '.'])
        || is_partition
        || ["_change_data", "_delta_index"].iter().any(|prefix| name.starts_with(prefix))
}

/// Lists only as far as the first file of a log.
async fn has_log(table: &Storage) -> Result<bool> {
    let files = table.below(LOG_FOLDER)?.list_all();
    let logged = files.try_any(|(file, _)| {
        future::ready(file.path().filename().and_then(LogFile::parse).is_some())
    });
    logged.await
}

/// The path of a file that is at risk, or of the log of a table that is.
async fn foreign_file(table: &Storage) -> Result<Option<String>> {
    let files = folder::list(table, |name| is_vacuumed(name) && !SYSTEM_NAMES.contains(&name));
    let is_local = table.is_local();
    let foreign = files.try_filter_map(move |(path, file)| {
        let marks_folder = file.size == 0 && (!is_local || path.ends_with(FOLDER_MARK));
        future::ok((!marks_folder && is_foreign(&path)).then_some(path))
    });
    foreign.boxed().try_next().await
}

fn is_foreign(path: &str) -> bool {
    if let Some((inner_table, _)) = path.split_once(&format!("/{LOG_FOLDER}/")) {
        return inner_table.split('/').all(is_vacuumed);
    }
    let name = path.rsplit('/').next().unwrap_or(path);
    // A racing creator has such files here, and so has a write that was killed.
    let id = name.strip_prefix("part-").and_then(|rest| rest.split_once('.'));
    let is_ours = id.is_some_and(|(id, _)| id.parse::<Hyphenated>().is_ok());
    path.split('/').all(is_vacuumed) && !is_ours && !SYSTEM_NAMES.contains(&name)
}
