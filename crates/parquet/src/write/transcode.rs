//! Copying a top-level column without some of its rows, page by page.
//!
//! Values keep their dictionary keys, so none is hashed again, and a plain page that loses no row
//! keeps its compressed bytes. Statistics are always computed anew.

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::DataType;
use parquet::basic::Type as Stored;
use prodelta_core::Result;

use super::Chunk;
use super::leaf::{Bound, ChunkFormat, ChunkWriter, Dictionary, Double, Float, Levels, Value};
use crate::read::decode::{
    DataPage, Encoded, PageNulls, Pages, cut_short, not_utf8, outside_dictionary, value_at,
};

/// The column that is read, and what becomes of it.
pub(super) struct Transcoding<'a> {
    pub(super) pages: Pages,
    /// A bit for each row of its row group.
    pub(super) kept: &'a BooleanBuffer,
    pub(super) format: ChunkFormat,
    /// Whether a page's body is valid as it is in the new chunk, whose codec and levels are alike.
    pub(super) reuses_pages: bool,
}

pub(super) type Transcoder = fn(Transcoding<'_>) -> Result<Chunk>;

/// The function that copies columns of this type, if there is one.
pub(super) fn transcoder(stored: Stored, data_type: &DataType) -> Option<Transcoder> {
    Some(match (stored, data_type) {
        (Stored::INT32, DataType::Int32 | DataType::Date32 | DataType::Decimal128(..)) => {
            transcode::<i32>
        }
        (Stored::INT64, _) => transcode::<i64>,
        (Stored::FLOAT, _) => transcode::<Float>,
        (Stored::DOUBLE, _) => transcode::<Double>,
        (Stored::BYTE_ARRAY, DataType::Utf8View) => transcode::<String>,
        (Stored::BYTE_ARRAY, DataType::BinaryView) => transcode::<Vec<u8>>,
        _ => return None,
    })
}

/// Copies text that need not be UTF-8.
pub(super) const AS_BYTES: Transcoder = transcode::<Vec<u8>>;

fn transcode<B: Plain>(job: Transcoding<'_>) -> Result<Chunk> {
    let Transcoding { mut pages, kept, format, reuses_pages } = job;
    let max_reused_rows = if reuses_pages { format.page_rows } else { 0 };
    let dictionary = pages.dictionary()?;
    let entries = dictionary.as_ref().map(|(plain, count)| B::read(plain, *count as usize));
    let entries = entries.transpose()?.unwrap_or_default();
    // The keys of the first pages wait, as the dictionary must come first and lose unused entries.
    let mut waiting = Some((Vec::new(), BooleanBufferBuilder::new(0)));
    let (mut chunk, mut next_row) = (ChunkWriter::<B>::new(format)?, 0);
    while let Some(skipped) = kept.slice(next_row, kept.len() - next_row).set_indices().next() {
        let DataPage { rows, levels, values, stored, .. } =
            pages.page_of((next_row + skipped) as u32)?;
        next_row = rows.end as usize;
        let nulls = levels.map(|levels| PageNulls::read(levels, 1, rows.start, rows.len()));
        let kept = kept.slice(rows.start as usize, rows.len());
        let selection = Selection::new(kept, nulls.transpose()?.flatten())?;
        let levels = Levels::flat(selection.present.clone());
        match values {
            Encoded::Keys(mut runs) => {
                let mut keys = vec![0; selection.values.len()];
                runs.read(&mut keys)?;
                selection.retain(&mut keys);
                if let Some((waiting_keys, present)) = &mut waiting {
                    waiting_keys.append(&mut keys);
                    present.append_buffer(&selection.present);
                    continue;
                }
                let values = keys.iter().map(|key| entries.get(*key as usize).copied());
                let values = values.collect::<Option<Vec<_>>>().ok_or_else(outside_dictionary)?;
                chunk.push_plain(&values, &levels, 0)?;
            }
            Encoded::Plain(plain) => {
                write_keyed(&mut chunk, &entries, waiting.take())?;
                let mut values = B::read(&plain, selection.values.len())?;
                selection.retain(&mut values);
                let is_whole = levels.len() == rows.len() && rows.len() <= max_reused_rows;
                match stored.filter(|_| is_whole && !plain.is_empty()) {
                    Some((body, length)) => chunk.push_stored(&values, &levels, (&body, length))?,
                    None => chunk.push_plain(&values, &levels, 0)?,
                }
            }
        }
    }
    write_keyed(&mut chunk, &entries, waiting)?;
    chunk.finish()
}

fn write_keyed<V: Value>(
    chunk: &mut ChunkWriter<V::Bound>,
    entries: &[V],
    waiting: Option<(Vec<u32>, BooleanBufferBuilder)>,
) -> Result<()> {
    let Some((keys, mut present)) = waiting else { return Ok(()) };
    let mut dictionary = Dictionary::of_used(entries, keys).ok_or_else(outside_dictionary)?;
    let levels = Levels::flat(present.finish());
    match dictionary.is_usable() {
        true => chunk.push_keyed(&dictionary, &levels, levels.len()),
        false => chunk.push_plain(&dictionary.split_off(0), &levels, 0),
    }
}

/// What stays of one page.
struct Selection {
    /// A bit for each of its values.
    values: BooleanBuffer,
    /// For each row that stays, whether it has a value.
    present: BooleanBuffer,
}

impl Selection {
    fn new(kept: BooleanBuffer, nulls: Option<PageNulls>) -> Result<Self> {
        let Some(nulls) = nulls else {
            return Ok(Self {
                present: BooleanBuffer::new_set(kept.count_set_bits()),
                values: kept,
            });
        };
        let [kept, present] = [kept, nulls.present().clone()].map(BooleanArray::from);
        let only = |bits, mask| filter(bits, mask).map(|it| it.as_boolean().values().clone());
        Ok(Self { values: only(&kept, &present)?, present: only(&present, &kept)? })
    }

    fn retain<T: Copy>(&self, values: &mut Vec<T>) {
        let mut length = 0;
        for (start, end) in self.values.set_slices() {
            values.copy_within(start..end, length);
            length += end - start;
        }
        values.truncate(length);
    }
}

/// A type whose plain encoding is read here.
trait Plain: Bound {
    type Value<'a>: Value<Bound = Self>;

    fn read(plain: &[u8], count: usize) -> Result<Vec<Self::Value<'_>>>;
}

macro_rules! number {
    ($type:ty, $convert:expr) => {
        impl Plain for $type {
            type Value<'a> = Self;

            fn read(plain: &[u8], count: usize) -> Result<Vec<Self>> {
                let stored = plain.as_chunks().0.get(..count).ok_or_else(cut_short)?;
                Ok(stored.iter().copied().map($convert).collect())
            }
        }
    };
}

number!(i32, i32::from_le_bytes);
number!(i64, i64::from_le_bytes);
number!(Float, |bytes| Float::new(f32::from_le_bytes(bytes)));
number!(Double, |bytes| Double::new(f64::from_le_bytes(bytes)));

impl Plain for Vec<u8> {
    type Value<'a> = &'a [u8];

    fn read(plain: &[u8], count: usize) -> Result<Vec<&[u8]>> {
        sequences(plain, count, |value| plain.get(value))
    }
}

impl Plain for String {
    type Value<'a> = &'a str;

    fn read(plain: &[u8], count: usize) -> Result<Vec<&str>> {
        // Most length prefixes are valid ASCII too, so one check usually covers all values.
        match simdutf8::basic::from_utf8(plain) {
            Ok(text) => sequences(plain, count, |value| text.get(value)),
            Err(_) => {
                sequences(plain, count, |value| simdutf8::basic::from_utf8(&plain[value]).ok())
            }
        }
    }
}

/// The first `count` values of `plain`. `checked` is given the bytes that each takes there.
fn sequences<T>(
    plain: &[u8],
    count: usize,
    checked: impl Fn(std::ops::Range<usize>) -> Option<T>,
) -> Result<Vec<T>> {
    let (mut values, mut end) = (Vec::with_capacity(count.min(plain.len())), 0);
    for _ in 0..count {
        let value = value_at(plain, end)?;
        end = value.end;
        values.push(checked(value).ok_or_else(not_utf8)?);
    }
    Ok(values)
}
