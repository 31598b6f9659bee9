//! Checksums for the footer and the page index, for which Parquet has none (`spec/parquet.md`).
//!
//! Without them, one flipped bit could rename a column, or move a bound past the rows of a filter.

use std::ops::Range;

use memchr::memmem;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use prodelta_core::{Error, Result};

use crate::thrift::Thrift;

const KEY: &str = "prodelta.checksums";
const FORMAT_VERSION: &str = "1:";
/// How a footer's `created_by` starts if we wrote it.
const WRITER: &str = "prodelta version ";
pub(crate) const DIGITS: usize = 8;

/// The last entry of the metadata of a footer with `chunks` column chunks, for [`fill`] to complete.
pub(crate) fn blank(chunks: usize) -> KeyValue {
    let zeros = "0".repeat(DIGITS * (1 + 2 * chunks));
    KeyValue::new(KEY.to_owned(), format!("{FORMAT_VERSION}{zeros}"))
}

/// Writes the checksums into `tail`, which is the file from `offset` on and has its page index.
pub(crate) fn fill(tail: &mut [u8], offset: u64, metadata: &ParquetMetaData) -> Result<()> {
    let mut filled = || {
        let mut digits = String::new();
        for range in index_ranges(metadata) {
            let bytes = range.map_or(Some(&[][..]), |range| within(tail, offset, &range))?;
            digits += &checksum(&[bytes]);
        }
        let (rest, trailer) = tail.split_last_chunk_mut::<8>()?;
        let length = u32::from_le_bytes(*trailer.first_chunk()?) as usize;
        let start = rest.len().checked_sub(length)?;
        let footer = &mut rest[start..];
        let own = own_digits(footer)?;
        footer.get_mut(own.end..own.end + digits.len())?.copy_from_slice(digits.as_bytes());
        let digits = checksum(&[&footer[..own.start], &footer[own.end..]]);
        footer[own].copy_from_slice(digits.as_bytes());
        Some(())
    };
    filled().ok_or_else(|| Error::internal("the Parquet footer has no room for its checksums"))
}

pub(super) fn is_sealed(metadata: &ParquetMetaData) -> bool {
    value_of(metadata).is_some()
}

/// Checks the bytes of a footer. Damage can hide the entry from a decoder, so none is asked.
pub(super) fn check_footer(footer: &[u8]) -> Result<()> {
    let is_sound = |own: Range<usize>| {
        checksum(&[&footer[..own.start], &footer[own.end..]]).as_bytes() == &footer[own]
    };
    match own_digits(footer).is_none_or(is_sound) {
        true => Ok(()),
        false => Err(Error::corrupt("its footer does not match its checksum")),
    }
}

/// Checks the parts of the page index that lie within `bytes`, which were read at `offset`.
pub(super) fn check_page_index(
    bytes: &[u8],
    offset: u64,
    metadata: &ParquetMetaData,
) -> Result<()> {
    let Some(value) = value_of(metadata) else { return Ok(()) };
    let stored = value.as_bytes()[FORMAT_VERSION.len()..].chunks(DIGITS).skip(1);
    let is_sound = index_ranges(metadata).zip(stored).all(|(range, stored)| {
        let part = range.and_then(|range| within(bytes, offset, &range));
        part.is_none_or(|part| checksum(&[part]).as_bytes() == stored)
    });
    is_sound
        .then_some(())
        .ok_or_else(|| Error::corrupt("its page index does not match its checksum"))
}

/// Programs that rewrite a file copy its metadata, so the entry counts only in a footer of ours.
fn value_of(metadata: &ParquetMetaData) -> Option<&str> {
    let file = metadata.file_metadata();
    let entry = file.key_value_metadata()?.last().filter(|entry| entry.key == KEY)?;
    let is_ours = file.created_by().is_some_and(|writer| writer.starts_with(WRITER));
    entry.value.as_deref().filter(|value| is_ours && value.starts_with(FORMAT_VERSION))
}

/// Where `footer` has its own checksum, by the rules of [`value_of`].
fn own_digits(footer: &[u8]) -> Option<Range<usize>> {
    let mut rest = Thrift(&footer[memmem::rfind(footer, KEY.as_bytes())? + KEY.len()..]);
    let (mut own, mut is_ours) = (None, false);
    // The entry ends with its value, and the footer goes on with `created_by` and the column orders.
    rest.fields(|rest, _, _| {
        let digits = rest.binary()?.strip_prefix(FORMAT_VERSION.as_bytes())?;
        let start = footer.len() - rest.0.len() - digits.len();
        own = (digits.len() >= DIGITS).then_some(start..start + DIGITS);
        Some(())
    })?;
    rest.fields(|rest, step, kind| match step {
        1 => rest.binary().map(|writer| is_ours = writer.starts_with(WRITER.as_bytes())),
        _ => rest.skip(kind),
    })?;
    own.filter(|_| is_ours && rest.0.is_empty())
}

/// Of each column chunk, where its column index and its offset index lie.
fn index_ranges(metadata: &ParquetMetaData) -> impl Iterator<Item = Option<Range<u64>>> {
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
    chunks.flat_map(|chunk| [chunk.column_index_range(), chunk.offset_index_range()])
}

/// The `range` of a file, if it lies within `bytes`, which are the file's from `offset` on.
fn within<'a>(bytes: &'a [u8], offset: u64, range: &Range<u64>) -> Option<&'a [u8]> {
    bytes.get(range.start.checked_sub(offset)? as usize..range.end.checked_sub(offset)? as usize)
}

pub(crate) fn checksum(parts: &[&[u8]]) -> String {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    format!("{:08x}", hasher.finalize())
}
