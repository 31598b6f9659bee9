//! A column chunk that is ready for its file, with a checksum in every page.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowColumnWriter;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use prodelta_core::{Error, Result};

use super::float_bounds;
use crate::header::copy_with_checksum;

/// What a checksum adds to a page's header, at most.
const CHECKSUM_BYTES: usize = 6;

/// One Parquet column of a row group. Its offsets count from the start of `pages`.
#[derive(Debug)]
pub struct Chunk {
    pub(super) pages: Vec<Bytes>,
    pub(super) close: ColumnCloseResult,
}

impl Chunk {
    /// Adds checksums to `pages`, and brings the sizes and offsets in `close` up to date.
    fn new(mut pages: &[u8], mut close: ColumnCloseResult) -> Result<Self> {
        let places = close.offset_index.as_mut().map(|index| &mut index.page_locations[..]);
        let (places, old_size) = (places.unwrap_or_default(), pages.len());
        let mut bytes = Vec::with_capacity(old_size + CHECKSUM_BYTES * (places.len() + 1));
        let has_dictionary = close.metadata.dictionary_page_offset().is_some();
        if has_dictionary {
            copy_with_checksum(&mut pages, &mut bytes)?;
        }
        let data_offset = bytes.len() as i64;
        for place in places {
            let start = bytes.len();
            copy_with_checksum(&mut pages, &mut bytes)?;
            (place.offset, place.compressed_page_size) =
                (start as i64, (bytes.len() - start) as i32);
        }
        if !pages.is_empty() {
            return Err(Error::internal("a column has pages that its offset index lacks"));
        }
        let unpacked_size = close.metadata.uncompressed_size() + (bytes.len() - old_size) as i64;
        close.bytes_written = bytes.len() as u64;
        close.metadata = (close.metadata.into_builder())
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(data_offset)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(unpacked_size)
            .build()?;
        Ok(Self { pages: vec![bytes.into()], close })
    }
}

/// The chunks of the top-level `column`, from the `parquet` crate's `writers` of its leaves.
pub(in crate::write) fn close_column(
    column: TypePtr,
    writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<Chunk>> {
    // The crate hands its pages only to a file, so they pass through one in memory.
    let root = Type::group_type_builder("scratch").with_fields(vec![column]).build()?;
    let mut scratch = SerializedFileWriter::new(Vec::new(), Arc::new(root), Arc::default())?;
    let chunks = writers.into_iter().map(ArrowColumnWriter::close);
    let chunks = chunks.collect::<Result<Vec<_>, _>>()?;
    let closes = Vec::from_iter(chunks.iter().map(|chunk| chunk.close().clone()));
    let size: u64 = closes.iter().map(|close| close.bytes_written).sum();
    let magic_bytes = scratch.bytes_written();
    scratch.inner_mut().reserve(magic_bytes + size as usize);
    let mut row_group = scratch.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
    let written = row_group.close()?;
    scratch.flush()?;
    let finished = written.columns().iter().zip(closes).map(|(column, mut close)| {
        let (start, length) = column.byte_range();
        close.metadata = column.clone();
        float_bounds::make_portable(&mut close)?;
        Chunk::new(&scratch.inner()[start as usize..][..length as usize], close)
    });
    finished.collect()
}
