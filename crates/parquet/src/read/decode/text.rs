//! Decoding strings and binary values into view arrays.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, GenericByteViewArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::ByteViewType;
use bytes::Bytes;
use prodelta_core::{Error, Result};

use super::column::{Values, look_up};
use super::{cut_short, not_utf8, span};

/// The size of the length prefix of a plain value.
const LENGTH_BYTES: usize = 4;
const MAX_INLINE_BYTES: usize = 12;
/// A read of fewer values than this copies them, so that the array does not keep their page alive.
const MIN_SHARED: usize = 64;

/// The index of the dictionary among an array's data buffers. Those of plain pages follow it.
const DICTIONARY_BUFFER: usize = 0;

pub(super) struct Text<T> {
    /// `None` unless an entry is too long to lie in its view.
    dictionary: Option<Buffer>,
    /// The views of the dictionary's entries.
    entries: Vec<u128>,
    /// The plain data that the views made since the last `finish` point into.
    buffers: Vec<Buffer>,
    array: PhantomData<fn() -> T>,
}

impl<T: ByteViewType> Text<T> {
    pub(super) fn new() -> Self {
        Self { dictionary: None, entries: Vec::new(), buffers: Vec::new(), array: PhantomData }
    }

    /// Appends views of the `wanted` values of `plain`, which is to be data buffer number `buffer`.
    /// Returns how many bytes of `plain` that buffer must hold.
    fn views(
        plain: &[u8],
        wanted: impl ExactSizeIterator<Item = u32>,
        buffer: usize,
        out: &mut Vec<u128>,
    ) -> Result<usize> {
        let (mut end, mut next, known) = (0, 0, out.len());
        out.resize(known + wanted.len(), 0);
        for (slot, number) in out[known..].iter_mut().zip(wanted) {
            let value = value_at(plain, skip(plain, end, number - next)?)?;
            *slot = view(plain, &value, buffer);
            (end, next) = (value.end, number + 1);
        }
        // Most length prefixes are valid ASCII too, so one ASCII check usually covers all values.
        if T::IS_UTF8 && !plain[..end].is_ascii() {
            let mut value = 0..0;
            while value.end < end {
                value = value_at(plain, value.end)?;
                let checked = simdutf8::basic::from_utf8(&plain[value.clone()]);
                checked.map_err(|_| not_utf8())?;
            }
        }
        Ok(end)
    }
}

impl<T: ByteViewType> Values for Text<T> {
    type Item = u128;

    fn set_dictionary(&mut self, plain: Bytes, count: u32) -> Result<()> {
        // Refuse a second dictionary, because earlier views point into the first. Also refuse a
        // count that the page cannot hold, before allocating for it.
        if !self.entries.is_empty() || count as usize > plain.len() / LENGTH_BYTES {
            return Err(Error::corrupt("a column has an impossible dictionary"));
        }
        Self::views(&plain, 0..count, DICTIONARY_BUFFER, &mut self.entries)?;
        self.dictionary = has_long_value(&self.entries).then(|| plain.into());
        Ok(())
    }

    fn look_up(&self, keys: &[u32], out: &mut Vec<u128>) -> Result<()> {
        look_up(&self.entries, keys, |view| view, out)
    }

    fn read(
        &mut self,
        plain: &mut Bytes,
        mut next: u32,
        wanted: &[u32],
        out: &mut Vec<u128>,
    ) -> Result<()> {
        let Some(&first) = wanted.first() else { return Ok(()) };
        let (buffer, known) = (DICTIONARY_BUFFER + 1 + self.buffers.len(), out.len());
        let data = if wanted.len() >= MIN_SHARED.max(span(wanted) / 2) {
            *plain = plain.slice(skip(plain, 0, first - next)?..);
            let used = Self::views(plain, wanted.iter().map(|at| at - first), buffer, out)?;
            Buffer::from(plain.split_to(used))
        } else {
            let (mut copied, mut end) = (Vec::new(), 0);
            for number in wanted {
                let start = skip(plain, end, number - next)?;
                (end, next) = (value_at(plain, start)?.end, number + 1);
                copied.extend_from_slice(&plain[start..end]);
            }
            *plain = plain.slice(end..);
            Self::views(&copied, 0..wanted.len() as u32, buffer, out)?;
            Buffer::from(copied)
        };
        self.buffers.extend(has_long_value(&out[known..]).then_some(data));
        Ok(())
    }

