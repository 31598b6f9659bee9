//! From levels and values to the pages of a column chunk, with its statistics and page index.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::schema::types::ColumnDescPtr;
use prodelta_core::Result;

use super::PAGE_BYTES;
use super::bounds::Bound;
use super::dictionary::Dictionary;
use super::levels::Levels;
use super::value::Value;
use crate::codec::Compressor;
use crate::header::NewPage;
use crate::write::{Chunk, float_bounds};

/// How one Parquet column is stored.
#[derive(Debug, Clone)]
pub(in crate::write) struct ChunkFormat {
    pub(in crate::write) column: ColumnDescPtr,
    pub(in crate::write) codec: Compression,
    pub(in crate::write) page_rows: usize,
}

pub(in crate::write) struct ChunkWriter<B> {
    format: ChunkFormat,
    pages: Vec<Bytes>,
    packed_bytes: usize,
    compressor: Compressor,
    /// The page that is being encoded.
    page: Vec<u8>,
    unpacked_bytes: usize,
    /// The size of the dictionary page, or 0 if there is none.
    dictionary_bytes: usize,
    page_counts: Vec<PageEncodingStats>,
    rows: usize,
    entries: usize,
    nulls: usize,
    bounds: Option<(B, B)>,
    page_bounds: ColumnIndexBuilder,
    page_places: OffsetIndexBuilder,
}

impl<B: Bound> ChunkWriter<B> {
    pub(in crate::write) fn new(format: ChunkFormat) -> Result<Self> {
        Ok(Self {
            page_bounds: ColumnIndexBuilder::new(format.column.physical_type()),
            page_places: OffsetIndexBuilder::new(),
            compressor: Compressor::new(format.codec)?,
            format,
            pages: Vec::new(),
            packed_bytes: 0,
            page: Vec::new(),
            unpacked_bytes: 0,
            dictionary_bytes: 0,
            page_counts: Vec::new(),
            rows: 0,
            entries: 0,
            nulls: 0,
            bounds: None,
        })
    }

    /// Writes `dictionary`, and the first `entries` as its keys. Parquet requires the dictionary
    /// page before any data page.
    pub(in crate::write) fn push_keyed<V: Value<Bound = B>>(
        &mut self,
        dictionary: &Dictionary<V>,
        levels: &Levels,
        entries: usize,
    ) -> Result<()> {
        self.page.clear();
        V::write_plain(dictionary.entries(), &mut self.page);
        self.write(PageType::DICTIONARY_PAGE, Encoding::PLAIN, dictionary.entries().len(), None)?;
        self.dictionary_bytes = self.packed_bytes;
        let (mut entry, mut key) = (0, 0);
        while entry < entries {
            let page = entry..levels.after_rows(entry, self.format.page_rows).min(entries);
            let keys = key..key + levels.values_in(&page);
            (entry, key) = (page.end, keys.end);
            self.start_page(levels, &page);
            let extremes = dictionary.write_keys(keys, &mut self.page);
            self.end_page(Encoding::RLE_DICTIONARY, levels, &page, extremes, None)?;
        }
        Ok(())
    }

    /// Writes the entries from `entry` on, which have these `values`.
    pub(in crate::write) fn push_plain<V: Value<Bound = B>>(
        &mut self,
        mut values: &[V],
        levels: &Levels,
        mut entry: usize,
    ) -> Result<()> {
        while entry < levels.len() {
            let mut page = entry..levels.after_rows(entry, self.format.page_rows);
            if let Some(last) = last_that_fits(&values[..levels.values_in(&page)]) {
                page.end = levels.after_rows(levels.entry_of_value(&page, last), 1);
            }
            let on_page;
            (on_page, values) = values.split_at(levels.values_in(&page));
            entry = page.end;
            self.start_page(levels, &page);
            V::write_plain(on_page, &mut self.page);
            self.end_page(
                Encoding::PLAIN,
                levels,
                &page,
                V::extremes(on_page.iter().copied()),
                None,
            )?;
        }
        Ok(())
    }

