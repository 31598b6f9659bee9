//! Hashes of rows: equal rows have equal hashes.

use std::hash::Hasher;
use std::iter::zip;

use arrow::array::{Array, ArrayRef, MAX_INLINE_VIEW_LEN};
use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;
use prodelta_core::Result;

use super::column::{ComparedColumn, Values};

/// Arbitrary constants, unlikely to be anyone's data.
const START: u64 = 0x6a09_e667_f3bc_c908;
const NULL: u64 = 0xbb67_ae85_84ca_a73b;

/// One hash per row. Hashes may change between releases, so never store them.
pub fn hash_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    Ok(ComparedColumn::of_rows(columns, rows)?.hashes(rows))
}

impl ComparedColumn {
    pub(super) fn hashes(&self, rows: usize) -> Vec<u64> {
        let mut hashes = vec![START; rows];
        self.mix_into(&mut hashes);
        #[cfg(test)]
        collisions::weaken(&mut hashes);
        hashes
    }

    fn mix_into(&self, hashes: &mut [u64]) {
        let Some(nulls) = &self.nulls else {
            return self.values.mix_into(hashes);
        };
        // Hashing every row and then repairing the nulls keeps branches out of the main loops.
        let is_null = !nulls.inner();
        let repairs: Vec<u64> = is_null.set_indices().map(|row| mix(hashes[row], NULL)).collect();
        self.values.mix_into(hashes);
        for (row, hash) in zip(is_null.set_indices(), repairs) {
            hashes[row] = hash;
        }
    }
}

impl Values {
    fn mix_into(&self, hashes: &mut [u64]) {
        match self {
            Self::Bits32(values) => {
                zip(hashes, values).for_each(|(hash, &value)| *hash = mix(*hash, value.into()));
            }
            Self::Bits64(values) => {
                zip(hashes, values).for_each(|(hash, &value)| *hash = mix(*hash, value));
            }
            Self::Bits128(values) => {
                zip(hashes, values).for_each(|(hash, &value)| *hash = mix_wide(*hash, value as _));
            }
            Self::Bytes(array) => {
                for (row, (hash, &view)) in zip(hashes, array.views()).enumerate() {
                    if view as u32 <= MAX_INLINE_VIEW_LEN {
                        *hash = mix_wide(*hash, view);
                    } else if array.is_valid(row) {
                        *hash = mix_bytes(*hash, array.value(row));
                    }
                }
            }
            Self::Struct(fields) => fields.iter().for_each(|field| field.mix_into(hashes)),
            Self::List(lists) => {
                let elements = lists.items.hashes(lists.item_count);
                for (row, hash) in hashes.iter_mut().enumerate() {
                    let list = &elements[lists.range(row)];
                    *hash = list.iter().copied().fold(mix(*hash, list.len() as u64), mix);
                }
            }
            Self::Map(maps) => {
                let entries = maps.items.hashes(maps.item_count);
                for (row, hash) in hashes.iter_mut().enumerate() {
                    // A sum does not depend on the order of the entries.
                    let sum = entries[maps.range(row)].iter().copied().fold(0, u64::wrapping_add);
                    *hash = mix(*hash, sum);
                }
            }
        }
    }
}

#[inline]
fn mix(hash: u64, value: u64) -> u64 {
    let mut hasher = FoldHasher::with_seed(hash, SharedSeed::global_fixed());
    hasher.write_u64(value);
    hasher.finish()
}

#[inline]
fn mix_wide(hash: u64, value: u128) -> u64 {
    let mut hasher = FoldHasher::with_seed(hash, SharedSeed::global_fixed());
    hasher.write_u128(value);
    hasher.finish()
}

#[inline]
fn mix_bytes(hash: u64, value: &[u8]) -> u64 {
    let mut hasher = FoldHasher::with_seed(hash, SharedSeed::global_fixed());
    hasher.write(value);
    hasher.finish()
}

/// Forces hash collisions, so that tests can show that no result depends on hashes being distinct.
#[cfg(test)]
pub(crate) mod collisions {
    use std::cell::Cell;

    thread_local!(static MASK: Cell<u64> = const { Cell::new(u64::MAX) });

    /// From now on, hashes on this thread keep only the bits of `mask`.
    pub(crate) fn keep_bits(mask: u64) {
        MASK.set(mask);
    }

    pub(super) fn weaken(hashes: &mut [u64]) {
        let mask = MASK.get();
        hashes.iter_mut().for_each(|hash| *hash &= mask);
    }
}
