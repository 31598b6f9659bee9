//! The pages of one unrepeated column chunk. None is read until it is needed.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::page_index::offset_index::PageLocation;
use prodelta_core::{Error, Result};

use super::super::ParquetFile;
use super::super::source::FileBytes;
use super::runs::RleDecoder;
use super::{cut_short, unlisted};
use crate::codec::Decompressor;
use crate::header::{DataHeader, Header, Layout};

pub(crate) struct Pages {
    source: FileBytes,
    codec: Decompressor,
    /// Where the chunk lies in the file.
    bytes: Range<u64>,
    /// Where the next page starts, and the number of its first row.
    offset: u64,
    row: u32,
    group_rows: u32,
    /// From the page index, if that was read. Pages that it skips may not have been downloaded.
    places: Vec<PageLocation>,
    max_level: u8,
}

pub(crate) struct DataPage {
    /// Within the row group.
    pub(crate) rows: Range<u32>,
    /// The definition levels, or `None` if the column cannot have nulls.
    pub(crate) levels: Option<RleDecoder>,
    pub(crate) values: Encoded,
    /// The body as it is stored, and its size once decompressed. `None` in a page of version 2.
    pub(crate) stored: Option<(Bytes, usize)>,
}

pub(crate) enum Encoded {
    Plain(Bytes),
    Keys(RleDecoder),
}

impl Pages {
    /// The pages of column `leaf`, or `None` if the `parquet` crate must read them.
    pub(crate) fn open(file: &ParquetFile, row_group: usize, leaf: usize) -> Option<Self> {
        let group = file.metadata().row_group(row_group);
        let (chunk, index) =
            (group.column(leaf), file.metadata().page_index_for_row_group(row_group));
        let column = chunk.column_descr();
        #[expect(deprecated, reason = "writers list it for the levels that a column does not have")]
        let is_known = chunk.encodings().all(|encoding| match encoding {
            Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => true,
            Encoding::RLE => true,
            Encoding::BIT_PACKED => {
                column.max_def_level() == 0 || chunk.encodings_mask().is_set(Encoding::RLE)
            }
            _ => false,
        });
        let codec = Decompressor::of(chunk.compression());
        let (start, length) = chunk.byte_range();
        Some(Self {
            codec: codec.filter(|_| is_known && column.max_rep_level() == 0)?,
            source: file.source.clone(),
            bytes: start..start + length,
            offset: start,
            row: 0,
            group_rows: group.num_rows() as u32,
            places: index.page_locations(leaf).cloned().unwrap_or_default(),
            max_level: column.max_def_level().try_into().ok()?,
        })
    }

    /// The definition level of a value that is not null.
    pub(crate) fn max_level(&self) -> u8 {
        self.max_level
    }

    /// The dictionary's plain-encoded entries and their count, if the chunk has one.
    pub(crate) fn dictionary(&self) -> Result<Option<(Bytes, u32)>> {
        let header = self.header_at(self.bytes.start)?;
        let Some(count) = header.entries else { return Ok(None) };
        let entries =
            self.unpacked(self.body(self.bytes.start, &header)?, header.unpacked_bytes)?;
        Ok(Some((entries, count.try_into().map_err(|_| cut_short())?)))
    }

    /// The page that has `row`, which must lie after the last page that was given.
    pub(crate) fn page_of(&mut self, row: u32) -> Result<DataPage> {
        let reached = self.places.partition_point(|page| page.first_row_index <= row.into());
        if let Some(place) = self.places[..reached].last() {
            (self.offset, self.row) = (place.offset.cast_unsigned(), place.first_row_index as u32);
        }
        loop {
            let (offset, header) = (self.offset, self.header_at(self.offset)?);
            self.offset += header.page_bytes() as u64;
            let data = match &header.data {
                Some(data) => data,
                None if header.entries.is_some() && offset == self.bytes.start => continue,
                None => return Err(Error::corrupt("a page that should have data has none")),
            };
            let count =
                u32::try_from(data.values).ok().filter(|it| *it <= self.group_rows - self.row);
            let rows = self.row..self.row + count.ok_or_else(misplaced)?;
            self.row = rows.end;
            if rows.end > row {
                let next = self.places.get(reached).map(|page| page.first_row_index);
                if next.is_some_and(|next| next != i64::from(rows.end)) {
                    return Err(misplaced());
                }
                return self.data_page(self.body(offset, &header)?, &header, data, rows);
            }
        }
    }

