//! Reading a run: rows sorted by slot, in a file that never changes.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::cache::Slot;
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::{TryStream, compute, deferred, spawn};
use prodelta_core::{CachePart, Error, ErrorKind, Result};
use prodelta_zset::{KeyIndex, ZSet, retained_bytes};
use serde::{Deserialize, Serialize};

use super::block::{Block, ENTRY_BYTES, parse_index};
use super::sorted::Sorted;
use super::{ArrangementLayout, FOLDER};

const BLOCKS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    /// The file's name within `_view/`. Small runs share a file.
    pub(crate) file: String,
    /// Where the blocks start. The index follows them.
    pub(crate) offset: u64,
    pub(crate) data_bytes: u64,
    pub(crate) blocks: u64,
    pub(crate) index_checksum: u32,
    pub(crate) rows: u64,
}

/// The keys to look up.
#[derive(Debug)]
pub(super) struct LookupKeys {
    /// The slots of the keys, in ascending order.
    pub(super) slots: Vec<i64>,
    pub(super) keys: KeyIndex,
}

#[derive(Clone)]
pub(super) struct RunReader {
    pub(super) run: Run,
    pub(super) storage: Storage,
    pub(super) layout: ArrangementLayout,
    /// The keys to read, or `None` for all rows.
    pub(super) wanted: Option<Arc<LookupKeys>>,
}

impl RunReader {
    pub(super) fn stream(self) -> TryStream<Sorted> {
        let file = format!("{FOLDER}/{}", self.run.file);
        let rows = deferred(async move {
            let index = self.index().await?;
            let blocks = Vec::from_iter(index.iter().filter(|block| self.wants(block)).cloned());
            let width = self.storage.concurrency().min(8);
            let groups = stream::iter(blocks).chunks(BLOCKS_AT_ONCE);
            Ok(groups.map(move |blocks| spawn(self.clone().read(blocks))).buffered(width).boxed())
        });
        rows.map_err(move |error| damaged(error, &file)).boxed()
    }

    fn wants(&self, block: &Block) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| {
            let next = wanted.slots.partition_point(|&slot| slot < block.first_slot);
            wanted.slots.get(next).is_some_and(|&slot| slot <= block.last_slot)
        })
    }

    async fn index(&self) -> Result<Arc<Vec<Block>>> {
        let Run { offset, data_bytes, blocks, index_checksum, .. } = self.run;
        let start = offset.saturating_add(data_bytes);
        let cache_slot = self.cache_slot(CachePart::Metadata, start);
        if let Some(index) = cache_slot.as_ref().and_then(Slot::get) {
            return Ok(index);
        }
        let end = start.saturating_add(blocks.saturating_mul(ENTRY_BYTES as u64));
        let index =
            parse_index(&self.file()?.read_range(start..end).await?, index_checksum, offset)?;
        cache_slot.into_iter().for_each(|slot| slot.put(index.clone(), size_of_val(&index[..])));
        Ok(Arc::new(index))
    }

    async fn read(self, blocks: Vec<Block>) -> Result<Sorted> {
        let cached = blocks
            .iter()
            .map(|block| self.cache_slot(CachePart::Batches, block.bytes.start)?.get());
        let cached: Vec<Option<Arc<ZSet>>> = cached.collect();
        let lacking = blocks.iter().zip(&cached).filter(|(_, cached)| cached.is_none());
        let ranges = Vec::from_iter(lacking.map(|(block, _)| block.bytes.clone()));
        let (file, mut fetched) = (self.file()?, Vec::new());
        if !ranges.is_empty() {
            fetched = file.store().get_ranges(file.path(), &ranges).await?;
        }
        let decoded = compute(move || {
            let (mut fetched, mut sets) = (fetched.into_iter(), Vec::new());
            for (block, cached) in blocks.iter().zip(cached) {
                sets.push(self.selected(match cached {
                    Some(set) => ZSet::clone(&set),
                    None => self.decode(block, &fetched.next().unwrap_or_default())?,
                })?);
            }
            Sorted::new(ZSet::concat(&self.layout.schema, &sets)?, &self.layout.key)
        });
        decoded.await
    }

    fn decode(&self, block: &Block, bytes: &[u8]) -> Result<ZSet> {
        let set = block.decode(bytes, &self.layout.schema)?;
        if let Some(slot) = self.cache_slot(CachePart::Batches, block.bytes.start) {
            slot.put(set.clone(), retained_bytes(set.rows()) + size_of_val(set.weights()));
        }
        Ok(set)
    }

    fn selected(&self, set: ZSet) -> Result<ZSet> {
        let Some(wanted) = &self.wanted else { return Ok(set) };
        set.take(wanted.keys.probe(&self.layout.key.of(set.rows()))?.probe_rows)
    }

    fn file(&self) -> Result<Location> {
        // The name comes from the log, and must not lead out of the folder.
        match self.run.file.contains(['/', '\\']) {
            true => Err(Error::corrupt("that is not the name of a state file")),
            false => self.storage.file(&format!("{FOLDER}/{}", self.run.file)),
        }
    }

    /// The cache entry for the bytes at `offset`. The file's name has a UUID, so it serves where
    /// other entries use the table's ID.
    fn cache_slot(&self, part: CachePart, offset: u64) -> Option<Slot> {
        Some(self.storage.context().cache.as_ref()?.slot(part, &self.run.file, offset))
    }
}

fn damaged(error: Error, file: &str) -> Error {
    match error.kind() {
        ErrorKind::Unavailable | ErrorKind::Refused => error.with_file(file),
        _ => error
            .with_kind(ErrorKind::Corrupt)
            .prefixed("the view's state is damaged")
            .with_file(file)
            .with_new_hint("Rebuild the view: refresh it with `full`.")
            .with_option("full"),
    }
}
