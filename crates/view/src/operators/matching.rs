//! Pairing the rows of two sets by key.

use std::iter::{from_fn, zip};

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use prodelta_core::Result;
use prodelta_zset::{Bucketed, ZSet, counting_sort, group_rows};

use crate::state::Key;

const PAIRS_AT_ONCE: usize = 8192;

/// For each row of one set ("ours"), the rows of another ("theirs") that have the same key.
pub(super) struct Partners {
    /// The group number of each of our rows. Equal keys have equal numbers.
    ours: Vec<u32>,
    /// Their row numbers, ordered by group.
    theirs: Vec<u32>,
    /// Where each group starts in `theirs`.
    starts: Vec<u32>,
}

impl Partners {
    pub(super) fn new(
        (ours, our_key): (&ZSet, &Key),
        (theirs, their_key): (&ZSet, &Key),
    ) -> Result<Self> {
        if let (Some(ours), Some(theirs)) =
            (ascending(ours, our_key)?, ascending(theirs, their_key)?)
        {
            return Ok(Self::merged(&ours, &theirs));
        }
        let keys = zip(our_key.of(ours.rows()), their_key.of(theirs.rows()));
        let keys = keys.map(|(ours, theirs)| concat(&[&ours, &theirs]));
        let keys = keys.collect::<Result<Vec<ArrayRef>, _>>()?;
        let mut groups = group_rows(&keys, ours.len() + theirs.len())?;
        let their_keys = groups.group_of.split_off(ours.len());
        let Bucketed { rows, starts } = counting_sort(&their_keys, groups.first_rows.len());
        Ok(Self { ours: groups.group_of, theirs: rows, starts })
    }

    /// Pairs two ascending lists of keys without hashing them. Group 0 has no rows of theirs.
    fn merged(ours: &[i64], theirs: &[i64]) -> Self {
        let (mut starts, mut keys) = (vec![0, 0], vec![i64::MIN]);
        for group in theirs.chunk_by(i64::eq) {
            starts.push(starts[keys.len()] + group.len() as u32);
            keys.push(group[0]);
        }
        let mut group = 1;
        let groups = ours.iter().map(|key| {
            while keys.get(group).is_some_and(|next| next < key) {
                group += 1;
            }
            if keys.get(group) == Some(key) { group as u32 } else { 0 }
        });
        Self { ours: groups.collect(), theirs: (0..theirs.len() as u32).collect(), starts }
    }

    pub(super) fn of(&self, row: usize) -> &[u32] {
        let key = self.ours[row] as usize;
        &self.theirs[self.starts[key] as usize..self.starts[key + 1] as usize]
    }

    /// The row numbers of every matching pair, as (ours, theirs), in batches of bounded size.
    pub(super) fn pairs(self) -> impl Iterator<Item = (Vec<u32>, Vec<u32>)> {
        let (mut row, mut done) = (0, 0);
        from_fn(move || {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            while row < self.ours.len() && theirs.len() < PAIRS_AT_ONCE {
                let left = &self.of(row)[done..];
                let count = left.len().min(PAIRS_AT_ONCE - theirs.len());
                theirs.extend(&left[..count]);
                ours.resize(theirs.len(), row as u32);
                (row, done) = if count == left.len() { (row + 1, 0) } else { (row, done + count) };
            }
            (!ours.is_empty()).then_some((ours, theirs))
        })
    }
}

/// The keys of `set`, if they are single numbers in ascending order.
fn ascending(set: &ZSet, key: &Key) -> Result<Option<Vec<i64>>> {
    match &key.of(set.rows())[..] {
        [only] if only.null_count() == 0 && only.data_type().is_signed_integer() => {
            Ok(Some(key.slots(set.rows())?).filter(|keys| keys.is_sorted()))
        }
        _ => Ok(None),
    }
}
