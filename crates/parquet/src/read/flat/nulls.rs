//! Which rows of a page are null, and where the values of the others are.

use arrow::array::{BooleanBufferBuilder, NullBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use prodelta_core::{Error, Result};

use super::is_run;
use super::runs::RleDecoder;

/// The most levels that are unpacked at once.
const STRIDE: usize = 2048;

/// The nulls of a page. Its values are numbered from the row number of its first row on.
pub(crate) struct PageNulls {
    first_row: u32,
    /// For each nullable struct around the column from the outermost on, and last for the column
    /// itself, the rows in which it is not null.
    defined: Vec<BooleanBuffer>,
    /// For every 64 rows, which have a value, and the number of the first such value.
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
            _ => read_by_level(levels, max_level, count)?,
        };
        let mut next = first_row;
        let present = defined[defined.len() - 1].bit_chunks();
        let words = present.iter_padded().map(|word| {
            next += word.count_ones();
            (word, next - word.count_ones())
        });
        let words = words.collect();
        Ok((next - first_row < count as u32).then_some(Self { first_row, defined, words }))
    }

    /// The rows that have a value.
    pub(crate) fn present(&self) -> &BooleanBuffer {
        &self.defined[self.defined.len() - 1]
    }

    /// The bits of `rows` for each level of nesting, the column's own last.
    pub(super) fn of_rows(&self, rows: &[u32]) -> Vec<BooleanBuffer> {
        let at = |index: usize| (rows[index] - self.first_row) as usize;
        let picked = self.defined.iter().map(|bits| match is_run(rows) {
            true => bits.slice(at(0), rows.len()),
            false => BooleanBuffer::collect_bool(rows.len(), |index| bits.value(at(index))),
        });
        picked.collect()
    }

    /// The numbers of the values of those `rows` that are `present`.
    pub(super) fn value_numbers(&self, rows: &[u32], present: &BooleanBuffer) -> Vec<u32> {
        let number = |row: u32| {
            let at = row - self.first_row;
            let (word, first) = self.words[(at / u64::BITS) as usize];
            first + (word & ((1 << (at % u64::BITS)) - 1)).count_ones()
        };
        match is_run(rows) {
            true => {
                let first = number(rows[0]);
                (first..first + present.count_set_bits() as u32).collect()
            }
            false => present.set_indices().map(|index| number(rows[index])).collect(),
        }
    }
}

fn read_by_level(
    mut levels: RleDecoder,
    max_level: u8,
    count: usize,
) -> Result<Vec<BooleanBuffer>> {
    let mut defined = Vec::from_iter((0..max_level).map(|_| BooleanBufferBuilder::new(0)));
    let mut unpacked = [0; STRIDE];
    for start in (0..count).step_by(STRIDE) {
        let unpacked = &mut unpacked[..STRIDE.min(count - start)];
        levels.read(unpacked)?;
        if unpacked.iter().max() > Some(&max_level.into()) {
            return Err(Error::corrupt("a definition level is above its column's greatest"));
        }
        for (depth, bits) in (0..).zip(&mut defined) {
            bits.append_buffer(&BooleanBuffer::collect_bool(unpacked.len(), |at| {
                unpacked[at] > depth
            }));
        }
    }
    Ok(defined.iter_mut().map(BooleanBufferBuilder::finish).collect())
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

    pub(super) fn finish(mut self) -> Vec<Option<NullBuffer>> {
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
