//! What a transaction has read, and whether another commit has changed any of it.
//!
//! A read is a predicate, and for a merge also the source's keys. A commit changes it only if it
//! adds or removes a row that the read would find. Statistics settle that where they can, and the
//! rows themselves where not.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::{Field, Reservation, Result, Runtime, Schema};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::{Actions, DataFile, FileKind};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, Rows};
use prodelta_snapshot::skipping::FileFilter;
use prodelta_zset::KeyIndex;

use super::TransactionState;
use super::vectors::deleted_rows;

/// What the commit depends on. A commit that wins the race and changes it is a conflict.
#[derive(Debug, Default)]
pub(super) struct Reads {
    pub(super) rows: Vec<RowRead>,
    /// The live files that may hold any of those rows.
    paths: HashSet<String>,
    /// Files of which any change is a conflict.
    pub(super) whole_files: HashSet<String>,
    /// Applications whose version was read.
    pub(super) apps: BTreeSet<String>,
    /// Whether any other commit at all is a conflict.
    pub(super) everything: bool,
}

/// The rows for which `filter` is true, and that have one of the `keys`.
#[derive(Debug)]
pub(super) struct RowRead {
    /// What `filter` and `keys` are bound to.
    config: Arc<TableConfiguration>,
    filter: BoundExpr,
    keys: Option<(Vec<BoundExpr>, Arc<KeySet>)>,
    /// The part of `filter` that the log's statistics can answer.
    files: FileFilter,
}

/// Keys, in which null equals null. They are indexed when first looked up.
#[derive(Debug)]
pub(crate) struct KeySet {
    columns: Vec<ArrayRef>,
    index: OnceLock<Result<KeyIndex>>,
    _memory: Reservation,
}

impl KeySet {
    /// `None` if there is no memory for them.
    pub(crate) fn new(columns: Vec<ArrayRef>, runtime: &Runtime) -> Option<Arc<Self>> {
        const INDEX_BYTES_PER_ROW: usize = 64;
        let values: usize = columns.iter().map(|column| column.get_array_memory_size()).sum();
        let mut memory = runtime.budget().reserve(0);
        let fits = memory.try_grow(values + INDEX_BYTES_PER_ROW * columns.first()?.len());
        fits.then(|| Arc::new(Self { columns, index: OnceLock::new(), _memory: memory }))
    }

    pub(crate) fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// The rows of `keys` that are in the set.
    pub(crate) fn find(&self, keys: &[ArrayRef]) -> Result<Vec<u32>> {
        let index = self.index.get_or_init(|| KeyIndex::new(self.columns.clone()));
        let found = index.as_ref().map_err(Clone::clone)?.equal_rows(keys)?;
        Ok(found.into_iter().map(|(row, _)| row).collect())
    }
}

impl TransactionState {
    /// The live files that may hold rows for which `filter` is true, with all their fields.
    ///
    /// The commit then conflicts with one that adds or removes such a row.
    pub async fn read_files(&mut self, filter: Option<&BoundExpr>) -> Result<Vec<DataFile>> {
        self.read_files_by_key(filter, None).await
    }

    /// Like [`Self::read_files`], but only rows count whose expressions give one of the keys.
    pub(crate) async fn read_files_by_key(
        &mut self,
        filter: Option<&BoundExpr>,
        keys: Option<(Vec<BoundExpr>, Arc<KeySet>)>,
    ) -> Result<Vec<DataFile>> {
        let config = self.config()?.clone();
        let filter = filter.cloned().unwrap_or_else(|| BoundExpr::all(Vec::new()));
        let logged_config = self.base.as_ref().map_or(&config, |base| base.config());
        let logged = as_logged(&filter, config.schema(), logged_config.schema());
        let files: Vec<DataFile> = match &self.base {
            Some(base) => base.data_files(Some(&logged), Detail::Everything).try_collect().await?,
            None => Vec::new(),
        };
        let file_filter = FileFilter::new(logged_config, &logged);
        self.reads.rows.push(RowRead { config, filter, keys, files: file_filter });
        self.reads.paths.extend(files.iter().map(|file| file.path.clone()));
        Ok(files)
    }

    /// Makes the commit conflict with one that removes or masks any of these files.
    pub(crate) fn depend_on(&mut self, paths: impl IntoIterator<Item = String>) {
        self.reads.whole_files.extend(paths);
    }

    /// Makes the commit conflict with any other that lands first.
    pub fn forbid_rebase(&mut self) {
        self.reads.everything = true;
    }
}

/// The terms of `filter` that the log has statistics for. It knows nothing yet of the columns that
/// `schema` adds, moves or widens.
fn as_logged(filter: &BoundExpr, schema: &Schema, logged: &Schema) -> BoundExpr {
    let type_in = |schema: &Schema, column| schema.fields.get(column).map(Field::to_arrow);
    let is_as_logged = |&column: &usize| match type_in(schema, column) {
        None => schema.fields.len() == logged.fields.len(),
        known => known == type_in(logged, column),
    };
    let mut terms = filter.conjuncts();
    terms.retain(|term| term.columns().iter().all(is_as_logged));
    BoundExpr::all(terms)
}

