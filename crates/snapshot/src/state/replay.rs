//! From file actions to the files of a state (PROTOCOL.md, "Action Reconciliation").
//!
//! The commits after the checkpoint are held and reconciled in memory. The checkpoint, which may
//! be of any size, streams past them.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, future, stream};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use prodelta_log::Result;
use prodelta_log::actions::{FileKey, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::Totals;
use prodelta_log::tasks::{TryStream, compute, deferred, map_parallel, until_error};

use super::Snapshot;

/// The newest action for each logical file that the commits name.
pub(super) struct Reconciled {
    lists: Vec<FileList>,
    /// For each list, the rows that no later action overrides.
    newest: Vec<BooleanBuffer>,
    /// Those rows as (list, row), by key.
    index: HashTable<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
}

impl Reconciled {
    fn new(lists: Vec<FileList>) -> Self {
        let hasher = foldhash::fast::RandomState::default();
        let mut index = HashTable::with_capacity(lists.iter().map(FileList::len).sum());
        let key_at = |&(list, row): &(u32, u32)| lists[list as usize].key(row as usize);
        let mut newest = Vec::with_capacity(lists.len());
        for (number, list) in lists.iter().enumerate().rev() {
            let mut rows = BooleanBufferBuilder::new(list.len());
            rows.append_n(list.len(), false);
            for row in (0..list.len()).rev().filter(|&row| list.kind(row) != FileKind::Cdc) {
                let key = list.key(row);
                let rehash = |at: &(u32, u32)| hasher.hash_one(key_at(at));
                if let Entry::Vacant(slot) =
                    index.entry(hasher.hash_one(key), |at| key_at(at) == key, rehash)
                {
                    slot.insert((number as u32, row as u32));
                    rows.set_bit(row, true);
                }
            }
            newest.push(rows.finish());
        }
        newest.reverse();
        Self { lists, newest, index, hasher }
    }

    fn overrides(&self, key: FileKey<'_>) -> bool {
        let same = |&(list, row): &(u32, u32)| self.lists[list as usize].key(row as usize) == key;
        !self.index.is_empty() && self.index.find(self.hasher.hash_one(key), same).is_some()
    }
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
        let snapshot = self.clone();
        let expected = self.checksum().filter(|c| c.version == self.version());
        let expected = expected.filter(|_| kind == FileKind::Add);
        let results = deferred(async move {
            let reconciled = snapshot.reconciled().await?;
            let checkpoint = snapshot.0.base.log().await?.checkpoint.as_ref();
            let old = stream::iter(checkpoint.map(|checkpoint| checkpoint.files(kind, detail)));
            let new = reconciled.lists.iter().cloned().zip(reconciled.newest.iter().cloned());
            let new: Vec<_> = new.map(|(list, newest)| Ok((list, Some(newest)))).collect();
            let lists = old.flatten().map_ok(|list| (list, None)).chain(stream::iter(new));

            let totals = Arc::new(Mutex::new(Totals::default()));
            let (counted, counts) = (totals.clone(), expected.is_some());
            let width = snapshot.storage().context().threads + 1;
            let results = map_parallel(lists, width, move |(list, newest)| {
                let standing = newest.unwrap_or_else(|| {
                    BooleanBuffer::collect_bool(list.len(), |r| !reconciled.overrides(list.key(r)))
                });
                let rows = &standing & &list.rows_of(kind);
                if counts {
                    let mut totals = counted.lock().unwrap_or_else(PoisonError::into_inner);
                    rows.set_indices().for_each(|r| totals.add(list.size(r), list.num_deleted(r)));
                }
                visit(&list, rows)
            });
            let verdict = stream::iter(expected).filter_map(move |checksum| {
                let totals = *totals.lock().unwrap_or_else(PoisonError::into_inner);
                future::ready(checksum.check_totals(totals).err().map(Err))
            });
            Ok(results.chain(verdict).boxed())
        });
        until_error(results.map_err(self.blame()))
    }

    async fn reconciled(&self) -> Result<Arc<Reconciled>> {
        let reconcile = || async {
            let all = self.0.base.log().await?.tail.iter().chain(&self.0.recent);
            let lists = all.flat_map(|actions| actions.files.iter().cloned()).collect();
            compute(|| Ok(Arc::new(Reconciled::new(lists)))).await
        };
        self.0.reconciled.get_or_try_init(reconcile).await.cloned()
    }
}
