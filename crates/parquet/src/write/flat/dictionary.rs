//! A column as its distinct values, and a key for each value.

use std::iter::zip;
use std::mem::take;
use std::ops::Range;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::value::{Bounds, Value};
use super::{PAGE_BYTES, runs};

/// A dictionary, with a key for each of a column's values up to the point where it filled up.
pub(super) struct Dictionary<V> {
    entries: Vec<V>,
    keys: Vec<u32>,
    known: HashMap<V, u32>,
    bytes: usize,
}

impl<V: Value> Dictionary<V> {
    pub(super) fn new() -> Self {
        Self { entries: Vec::new(), keys: Vec::new(), known: HashMap::new(), bytes: 0 }
    }

    /// Encodes one value for each of `cache_keys`. Returns false if the dictionary fills up.
    ///
    /// A stand-in is cheap to compare, such as a number or a view, and equal stand-ins mean equal
    /// values. `recent` caches their keys, indexed by `slot`, which saves hashing most values. Its
    /// length must be a power of two.
    pub(super) fn extend<S: Copy + Eq>(
        &mut self,
        cache_keys: &[S],
        recent: &mut [Option<(S, u32)>],
        slot: impl Fn(S) -> usize,
        value_at: impl Fn(usize) -> V,
    ) -> bool {
        let (mut keys, last_slot) = (take(&mut self.keys), recent.len() - 1);
        let (start, mut added) = (keys.len(), 0);
        keys.resize(start + cache_keys.len(), 0);
        for (key, &stand_in) in zip(&mut keys[start..], cache_keys) {
            *key = match &mut recent[slot(stand_in) & last_slot] {
                Some((seen, key)) if *seen == stand_in => *key,
                other => {
                    let Some(key) = self.key_of(value_at(added)) else { break };
                    other.insert((stand_in, key)).1
                }
            };
            added += 1;
        }
        keys.truncate(start + added);
        self.keys = keys;
        added == cache_keys.len()
    }

    #[inline(never)]
    fn key_of(&mut self, value: V) -> Option<u32> {
        match self.known.entry(value) {
            Entry::Occupied(entry) => Some(*entry.get()),
            Entry::Vacant(_) if self.bytes + value.plain_bytes() > PAGE_BYTES => None,
            Entry::Vacant(entry) => {
                self.bytes += value.plain_bytes();
                self.entries.push(value);
                Some(*entry.insert(self.entries.len() as u32 - 1))
            }
        }
    }

    pub(super) fn entries(&self) -> &[V] {
        &self.entries
    }

    /// How many of the column's values have a key.
    pub(super) fn covered(&self) -> usize {
        self.keys.len()
    }

    /// Appends the bit width and keys of the column's `values`, and returns their bounds.
    pub(super) fn write_keys(&self, values: Range<usize>, out: &mut Vec<u8>) -> Option<Bounds<V>> {
        let keys = &self.keys[values];
        let width = (self.entries.len() - 1).max(1).ilog2() as usize + 1;
        out.push(width as u8);
        runs::write_keys(keys, width, out);
        if keys.len() < self.entries.len() {
            return Bounds::of(keys.iter().map(|&key| self.entries[key as usize]));
        }
        let mut is_used = vec![false; self.entries.len()];
        keys.iter().for_each(|&key| is_used[key as usize] = true);
        let entries = self.entries.iter().zip(&is_used);
        Bounds::of(entries.filter(|(_, is_used)| **is_used).map(|(entry, _)| *entry))
    }
}
