//! How those who delete files and those who pin them avoid each other, without a lock.
//!
//! A deleter posts a intent of the files, and only then looks for pins. A new pin is published, and
//! only then checked against the intents and for its files. So one of them sees the other. A restore
//! does as a pin does, with a intent of the files that it brings back.

use std::collections::HashSet;

use futures::TryStreamExt;
use prodelta_core::storage::{Location, Spellings, folded};
use prodelta_core::{Error, Result};
use prodelta_log::DeltaLog;
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::store::to_bytes;
use crate::{MAIN, RefStore, locations, missing_files};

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
pub struct FileIntent(Location);

impl FileIntent {
    /// Of a deletion. `paths` are within the folder of `table`.
    pub async fn post(table: &DeltaLog, paths: Vec<String>) -> Result<Self> {
        Self::post_in(DELETING, table, paths).await
    }

    /// Keeps `files` from every vacuum that has not yet posted a intent of them.
    pub async fn of_restore(table: &DeltaLog, files: &[Location]) -> Result<Self> {
        let main = RefStore::of(table).log(MAIN)?;
        let paths =
            files.iter().filter_map(|file| main.storage().relative(file)).map(str::to_owned);
        Self::post_in(RESTORING, &main, paths.collect()).await
    }

    async fn post_in(folder: &str, table: &DeltaLog, paths: Vec<String>) -> Result<Self> {
        let id = table.storage().context().new_id();
        let file = RefStore::of(table).main().file(&format!("{folder}/{id}.json"))?;
        file.write(to_bytes(&Named { log: RefStore::name_of(table.storage()), paths })?).await?;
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
pub struct PendingDeletes {
    main: Spellings,
    /// Within the main table, and folded.
    paths: HashSet<String>,
}

impl PendingDeletes {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether `file` is one of them, under any of its paths.
    pub fn contains(&self, file: &Location) -> bool {
        !self.is_empty() && self.main.paths_of(file).iter().any(|p| self.paths.contains(&folded(p)))
    }
}

impl RefStore {
    /// Fails if a file of `state`, whose pin has been published, is gone or about to go.
    pub async fn check_kept(&self, state: &Snapshot) -> Result<()> {
        let lost = |file: &Location, how: &str| {
            Error::not_found(format!("a file of this state {how}"))
                .with_file(file)
                .with_hint("Vacuum deletes the files that only old versions use. Take a newer one.")
        };
        let pending_deletes = self.pending_deletes().await?;
        // Vacuum never deletes the files of a log's latest state, though its intent may name some
        // that a restore has brought back. Only the deletion of a branch does.
        let is_branch = RefStore::name_of(state.storage()) != MAIN;
        let mut safe = HashSet::new();
        match Snapshot::load_if_exists(state.log(), None).await? {
            Some(latest) if latest.table_id() != state.table_id() => {}
            Some(_) if is_branch && !pending_deletes.is_empty() => {}
            // A pin's checkpoint may name kept files, which the log's same version does not.
            Some(latest) if latest.version() == state.version() && !state.is_pinned() => {
                return Ok(());
            }
            Some(latest) => safe = locations(&latest).try_collect().await?,
            None => {}
        }
        let mut files = locations(state);
        while !pending_deletes.is_empty()
            && let Some(file) = files.try_next().await?
        {
            if pending_deletes.contains(&file) && !safe.contains(&file) {
                return Err(state.with_context()(lost(&file, "is being deleted")));
            }
        }
        match missing_files(state, &mut safe).await?.first() {
            Some(file) => Err(state.with_context()(lost(file, "is gone"))),
            None => Ok(()),
        }
    }

    pub async fn pending_deletes(&self) -> Result<PendingDeletes> {
        let named = self.named_in(DELETING).await?;
        let paths =
            named.iter().filter_map(|file| self.main().relative(file)).map(folded).collect();
        Ok(PendingDeletes { main: Spellings::within(self.main())?, paths })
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
            let files = paths.iter().filter_map(|path| log.storage().file(path).ok());
            named.extend(files.filter(|_| !self.is_stale(&info)));
        }
        Ok(named)
    }

    /// Deletes the intents of those who were killed long ago.
    pub(crate) async fn clear_intents(&self) -> Result<()> {
        for folder in [DELETING, RESTORING] {
            for (name, info) in self.main().list_folder(folder, "").await? {
                if self.is_stale(&info) && name.ends_with(".json") {
                    self.main().file(&format!("{folder}/{name}"))?.delete().await?;
                }
            }
        }
        Ok(())
    }
}
