//! From file actions to the files of a state (PROTOCOL.md, "Action Reconciliation").
//!
//! The commits after the checkpoint are held and reconciled in memory. The checkpoint, which may
//! be of any size, streams past them.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use foldhash::fast::RandomState;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prodelta_core::tasks::{TryStream, compute, deferred, until_error};
use prodelta_core::{Result, Runtime, progress};
use prodelta_log::actions::{FileKey, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::{Checksum, Totals};

use super::Snapshot;

/// The newest action for each logical file that the commits name.
pub(super) struct Reconciled {
    lists: Vec<FileList>,
    /// For each list, the rows that no later action overrides.
    newest: Vec<BooleanBuffer>,
    /// Those rows as (list, row), by key.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Reconciled {
    /// Hashing the keys is about half of the work, and the part that threads can share.
    async fn of(lists: Vec<FileList>, runtime: &Runtime) -> Result<Self> {
        const MIN_LISTS_PER_JOB: usize = 16;
        let hasher = RandomState::default();
        let share = lists.len().div_ceil(runtime.threads()).max(MIN_LISTS_PER_JOB);
        let jobs = lists.chunks(share).map(|lists| {
            let (lists, hasher) = (lists.to_vec(), hasher.clone());
            runtime
                .compute(move || Ok(Vec::from_iter(lists.iter().map(|it| key_hashes(it, &hasher)))))
        });
        let hashes = try_join_all(jobs).await?.into_iter().flatten().collect();
        compute(|| Ok(Self::new(lists, hashes, hasher))).await
    }

    fn new(lists: Vec<FileList>, hashes: Vec<Vec<u64>>, hasher: RandomState) -> Self {
        let mut index = HashTable::with_capacity(lists.iter().map(FileList::len).sum());
        let key_at = |&(list, row): &(u32, u32)| lists[list as usize].key(row as usize);
        let hash_at = |&(list, row): &(u32, u32)| hashes[list as usize][row as usize];
        let mut newest = Vec::with_capacity(lists.len());
        for (number, list) in lists.iter().enumerate().rev() {
            let mut rows = BooleanBufferBuilder::new(list.len());
            rows.append_n(list.len(), false);
            for row in (0..list.len()).rev().filter(|&row| list.kind(row) != FileKind::Cdc) {
                let place = (number as u32, row as u32);
                let is_same = |other: &_| {
                    hash_at(other) == hash_at(&place) && key_at(other) == key_at(&place)
                };
                if let Entry::Vacant(slot) = index.entry(hash_at(&place), is_same, hash_at) {
                    slot.insert(place);
                    rows.set_bit(row, true);
                }
            }
            newest.push(rows.finish());
        }
        newest.reverse();
        Self { lists, newest, index, hasher }
    }

    /// Those of `rows` in a checkpoint's `list` that no commit has named since.
    fn not_overridden(&self, list: &FileList, rows: BooleanBuffer) -> BooleanBuffer {
        if self.index.is_empty() {
            return rows;
        }
        BooleanBuffer::collect_bool(list.len(), |row| {
            rows.value(row) && !self.overrides(list.key(row))
        })
    }

    fn overrides(&self, key: FileKey<'_>) -> bool {
        let same = |&(list, row): &(u32, u32)| self.lists[list as usize].key(row as usize) == key;
        self.index.find(self.hasher.hash_one(key), same).is_some()
    }
}

fn key_hashes(list: &FileList, hasher: &RandomState) -> Vec<u64> {
    (0..list.len()).map(|row| hasher.hash_one(list.key(row))).collect()
}

#[doc(hidden)]
impl Snapshot {
    /// Runs `visit` on all cores over the live files (`Add`) or the tombstones (`Remove`), a list
    /// at a time, with the rows of the list that count.
    ///
    /// If the `.crc` file has other totals than the live files, the stream ends with an error.
    pub fn replay<T: Send + 'static>(
        &self,
        kind: FileKind,
        detail: Detail,
        visit: impl Fn(&FileList, BooleanBuffer) -> Result<T> + Send + Sync + 'static,
    ) -> TryStream<T> {
        self.replay_where(kind, detail, |list| Ok(BooleanBuffer::new_set(list.len())), visit)
    }

    /// Like [`Self::replay`], but only rows that `select` picks can count.
    pub(crate) fn replay_where<T: Send + 'static>(
        &self,
        kind: FileKind,
        detail: Detail,
        select: impl Fn(&FileList) -> Result<BooleanBuffer> + Send + Sync + 'static,
        visit: impl Fn(&FileList, BooleanBuffer) -> Result<T> + Send + Sync + 'static,
    ) -> TryStream<T> {
        let snapshot = self.clone();
        let describes_them =
            |c: &Arc<Checksum>| c.version == self.version() && kind == FileKind::Add;
        let expected = self.checksum().filter(describes_them);
        let counts_all = expected.is_some();
        let results = deferred(async move {
            let reconciled = snapshot.reconciled().await?;
            let lists = snapshot.lists(&reconciled, kind, detail).await?;
            let visited = snapshot.storage().runtime().map(lists, move |(list, newest)| {
                progress::files_listed(list.len());
                let (all, selected) = (list.rows_of(kind), select(&list)?);
                let rows = if counts_all { all } else { &all & &selected };
                let rows = match newest {
                    Some(newest) => &rows & &newest,
                    None => reconciled.not_overridden(&list, rows),
                };
                Ok((Totals::of(&list, &rows), visit(&list, &rows & &selected)?))
            });
            Ok(checked(visited, expected))
        });
        until_error(results.map_err(self.with_context()))
    }

    /// The checkpoint's lists, then the commits' with their rows that no later action overrides.
    async fn lists(
        &self,
        reconciled: &Reconciled,
        kind: FileKind,
        detail: Detail,
    ) -> Result<TryStream<(FileList, Option<BooleanBuffer>)>> {
        let old = match &self.0.base.loaded().await?.checkpoint {
            Some(checkpoint) => self.checkpoint_lists(checkpoint, kind, detail),
            None => stream::empty().boxed(),
        };
        let newest = reconciled.newest.clone().into_iter().map(Some);
        let new = stream::iter(reconciled.lists.clone().into_iter().zip(newest));
        Ok(old.map_ok(|list| (list, None)).chain(new.map(Ok)).boxed())
    }

    async fn reconciled(&self) -> Result<Arc<Reconciled>> {
        let reconcile = || async {
            let all = self.0.base.loaded().await?.tail.iter().chain(&self.0.recent);
            let lists = all.flat_map(|actions| actions.files.iter().cloned()).collect();
            Reconciled::of(lists, self.storage().runtime()).await.map(Arc::new)
        };
        self.0.reconciled.get_or_try_init(reconcile).await.cloned()
    }
}

/// The results of `visited`, then an error if their totals are not the `expected` ones.
fn checked<T: Send + 'static>(
    visited: TryStream<(Totals, T)>,
    expected: Option<Arc<Checksum>>,
) -> TryStream<T> {
    let start = (visited, Totals::default(), expected);
    let results = stream::try_unfold(start, |(mut visited, mut totals, expected)| async move {
        let Some((more, result)) = visited.try_next().await? else {
            expected.map(|checksum| checksum.check_totals(totals)).transpose()?;
            return Ok(None);
        };
        totals += more;
        Ok(Some((result, (visited, totals, expected))))
    });
    results.boxed()
}
