//! The encoder of a data file's columns.
//!
//! It is faster than the `parquet` crate's because it sees a whole column chunk at once. It builds
//! the dictionary before any page, and finds the minimum and maximum among the entries rather than
//! the rows.

mod bounds;
mod chunk;
mod dictionary;
mod levels;
mod runs;
mod shred;
#[cfg(test)]
mod tests;
mod value;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteViewType, DataType, Date32Type, Decimal128Type,
    Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, StringViewType, TimeUnit,
    TimestampMicrosecondType,
};
use parquet::basic::Type as Stored;
use prodelta_core::{Error, Result};

pub(super) use self::bounds::Bound;
pub(super) use self::chunk::{ChunkFormat, ChunkWriter};
pub(super) use self::dictionary::Dictionary;
use self::dictionary::is_mostly_distinct;
pub(super) use self::levels::Levels;
pub(super) use self::shred::{Leaf, shred};
use self::value::WideDecimal;
pub(super) use self::value::{Double, Float, Value};
use super::Chunk;

/// The size at which a page of plain values ends, and at which the dictionary is full.
const PAGE_BYTES: usize = 1 << 20;

/// The sizes of the key caches of [`Dictionary::extend`]. Both must be powers of two.
const RECENT_NUMBERS: usize = 1 << 14;
const RECENT_VIEWS: usize = 1 << 10;

impl Leaf {
    /// Encodes the leaf, whose arrays have canonical types.
    pub(super) fn encode(&self, format: ChunkFormat) -> Result<Chunk> {
        let data_type = self.parts.first().map_or(&DataType::Null, |part| part.array.data_type());
        // A decimal is stored as an integer only if its precision fits one.
        match (format.column.physical_type(), data_type) {
            (Stored::INT32, DataType::Null) => self.plain::<i32>(format, &[]),
            (Stored::BOOLEAN, DataType::Boolean) => {
                self.plain(format, &self.values(1, |array, row| array.as_boolean().value(row)))
            }
            (Stored::INT32, DataType::Int8) => self.integers::<Int8Type, _>(format, i32::from),
            (Stored::INT32, DataType::Int16) => self.integers::<Int16Type, _>(format, i32::from),
            (Stored::INT32, DataType::Int32) => self.integers::<Int32Type, _>(format, |n| n),
            (Stored::INT32, DataType::Date32) => self.integers::<Date32Type, _>(format, |n| n),
            (Stored::INT32, DataType::Decimal128(..)) => {
                self.integers::<Decimal128Type, _>(format, |n| n as i32)
            }
            (Stored::INT64, DataType::Int64) => self.integers::<Int64Type, _>(format, |n| n),
            (Stored::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
                self.integers::<TimestampMicrosecondType, _>(format, |n| n)
            }
            (Stored::INT64, DataType::Decimal128(..)) => {
                self.integers::<Decimal128Type, _>(format, |n| n as i64)
            }
            (Stored::FLOAT, DataType::Float32) => {
                let values = self.primitives::<Float32Type, _>(Float::new);
                self.numbers(format, &values, |it| slot_of(it.bits() as u128))
            }
            (Stored::DOUBLE, DataType::Float64) => {
                let values = self.primitives::<Float64Type, _>(Double::new);
                self.numbers(format, &values, |it| slot_of(it.bits() as u128))
            }
            (Stored::FIXED_LEN_BYTE_ARRAY, DataType::Decimal128(..)) => {
                let width = format.column.type_length() as usize;
                let stored = |digits| WideDecimal { digits, width };
                self.plain(format, &self.primitives::<Decimal128Type, _>(stored))
            }
            (Stored::BYTE_ARRAY, DataType::Utf8View) => self.views::<StringViewType>(format),
            (Stored::BYTE_ARRAY, DataType::BinaryView) => self.views::<BinaryViewType>(format),
            // The two halves of a variant.
            (Stored::BYTE_ARRAY, DataType::Binary) => {
                let values = self.values(1, |array, row| array.as_binary::<i32>().value(row));
                let mut dictionary = Dictionary::new();
                if !is_mostly_distinct(values.len(), |step| sample(&values, step)) {
                    dictionary.extend(&values, &mut [None], |_| 0, |at| values[at]);
                }
                let covered = dictionary.covered();
                self.pages(format, dictionary, &values[covered..])
            }
            (stored, _) => Err(Error::internal(format!("{data_type} is not stored as {stored}"))),
        }
    }

    fn count(&self) -> usize {
        self.levels.values_in(&(0..self.levels.len()))
    }