    /// Writes a page of these plain `values` whose body is compressed already. `stored` also has
    /// its size before that.
    pub(in crate::write) fn push_stored<V: Value<Bound = B>>(
        &mut self,
        values: &[V],
        levels: &Levels,
        stored: (&[u8], usize),
    ) -> Result<()> {
        let extremes = V::extremes(values.iter().copied());
        self.end_page(Encoding::PLAIN, levels, &(0..levels.len()), extremes, Some(stored))
    }

    fn start_page(&mut self, levels: &Levels, entries: &Range<usize>) {
        self.page.clear();
        levels.write(entries, &self.format.column, &mut self.page);
    }

    fn end_page<V: Value<Bound = B>>(
        &mut self,
        encoding: Encoding,
        levels: &Levels,
        entries: &Range<usize>,
        extremes: Option<(V, V)>,
        stored: Option<(&[u8], usize)>,
    ) -> Result<()> {
        let (rows, nulls) = (levels.rows_in(entries), entries.len() - levels.values_in(entries));
        let start = self.packed_bytes;
        self.write(PageType::DATA_PAGE, encoding, entries.len(), stored)?;
        self.page_places.append_row_count(rows as i64);
        self.page_places.append_offset_and_size(start as i64, (self.packed_bytes - start) as i32);
        let bounds = extremes.map(|(low, high)| (low.to_bound(), high.to_bound()));
        let known = B::statistics(bounds.as_ref(), nulls as u64);
        let [low, high] = [known.min_bytes_opt(), known.max_bytes_opt()]
            .map(|bound| bound.unwrap_or_default().to_vec());
        let nans = known.nan_count_opt().map(u64::cast_signed);
        self.page_bounds.append(bounds.is_none(), low, high, nulls as i64, nans);
        let repetitions = levels.repetition_histogram(entries, &self.format.column);
        self.page_bounds.append_histograms(&repetitions, &None);
        let both = self.bounds.take().into_iter().chain(bounds);
        self.bounds = both.reduce(|(low, high), other| (low.min(other.0), high.max(other.1)));
        self.rows += rows;
        self.entries += entries.len();
        self.nulls += nulls;
        Ok(())
    }

    fn write(
        &mut self,
        page_type: PageType,
        encoding: Encoding,
        values: usize,
        stored: Option<(&[u8], usize)>,
    ) -> Result<()> {
        let (body, unpacked_bytes) = match stored {
            Some(stored) => stored,
            None => (self.compressor.compress(&self.page)?, self.page.len()),
        };
        let page = NewPage { page_type, encoding, values, unpacked_bytes }.with_body(body)?;
        self.packed_bytes += page.len();
        self.unpacked_bytes += page.len() - body.len() + unpacked_bytes;
        self.pages.push(page.into());
        match self.page_counts.last_mut() {
            Some(last) if (last.page_type, last.encoding) == (page_type, encoding) => {
                last.count += 1
            }
            _ => self.page_counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        Ok(())
    }

    pub(in crate::write) fn finish(self) -> Result<Chunk> {
        let encodings = self.page_counts.iter().map(|pages| pages.encoding);
        let encodings = encodings.chain([Encoding::RLE]).collect();
        let metadata = ColumnChunkMetaData::builder(self.format.column)
            .set_compression(self.format.codec)
            .set_encodings(encodings)
            .set_page_encoding_stats(self.page_counts)
            .set_total_compressed_size(self.packed_bytes as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_num_values(self.entries as i64)
            .set_dictionary_page_offset((self.dictionary_bytes > 0).then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_statistics(B::statistics(self.bounds.as_ref(), self.nulls as u64));
        let mut close = ColumnCloseResult {
            bytes_written: self.packed_bytes as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: Some(self.page_bounds.build()?),
            offset_index: Some(self.page_places.build()),
        };
        float_bounds::make_portable(&mut close)?;
        Ok(Chunk { pages: self.pages, close })
    }
}

/// The position of the value that fills a page, if `values` are too many for one.
fn last_that_fits<V: Value>(values: &[V]) -> Option<usize> {
    if values.iter().map(|value| value.plain_bytes()).sum::<usize>() <= PAGE_BYTES {
        return None;
    }
    let mut bytes = 0;
    values.iter().position(|value| {
        bytes += value.plain_bytes();
        bytes >= PAGE_BYTES
    })
}
