//! What a long-lived caller keeps between operations.
//!
//! Values hold no [`Storage`](crate::storage::Storage), so that tables with other credentials and
//! limits can share them, and so that a cache does not keep itself alive.

mod part;

use std::fmt::{self, Debug};
use std::sync::{Arc, PoisonError, RwLock};

use futures::{StreamExt, TryStreamExt, stream};

pub use self::part::CacheUsage;
use self::part::{Key, Part};
use crate::tasks::TryStream;

const MB: usize = 1_000_000;

/// One of the three parts of a [`Cache`]. Each has a limit of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CachePart {
    /// The commits and file lists of snapshots, and Parquet footers. 128 MB by default.
    Metadata,
    /// Decoded row groups. 512 MB by default.
    Batches,
    /// The rows and reports of diffs. 128 MB by default.
    Diffs,
}

/// Memory that any number of tables share, so that what was read once need not be read again.
///
/// Clones are the same cache. When a part is full, its least recently used entries go.
#[derive(Clone)]
pub struct Cache(Arc<[RwLock<Part>; 3]>);

impl Cache {
    /// An empty cache with the default limits.
    pub fn new() -> Self {
        Self(Arc::new([128 * MB, 512 * MB, 128 * MB].map(|limit| RwLock::new(Part::new(limit)))))
    }

    /// Lets `part` hold at most `bytes`. An entry of more than a quarter of that is not kept.
    #[must_use]
    pub fn limit(self, part: CachePart, bytes: usize) -> Self {
        let resized = self.part(part).resized(bytes);
        *self.0[part as usize].write().unwrap_or_else(PoisonError::into_inner) = resized;
        self
    }

    /// The size of `part`, and how often it helped.
    pub fn usage(&self, part: CachePart) -> CacheUsage {
        self.part(part).usage()
    }

    /// Evicts everything.
    pub fn clear(&self) {
        for part in self.0.iter() {
            part.read().unwrap_or_else(PoisonError::into_inner).clear();
        }
    }

    /// The place of one value. The `Debug` text of `key` must tell it from all others of its table.
    #[doc(hidden)]
    pub fn slot(&self, part: CachePart, table_id: &str, key: impl Debug) -> Slot {
        Slot { cache: self.clone(), part, key: format!("{table_id:?} {key:?}").into_bytes().into() }
    }

    fn part(&self, part: CachePart) -> Part {
        self.0[part as usize].read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [CachePart::Metadata, CachePart::Batches, CachePart::Diffs];
        f.debug_map().entries(parts.map(|part| (part, self.usage(part)))).finish()
    }
}

/// Where one value is kept, or would be.
#[derive(Debug)]
pub struct Slot {
    cache: Cache,
    part: CachePart,
    key: Key,
}

impl Slot {
    /// The value, if one of this type is kept here.
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        let value = self.cache.part(self.part).get(&self.key)?;
        value.downcast().ok()
    }

    /// Keeps `value`, which takes `bytes` of memory, unless it is too large.
    pub fn put<T: Send + Sync + 'static>(self, value: T, bytes: usize) {
        self.cache.part(self.part).put(self.key, Arc::new(value), bytes);
    }

    /// The items that were kept here, or else those of `open`, which are then kept.
    pub fn stream<T: Clone + Send + Sync + 'static>(
        self,
        weigh: fn(&T) -> usize,
        open: impl FnOnce() -> TryStream<T>,
    ) -> TryStream<T> {
        match self.get::<Vec<T>>() {
            Some(kept) => stream::iter(Vec::clone(&kept)).map(Ok).boxed(),
            None => self.record(open(), weigh, |items| items),
        }
    }

    /// Passes `items` on. If they end without an error and are not too large, `wrap` makes the
    /// value to keep of them.
    pub fn record<T: Clone + Send + 'static, V: Send + Sync + 'static>(
        self,
        items: TryStream<T>,
        weigh: fn(&T) -> usize,
        wrap: impl FnOnce(Vec<T>) -> V + Send + 'static,
    ) -> TryStream<T> {
        let most = self.cache.part(self.part).largest_entry();
        let start = (items, Some((self, wrap, Vec::new())), 0_usize);
        let passed = stream::try_unfold(start, move |(mut items, mut keeping, bytes)| async move {
            let Some(item) = items.try_next().await? else {
                if let Some((slot, wrap, seen)) = keeping {
                    slot.put(wrap(seen), bytes);
                }
                return Ok(None);
            };
            let bytes = bytes.saturating_add(weigh(&item));
            keeping = keeping.filter(|_| bytes <= most);
            if let Some((_, _, seen)) = &mut keeping {
                seen.push(item.clone());
            }
            Ok(Some((item, (items, keeping, bytes))))
        });
        passed.boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let cache = Cache::new().limit(CachePart::Diffs, 4000);
        let slot = |key: u8| cache.slot(CachePart::Diffs, "table", key);
        (0..4).for_each(|key| slot(key).put(key, 700));
        assert_eq!(slot(0).get::<u8>().as_deref(), Some(&0));
        slot(4).put(4_u8, 700);
        slot(5).put(5_u8, 1001);
        let kept: Vec<_> = (0..6).filter(|&key| slot(key).get::<u8>().is_some()).collect();
        assert_eq!(kept, [0, 2, 3, 4]);
        assert!(cache.slot(CachePart::Diffs, "other", 0).get::<u8>().is_none());
    }
}