/// A file as it was before a commit and after it. `None` where it is not live.
#[derive(Debug, Default)]
struct FileChange {
    before: Option<DataFile>,
    after: Option<DataFile>,
}

impl Reads {
    pub(super) fn extend(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.paths.extend(other.paths);
        self.whole_files.extend(other.whole_files);
        self.apps.extend(other.apps);
        self.everything |= other.everything;
    }

    /// Whether `winner` added or removed a row that was read. Call it for each winner in order.
    pub(super) async fn are_changed_by(
        &mut self,
        winner: &Actions,
        table: &Storage,
    ) -> Result<bool> {
        for read in &self.rows {
            let changes = read.candidates(winner, &mut self.paths)?;
            if changes.is_empty() {
                continue;
            }
            match read.finds_any(changes, table).await {
                Ok(false) => {}
                Err(error) if error.is_from_storage() => return Err(error),
                // Rows that cannot be read or tested may be any. A new attempt reports the cause.
                Ok(true) | Err(_) => return Ok(true),
            }
        }
        Ok(false)
    }
}

impl RowRead {
    /// The files in which `winner` may have changed a row of this read. Those that it only moved
    /// such rows to are added to `paths`.
    fn candidates(&self, winner: &Actions, paths: &mut HashSet<String>) -> Result<Vec<FileChange>> {
        let (mut changes, mut suspects) = (BTreeMap::<&str, FileChange>::new(), HashSet::new());
        for list in &winner.files {
            let may_match = self.files.may_match(list)?;
            for (row, may_match) in may_match.iter().enumerate() {
                let path = list.path(row);
                match (list.kind(row), list.data_change(row)) {
                    (FileKind::Add, false) if may_match => drop(paths.insert(path.to_owned())),
                    (FileKind::Add, true) if may_match => drop(suspects.insert(path)),
                    // A remove need not repeat the file's statistics or partition values.
                    (FileKind::Remove, true) if paths.contains(path) => drop(suspects.insert(path)),
                    _ => {}
                }
            }
        }
        for list in &winner.files {
            for row in (0..list.len()).filter(|&row| suspects.contains(list.path(row))) {
                let change = changes.entry(list.path(row)).or_default();
                match list.kind(row) {
                    FileKind::Add => change.after = Some(list.get(row)),
                    FileKind::Remove => change.before = Some(list.get(row)),
                    FileKind::Cdc => {}
                }
            }
        }
        Ok(changes.into_values().collect())
    }

    /// Whether a row that `changes` add or remove is one of this read.
    async fn finds_any(&self, changes: Vec<FileChange>, table: &Storage) -> Result<bool> {
        let is_partitioned = !self.config.partition_columns().is_empty();
        let is_undescribed = |change: &FileChange| {
            let file = change.after.as_ref().or(change.before.as_ref());
            file.is_none_or(|it| it.size == 0 || (is_partitioned && it.partition_values.is_empty()))
        };
        let reads_all = self.keys.is_none() && self.filter.columns().is_empty();
        if reads_all || changes.iter().any(is_undescribed) {
            return Ok(true);
        }
        let (keys, set) = self.keys.clone().unzip();
        let mut used: Vec<_> = keys.iter().flatten().flat_map(BoundExpr::columns).collect();
        used.sort_unstable();
        used.dedup();
        let in_batch = |key: &BoundExpr| key.reindex(|at| used.partition_point(|&it| it < at));
        let keys: Vec<_> = keys.iter().flatten().map(in_batch).collect();
        let columns = used.iter().map(|&column| ReadColumn::of_filter(&self.config, column));
        let columns = columns.chain([ReadColumn::Position]).collect();
        let reader = RowReader::new(table, &self.config, columns, Some(self.filter.clone()));

        let storage = table.clone();
        let reads = stream::iter(changes).map(move |change| change.rows(storage.clone()));
        let reads = reads.buffered(table.concurrency()).try_filter_map(future::ok);
        let found = table.runtime().map(reader.read_all(reads), move |rows: RecordBatch| {
            let Some(set) = &set else { return Ok(true) };
            let keys = keys.iter().map(|key| key.evaluate(&rows)).collect::<Result<Vec<_>>>()?;
            Ok(!set.find(&keys)?.is_empty())
        });
        found.try_any(future::ready).await
    }
}

impl FileChange {
    /// The rows that are live on just one side.
    async fn rows(self, table: Storage) -> Result<Option<FileRead>> {
        let (Some(before), Some(after)) = (&self.before, &self.after) else {
            return Ok(self.before.or(self.after).map(FileRead::live));
        };
        let (old, new) =
            futures::try_join!(deleted_rows(before, &table), deleted_rows(after, &table))?;
        Ok(Some(FileRead { file: after.clone(), rows: Rows::Only(Arc::new(old ^ new)) }))
    }
}