    fn header_at(&self, offset: u64) -> Result<Header> {
        if offset >= self.bytes.end {
            return Err(misplaced());
        }
        let header = self.source.header_at(offset)?;
        let header = header.ok_or_else(|| Error::corrupt("a page has no valid header"))?;
        self.source.check_page(&header).map(|()| header)
    }

    fn body(&self, offset: u64, header: &Header) -> Result<Bytes> {
        if offset + header.page_bytes() as u64 > self.bytes.end {
            return Err(Error::corrupt("a page ends beyond its column"));
        }
        let body = self.source.read(offset + header.length as u64, header.packed_bytes)?;
        header.check(&body).map(|()| body)
    }

    fn data_page(
        &self,
        body: Bytes,
        header: &Header,
        data: &DataHeader,
        rows: Range<u32>,
    ) -> Result<DataPage> {
        let is_v1 = matches!(data.layout, Layout::V1 { .. });
        let stored = is_v1.then(|| (body.clone(), header.unpacked_bytes));
        let (levels, values) = match data.layout {
            Layout::V1 { .. } if self.max_level == 0 => {
                (Bytes::new(), self.unpacked(body, header.unpacked_bytes)?)
            }
            Layout::V1 { definition_encoding } if definition_encoding == Encoding::RLE as i64 => {
                let bytes = self.unpacked(body, header.unpacked_bytes)?;
                let length = u32::from_le_bytes(*bytes.first_chunk().ok_or_else(cut_short)?);
                split(&bytes, size_of::<u32>() as i64, length.into())?
            }
            Layout::V1 { .. } => return Err(unlisted()),
            Layout::V2 { repetition_bytes, definition_bytes, is_compressed } => {
                let (levels, values) = split(&body, repetition_bytes, definition_bytes)?;
                let length = header.unpacked_bytes.saturating_sub(body.len() - values.len());
                (levels, if is_compressed { self.unpacked(values, length)? } else { values })
            }
        };
        let keyed = [Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY].map(|it| it as i64);
        let values = match values.first() {
            Some(&width) if keyed.contains(&data.encoding) => {
                Encoded::Keys(RleDecoder::new(values.slice(1..), width)?)
            }
            Some(_) if data.encoding != Encoding::PLAIN as i64 => return Err(unlisted()),
            // A page of nulls may have no bytes at all, whatever its encoding.
            _ => Encoded::Plain(values),
        };
        let width = (u8::BITS - self.max_level.leading_zeros()) as u8;
        let levels = (width > 0).then(|| RleDecoder::new(levels, width)).transpose()?;
        Ok(DataPage { rows, levels, values, stored })
    }

    fn unpacked(&self, packed: Bytes, length: usize) -> Result<Bytes> {
        if self.codec == Decompressor::None || packed.is_empty() {
            return Ok(packed);
        }
        self.codec.check_growth(&packed, length)?;
        self.source.buffers().filled(length, |out| self.codec.decompress(&packed, out))
    }
}

/// Splits `page` into the `length` bytes of levels at `start`, and the values after them.
fn split(page: &Bytes, start: i64, length: i64) -> Result<(Bytes, Bytes)> {
    let levels = || {
        let start = usize::try_from(start).ok()?;
        let end = start.checked_add(length.try_into().ok()?).filter(|end| *end <= page.len())?;
        Some((page.slice(start..end), page.slice(end..)))
    };
    levels().ok_or_else(cut_short)
}

fn misplaced() -> Error {
    Error::corrupt("its pages and its footer disagree on its rows")
}