    #[expect(unsafe_code, reason = "checking every view again costs more than decoding it")]
    fn finish(
        &mut self,
        views: Vec<u128>,
        nulls: Option<NullBuffer>,
        uses_dictionary: bool,
    ) -> ArrayRef {
        // Comparing, hashing and sizing are several times faster on an array without data buffers.
        let placeholder = || (!self.buffers.is_empty()).then(Buffer::default);
        let first = self.dictionary.clone().filter(|_| uses_dictionary).or_else(placeholder);
        let buffers = first.into_iter().chain(self.buffers.drain(..)).collect();
        // SAFETY: each view is zero, or was made by `Self::views`, which checks its bounds and its
        // UTF-8. A long one's buffer was kept, and now has its index. Each view has a null bit.
        Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers, nulls) })
    }
}

/// Whether one of `views` points into a data buffer.
fn has_long_value(views: &[u128]) -> bool {
    views.iter().any(|view| *view as u32 as usize > MAX_INLINE_BYTES)
}

/// The byte range of the value whose length prefix is at `start`.
#[inline(always)]
pub(crate) fn value_at(plain: &[u8], start: usize) -> Result<Range<usize>> {
    match plain[start..].split_first_chunk().map(|(n, rest)| (u32::from_le_bytes(*n), rest)) {
        Some((length, rest)) if length as usize <= rest.len() => {
            Ok(start + LENGTH_BYTES..start + LENGTH_BYTES + length as usize)
        }
        _ => Err(cut_short()),
    }
}

#[inline(always)]
fn skip(plain: &[u8], start: usize, count: u32) -> Result<usize> {
    (0..count).try_fold(start, |start, _| Ok(value_at(plain, start)?.end))
}

/// The Arrow view of `value`. A view starts like a plain value, with the length and then the first
/// bytes, so one load gives both.
#[inline(always)]
fn view(plain: &[u8], value: &Range<usize>, buffer: usize) -> u128 {
    let stored = &plain[value.start - LENGTH_BYTES..];
    let head = match stored.first_chunk() {
        Some(head) => u128::from_le_bytes(*head),
        None => stored.iter().rfold(0, |head, byte| head << 8 | u128::from(*byte)),
    };
    let inline = head & (u128::MAX >> (8 * MAX_INLINE_BYTES.saturating_sub(value.len())));
    let pointing = u128::from(head as u64) | (buffer as u128) << 64 | (value.start as u128) << 96;
    std::hint::select_unpredictable(value.len() <= MAX_INLINE_BYTES, inline, pointing)
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, AsArray};
    use arrow::datatypes::StringViewType;

    use super::*;

    fn plain(values: &[&str]) -> Bytes {
        let stored =
            |value: &&str| [&(value.len() as u32).to_le_bytes(), value.as_bytes()].concat();
        values.iter().flat_map(stored).collect()
    }

    #[test]
    fn an_array_keeps_only_the_pages_of_its_long_values() {
        let (short, long) = ("twelve bytes", "thirteen byte");
        for (entry, pages, buffers) in [
            (short, [short, short], 0),
            (long, [short, short], 1),
            (short, [short, long], 2),
            (long, [long, long], 3),
        ] {
            // Few values are copied out of their page, and many share it.
            for count in [1, MIN_SHARED] {
                let (mut text, mut views) = (Text::<StringViewType>::new(), Vec::new());
                text.set_dictionary(plain(&["", entry]), 2).unwrap();
                text.look_up(&[1], &mut views).unwrap();
                let (wanted, mut expected) = (Vec::from_iter(0..count as u32), vec![Some(entry)]);
                for value in pages {
                    text.read(&mut plain(&vec![value; count]), 0, &wanted, &mut views).unwrap();
                    expected.extend(vec![Some(value); count]);
                }
                let array = text.finish(views, None, true);
                array.to_data().validate_full().unwrap();
                assert_eq!(Vec::from_iter(array.as_string_view()), expected);
                assert_eq!(array.as_string_view().data_buffers().len(), buffers);
            }
        }
    }
}
