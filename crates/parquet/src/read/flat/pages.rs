//! The pages of one column chunk. None is decompressed until it is needed.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::serialized_reader::SerializedPageReader;
use prodelta_core::panics::in_decoder;
use prodelta_core::{Error, ErrorKind, Result};

use super::super::buffer_pool::BufferPool;
use super::super::source::FileBytes;
use super::{cut_short, unlisted};

/// Snappy's greatest expansion: three bytes give at most 64. A page that claims more is damaged.
const MAX_GROWTH: usize = 22;

pub(super) struct Pages {
    reader: SerializedPageReader<FileBytes>,
    /// A second reader at the chunk's start, to read the dictionary page only if it is needed.
    rewound: Option<SerializedPageReader<FileBytes>>,
    is_started: bool,
    /// Reusable buffers, if the codec is Snappy. We then decompress the pages ourselves, because
    /// `reader` would zero a new buffer for each.
    buffer_pool: Option<BufferPool>,
    nullable: bool,
}

pub(super) struct DataPage {
    pub(super) rows: u32,
    /// The definition levels, or `None` if the column cannot have nulls.
    pub(super) levels: Option<Bytes>,
    pub(super) encoding: Encoding,
    pub(super) values: Bytes,
}

impl Pages {
    pub(super) fn new(
        source: &FileBytes,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        places: Option<Vec<PageLocation>>,
    ) -> Result<Self> {
        let buffer_pool = (chunk.compression() == Compression::SNAPPY).then(BufferPool::default);
        let codec =
            if buffer_pool.is_some() { Compression::UNCOMPRESSED } else { chunk.compression() };
        let packed = chunk.clone().into_builder().set_compression(codec).build()?;
        let source = Arc::new(source.clone());
        Ok(Self {
            reader: in_decoder(|| {
                SerializedPageReader::new(source.clone(), &packed, rows, places)
            })?,
            rewound: Some(in_decoder(|| SerializedPageReader::new(source, chunk, rows, None))?),
            is_started: false,
            buffer_pool,
            nullable: chunk.column_descr().max_def_level() > 0,
        })
    }

    /// The dictionary's plain-encoded entries and their count, or `None` after the first call.
    ///
    /// It is read on demand because a writer falls back to plain pages when its dictionary grows
    /// too large, and reading only those needs no dictionary.
    pub(super) fn take_dictionary(&mut self) -> Result<Option<(Bytes, u32)>> {
        let Some(mut rewound) = self.rewound.take() else { return Ok(None) };
        match in_decoder(|| rewound.get_next_page())? {
            Some(Page::DictionaryPage { buf, num_values, .. }) => Ok(Some((buf, num_values))),
            _ => Err(Error::corrupt("a page has keys, but its column has no dictionary")),
        }
    }

    /// Skips the pages that lie wholly within the next `rows`, and returns how many rows they had.
    pub(super) fn skip_up_to(&mut self, rows: u32) -> Result<u32> {
        let mut left = rows as usize;
        loop {
            let ahead = in_decoder(|| self.reader.peek_next_page())?.ok_or_else(cut_short)?;
            let is_first = !std::mem::replace(&mut self.is_started, true);
            match ahead.num_rows.or(ahead.num_levels) {
                _ if ahead.is_dict && is_first => {}
                Some(rows) if rows <= left && !ahead.is_dict => left -= rows,
                _ => return Ok(rows - left as u32),
            }
            in_decoder(|| self.reader.skip_next_page())?;
        }
    }

    pub(super) fn next(&mut self) -> Result<DataPage> {
        let page = in_decoder(|| self.reader.get_next_page())?.ok_or_else(cut_short)?;
        let (rows, encoding) = (page.num_values(), page.encoding());
        let (levels, values) = match page {
            Page::DictionaryPage { .. } => {
                return Err(Error::corrupt("a column has a second dictionary"));
            }
            Page::DataPage { buf, .. } if !self.nullable => (Bytes::new(), self.unpacked(buf)?),
            Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
                let bytes = self.unpacked(buf)?;
                let length = u32::from_le_bytes(*bytes.first_chunk().ok_or_else(cut_short)?);
                split(&bytes, size_of::<u32>(), length)?
            }
            Page::DataPage { def_level_encoding, .. } => return Err(unlisted(def_level_encoding)),
            Page::DataPageV2 {
                buf,
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                ..
            } => {
                let (levels, values) =
                    split(&buf, rep_levels_byte_len as usize, def_levels_byte_len)?;
                (levels, if is_compressed { self.unpacked(values)? } else { values })
            }
        };
        Ok(DataPage { rows, levels: self.nullable.then_some(levels), encoding, values })
    }

    fn unpacked(&self, bytes: Bytes) -> Result<Bytes> {
        let Some(buffer_pool) = self.buffer_pool.as_ref().filter(|_| !bytes.is_empty()) else {
            return Ok(bytes);
        };
        let damaged = |error: snap::Error| Error::wrap(ErrorKind::Corrupt, error);
        let length = snap::raw::decompress_len(&bytes).map_err(damaged)?;
        if length / MAX_GROWTH > bytes.len() {
            return Err(cut_short());
        }
        let unpack = |out: &mut [u8]| snap::raw::Decoder::new().decompress(&bytes, out).map(drop);
        buffer_pool.filled(length, unpack).map_err(damaged)
    }
}

/// Splits `page` into the `length` bytes of levels at `start`, and the values after them.
fn split(page: &Bytes, start: usize, length: u32) -> Result<(Bytes, Bytes)> {
    let end = Some(start + length as usize).filter(|end| *end <= page.len());
    end.map(|end| (page.slice(start..end), page.slice(end..))).ok_or_else(cut_short)
}
