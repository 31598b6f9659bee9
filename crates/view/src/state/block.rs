//! The bytes of a run: blocks of rows, and an index of them (spec/views.md).

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow::ipc::{CompressionType, MetadataVersion};
use prodelta_core::schema::{retyped, without_views};
use prodelta_core::{Error, Result};
use prodelta_zset::{ZSet, narrowed, widened};

use super::sorted::Sorted;
use super::sorter::{unweighted, weighted, weighted_schema};
use crate::graph::schema_of;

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

/// Some rows of a run, as they are stored.
#[derive(Default)]
pub(crate) struct Blocks {
    pub(super) data: Vec<u8>,
    pub(super) index: Vec<u8>,
    pub(super) rows: usize,
    /// The first and the last slot.
    pub(super) slots: (i64, i64),
}

pub(super) fn encode(Sorted { set, slots }: &Sorted) -> Result<Blocks> {
    let (Some(&first), Some(&last)) = (slots.first(), slots.last()) else {
        return Ok(Blocks::default());
    };
    let rows = narrowed(&weighted(set, &weighted_schema(set.rows().schema_ref()))?)?;
    // Arrow IPC would store a string or binary view array with all the buffers that it points into.
    let schema = schema_of(rows.columns().iter().map(|values| values.data_type().clone()));
    let rows = retyped(&rows, &without_views(&schema))?;
    let types = || rows.schema_ref().fields().iter().map(|field| field.data_type());
    let is_compact = |of: &DataType| {
        matches!(of, DataType::Dictionary(..)) || of.primitive_width().is_some_and(|it| it <= 4)
    };
    let compression = (!types().all(is_compact)).then_some(CompressionType::LZ4_FRAME);
    let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
    let (options, is_nested) =
        (options.try_with_compression(compression)?, types().any(DataType::is_nested));
    let (mut data, mut index) = (Vec::new(), Vec::new());
    for (offset, slots) in (0..).step_by(BLOCK_ROWS).zip(slots.chunks(BLOCK_ROWS)) {
        let (mut block, start) = (rows.slice(offset, slots.len()), data.len());
        if is_nested {
            // A slice of a list array would be stored with the elements of the whole array.
            block =
                take_record_batch(&block, &UInt32Array::from_iter_values(0..slots.len() as u32))?;
        }
        let mut writer =
            StreamWriter::try_new_with_options(&mut data, rows.schema_ref(), options.clone())?;
        writer.write(&block)?;
        writer.finish()?;
        let length = u32::try_from(data.len() - start).map_err(|error| {
            Error::unsupported("the view's rows are too large to keep").with_source(error)
        })?;
        index.extend([slots[0], slots[slots.len() - 1]].into_iter().flat_map(i64::to_le_bytes));
        index.extend(
            [length, crc32fast::hash(&data[start..])].into_iter().flat_map(u32::to_le_bytes),
        );
    }
    Ok(Blocks { data, index, rows: set.len(), slots: (first, last) })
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
        unweighted(&widened(&rows, &weighted_schema(schema))?, schema)
    }
}

fn check(bytes: &[u8], checksum: u32) -> Result<()> {
    match crc32fast::hash(bytes) == checksum {
        true => Ok(()),
        false => Err(Error::corrupt("a checksum does not match")),
    }
}
