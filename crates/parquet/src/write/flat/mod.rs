//! An encoder for the commonest columns: top-level integers, dates, timestamps, small decimals and
//! text, with Snappy. The `parquet` crate frames their pages, and encodes all other columns.
//!
//! It is faster than that crate because it sees a whole column at once. It builds the dictionary
//! before any page, and finds the minimum and maximum among the entries rather than the rows.

mod chunk;
mod dictionary;
mod runs;
#[cfg(test)]
mod tests;
mod value;

use std::iter::zip;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteViewType, DataType, Date32Type, Decimal128Type,
    Int32Type, Int64Type, StringViewType, TimeUnit, TimestampMicrosecondType,
};
use parquet::basic::{Encoding, Type as Stored};
use parquet::schema::types::ColumnDescPtr;
use prodelta_core::Result;

use self::chunk::ChunkWriter;
pub(super) use self::chunk::FlatChunk;
use self::dictionary::Dictionary;
use self::value::{Binary, Bounds, Text, Value};

/// The size at which a page of plain values ends, and at which the dictionary is full.
const PAGE_BYTES: usize = 1 << 20;

/// The sizes of the key caches of [`Dictionary::extend`]. Both must be powers of two.
const RECENT_NUMBERS: usize = 1 << 14;
const RECENT_VIEWS: usize = 1 << 8;

/// One column of a row group.
pub(super) struct FlatColumn<'a> {
    pub(super) column: ColumnDescPtr,
    pub(super) arrays: &'a [ArrayRef],
    pub(super) page_rows: usize,
    pub(super) tries_dictionary: bool,
}

