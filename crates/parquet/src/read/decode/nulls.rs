//! Which slots of a page are null, and where the values of the others are.

use std::ops::RangeInclusive;

use arrow::array::{BooleanBufferBuilder, NullBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use prodelta_core::{Error, Result};

use super::is_run;
use super::runs::RleDecoder;

/// The most levels that are unpacked at once.
pub(super) const STRIDE: usize = 2048;

/// The nulls of a page. Its values are numbered from the number of its first slot on.
pub(crate) struct PageNulls {
    first_slot: u32,
    /// For each definition level from 1 on, the slots that reach it. The last are those with a value.
    defined: Vec<BooleanBuffer>,
    /// For every 64 slots, which have a value, and the number of the first such value.
    words: Vec<(u64, u32)>,
}

impl PageNulls {
    /// Reads the levels of `count` rows from `first_row` on. `None` if no row is null.
    pub(crate) fn read(
        mut levels: RleDecoder,
        max_level: u8,
        first_row: u32,
        count: usize,
    ) -> Result<Option<Self>> {
        if levels.repeats(max_level.into(), count)? {
            return Ok(None);
        }
        let defined = match max_level {
            1 => vec![levels.read_bits(count)?],
            _ => read_by_level(levels, 0..=max_level, count)?,
        };
        Ok(Self::new(defined, first_row))
    }

    /// Reads `count` levels of a repeated column, of which those in `of_elements` are slots.
    pub(super) fn of_elements(
        levels: RleDecoder,
        of_elements: RangeInclusive<u8>,
        count: usize,
    ) -> Result<Option<Self>> {
        Ok(Self::new(read_by_level(levels, of_elements, count)?, 0))
    }

    fn new(defined: Vec<BooleanBuffer>, first_slot: u32) -> Option<Self> {
        let (mut next, present) = (first_slot, &defined[defined.len() - 1]);
        let (count, chunks) = (present.len() as u32, present.bit_chunks());
        let words = chunks.iter_padded().map(|word| {
            next += word.count_ones();
            (word, next - word.count_ones())
        });
        let words = words.collect();
        (next - first_slot < count).then_some(Self { first_slot, defined, words })
    }

    /// The slots that have a value.
    pub(crate) fn present(&self) -> &BooleanBuffer {
        &self.defined[self.defined.len() - 1]
    }

    /// The bits of `slots` for each level of nesting, the column's own last.
    pub(super) fn of_slots(&self, slots: &[u32]) -> Vec<BooleanBuffer> {
        let at = |index: usize| (slots[index] - self.first_slot) as usize;
        let picked = self.defined.iter().map(|bits| match is_run(slots) {
            true => bits.slice(at(0), slots.len()),
            false => BooleanBuffer::collect_bool(slots.len(), |index| bits.value(at(index))),
        });
        picked.collect()
    }

    /// The numbers of the values of those `slots` that are `present`.
    pub(super) fn value_numbers(&self, slots: &[u32], present: &BooleanBuffer) -> Vec<u32> {
        let number = |slot: u32| {
            let at = slot - self.first_slot;
            let (word, first) = self.words[(at / u64::BITS) as usize];
            first + (word & ((1 << (at % u64::BITS)) - 1)).count_ones()
        };
        match is_run(slots) {
            true => {
                let first = number(slots[0]);
                (first..first + present.count_set_bits() as u32).collect()
            }
            false => present.set_indices().map(|index| number(slots[index])).collect(),
        }
    }
}

/// Reads `count` levels, and leaves out those below `of_slots`.
fn read_by_level(
    mut levels: RleDecoder,
    of_slots: RangeInclusive<u8>,
    count: usize,
) -> Result<Vec<BooleanBuffer>> {
    let (min_level, max_level) = of_slots.into_inner();
    let mut defined = Vec::from_iter((0..max_level).map(|_| BooleanBufferBuilder::new(0)));
    let mut unpacked = Vec::new();
    for start in (0..count).step_by(STRIDE) {
        unpacked.resize(STRIDE.min(count - start), 0);
        read_levels(&mut levels, max_level, &mut unpacked)?;
        if min_level > 0 {
            unpacked.retain(|level| *level >= min_level.into());
        }
        for (depth, bits) in (0..).zip(&mut defined) {
            bits.append_buffer(&BooleanBuffer::collect_bool(unpacked.len(), |at| {
                unpacked[at] > depth
            }));
        }
    }
    Ok(defined.iter_mut().map(BooleanBufferBuilder::finish).collect())
}

/// Fills `out` with the next definition levels.
pub(super) fn read_levels(levels: &mut RleDecoder, max_level: u8, out: &mut [u32]) -> Result<()> {
    levels.read(out)?;
    match out.iter().fold(false, |is_above, level| is_above | (*level > max_level.into())) {
        true => Err(Error::corrupt("a definition level is above its column's greatest")),
        false => Ok(()),
    }
}

/// Collects the nulls of a batch, for each level of nesting.
pub(super) struct BatchNulls(Vec<NullBufferBuilder>);

impl BatchNulls {
    pub(super) fn new(max_level: u8) -> Self {
        Self((0..max_level).map(|_| NullBufferBuilder::new(0)).collect())
    }

    pub(super) fn append_non_nulls(&mut self, count: usize) {
        self.0.iter_mut().for_each(|nulls| nulls.append_n_non_nulls(count));
    }

    pub(super) fn append(&mut self, defined: Vec<BooleanBuffer>) {
        for (nulls, defined) in self.0.iter_mut().zip(defined) {
            nulls.append_buffer(&NullBuffer::new(defined));
        }
    }

    pub(super) fn finish(&mut self) -> Vec<Option<NullBuffer>> {
        self.0.iter_mut().map(NullBufferBuilder::finish).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_that_fits_its_bits_must_also_fit_its_column() {
        let read = |level: u8| PageNulls::read(RleDecoder::new(vec![6, level].into(), 2)?, 2, 0, 3);
        assert!(read(2).unwrap().is_none() && read(1).unwrap().is_some());
        assert!(read(3).is_err_and(|error| error.message().contains("definition level")));
    }
}
