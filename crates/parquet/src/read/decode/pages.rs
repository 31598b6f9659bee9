//! The pages of one column chunk. None is read until it is needed.

use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::file::page_index::offset_index::PageLocation;
use prodelta_core::{Error, Result};

use super::super::ParquetFile;
use super::super::source::FileBytes;
use super::runs::RleDecoder;
use super::{cut_short, misplaced, unlisted};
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
    /// Whether the column lies in a list or a map.
    is_repeated: bool,
}

pub(crate) struct DataPage {
    /// Within the row group. In a repeated column, it numbers the page's levels from 0.
    pub(crate) rows: Range<u32>,
    /// The repetition levels, or `None` if the column is not repeated.
    pub(crate) repetitions: Option<RleDecoder>,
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
        let is_repeated = column.max_rep_level() > 0;
        #[expect(deprecated, reason = "writers list it for the levels that a column does not have")]
        let is_known = chunk.encodings().all(|encoding| match encoding {
            Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => true,
            Encoding::RLE => true,
            Encoding::BIT_PACKED => {
                let has_rle = chunk.encodings_mask().is_set(Encoding::RLE);
                column.max_def_level() == 0 || (has_rle && !is_repeated)
            }
            _ => false,
        });
        let codec = Decompressor::of(chunk.compression());
        let (start, length) = chunk.byte_range();
        Some(Self {
            codec: codec.filter(|_| is_known && column.max_rep_level() <= 1)?,
            source: file.source.clone(),
            bytes: start..start + length,
            offset: start,
            row: 0,
            group_rows: group.num_rows() as u32,
            places: index.page_locations(leaf).cloned().unwrap_or_default(),
            max_level: column.max_def_level().try_into().ok()?,
            is_repeated,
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

    /// The page that has `row`, which must lie after the last page that was given. The column must
    /// not be repeated.
    pub(crate) fn page_of(&mut self, row: u32) -> Result<DataPage> {
        let reached = self.places.partition_point(|page| page.first_row_index <= row.into());
        if let Some(place) = self.places[..reached].last() {
            (self.offset, self.row) = (place.offset.cast_unsigned(), place.first_row_index as u32);
        }
        loop {
            let (offset, header) = self.next_header()?;
            let Some(data) = &header.data else { continue };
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

    /// The next page with any levels. Only those show which rows a page of a repeated column has.
    pub(super) fn next_page(&mut self) -> Result<Option<DataPage>> {
        while self.offset < self.bytes.end {
            let (offset, header) = self.next_header()?;
            if let Some(data) = header.data.as_ref().filter(|data| data.values != 0) {
                let levels = 0..data.values.try_into().map_err(|_| misplaced())?;
                return self
                    .data_page(self.body(offset, &header)?, &header, data, levels)
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// Moves past a page of data or the dictionary, and gives its offset and header.
    fn next_header(&mut self) -> Result<(u64, Header)> {
        let (offset, header) = (self.offset, self.header_at(self.offset)?);
        self.offset += header.page_bytes() as u64;
        match header.data.is_some() || (header.entries.is_some() && offset == self.bytes.start) {
            true => Ok((offset, header)),
            false => Err(Error::corrupt("a page that should have data has none")),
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
        let (repetitions, levels, values) = match data.layout {
            Layout::V1 { definition_encoding }
                if self.max_level > 0 && definition_encoding != Encoding::RLE as i64 =>
            {
                return Err(unlisted());
            }
            Layout::V1 { .. } => {
                let mut rest = self.unpacked(body, header.unpacked_bytes)?;
                let mut levels = |has_them: bool| match has_them {
                    true => {
                        let length = rest.try_get_u32_le().map_err(|_| cut_short())?;
                        split_off_levels(&mut rest, length.into())
                    }
                    false => Ok(Bytes::new()),
                };
                (levels(self.is_repeated)?, levels(self.max_level > 0)?, rest)
            }
            Layout::V2 { repetition_bytes, definition_bytes, is_compressed } => {
                let mut rest = body.clone();
                let repetitions = split_off_levels(&mut rest, repetition_bytes)?;
                let levels = split_off_levels(&mut rest, definition_bytes)?;
                let length = header.unpacked_bytes.saturating_sub(body.len() - rest.len());
                (
                    repetitions,
                    levels,
                    if is_compressed { self.unpacked(rest, length)? } else { rest },
                )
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
        let repetitions = self.is_repeated.then(|| RleDecoder::new(repetitions, 1)).transpose()?;
        Ok(DataPage { rows, repetitions, levels, values, stored })
    }

    fn unpacked(&self, packed: Bytes, length: usize) -> Result<Bytes> {
        if self.codec == Decompressor::None || packed.is_empty() {
            return Ok(packed);
        }
        self.codec.check_growth(&packed, length)?;
        self.source.buffers().filled(length, |out| self.codec.decompress(&packed, out))
    }
}

/// Takes `length` bytes of levels from the start of `page`.
fn split_off_levels(page: &mut Bytes, length: i64) -> Result<Bytes> {
    let length = usize::try_from(length).ok().filter(|length| *length <= page.len());
    Ok(page.split_to(length.ok_or_else(cut_short)?))
}
