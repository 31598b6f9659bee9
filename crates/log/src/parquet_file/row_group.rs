//! Fetching and decoding some columns of one row group.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::RowSelection;

use super::batches::Batches;
use super::limits::PageLimits;
use super::{ParquetFile, unreadable};
use crate::tasks::panic_message;
use crate::{Error, Result};

/// Some columns of a row group, ready to be decoded without waiting for the network.
#[derive(Debug, Clone)]
pub struct RowGroupReader {
    pub(super) file: ParquetFile,
    pub(super) row_group: usize,
    /// In the file's order.
    pub(super) leaves: Vec<usize>,
    pub(super) selection: Option<RowSelection>,
}

impl ParquetFile {
    /// Gets ready to decode `leaves` of one row group, or only the rows in `selection`.
    pub async fn fetch(
        &self,
        row_group: usize,
        leaves: &[usize],
        selection: Option<RowSelection>,
    ) -> Result<RowGroupReader> {
        let (file, mut leaves) = (self.clone(), leaves.to_vec());
        leaves.sort_unstable();
        leaves.dedup();
        let mut reader = RowGroupReader { file, row_group, leaves, selection };
        if !self.source.is_local() {
            let source = self.source_with(&reader.byte_ranges()).await;
            reader.file.source = source.map_err(unreadable(&self.location))?;
        }
        Ok(reader)
    }
}

impl RowGroupReader {
    /// The rows, in order. Nothing is decoded until the first is asked for.
    pub fn batches(
        mut self,
        batch_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let blame = unreadable(&self.file.location);
        self.file.source.decode_pages(PageLimits::new(
            self.file.metadata.metadata(),
            self.row_group,
            &self.leaves,
        ));
        let mut decoder = None;
        let mut decode = move || {
            let decoder = match &mut decoder {
                Some(started) => started,
                None => decoder.insert(Batches::new(&self, batch_rows)?),
            };
            decoder.next()
        };
        let mut failed = false;
        std::iter::from_fn(move || {
            if failed {
                return None;
            }
            // The `parquet` crate panics on some damaged pages.
            let batch = catch_unwind(AssertUnwindSafe(&mut decode))
                .unwrap_or_else(|panic| Err(Error::corrupt(panic_message(&*panic))));
            failed = batch.is_err();
            batch.map_err(&blame).transpose()
        })
    }

    /// The parts of the file that decoding will read.
    fn byte_ranges(&self) -> Vec<Range<u64>> {
        let metadata = self.file.metadata();
        let index = metadata.page_index_for_row_group(self.row_group);
        // With short runs, the decoder reads through pages that it could skip.
        let selection = self.selection.as_ref().filter(|selection| has_long_runs(selection));
        let mut ranges = Vec::new();
        for &leaf in &self.leaves {
            let (start, length) = metadata.row_group(self.row_group).column(leaf).byte_range();
            match (selection, index.page_locations(leaf)) {
                (Some(selection), Some(pages)) if !pages.is_empty() => {
                    let dictionary = start..pages[0].offset.cast_unsigned();
                    ranges.extend(Some(dictionary).filter(|range| !range.is_empty()));
                    ranges.extend(selection.scan_ranges(pages));
                }
                _ => ranges.push(start..start + length),
            }
        }
        ranges
    }
}

/// Whether the runs of `selection` are long enough to skip over. Otherwise it is faster to decode
/// every row and filter.
pub(super) fn has_long_runs(selection: &RowSelection) -> bool {
    const SHORTEST_MEAN_RUN: usize = 32;
    /// One range of rows, however small its row group is.
    const ALWAYS_FEW_RUNS: usize = 4;
    let most_runs = (selection.total_row_count() / SHORTEST_MEAN_RUN).max(ALWAYS_FEW_RUNS);
    match selection.as_mask() {
        Some(mask) => mask.set_slices().nth(most_runs / 2).is_none(),
        None => selection.iter().nth(most_runs).is_none(),
    }
}
