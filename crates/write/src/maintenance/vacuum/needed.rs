//! The files that vacuum must keep.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use futures::TryStreamExt;
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::commits::read_each_commit;
use prodelta_log::storage::{Location, Storage};
use prodelta_log::{Result, Version};
use prodelta_snapshot::Snapshot;

/// The files in one table's folder that some state needs.
///
/// Only hashes are held. A collision keeps a file too long, and can lose none.
#[derive(Debug)]
pub(super) struct Needed {
    /// The table whose folder is vacuumed. The states may be of other tables.
    home: Storage,
    hashes: HashSet<u64>,
    /// The logs and pins that have been read, with their versions.
    read: HashSet<(String, Version)>,
    pub(super) retention_ms: i64,
}

#[derive(Hash)]
enum Spelling<'a> {
    Path(&'a str),
    /// The name of a file that seems to lie elsewhere. A link or a mount may lead back here.
    Name(&'a str),
}

impl Spelling<'_> {
    fn hashed(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

impl Needed {
    pub(super) fn new(home: &Storage, retention_ms: i64) -> Self {
        let (hashes, read) = Default::default();
        Self { home: home.clone(), hashes, read, retention_ms }
    }

    /// Whether this is the first time that `version` of `source` comes up.
    pub(super) fn is_new(&mut self, source: &str, version: Version) -> bool {
        self.read.insert((source.to_owned(), version))
    }

    /// Whether the file at `path` within the table is needed.
    pub(super) fn contains(&self, path: &str) -> bool {
        let spellings = [Spelling::Path(path), Spelling::Name(file_name(path))];
        spellings.iter().any(|spelling| self.hashes.contains(&spelling.hashed()))
    }

    /// Keeps the files of `state`, and those that its tombstones say were live after `horizon_ms`.
    pub(super) async fn keep_state(&mut self, state: &Snapshot, horizon_ms: i64) -> Result<()> {
        for kind in [FileKind::Add, FileKind::Remove] {
            let (home, log) = (self.home.clone(), state.storage().clone());
            let mut lists = state.replay(kind, Detail::NoStatistics, move |list, rows| {
                hashes_of(&home, &log, list, rows.set_indices(), horizon_ms)
            });
            while let Some(hashes) = lists.try_next().await? {
                self.hashes.extend(hashes);
            }
        }
        Ok(())
    }

    /// Keeps the files that commits removed after `horizon_ms`, whose tombstones a checkpoint may
    /// have let go.
    pub(super) async fn keep_removed(&mut self, state: &Snapshot, horizon_ms: i64) -> Result<()> {
        let listing = state.listing_from(0).await?;
        let covered = listing.commits.range(..=state.checkpoint_version().unwrap_or(0));
        let recent = covered.skip_while(|(_, file)| file.modified_ms <= horizon_ms);
        let versions: Vec<_> = recent.map(|(version, _)| *version).collect();
        let mut commits = read_each_commit(state.storage(), versions.into_iter(), None);
        while let Some((_, actions)) = commits.try_next().await? {
            for list in &actions.files {
                let rows = list.rows_of(FileKind::Remove);
                let rows = rows.set_indices();
                self.hashes.extend(hashes_of(&self.home, state.storage(), list, rows, horizon_ms)?);
            }
        }
        Ok(())
    }
}

/// The data files and deletion vectors of `rows`, which come from the log of table `log`.
fn hashes_of(
    home: &Storage,
    log: &Storage,
    list: &FileList,
    rows: impl Iterator<Item = usize>,
    horizon_ms: i64,
) -> Result<Vec<u64>> {
    let hash = |location: Option<Location>, logged: &str| {
        let spelling = match &location {
            Some(location) => match home.relative(location) {
                Some(path) => Spelling::Path(path),
                None => Spelling::Name(file_name(location.path().as_ref())),
            },
            None => Spelling::Name(file_name(logged)),
        };
        spelling.hashed()
    };
    let mut hashes = Vec::new();
    for row in rows.filter(|&row| list.kind(row) == FileKind::Add || list.time_ms(row) > horizon_ms)
    {
        hashes.push(hash(log.resolve(list.path(row)).ok(), list.path(row)));
        let Some(vector) = list.deletion_vector(row) else { continue };
        match vector.location(log) {
            Ok(None) => {}
            // Without its name, we could delete the very file.
            Err(error) if vector.storage_type != "p" => return Err(error),
            located => hashes.push(hash(located.ok().flatten(), &vector.path_or_inline_dv)),
        }
    }
    Ok(hashes)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
