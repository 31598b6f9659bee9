//! The files that vacuum must keep.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use futures::TryStreamExt;
use prodelta_core::storage::{Location, Spellings, Storage, folded};
use prodelta_core::tasks::compute;
use prodelta_core::{Result, Version};
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::commits::read_each_commit;
use prodelta_refs::original_of;
use prodelta_snapshot::Snapshot;

/// The set of files in one table's folder that some snapshot needs.
///
/// It holds only hashes of paths, folded for case and Unicode form. A collision keeps a file too
/// long, but never loses one.
#[derive(Debug)]
pub(super) struct Needed {
    home: Arc<VacuumedTable>,
    hashes: HashSet<u64>,
    /// The logs and pins, with their versions, that have been read and need not be read again.
    read: HashSet<(String, Version)>,
}

/// The table whose folder is being vacuumed. Snapshots of other tables may refer to its files.
#[derive(Debug)]
struct VacuumedTable {
    storage: Storage,
    spellings: Spellings,
}

impl Needed {
    pub(super) fn new(storage: &Storage) -> Result<Self> {
        let spellings = Spellings::within(storage)?;
        let home = Arc::new(VacuumedTable { storage: storage.clone(), spellings });
        Ok(Self { home, hashes: HashSet::default(), read: HashSet::default() })
    }

    /// Records `version` of the log or pin `source` as read, and returns whether it was unread.
    pub(super) fn is_new(&mut self, source: &str, version: Version) -> bool {
        self.read.insert((source.to_owned(), version))
    }

    /// Whether the file at `path` within the table is needed.
    pub(super) fn contains(&self, path: &str) -> bool {
        self.hashes.contains(&path_hash(path)) || self.hashes.contains(&name_hash(path))
    }

    pub(super) fn keep_file(&mut self, file: Location) {
        self.home.hash_file(file, &mut self.hashes);
    }

    /// Keeps the live files of `state`, and those with a tombstone newer than `horizon_ms`.
    pub(super) async fn keep_state(&mut self, state: &Snapshot, horizon_ms: i64) -> Result<()> {
        for kind in [FileKind::Add, FileKind::Remove] {
            let (home, log) = (self.home.clone(), state.storage().clone());
            let mut lists = state.replay(kind, Detail::NoStatistics, move |list, rows| {
                let is_needed =
                    |&row: &usize| kind == FileKind::Add || list.time_ms(row) > horizon_ms;
                home.hash_rows(&log, list, rows.set_indices().filter(is_needed))
            });
            while let Some(hashes) = lists.try_next().await? {
                self.hashes.extend(hashes);
            }
        }
        Ok(())
    }

    /// Keeps the `cdc` files of the commits after `horizon_ms`, and the files that those removed.
    ///
    /// Tombstones are not enough: a checkpoint drops them by the retention in force when it was
    /// written, which may be shorter than the one used now.
    pub(super) async fn keep_history(&mut self, state: &Snapshot, horizon_ms: i64) -> Result<()> {
        let segment = state.segment_from(0).await?;
        let versions = segment.commits.range(..=state.version()).map(|(version, _)| *version);
        let newest_first = Vec::from_iter(versions).into_iter().rev();
        let mut commits = read_each_commit(state.log(), newest_first, None);
        while let Some((version, actions)) = commits.try_next().await? {
            let info = actions.commit_info.as_ref();
            let logged_ms =
                info.and_then(|i| i.in_commit_timestamp().or(i.0["timestamp"].as_i64()));
            let stored_ms = segment.commits.get(&version).map(|file| file.modified_ms);
            if logged_ms.max(stored_ms) <= Some(horizon_ms) {
                break;
            }
            let (home, log) = (self.home.clone(), state.storage().clone());
            let hashes = compute(move || {
                let lists = actions.files.iter();
                lists.map(|list| home.hash_rows(&log, list, replaced(list, horizon_ms))).collect()
            });
            let hashes: Vec<_> = hashes.await?;
            self.hashes.extend(hashes.into_iter().flatten());
        }
        Ok(())
    }
}

/// The indices in `list` of the `cdc` files, and of the files removed after `horizon_ms`.
fn replaced(list: &FileList, horizon_ms: i64) -> impl Iterator<Item = usize> {
    (0..list.len()).filter(move |&row| match list.kind(row) {
        FileKind::Add => false,
        FileKind::Cdc => true,
        // `deletionTimestamp` is optional. Without it, the removal is as recent as its commit.
        FileKind::Remove => list.time_ms(row) == 0 || list.time_ms(row) > horizon_ms,
    })
}

impl VacuumedTable {
    /// Hashes the data files and deletion vectors at `rows` of `list`. Relative paths resolve
    /// against `log`, the table that logged them.
    fn hash_rows(
        &self,
        log: &Storage,
        list: &FileList,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Vec<u64>> {
        let mut hashes = Vec::new();
        for row in rows {
            match log.resolve(list.path(row)) {
                Ok(file) => self.hash_file(file, &mut hashes),
                Err(_) => hashes.push(name_hash(list.path(row))),
            }
            let Some(vector) = list.deletion_vector(row) else { continue };
            match vector.location(log) {
                Ok(None) => {}
                Ok(Some(file)) => self.hash_file(file, &mut hashes),
                Err(_) if vector.storage_type == "p" => {
                    hashes.push(name_hash(&vector.path_or_inline_dv));
                }
                // The vector's file name is unknown, so going on could delete that file.
                Err(error) => return Err(error),
            }
        }
        Ok(hashes)
    }

    /// Hashes `file`. For a file under `_kept/` it also hashes the original, which is the path that
    /// the table's own log refers to.
    fn hash_file(&self, file: Location, hashes: &mut impl Extend<u64>) {
        let original =
            Some(original_of(&self.storage, file.clone())).filter(|found| *found != file);
        for file in original.iter().chain([&file]) {
            hashes.extend(self.spellings.paths_of(file).iter().map(|path| path_hash(path)));
            // The file seems to lie outside the table, but a mount may lead back into it, so keep
            // every file of that name.
            if self.storage.relative(file).is_none() {
                hashes.extend([name_hash(file.path().as_ref())]);
            }
        }
    }
}

fn path_hash(path: &str) -> u64 {
    FixedState::default().hash_one(("path", folded(path)))
}

fn name_hash(path: &str) -> u64 {
    FixedState::default().hash_one(("name", folded(path.rsplit('/').next().unwrap_or(path))))
}
