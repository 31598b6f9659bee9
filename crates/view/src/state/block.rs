//! The bytes of a run: blocks of rows, and an index of them (spec/views.md).

use std::ops::Range;

use arrow::datatypes::SchemaRef;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use prodelta_core::schema::{retyped, without_views};
use prodelta_core::{Error, Result};
use prodelta_zset::ZSet;

use super::sorted::Sorted;
use super::sorter::{unweighted, weighted, weighted_schema};

/// Looking up one key decodes about this many rows.
const BLOCK_ROWS: usize = 1024;
pub(super) const ENTRY_BYTES: usize = 24;

/// One entry of an index.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub(super) first_slot: i64,
    pub(super) last_slot: i64,
    /// The block's byte range in the file.
    pub(super) bytes: Range<u64>,
    checksum: u32,
}

/// Appends the blocks of `rows` to `data`, and their entries to `index`.
pub(super) fn encode(rows: Sorted, data: &mut Vec<u8>, index: &mut Vec<u8>) -> Result<()> {
    // Arrow IPC would store a string or binary view array with all the buffers that it points into.
    let stored = without_views(&weighted_schema(rows.set.rows().schema_ref()));
    let options =
        IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    for Sorted { set, slots } in rows.chunks(BLOCK_ROWS) {
        // Copy the rows, as a slice of a list array would be stored with the elements of the whole
        // array.
        let rows = retyped(&weighted(&set.take((0..set.len() as u32).collect())?)?, &stored)?;
        let start = data.len();
        let mut writer = StreamWriter::try_new_with_options(&mut *data, &stored, options.clone())?;
        writer.write(&rows)?;
        writer.finish()?;
        let length = u32::try_from(data.len() - start).map_err(|error| {
            Error::unsupported("the view's rows are too large to keep").with_source(error)
        })?;
        index.extend([slots[0], slots[slots.len() - 1]].into_iter().flat_map(i64::to_le_bytes));
        index.extend(
            [length, crc32fast::hash(&data[start..])].into_iter().flat_map(u32::to_le_bytes),
        );
    }
    Ok(())
}

/// The blocks of a run that begins at `start`.
pub(super) fn parse_index(index: &[u8], checksum: u32, mut start: u64) -> Result<Vec<Block>> {
    check(index, checksum)?;
    let entries = index.as_chunks::<8>().0.as_chunks::<3>().0.iter();
    let blocks = entries.map(|[first, last, rest]| {
        let rest = u64::from_le_bytes(*rest);
        let bytes = start..start.saturating_add(rest & u64::from(u32::MAX));
        start = bytes.end;
        let (first_slot, last_slot) = (i64::from_le_bytes(*first), i64::from_le_bytes(*last));
        Block { first_slot, last_slot, bytes, checksum: (rest >> 32) as u32 }
    });
    Ok(blocks.collect())
}

impl Block {
    pub(super) fn decode(&self, bytes: &[u8], schema: &SchemaRef) -> Result<ZSet> {
        check(bytes, self.checksum)?;
        let rows = StreamReader::try_new(bytes, None)?.next();
        let rows = rows.ok_or_else(|| Error::corrupt("a block has no rows"))??;
        unweighted(&retyped(&rows, &weighted_schema(schema))?, schema)
    }
}

fn check(bytes: &[u8], checksum: u32) -> Result<()> {
    match crc32fast::hash(bytes) == checksum {
        true => Ok(()),
        false => Err(Error::corrupt("a checksum does not match")),
    }
}
