//! How those who delete files and those who pin them avoid each other, without a lock.
//!
//! A deleter posts a notice of the files, and only then looks for pins. A new pin is published, and
//! only then checked against the notices and for its files. So one of them sees the other.

use std::collections::HashSet;

use futures::TryStreamExt;
use prodelta_log::storage::{Location, Storage};
use prodelta_log::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Family, locations, missing_files, to_bytes};
use crate::Snapshot;

const NOTICE_FOLDER: &str = "_pins/deleting";

#[derive(Serialize, Deserialize)]
struct Doomed {
    /// `main`, or the branch in whose folder they lie.
    log: String,
    paths: Vec<String>,
}

/// Says that some files are about to be deleted.
#[derive(Debug)]
#[must_use = "a notice stands until it is withdrawn"]
pub struct Notice(Location);

impl Notice {
    /// `paths` are within the folder of `table`.
    pub async fn post(table: &Storage, paths: Vec<String>) -> Result<Self> {
        let id = table.context().new_id();
        let file = Family::of(table).main.file(&format!("{NOTICE_FOLDER}/{id}.json"))?;
        file.write(to_bytes(&Doomed { log: Family::name_of(table), paths })?).await?;
        Ok(Self(file))
    }

    /// To be called once no more of the files will be deleted.
    pub async fn withdraw(self) -> Result<()> {
        self.0.delete().await?;
        // A table without branches and tags is left without their folders.
        for folder in self.0.local_path().iter().flat_map(|path| path.ancestors().skip(1).take(2)) {
            let _stays_unless_empty = std::fs::remove_dir(folder);
        }
        Ok(())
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
        let mut files = locations(state);
        while !doomed.is_empty()
            && let Some(file) = files.try_next().await?
        {
            if doomed.contains(&file) {
                return Err(state.blame()(lost(&file, "is being deleted")));
            }
        }
        // Nobody deletes the files of a log's latest state.
        let mut safe = HashSet::new();
        match Snapshot::load_if_exists(state.storage(), None).await? {
            Some(latest) if latest.table_id() != state.table_id() => {}
            Some(latest) if latest.version() == state.version() => return Ok(()),
            Some(latest) => safe = locations(&latest).try_collect().await?,
            None => {}
        }
        match missing_files(state, &mut safe).await?.first() {
            Some(file) => Err(state.blame()(lost(file, "is gone"))),
            None => Ok(()),
        }
    }

    async fn doomed(&self) -> Result<HashSet<Location>> {
        let mut doomed = HashSet::new();
        for (_, info, Doomed { log, paths }) in self.read_all(NOTICE_FOLDER).await? {
            let log = self.log(&log)?;
            // A name that no store takes is in no log.
            let files = paths.iter().filter_map(|path| log.file(path).ok());
            doomed.extend(files.filter(|_| !self.is_stale(&info)));
        }
        Ok(doomed)
    }

    /// Deletes the notices of deleters that were killed long ago.
    pub(super) async fn clear_notices(&self) -> Result<()> {
        for (name, info) in self.main.list_folder(NOTICE_FOLDER, "").await? {
            if self.is_stale(&info) && name.ends_with(".json") {
                self.main.file(&format!("{NOTICE_FOLDER}/{name}"))?.delete().await?;
            }
        }
        Ok(())
    }
}
