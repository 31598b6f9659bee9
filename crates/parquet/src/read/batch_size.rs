//! How many rows to decode at once, and how much memory that takes.

use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::{ParquetFile, RowGroupReader};

/// Small enough to stay in a core's cache, and large enough to hide the cost of a batch.
const MAX_BATCH_ROWS: usize = 8192;
/// The page size of the usual writers. A decoder holds one page of each column.
pub(super) const PAGE_BYTES: usize = 1 << 20;
/// A run of pages this many batches long shows how dense the densest rows are.
const WINDOW_BATCHES: usize = 4;

impl ParquetFile {
    /// About the memory that decoding `leaves` of a row group takes, with `batches` of at most
    /// `batch_bytes` on their way to the consumer.
    pub fn decoding_bytes(
        &self,
        row_group: usize,
        leaves: &[usize],
        batch_bytes: usize,
        batches: usize,
    ) -> usize {
        let group = self.metadata().row_group(row_group);
        let pages: usize =
            leaves.iter().map(|&leaf| chunk_bytes(group.column(leaf)).min(PAGE_BYTES)).sum();
        // Keys of a few bits become whole values.
        let row_bytes =
            mean_row_bytes(group, leaves).saturating_add(leaves.len() * size_of::<u64>());
        let rows = (batch_bytes / row_bytes).clamp(1, MAX_BATCH_ROWS).min(row_count(group));
        pages.saturating_add(row_bytes.saturating_mul(rows * batches))
    }
}

impl RowGroupReader {
    /// The rows that make a batch of about `batch_bytes`, where the row group's are largest.
    pub(super) fn batch_rows(&self, batch_bytes: usize) -> usize {
        let group = self.file.metadata().row_group(self.row_group);
        let window_bytes = WINDOW_BATCHES * batch_bytes;
        let varying = self.leaves.iter().map(|&leaf| group.column(leaf)).filter(|chunk| {
            let varies = chunk.column_type() == PhysicalType::BYTE_ARRAY
                || chunk.column_descr().max_rep_level() > 0;
            varies && chunk_bytes(chunk) > window_bytes
        });
        let densest = varying.filter_map(|chunk| {
            let values = fewest_values(&self.pages(chunk), window_bytes)?;
            let values_per_row =
                (chunk.num_values().unsigned_abs() as usize / row_count(group)).max(1);
            Some(values / values_per_row / WINDOW_BATCHES)
        });
        densest
            .fold(batch_bytes / mean_row_bytes(group, &self.leaves), usize::min)
            .clamp(1, MAX_BATCH_ROWS)
    }

    /// The data pages of `chunk`, as far as their headers are at hand.
    fn pages(&self, chunk: &ColumnChunkMetaData) -> Vec<Page> {
        let (mut offset, length) = chunk.byte_range();
        let (end, mut pages) = (offset + length, Vec::new());
        while offset < end
            && let Ok(Some(header)) = self.file.source.header_at(offset)
        {
            let values =
                header.data.as_ref().map(|data| data.values.unsigned_abs() as u32 as usize);
            pages.extend(values.map(|values| Page { values, bytes: header.unpacked_bytes }));
            offset += header.page_bytes() as u64;
        }
        pages
    }
}

#[derive(Debug, Clone, Copy)]
struct Page {
    values: usize,
    bytes: usize,
}

/// The fewest values in any run of `pages` that has `window_bytes`.
fn fewest_values(pages: &[Page], window_bytes: usize) -> Option<usize> {
    // A page is decoded whole anyway, so one large page alone is no reason for small batches.
    let size = |page: &Page| page.bytes.min(window_bytes / 2);
    let (mut first, mut values, mut bytes, mut fewest) = (0, 0, 0, None);
    for page in pages {
        (values, bytes) = (values + page.values, bytes + size(page));
        while bytes >= window_bytes.max(1) {
            fewest = Some(fewest.unwrap_or(values).min(values));
            (values, bytes) = (values - pages[first].values, bytes - size(&pages[first]));
            first += 1;
        }
    }
    fewest
}

/// The size of a chunk's values, spelled out if the writer counted them.
fn chunk_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let spelled_out = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
    chunk.uncompressed_size().max(spelled_out).unsigned_abs() as usize
}

fn mean_row_bytes(group: &RowGroupMetaData, leaves: &[usize]) -> usize {
    let sizes = leaves.iter().map(|&leaf| chunk_bytes(group.column(leaf)));
    (sizes.fold(0, usize::saturating_add) / row_count(group)).max(1)
}

fn row_count(group: &RowGroupMetaData) -> usize {
    group.num_rows().unsigned_abs().max(1) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_of_dense_pages_makes_batches_small() {
        let [light, heavy, huge] =
            [(1000, 10), (1, 10), (1, 900)].map(|(values, bytes)| Page { values, bytes });
        for (pages, expected) in [
            (vec![light; 3], None),
            (vec![light; 9], Some(4000)),
            (vec![light, light, huge, light, light], Some(2001)),
            (vec![light, heavy, heavy, heavy, heavy, light], Some(4)),
            (vec![light, huge, huge], Some(2)),
        ] {
            assert_eq!(fewest_values(&pages, 40), expected, "{pages:?}");
        }
    }
}
