//! One part of a cache: values of any type within a limit of bytes.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use moka::policy::EvictionPolicy;

pub(super) type Key = Arc<[u8]>;
pub(super) type Value = Arc<dyn Any + Send + Sync>;

/// What the cache spends on an entry, so that even empty values are bounded.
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

/// Clones share their entries.
#[derive(Clone)]
pub(super) struct Part {
    limit: usize,
    /// Each value with its size.
    entries: moka::sync::Cache<Key, (Value, u32)>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    hits: AtomicU64,
    misses: AtomicU64,
    evictions: AtomicU64,
}

impl Part {
    pub(super) fn new(limit: usize) -> Self {
        Self::counting(limit, Arc::default())
    }

    fn counting(limit: usize, counts: Arc<Counts>) -> Self {
        let evictions = counts.clone();
        let entries = moka::sync::Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(limit as u64)
            .weigher(|_, (_, bytes): &(Value, u32)| *bytes)
            .eviction_listener(move |_, _, _| {
                evictions.evictions.fetch_add(1, Relaxed);
            });
        Self { limit, entries: entries.build(), counts }
    }

    /// A part with another limit, and as many of these entries as fit.
    pub(super) fn resized(&self, limit: usize) -> Self {
        let resized = Self::counting(limit, self.counts.clone());
        self.entries
            .iter()
            .for_each(|(key, entry)| resized.entries.insert(Key::clone(&key), entry));
        resized.entries.run_pending_tasks();
        resized
    }

    pub(super) fn get(&self, key: &Key) -> Option<Value> {
        let found = self.entries.get(key).map(|(value, _)| value);
        let count = if found.is_some() { &self.counts.hits } else { &self.counts.misses };
        count.fetch_add(1, Relaxed);
        found
    }

    /// One entry must not push out most others.
    pub(super) fn largest_entry(&self) -> usize {
        (self.limit / 4).min(u32::MAX as usize)
    }

    pub(super) fn put(&self, key: Key, value: Value, bytes: usize) {
        let bytes = bytes.saturating_add(key.len() + ENTRY_BYTES);
        if bytes <= self.largest_entry() {
            self.entries.entry(key).or_insert((value, bytes as u32));
            // `moka` evicts lazily, and the limit must hold at once.
            self.entries.run_pending_tasks();
        }
    }

    pub(super) fn clear(&self) {
        self.entries.iter().for_each(|(key, _)| self.entries.invalidate(&*key));
        self.entries.run_pending_tasks();
    }

    pub(super) fn usage(&self) -> CacheUsage {
        let Counts { hits, misses, evictions } = &*self.counts;
        let [hits, misses, evictions] = [hits, misses, evictions].map(|count| count.load(Relaxed));
        let bytes = self.entries.weighted_size() as usize;
        CacheUsage { limit: self.limit, bytes, hits, misses, evictions }
    }
}
