//! From encoded pages to a column chunk, with its statistics and page index.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use prodelta_core::{Error, Result};

use super::value::{Bounds, Value};

/// A column chunk, whose offsets count from the start of `bytes`.
pub(in crate::write) struct FlatChunk {
    pub(in crate::write) bytes: Bytes,
    pub(in crate::write) close: ColumnCloseResult,
}

pub(super) struct ChunkWriter<V> {
    column: ColumnDescPtr,
    out: TrackedWrite<Vec<u8>>,
    snappy: snap::raw::Encoder,
    unpacked_bytes: usize,
    /// The size of the dictionary page, or 0 if there is none.
    dictionary_bytes: usize,
    page_counts: Vec<PageEncodingStats>,
    rows: usize,
    nulls: usize,
    bounds: Option<Bounds<V>>,
    page_bounds: ColumnIndexBuilder,
    page_places: OffsetIndexBuilder,
}

impl<V: Value> ChunkWriter<V> {
    pub(super) fn new(column: ColumnDescPtr) -> Self {
        Self {
            page_bounds: ColumnIndexBuilder::new(column.physical_type()),
            page_places: OffsetIndexBuilder::new(),
            column,
            out: TrackedWrite::new(Vec::new()),
            snappy: snap::raw::Encoder::new(),
            unpacked_bytes: 0,
            dictionary_bytes: 0,
            page_counts: Vec::new(),
            rows: 0,
            nulls: 0,
            bounds: None,
        }
    }

    /// Writes the dictionary page. Parquet requires it before any data page.
    pub(super) fn push_dictionary(&mut self, entries: &[V]) -> Result<()> {
        let mut plain = Vec::new();
        V::write_plain(entries, &mut plain);
        let written = self.write(&plain, |buf| Page::DictionaryPage {
            buf,
            num_values: entries.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        self.dictionary_bytes = written.compressed_size;
        Ok(())
    }

    pub(super) fn push_page(
        &mut self,
        page: &[u8],
        encoding: Encoding,
        rows: usize,
        nulls: usize,
        bounds: Option<Bounds<V>>,
    ) -> Result<()> {
        let written = self.write(page, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.page_places.append_row_count(rows as i64);
        self.page_places
            .append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        let known = V::statistics(bounds, nulls as u64);
        let [low, high] = [known.min_bytes_opt(), known.max_bytes_opt()]
            .map(|bound| bound.unwrap_or_default().to_vec());
        self.page_bounds.append(bounds.is_none(), low, high, nulls as i64, None);
        let both = self.bounds.into_iter().chain(bounds);
        self.bounds = Bounds::of(both.flat_map(|bounds| [bounds.low, bounds.high]));
        self.rows += rows;
        self.nulls += nulls;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<FlatChunk> {
        let encodings = self.page_counts.iter().map(|pages| pages.encoding);
        let encodings = encodings.chain([Encoding::RLE]).collect();
        let bytes = Bytes::from(self.out.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(encodings)
            .set_page_encoding_stats(self.page_counts)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_statistics(V::statistics(self.bounds, self.nulls as u64));
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: Some(self.page_bounds.build()?),
            offset_index: Some(self.page_places.build()),
        };
        Ok(FlatChunk { bytes, close })
    }

    fn write(&mut self, bytes: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
        let too_large = |_| Error::unsupported("a value is too large for a Parquet page");
        let packed = self.snappy.compress_vec(bytes).map_err(too_large)?;
        let page = CompressedPage::new(page(packed.into()), bytes.len());
        let (page_type, encoding) = (page.page_type(), page.encoding());
        match self.page_counts.last_mut() {
            Some(last) if (last.page_type, last.encoding) == (page_type, encoding) => {
                last.count += 1
            }
            _ => self.page_counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        let written = SerializedPageWriter::new(&mut self.out).write_page(page)?;
        self.unpacked_bytes += written.uncompressed_size;
        Ok(written)
    }
}
