//! How those who delete files and those who pin them avoid each other, without a lock.
//!
//! A deleter posts a notice of the files, and only then looks for pins. A new pin is published, and
//! only then checked against the notices and for its files. So one of them sees the other. A restore
//! does as a pin does, with a notice of the files that it brings back.

use std::collections::HashSet;

use futures::TryStreamExt;
use prodelta_log::storage::{Location, Spellings, Storage, folded};
use prodelta_log::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Family, MAIN, locations, missing_files, to_bytes};
use crate::Snapshot;

const DELETING: &str = "_pins/deleting";
const RESTORING: &str = "_pins/restoring";

#[derive(Serialize, Deserialize)]
struct Named {
    /// `main`, or the branch in whose folder they lie.
    log: String,
    paths: Vec<String>,
}

/// Says that some files are about to be deleted, or to be restored.
#[derive(Debug)]
#[must_use = "a notice stands until it is withdrawn"]
pub struct Notice(Location);

impl Notice {
    /// Of a deletion. `paths` are within the folder of `table`.
    pub async fn post(table: &Storage, paths: Vec<String>) -> Result<Self> {
        Self::post_in(DELETING, table, paths).await
    }

    /// Keeps `files` from every vacuum that has not yet posted a notice of them.
    pub async fn of_restore(table: &Storage, files: &[Location]) -> Result<Self> {
        let main = Family::of(table).main;
        let paths = files.iter().filter_map(|file| main.relative(file)).map(str::to_owned);
        Self::post_in(RESTORING, &main, paths.collect()).await
    }

    async fn post_in(folder: &str, table: &Storage, paths: Vec<String>) -> Result<Self> {
        let id = table.context().new_id();
        let file = Family::of(table).main.file(&format!("{folder}/{id}.json"))?;
        file.write(to_bytes(&Named { log: Family::name_of(table), paths })?).await?;
        Ok(Self(file))
    }

    /// To be called once no more of the files will be deleted, or the restore has ended.
    pub async fn withdraw(self) -> Result<()> {
        self.0.delete().await?;
        // A table without branches and tags is left without their folders.
        for folder in self.0.local_path().iter().flat_map(|path| path.ancestors().skip(1).take(2)) {
            let _stays_unless_empty = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}

/// The files that someone is about to delete.
#[derive(Debug)]
pub struct Doomed {
    main: Spellings,
    /// Within the main table, and folded.
    paths: HashSet<String>,
}

impl Doomed {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether `file` is one of them, under any of its paths.
    pub fn contains(&self, file: &Location) -> bool {
        !self.is_empty() && self.main.paths_of(file).iter().any(|p| self.paths.contains(&folded(p)))
    }
}

impl Family {
    /// Fails if a file of `state`, whose pin has been published, is gone or about to go.
    pub async fn check_kept(&self, state: &Snapshot) -> Result<()> {
        let lost = |file: &Location, how: &str| {
            Error::not_found(format!("a file of this state {how}"))
                .with_file(file)
                .with_hint("Vacuum deletes the files that only old versions use. Take a newer one.")
        };
        let doomed = self.doomed().await?;
        // Vacuum never deletes the files of a log's latest state, though its notice may name some
        // that a restore has brought back. Only the deletion of a branch does.
        let is_branch = Family::name_of(state.storage()) != MAIN;
        let mut safe = HashSet::new();
        match Snapshot::load_if_exists(state.storage(), None).await? {
            Some(latest) if latest.table_id() != state.table_id() => {}
            Some(_) if is_branch && !doomed.is_empty() => {}
            // A pin's checkpoint may name kept files, which the log's same version does not.
            Some(latest) if latest.version() == state.version() && !state.is_pinned() => {
                return Ok(());
            }
            Some(latest) => safe = locations(&latest).try_collect().await?,
            None => {}
        }
        let mut files = locations(state);
        while !doomed.is_empty()
            && let Some(file) = files.try_next().await?
        {
            if doomed.contains(&file) && !safe.contains(&file) {
                return Err(state.blame()(lost(&file, "is being deleted")));
            }
        }
        match missing_files(state, &mut safe).await?.first() {
            Some(file) => Err(state.blame()(lost(file, "is gone"))),
            None => Ok(()),
        }
    }

    pub async fn doomed(&self) -> Result<Doomed> {
        let named = self.named_in(DELETING).await?;
        let paths = named.iter().filter_map(|file| self.main.relative(file)).map(folded).collect();
        Ok(Doomed { main: Spellings::within(&self.main)?, paths })
    }

    /// The files that a restore is about to make live.
    pub async fn returning(&self) -> Result<HashSet<Location>> {
        self.named_in(RESTORING).await
    }

    async fn named_in(&self, folder: &str) -> Result<HashSet<Location>> {
        let mut named = HashSet::new();
        for (_, info, Named { log, paths }) in self.read_all(folder).await? {
            let log = self.log(&log)?;
            // A name that no store takes is in no log.
            let files = paths.iter().filter_map(|path| log.file(path).ok());
            named.extend(files.filter(|_| !self.is_stale(&info)));
        }
        Ok(named)
    }

    /// Deletes the notices of those who were killed long ago.
    pub(super) async fn clear_notices(&self) -> Result<()> {
        for folder in [DELETING, RESTORING] {
            for (name, info) in self.main.list_folder(folder, "").await? {
                if self.is_stale(&info) && name.ends_with(".json") {
                    self.main.file(&format!("{folder}/{name}"))?.delete().await?;
                }
            }
        }
        Ok(())
    }
}
