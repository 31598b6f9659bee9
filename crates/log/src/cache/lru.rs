//! Values of any type within a limit of bytes. The least recently used go first.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(super) type Key = Arc<[u8]>;
pub(super) type Value = Arc<dyn Any + Send + Sync>;

/// What the two maps spend on an entry, so that even empty values are bounded.
const ENTRY_BYTES: usize = 192;

/// How one part of a cache is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The most bytes that it may hold.
    pub limit: usize,
    /// The bytes that it holds.
    pub bytes: usize,
    /// The look-ups that it answered.
    pub hits: u64,
    /// The look-ups that it could not answer.
    pub misses: u64,
    /// The entries that made way for others.
    pub evictions: u64,
}

#[derive(Default)]
pub(super) struct Lru {
    entries: HashMap<Key, Entry>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    pub(super) usage: CacheUsage,
}

struct Entry {
    value: Value,
    bytes: usize,
    used: u64,
}

impl Lru {
    pub(super) fn get(&mut self, key: &Key) -> Option<Value> {
        let Some(entry) = self.entries.get_mut(key) else {
            self.usage.misses += 1;
            return None;
        };
        self.usage.hits += 1;
        self.clock += 1;
        let held = self.by_use.remove(&std::mem::replace(&mut entry.used, self.clock));
        self.by_use.extend(held.map(|key| (self.clock, key)));
        Some(entry.value.clone())
    }

    /// One entry must not push out most others.
    pub(super) fn largest_entry(&self) -> usize {
        self.usage.limit / 4
    }

    pub(super) fn put(&mut self, key: Key, value: Value, bytes: usize) {
        let bytes = bytes.saturating_add(key.len() + ENTRY_BYTES);
        if bytes > self.largest_entry() || self.entries.contains_key(&key) {
            return;
        }
        self.shrink_to(self.usage.limit - bytes);
        self.clock += 1;
        self.usage.bytes += bytes;
        self.by_use.insert(self.clock, key.clone());
        self.entries.insert(key, Entry { value, bytes, used: self.clock });
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        while self.usage.bytes > bytes
            && let Some((_, key)) = self.by_use.pop_first()
        {
            self.usage.bytes -= self.entries.remove(&key).map_or(0, |entry| entry.bytes);
            self.usage.evictions += 1;
        }
    }
}
