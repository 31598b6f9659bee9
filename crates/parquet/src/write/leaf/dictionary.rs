//! A column as its distinct values, and a key for each value.

use std::iter::zip;
use std::mem::take;
use std::ops::Range;

use hashbrown::hash_map::Entry;
use hashbrown::{HashMap, HashSet};

use super::value::Value;
use super::{PAGE_BYTES, runs};

/// A dictionary, with a key for each of a column's values up to the point where it filled up.
pub(in crate::write) struct Dictionary<V> {
    entries: Vec<V>,
    keys: Vec<u32>,
    known: HashMap<V, u32>,
    bytes: usize,
}

impl<V: Value> Dictionary<V> {
    pub(super) fn new() -> Self {
        Self { entries: Vec::new(), keys: Vec::new(), known: HashMap::new(), bytes: 0 }
    }

    /// Those of `entries` that `keys` use. The others must go, as they may be of deleted rows.
    /// `None` if a key lies outside the entries.
    pub(in crate::write) fn of_used(entries: &[V], mut keys: Vec<u32>) -> Option<Self> {
        let mut is_used = vec![false; entries.len()];
        keys.iter().try_for_each(|&key| is_used.get_mut(key as usize).map(|it| *it = true))?;
        let (mut used, mut new_keys) = (Vec::new(), Vec::with_capacity(entries.len()));
        for (entry, is_used) in zip(entries, is_used) {
            new_keys.push(used.len() as u32);
            used.extend(is_used.then_some(*entry));
        }
        if used.len() < entries.len() {
            keys.iter_mut().for_each(|key| *key = new_keys[*key as usize]);
        }
        Some(Self { entries: used, keys, ..Self::new() })
    }

    /// Takes back the keys from number `start` on, and gives their values.
    pub(in crate::write) fn split_off(&mut self, start: usize) -> Vec<V> {
        self.keys.drain(start..).map(|key| self.entries[key as usize]).collect()
    }

    /// Whether it has entries, and every reader can use them.
    pub(in crate::write) fn is_usable(&self) -> bool {
        !self.entries.is_empty() && self.entries.iter().all(|entry| entry.suits_dictionary())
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

    /// Appends the bit width and keys of the column's `values`, and returns their extremes.
    pub(super) fn write_keys(&self, values: Range<usize>, out: &mut Vec<u8>) -> Option<(V, V)> {
        let keys = &self.keys[values];
        let width = (self.entries.len() - 1).max(1).ilog2() as usize + 1;
        out.push(width as u8);
        runs::write_keys(keys, width, out);
        if keys.len() < self.entries.len() {
            return V::extremes(keys.iter().map(|&key| self.entries[key as usize]));
        }
        let mut is_used = vec![false; self.entries.len()];
        keys.iter().for_each(|&key| is_used[key as usize] = true);
        let entries = self.entries.iter().zip(&is_used);
        V::extremes(entries.filter(|(_, is_used)| **is_used).map(|(entry, _)| *entry))
    }
}

/// Whether a dictionary of `count` values would cost time and save no space, judging by an even
/// sample. `sample` is given the distance between the values that it should pick.
pub(super) fn is_mostly_distinct<V: Value>(
    count: usize,
    sample: impl FnOnce(usize) -> Vec<V>,
) -> bool {
    /// A dictionary pays if each value comes this often.
    const COPIES: usize = 4;
    let sample = sample((count.isqrt() / 5).max(1));
    let repeats = sample.len() - HashSet::<&V>::from_iter(&sample).len();
    // Of n values picked from N that come c times each, about n²(c - 1) / 2N repeat an earlier one.
    2 * repeats < sample.len() && 2 * repeats * count < (COPIES - 1) * sample.len().pow(2)
}
