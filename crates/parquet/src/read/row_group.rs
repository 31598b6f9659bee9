//! Fetching and decoding some columns of one row group.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::arrow::arrow_reader::RowSelection;
use prodelta_core::Result;
use prodelta_core::arrays::split_by_bytes;
use prodelta_core::panics::in_our_code;

use super::batches::Batches;
use super::cross_check::check_headers;
use super::limits::PageLimits;
use super::{ParquetFile, unreadable};
use crate::seal::is_sealed;

/// Some columns of a row group, ready to be decoded without waiting for the network.
#[derive(Debug, Clone)]
pub struct RowGroupReader {
    pub(crate) file: ParquetFile,
    pub(crate) row_group: usize,
    /// In the file's order.
    pub(super) leaves: Vec<usize>,
    pub(super) selection: Option<RowSelection>,
}

impl ParquetFile {
    /// Like [`Self::fetch`], for the rows that are set in `mask`.
    pub async fn fetch_rows(
        &self,
        row_group: usize,
        leaves: &[usize],
        mask: &BooleanBuffer,
    ) -> Result<RowGroupReader> {
        let is_partial = mask.count_set_bits() < mask.len();
        let selection = is_partial.then(|| RowSelection::from_boolean_buffer(mask.clone()));
        self.fetch(row_group, leaves, selection).await
    }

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
            let source = self.download(&reader.byte_ranges()).await;
            reader.file.source = source.map_err(unreadable(&self.location))?;
        }
        Ok(reader)
    }
}

impl RowGroupReader {
    /// The rows, in order. Nothing is decoded until the first is asked for.
    pub fn batches(self, batch_rows: usize) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        self.decode(move |_| batch_rows)
    }

    /// Like [`Self::batches`], with as many rows to a batch as make about `bytes` spelled out, and
    /// at most `max_rows`.
    pub fn batches_of_bytes(
        self,
        bytes: usize,
        max_rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        // Splitting is for what the footer did not show, so the usual spread of sizes must pass.
        let batches = self.decode(move |reader| reader.batch_rows(bytes).min(max_rows));
        batches.flat_map(move |batch| match batch {
            Ok(batch) => split_by_bytes(batch, 2 * bytes).into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// The same rows with their text as bytes, which need not be UTF-8.
    pub fn with_text_as_bytes(self) -> Result<Self> {
        Ok(Self { file: self.file.with_text_as_bytes()?, ..self })
    }

    fn decode(
        mut self,
        batch_rows: impl Fn(&Self) -> usize + Send,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let in_context = unreadable(&self.file.location);
        self.limit_pages();
        let mut decoder = None;
        let mut decode = move || {
            let decoder = match &mut decoder {
                Some(started) => started,
                None => decoder.insert(Batches::new(&self, batch_rows(&self))?),
            };
            decoder.next()
        };
        let mut failed = false;
        std::iter::from_fn(move || {
            if failed {
                return None;
            }
            let batch = in_our_code(&mut decode);
            failed = batch.is_err();
            batch.map_err(&in_context).transpose()
        })
    }

    fn limit_pages(&mut self) {
        let limits = PageLimits::new(self.file.metadata(), self.row_group, &self.leaves);
        self.file.source.decode_pages(limits);
    }

    /// Runs `copy` on a reader of only `leaf`, whose pages it reads itself.
    pub(crate) fn copy_leaf<T>(
        &self,
        leaf: usize,
        copy: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let (file, row_group) = (self.file.clone(), self.row_group);
        let mut reader = Self { file, row_group, leaves: vec![leaf], selection: None };
        reader.limit_pages();
        let copied = in_our_code(|| check_headers(&reader).and_then(|()| copy(&reader)));
        copied.map_err(unreadable(&self.file.location))
    }

    /// The bytes of the chunk of `leaf`, as they are stored.
    pub(crate) fn stored(&self, leaf: usize) -> Result<Bytes> {
        let chunk = self.file.metadata().row_group(self.row_group).column(leaf);
        let (start, length) = chunk.byte_range();
        Ok(self.file.source.read(start, length as usize)?)
    }

    /// For each of the leaves, the selection if only its pages are read.
    pub(super) fn page_selections(&self) -> impl Iterator<Item = (usize, Option<&RowSelection>)> {
        // With short runs, the decoder reads through pages that it could skip.
        let selection = self.selection.as_ref().filter(|selection| has_long_runs(selection));
        let metadata = self.file.metadata();
        let (index, is_ours) =
            (metadata.page_index_for_row_group(self.row_group), is_sealed(metadata));
        self.leaves.iter().map(move |&leaf| {
            // A list with NaN has no page statistics, so only all its pages can be cross-checked.
            let is_list =
                metadata.row_group(self.row_group).column(leaf).column_descr().max_rep_level() > 0;
            let needs_all = || is_ours && is_list && index.column_index(leaf).is_none();
            (leaf, selection.filter(|_| !needs_all()))
        })
    }

    /// The parts of the file that decoding will read.
    fn byte_ranges(&self) -> Vec<Range<u64>> {
        let metadata = self.file.metadata();
        let index = metadata.page_index_for_row_group(self.row_group);
        let mut ranges = Vec::new();
        for (leaf, selection) in self.page_selections() {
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
    const MIN_MEAN_RUN: usize = 32;
    /// One range of rows, however small its row group is.
    const ALWAYS_FEW_RUNS: usize = 4;
    let max_runs = (selection.total_row_count() / MIN_MEAN_RUN).max(ALWAYS_FEW_RUNS);
    match selection.as_mask() {
        Some(mask) => mask.set_slices().nth(max_runs / 2).is_none(),
        None => selection.iter().nth(max_runs).is_none(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use arrow::buffer::BooleanBuffer;
    use parquet::arrow::ArrowWriter;
    use prodelta_core::ErrorKind;
    use prodelta_core::storage::{Storage, StorageConfig};

    use super::super::{FileBytes, Strings};
    use super::*;

    #[test]
    fn a_panic_in_our_decoder_is_not_blamed_on_the_file() {
        let values: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
        let rows = RecordBatch::try_from_iter([("n", values)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        let bytes = Bytes::from(writer.into_inner().unwrap());
        let source = FileBytes::downloaded(bytes.len() as u64, vec![(0, bytes)]);
        let location = Storage::open("/", StorageConfig::default()).unwrap().file("f").unwrap();
        let file = ParquetFile::read_footer(location, source, Strings::Views).unwrap();
        // A mask that is shorter than its row group is a caller's bug, on which we panic.
        let selection = Some(RowSelection::from_boolean_buffer(BooleanBuffer::new_set(1)));
        let reader = RowGroupReader { file, row_group: 0, leaves: vec![0], selection };
        let error = reader.batches(10).next().unwrap().unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::Internal, Some("f")), "{error}");
    }
}