impl FlatColumn<'_> {
    /// Encodes the column, or returns `None` if the `parquet` crate must encode it.
    pub(super) fn encode(&self) -> Option<Result<FlatChunk>> {
        let is_flat = self.column.path().parts().len() == 1 && self.column.max_def_level() == 1;
        let data_type = self.arrays.first().filter(|_| is_flat)?.data_type();
        // A decimal is stored as an integer only if its precision fits one.
        Some(match (self.column.physical_type(), data_type) {
            (Stored::INT32, DataType::Int32) => self.numbers::<Int32Type, _>(|n| n),
            (Stored::INT32, DataType::Date32) => self.numbers::<Date32Type, _>(|n| n),
            (Stored::INT32, DataType::Decimal128(..)) => {
                self.numbers::<Decimal128Type, _>(|n| n as i32)
            }
            (Stored::INT64, DataType::Int64) => self.numbers::<Int64Type, _>(|n| n),
            (Stored::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
                self.numbers::<TimestampMicrosecondType, _>(|n| n)
            }
            (Stored::INT64, DataType::Decimal128(..)) => {
                self.numbers::<Decimal128Type, _>(|n| n as i64)
            }
            (Stored::BYTE_ARRAY, DataType::Utf8View) => self.views::<StringViewType, _>(Text),
            (Stored::BYTE_ARRAY, DataType::BinaryView) => self.views::<BinaryViewType, _>(Binary),
            _ => return None,
        })
    }

    fn numbers<T: ArrowPrimitiveType, V: Value + Into<i64>>(
        &self,
        stored: impl Fn(T::Native) -> V,
    ) -> Result<FlatChunk> {
        let present = self.present();
        let mut values = Vec::with_capacity(present.count_set_bits());
        for array in self.arrays {
            let all = array.as_primitive::<T>().values();
            for run in present_runs(array) {
                values.extend(all[run].iter().map(|&number| stored(number)));
            }
        }
        let mut dictionary = Dictionary::new();
        if self.tries_dictionary {
            let recent = &mut vec![None; values.len().next_power_of_two().min(RECENT_NUMBERS)];
            dictionary.extend(&values, recent, |number| number.into() as usize, |at| values[at]);
        }
        self.pages(&dictionary, &values[dictionary.covered()..], &present)
    }

    fn views<'a, T: ByteViewType, V: Value>(
        &'a self,
        stored: impl Fn(&'a T::Native) -> V,
    ) -> Result<FlatChunk> {
        let (mut dictionary, mut has_room) = (Dictionary::new(), self.tries_dictionary);
        let mut plain = Vec::new();
        for whole in self.arrays {
            // Each array gets a new cache: equal views in two arrays may point to different bytes.
            let (array, recent) = (whole.as_byte_view::<T>(), &mut [None; RECENT_VIEWS]);
            for run in present_runs(whole) {
                let (views, before) = (&array.views()[run.clone()], dictionary.covered());
                let value_at = |at| stored(array.value(run.start + at));
                has_room = has_room && dictionary.extend(views, recent, slot_of, value_at);
                plain.extend((dictionary.covered() - before..run.len()).map(value_at));
            }
        }
        self.pages(&dictionary, &plain, &self.present())
    }

    /// Which rows are not null.
    fn present(&self) -> BooleanBuffer {
        let mut present = BooleanBufferBuilder::new(0);
        for array in self.arrays {
            match array.nulls() {
                None => present.append_n(array.len(), true),
                Some(nulls) => present.append_buffer(nulls.inner()),
            }
        }
        present.finish()
    }

    /// Writes the pages. The rows that are `present` take the values that `dictionary` covers, and
    /// then those in `plain`.
    fn pages<V: Value>(
        &self,
        dictionary: &Dictionary<V>,
        mut plain: &[V],
        present: &BooleanBuffer,
    ) -> Result<FlatChunk> {
        let (mut chunk, covered) = (ChunkWriter::new(self.column.clone()), dictionary.covered());
        let keyed_rows = match (covered, plain) {
            (0, _) => 0,
            (_, []) => present.len(),
            _ => present.set_indices().nth(covered).unwrap_or(present.len()),
        };
        if keyed_rows > 0 {
            chunk.push_dictionary(dictionary.entries())?;
        }
        let (mut row, mut key, mut page) = (0, 0, Vec::new());
        while row < present.len() {
            let is_keyed = row < keyed_rows;
            let end = if is_keyed { keyed_rows } else { present.len() };
            let mut rows = present.slice(row, self.page_rows.min(end - row));
            if !is_keyed {
                rows = rows.slice(0, rows_that_fit(&rows, plain));
            }
            let count = rows.count_set_bits();
            page.clear();
            runs::write_levels(&rows, &mut page);
            let (encoding, bounds) = if is_keyed {
                key += count;
                (Encoding::RLE_DICTIONARY, dictionary.write_keys(key - count..key, &mut page))
            } else {
                let values;
                (values, plain) = plain.split_at(count);
                V::write_plain(values, &mut page);
                (Encoding::PLAIN, Bounds::of(values.iter().copied()))
            };
            chunk.push_page(&page, encoding, rows.len(), rows.len() - count, bounds)?;
            row += rows.len();
        }
        chunk.finish()
    }
}

fn present_runs(array: &ArrayRef) -> Vec<Range<usize>> {
    match array.nulls() {
        None => std::iter::once(0..array.len()).collect(),
        Some(nulls) => nulls.valid_slices().map(|(start, end)| start..end).collect(),
    }
}

/// A one-byte hash of `view`, as its slot in the key cache.
fn slot_of(view: u128) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((view as u64 ^ (view >> 64) as u64).wrapping_mul(GOLDEN_RATIO) >> 56) as usize
}

/// How many of `rows` go into the next plain page: at least one. `values` starts with their values.
fn rows_that_fit<V: Value>(rows: &BooleanBuffer, values: &[V]) -> usize {
    let values = &values[..rows.count_set_bits()];
    if values.iter().map(|value| value.plain_bytes()).sum::<usize>() <= PAGE_BYTES {
        return rows.len();
    }
    let mut bytes = 0;
    let last = zip(rows.set_indices(), values).find(|(_, value)| {
        bytes += value.plain_bytes();
        bytes >= PAGE_BYTES
    });
    last.map_or(rows.len(), |(row, _)| row + 1)
}
