//! Rows as bytes. Rows with equal bytes are equal, and equal rows have equal bytes unless a map of
//! theirs has its entries in another order.

use std::iter::zip;
use std::ops::Range;

use arrow::array::{ArrayRef, MAX_INLINE_VIEW_LEN};
use prodelta_core::Result;

use super::column::{ComparedColumn, Values};

/// The first byte of a null. That of any other value is below it.
const NULL: u8 = u8::MAX;
/// The room for a value, beyond the bytes of a long text. Values are written whole and then cut.
const VALUE_BYTES: usize = 1 + size_of::<u128>();
/// The rows that are encoded together, so that they stay in the cache from column to column.
const BLOCK_ROWS: usize = 128;

/// Calls `visit` with the bytes of each row in turn. They may change between releases, so never
/// store them.
pub(crate) fn for_each_encoded(
    columns: &[ArrayRef],
    rows: usize,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    let (all, mut block) = (ComparedColumn::of_rows(columns, rows)?, Block::default());
    for start in (0..rows).step_by(BLOCK_ROWS) {
        block.encode(&all, start..rows.min(start + BLOCK_ROWS));
        (0..block.ends.len()).for_each(|row| visit(block.row(row)));
    }
    Ok(())
}

/// Encoded rows, each in a slot that is large enough whatever its values.
#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    ends: Vec<usize>,
}

impl Block {
    fn encode(&mut self, column: &ComparedColumn, rows: Range<usize>) {
        self.starts.clear();
        self.starts.resize(rows.len(), 0);
        column.add_room(rows.start, &mut self.starts);
        let mut total = 0;
        self.starts.iter_mut().for_each(|room| total += std::mem::replace(room, total));
        self.bytes.resize(total.max(self.bytes.len()), 0);
        self.ends.clone_from(&self.starts);
        column.append(rows.start, &mut self.ends, &mut self.bytes);
    }

    fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.starts[row]..self.ends[row]]
    }
}

impl ComparedColumn {
    /// Adds the most bytes that this column takes in each row from `first` on.
    fn add_room(&self, first: usize, room: &mut [usize]) {
        room.iter_mut().for_each(|room| *room += VALUE_BYTES);
        match &self.values {
            Values::Bytes(array) => {
                zip(room, &array.views()[first..])
                    .for_each(|(room, view)| *room += *view as u32 as usize);
            }
            Values::Struct(fields) => {
                let is_fixed = |field: &&Self| {
                    matches!(
                        field.values,
                        Values::Bits32(_) | Values::Bits64(_) | Values::Bits128(_)
                    )
                };
                let fixed = fields.iter().filter(is_fixed).count() * VALUE_BYTES;
                room.iter_mut().for_each(|room| *room += fixed);
                fields.iter().filter(|it| !is_fixed(it)).for_each(|it| it.add_room(first, room));
            }
            Values::List(sequences) | Values::Map(sequences) => {
                let start = sequences.range(first).start;
                let mut items = vec![0; sequences.range(first + room.len() - 1).end - start];
                if !items.is_empty() {
                    sequences.items.add_room(start, &mut items);
                }
                for (row, room) in (first..).zip(room) {
                    *room += sequences.range(row).map(|item| items[item - start]).sum::<usize>();
                }
            }
            _ => {}
        }
    }

    /// Writes the rows from `first` on at their `ends`, and moves those on. No encoding is the start
    /// of another, so values can follow each other without a mark.
    fn append(&self, first: usize, ends: &mut [usize], out: &mut [u8]) {
        // Writing every row and then taking back the nulls keeps branches out of the main loops.
        let before = self.nulls.as_ref().map(|nulls| (nulls, ends.to_vec()));
        let slots = ends.iter_mut();
        match &self.values {
            Values::Bits32(values) => {
                zip(slots, &values[first..]).for_each(|(end, it)| number((*it).into(), end, out))
            }
            Values::Bits64(values) => {
                zip(slots, &values[first..]).for_each(|(end, it)| number(*it, end, out))
            }
            Values::Bits128(values) => {
                zip(slots, &values[first..]).for_each(|(end, it)| match u64::try_from(*it) {
                    Ok(small) => number(small, end, out),
                    Err(_) => with_length(it.to_le_bytes(), size_of::<i128>(), end, out),
                })
            }
            Values::Bytes(array) => {
                for ((row, end), view) in zip(zip(first.., slots), &array.views()[first..]) {
                    let length = *view as u32;
                    if length <= MAX_INLINE_VIEW_LEN {
                        with_length((view >> u32::BITS).to_le_bytes(), length as usize, end, out);
                    } else if self.is_valid(row) {
                        out[*end] = MAX_INLINE_VIEW_LEN as u8 + 1;
                        out[*end + 1..][..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
                        copy(array.value(row), 1 + size_of::<u32>(), end, out);
                    }
                }
            }
            Values::Struct(fields) => {
                slots.for_each(|end| with_length([], 0, end, out));
                fields.iter().for_each(|field| field.append(first, ends, out));
            }
            Values::List(sequences) | Values::Map(sequences) => {
                let (start, last) = (sequences.range(first).start, first + slots.len() - 1);
                let mut items = Block::default();
                if start < sequences.range(last).end {
                    items.encode(&sequences.items, start..sequences.range(last).end);
                }
                for (row, end) in zip(first.., slots) {
                    number(sequences.range(row).len() as u64, end, out);
                    sequences
                        .range(row)
                        .for_each(|item| copy(items.row(item - start), 0, end, out));
                }
            }
        }
        let Some((nulls, before)) = before else { return };
        for row in (0..ends.len()).filter(|row| nulls.is_null(first + row)) {
            (out[before[row]], ends[row]) = (NULL, before[row] + 1);
        }
    }
}

/// Writes `value` without its leading zero bytes.
#[inline(always)]
fn number(value: u64, end: &mut usize, out: &mut [u8]) {
    with_length(value.to_le_bytes(), ((value | 1).ilog2() / u8::BITS + 1) as usize, end, out);
}

/// Writes `length`, and as many of `bytes`. Copying all of them takes no call or branch.
#[inline(always)]
fn with_length<const N: usize>(bytes: [u8; N], length: usize, end: &mut usize, out: &mut [u8]) {
    let slot = &mut out[*end..*end + 1 + N];
    slot[0] = length as u8;
    slot[1..].copy_from_slice(&bytes);
    *end += 1 + length;
}

/// Writes `bytes` after the `skipped` ones that have been written at `end`.
fn copy(bytes: &[u8], skipped: usize, end: &mut usize, out: &mut [u8]) {
    out[*end + skipped..][..bytes.len()].copy_from_slice(bytes);
    *end += skipped + bytes.len();
}
