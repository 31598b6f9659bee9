//! What the replay remembers of each data file.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use prodelta_log::actions::{DataFile, FileKey, StringPairs};

/// Every data file that the replay has met, removed ones included. An entry has a fixed size: a
/// hash stands for the path, and files share their partition values.
#[derive(Debug, Default)]
pub(super) struct Files {
    by_path: HashMap<u64, LastAdd>,
    partitions: HashSet<Arc<StringPairs>>,
    live_count: usize,
}

/// The latest `add` action for a path.
#[derive(Debug)]
pub(super) struct LastAdd {
    pub(super) is_live: bool,
    /// The hash of the path and the deletion vector's ID.
    key: u64,
    pub(super) size: u64,
    pub(super) num_records: Option<u64>,
    pub(super) base_row_id: Option<i64>,
    pub(super) default_row_commit_version: Option<i64>,
    partition_values: Arc<StringPairs>,
}

impl Files {
    pub(super) fn last_add(&self, file: &DataFile) -> Option<&LastAdd> {
        self.by_path.get(&path_hash(file))
    }

    /// The live file at the path of `file`, whatever its deletion vector.
    pub(super) fn live_at(&self, file: &DataFile) -> Option<&LastAdd> {
        self.last_add(file).filter(|add| add.is_live)
    }

    /// Whether `file` is live, with the same deletion vector.
    pub(super) fn has_live(&self, file: &DataFile) -> bool {
        self.live_at(file).is_some_and(|add| add.is_for(file))
    }

    pub(super) fn live(&self) -> impl Iterator<Item = &LastAdd> {
        self.by_path.values().filter(|add| add.is_live)
    }

    pub(super) fn live_count(&self) -> usize {
        self.live_count
    }

    pub(super) fn add(&mut self, file: &DataFile) {
        let known = self.partitions.get(&file.partition_values).cloned();
        let partition_values = known.unwrap_or_else(|| Arc::new(file.partition_values.clone()));
        self.partitions.insert(partition_values.clone());
        let add = LastAdd {
            is_live: true,
            key: hash(FileKey::of(file)),
            size: file.size,
            num_records: file.num_records(),
            base_row_id: file.base_row_id,
            default_row_commit_version: file.default_row_commit_version,
            partition_values,
        };
        let replaced = self.by_path.insert(path_hash(file), add);
        self.live_count += usize::from(!replaced.is_some_and(|old| old.is_live));
    }

    pub(super) fn remove(&mut self, file: &DataFile) {
        let add = self.by_path.get_mut(&path_hash(file));
        if let Some(add) = add.filter(|add| add.is_live && add.is_for(file)) {
            add.is_live = false;
            self.live_count -= 1;
        }
    }
}

impl LastAdd {
    /// Whether it has the path and the deletion vector of `file`.
    pub(super) fn is_for(&self, file: &DataFile) -> bool {
        self.key == hash(FileKey::of(file))
    }

    /// `remove` with all that reading the file takes, which a remove may leave out. Of the
    /// statistics, it has only the row count.
    pub(super) fn complete(&self, remove: &DataFile) -> DataFile {
        DataFile {
            partition_values: StringPairs::clone(&self.partition_values),
            size: self.size,
            stats: self.num_records.map(|rows| format!(r#"{{"numRecords":{rows}}}"#)),
            base_row_id: self.base_row_id,
            ..remove.clone()
        }
    }
}

/// Equal for the spellings that replay takes for one path.
pub(super) fn path_hash(file: &DataFile) -> u64 {
    hash(FileKey::of(&DataFile { path: file.path.clone(), ..DataFile::default() }))
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}