    /// One in `step` of the values.
    fn values<'a, V>(&'a self, step: usize, value: impl Fn(&'a ArrayRef, usize) -> V) -> Vec<V> {
        let (mut values, mut skipped) = (Vec::new(), 0);
        for part in &self.parts {
            for run in part.runs() {
                let rows = (run.start + skipped..run.end).step_by(step);
                skipped = skipped + rows.len() * step - run.len();
                values.extend(rows.map(|row| value(&part.array, row)));
            }
        }
        values
    }

    fn primitives<T: ArrowPrimitiveType, V>(&self, stored: impl Fn(T::Native) -> V) -> Vec<V> {
        let mut values = Vec::with_capacity(self.count());
        for part in &self.parts {
            let all = part.array.as_primitive::<T>().values();
            match &part.reached {
                None => values.extend(all.iter().map(|&number| stored(number))),
                Some(reached) => values.extend(reached.valid_indices().map(|row| stored(all[row]))),
            }
        }
        values
    }

    fn integers<T: ArrowPrimitiveType, V: Value + Into<i64>>(
        &self,
        format: ChunkFormat,
        stored: impl Fn(T::Native) -> V,
    ) -> Result<Chunk> {
        self.numbers(format, &self.primitives::<T, V>(stored), |number| number.into() as usize)
    }

    fn numbers<V: Value>(
        &self,
        format: ChunkFormat,
        values: &[V],
        slot: impl Fn(V) -> usize,
    ) -> Result<Chunk> {
        let mut dictionary = Dictionary::new();
        if !is_mostly_distinct(values.len(), |step| sample(values, step)) {
            let recent = &mut vec![None; values.len().next_power_of_two().min(RECENT_NUMBERS)];
            dictionary.extend(values, recent, slot, |at| values[at]);
        }
        let covered = dictionary.covered();
        self.pages(format, dictionary, &values[covered..])
    }

    fn views<'a, T: ByteViewType>(&'a self, format: ChunkFormat) -> Result<Chunk>
    where
        &'a T::Native: Value,
    {
        let sample = |step| self.values(step, |array, row| array.as_byte_view::<T>().value(row));
        let mut has_room = !is_mostly_distinct(self.count(), sample);
        let mut plain = Vec::with_capacity(if has_room { 0 } else { self.count() });
        let mut dictionary = Dictionary::new();
        for part in &self.parts {
            let array = part.array.as_byte_view::<T>();
            // Each array gets a new cache: equal views in two arrays may point to different bytes.
            let recent = &mut vec![None; array.len().next_power_of_two().min(RECENT_VIEWS)];
            for run in part.runs() {
                let (views, before) = (&array.views()[run.clone()], dictionary.covered());
                let value_at = |at| array.value(run.start + at);
                has_room = has_room && dictionary.extend(views, recent, slot_of, value_at);
                plain.extend((dictionary.covered() - before..run.len()).map(value_at));
            }
        }
        self.pages(format, dictionary, &plain)
    }

    fn plain<V: Value>(&self, format: ChunkFormat, values: &[V]) -> Result<Chunk> {
        self.pages(format, Dictionary::new(), values)
    }

    /// Writes the pages: first the values that `dictionary` covers, and then those in `plain`.
    fn pages<V: Value>(
        &self,
        format: ChunkFormat,
        mut dictionary: Dictionary<V>,
        plain: &[V],
    ) -> Result<Chunk> {
        let (levels, mut chunk) = (&self.levels, ChunkWriter::new(format)?);
        // A row must lie within one page, so the keys end with the last row that they cover wholly.
        let keyed = match plain {
            _ if !dictionary.is_usable() => 0,
            [] => levels.len(),
            _ => levels.row_start(levels.entry_of_value(&(0..levels.len()), dictionary.covered())),
        };
        let unkeyed = dictionary.split_off(levels.values_in(&(0..keyed)));
        if keyed > 0 {
            chunk.push_keyed(&dictionary, levels, keyed)?;
        }
        match unkeyed.is_empty() {
            true => chunk.push_plain(plain, levels, keyed)?,
            false => chunk.push_plain(&[&unkeyed, plain].concat(), levels, keyed)?,
        }
        chunk.finish()
    }
}

fn sample<V: Copy>(values: &[V], step: usize) -> Vec<V> {
    values.iter().step_by(step).copied().collect()
}

/// A hash of `bits`, as their slot in a key cache.
fn slot_of(bits: u128) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (bits as u64 ^ (bits >> 64) as u64).wrapping_mul(GOLDEN_RATIO);
    ((mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO) >> 48) as usize
}
