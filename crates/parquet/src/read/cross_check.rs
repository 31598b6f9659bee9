//! Holding page headers against the footer and the page index.
//!
//! A page's checksum covers its body alone. A wrong count in its header would shift all later
//! rows, and a wrong encoding would take keys for values. A read may stop before the column's end,
//! where that would show, so the headers are checked before any row is decoded.

use std::ops::Range;

use parquet::basic::PageType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use prodelta_core::{Error, Result};

use super::RowGroupReader;
use crate::header::DataHeader;
use crate::seal;

/// One column of a row group.
struct Chunk<'a> {
    reader: &'a RowGroupReader,
    leaf: usize,
    metadata: &'a ColumnChunkMetaData,
}

/// Checks the headers that `reader` will use. Pages without a checksum promise nothing, and their
/// writers' sums can be wrong, so those are passed over.
pub(super) fn check_headers(reader: &RowGroupReader) -> Result<()> {
    let footer = reader.file.metadata();
    let index = footer.page_index_for_row_group(reader.row_group);
    for (leaf, selection) in reader.page_selections() {
        let metadata = footer.row_group(reader.row_group).column(leaf);
        let chunk = Chunk { reader, leaf, metadata };
        let is_sound = match selection.zip(index.page_locations(leaf)) {
            Some((selection, pages)) => chunk.are_sound(pages, &selection.scan_ranges(pages))?,
            None => chunk.is_sound()?,
        };
        if !is_sound {
            let column = metadata.column_path().string();
            return Err(Error::corrupt(format!("a page of `{column}` disagrees with the footer")));
        }
    }
    Ok(())
}

impl Chunk<'_> {
    /// Walks over all the pages, whose values must add up to the column's.
    fn is_sound(&self) -> Result<bool> {
        let (start, length) = self.metadata.byte_range();
        let (mut offset, mut page, mut values) = (start, 0, 0_i64);
        while offset < start + length {
            let Some(header) = self.reader.file.source.header_at(offset)? else {
                return Ok(offset == start);
            };
            if header.checksum.is_none() && offset == start {
                return Ok(true);
            }
            if let Some(data) = &header.data {
                if !self.has_its_encoding(page, data) {
                    return Ok(false);
                }
                (page, values) = (page + 1, values.saturating_add(data.values));
            }
            offset += header.page_bytes() as u64;
        }
        Ok(length == 0 || values == self.metadata.num_values())
    }

    /// Holds those `pages` that lie at the `wanted` places against the page index.
    fn are_sound(&self, pages: &[PageLocation], wanted: &[Range<u64>]) -> Result<bool> {
        for range in wanted {
            let page = pages.partition_point(|page| page.offset.cast_unsigned() < range.start);
            let Some(header) = self.reader.file.source.header_at(range.start)? else {
                return Ok(false);
            };
            let fits = |data: &DataHeader| {
                self.has_its_encoding(page, data)
                    && self.values_of(pages, page).is_none_or(|values| values == data.values)
            };
            if header.checksum.is_some() && !header.data.as_ref().is_some_and(fits) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The number of values in one of `pages`, if the page index tells.
    fn values_of(&self, pages: &[PageLocation], page: usize) -> Option<i64> {
        let (footer, row_group) = (self.reader.file.metadata(), self.reader.row_group);
        if self.metadata.column_descr().max_rep_level() == 0 {
            let end = pages.get(page + 1).map(|next| next.first_row_index);
            let end = end.unwrap_or(footer.row_group(row_group).num_rows());
            return Some(end - pages.get(page)?.first_row_index);
        }
        let index = footer.page_index_for_row_group(row_group);
        let column = index.column_index(self.leaf).filter(|_| self.is_ours())?;
        Some(column.repetition_level_histogram(page)?.iter().sum())
    }

    /// The footer counts the pages of each encoding. Ours lists them in the pages' order.
    fn has_its_encoding(&self, page: usize, data: &DataHeader) -> bool {
        let Some(counts) = self.metadata.page_encoding_stats().filter(|_| self.is_ours()) else {
            return true;
        };
        let mut end = 0;
        let mut runs = counts.iter().filter(|run| run.page_type != PageType::DICTIONARY_PAGE);
        let encoding = runs.find_map(|run| {
            end += run.count.unsigned_abs() as usize;
            (page < end).then_some(run.encoding)
        });
        encoding.is_some_and(|encoding| encoding as i64 == data.encoding)
    }

    fn is_ours(&self) -> bool {
        seal::is_sealed(self.reader.file.metadata())
    }
}
