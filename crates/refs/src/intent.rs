//! The lock-free protocol between deleting files and pinning them.
//!
//! **The race.** A deleter (vacuum, or the deletion of a branch) finds that nothing needs a file,
//! while another process creates a branch or tag of a state that has the file.
//!
//! **The order.** Each side writes first and reads second:
//!
//! - The deleter posts a [`FileIntent`] that lists the files. Then it reads the
//!   [`GcRoots`](crate::GcRoots), deletes the files that no root needs, and withdraws the intent.
//! - The pinner publishes its pin. Then [`RefStore::check_kept`] reads the intents, and last checks
//!   that the files exist.
//!
//! If the pin is published before the deleter reads the roots, the deleter spares its files. If it
//! is published later, the intent was posted before it. The pinner then either sees the intent or,
//! if that is withdrawn already, finds the file missing, and fails.
//!
//! **Why no other order works.** If the deleter read the roots before posting, a pin could be
//! published and pass its check between those two steps, and then lose its file. If the pinner
//! checked before publishing, a whole deletion could run between those two steps. If it checked the
//! files before the intents, a deleter could delete and withdraw between those two reads.
//!
//! A restore makes old files live again, and so acts as a pinner. In place of a pin, it posts an
//! intent to restore, which stands until it has committed.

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

/// The content of an intent's file.
#[derive(Serialize, Deserialize)]
struct IntentFile {
    /// `main`, or the branch whose folder the paths are relative to.
    log: String,
    paths: Vec<String>,
}

/// A posted announcement that some files are about to be deleted, or to be restored.
#[derive(Debug)]
#[must_use = "an intent stands until it is withdrawn"]
pub struct FileIntent(Location);

impl FileIntent {
    /// Announces the deletion of `paths`, which are relative to the folder of `table`. Read the
    /// roots only after this has returned.
    pub async fn post(table: &DeltaLog, paths: Vec<String>) -> Result<Self> {
        Self::post_in(DELETING, table, paths).await
    }

    /// Announces that a restore needs `files`. A vacuum that has not yet posted its own intent to
    /// delete them will spare them.
    pub async fn of_restore(table: &DeltaLog, files: &[Location]) -> Result<Self> {
        let main = RefStore::of(table).log(MAIN)?;
        let paths =
            files.iter().filter_map(|file| main.storage().relative(file)).map(str::to_owned);
        Self::post_in(RESTORING, &main, paths.collect()).await
    }

    async fn post_in(folder: &str, table: &DeltaLog, paths: Vec<String>) -> Result<Self> {
        let id = table.storage().context().new_id();
        let file = RefStore::of(table).main().file(&format!("{folder}/{id}.json"))?;
        file.write(to_bytes(&IntentFile { log: RefStore::name_of(table.storage()), paths })?)
            .await?;
        Ok(Self(file))
    }

    /// Removes the intent. Call it only when no deletion can still land, or the restore has ended.
    pub async fn withdraw(self) -> Result<()> {
        self.0.delete().await?;
        // Remove the folders if they are empty, so that a vacuum leaves no `_pins/` in a table
        // without branches or tags.
        for folder in self.0.local_path().iter().flat_map(|path| path.ancestors().skip(1).take(2)) {
            let _stays_unless_empty = std::fs::remove_dir(folder);
        }
        Ok(())
    }
}

/// The files that the standing intents to delete name.
#[derive(Debug)]
pub struct PendingDeletes {
    main: Spellings,
    /// Relative to the main table, with case and Unicode normalization folded.
    paths: HashSet<String>,
}

impl PendingDeletes {
    /// Whether no deletion is announced.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether `file` is about to be deleted, under any spelling of its path.
    pub fn contains(&self, file: &Location) -> bool {
        !self.is_empty() && self.main.paths_of(file).iter().any(|p| self.paths.contains(&folded(p)))
    }
}

impl RefStore {
    /// Fails if a file of `state` is missing or about to be deleted.
    ///
    /// Call it only after the pin of `state` is published. Before that, a vacuum could pass over
    /// the pin and delete a file that this check has just found.
    pub async fn check_kept(&self, state: &Snapshot) -> Result<()> {
        let lost = |file: &Location, how: &str| {
            Error::not_found(format!("a file of this state {how}"))
                .with_file(file)
                .with_hint("Vacuum deletes the files that only old versions use. Take a newer one.")
        };
        let pending_deletes = self.pending_deletes().await?;
        // The files of a log's latest version are safe from vacuum, even if a restore brought them
        // back after an intent named them. They are not safe from the deletion of a branch, so a
        // branch gets no such exemption while any intent stands.
        let is_branch = RefStore::name_of(state.storage()) != MAIN;
        let mut safe = HashSet::new();
        match Snapshot::load_if_exists(state.log(), None).await? {
            Some(latest) if latest.table_id() != state.table_id() => {}
            Some(_) if is_branch && !pending_deletes.is_empty() => {}
            // The latest version needs no check, unless it was read from a pin's checkpoint: that
            // may name kept files, which the log does not protect.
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

    /// The files that a vacuum or the deletion of a branch is about to delete.
    pub async fn pending_deletes(&self) -> Result<PendingDeletes> {
        let named = self.files_of_intents(DELETING).await?;
        let paths =
            named.iter().filter_map(|file| self.main().relative(file)).map(folded).collect();
        Ok(PendingDeletes { main: Spellings::within(self.main())?, paths })
    }

    /// The files that a restore is about to make live.
    ///
    /// A deleter must read these before the latest version. In the other order, a restore could
    /// commit and withdraw its intent between the two reads, and neither read would show its files.
    pub async fn returning(&self) -> Result<HashSet<Location>> {
        self.files_of_intents(RESTORING).await
    }

    async fn files_of_intents(&self, folder: &str) -> Result<HashSet<Location>> {
        let mut named = HashSet::new();
        for (_, info, IntentFile { log, paths }) in self.read_all(folder).await? {
            let log = self.log(&log)?;
            // Skip a path that the store rejects: no log can refer to it.
            let files = paths.iter().filter_map(|path| log.storage().file(path).ok());
            named.extend(files.filter(|_| !self.is_stale(&info)));
        }
        Ok(named)
    }

    /// Deletes the stale intents, which killed processes left behind.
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
