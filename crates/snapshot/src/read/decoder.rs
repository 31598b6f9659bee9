//! Decoding exactly the rows of a mask, in the file's own types.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::metadata::RowGroupMetaData;
use prodelta_log::storage::Location;
use prodelta_log::{Error, Result, progress};

use super::file::Shared;
use super::layout::Layout;
use super::row_group::RowGroup;

/// Small enough to stay in a core's cache, and large enough to hide the cost of a batch.
const BATCH_ROWS: usize = 8192;
/// A batch of wide rows has fewer, to stay near this size.
const BATCH_BYTES: u64 = 8 << 20;

/// Some rows as the file stores them.
pub(super) struct Decoded {
    pub(super) columns: RecordBatch,
    /// Where they stand in the file. Empty unless a layout needs them.
    pub(super) positions: Vec<i64>,
}

/// Gives exactly the rows of a mask, or an error.
pub(super) struct Decoder {
    location: Location,
    /// `None` when no stored column is wanted, so that counting is enough.
    batches: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
    rows_left: usize,
    positions: Option<Positions>,
}

impl Decoder {
    /// Downloads what is needed of a remote file. Decoding starts with the first item.
    pub(super) async fn fetch(
        file: &Shared,
        group: &RowGroup,
        layout: &Layout,
        mask: &BooleanBuffer,
    ) -> Result<Self> {
        let positioned = file.filter.iter().chain([layout]).any(Layout::needs_positions);
        let first = group.span.start.cast_signed();
        let mut decoder = Self {
            location: file.parquet.location().clone(),
            batches: None,
            rows_left: mask.count_set_bits(),
            positions: positioned.then(|| Positions { mask: mask.clone(), first }),
        };
        if decoder.rows_left > 0 && !layout.leaves.is_empty() {
            let is_partial = decoder.rows_left < mask.len();
            let selection = is_partial.then(|| RowSelection::from_boolean_buffer(mask.clone()));
            let reader = file.parquet.fetch(group.index, &layout.leaves, selection).await?;
            let rows = batch_rows(file.parquet.metadata().row_group(group.index), &layout.leaves);
            decoder.batches = Some(Box::new(reader.batches(rows)));
        }
        Ok(decoder)
    }

    fn decode(&mut self) -> Result<Decoded> {
        let columns = match &mut self.batches {
            Some(batches) => batches.next().transpose()?,
            None => Some(without_columns(self.rows_left.min(BATCH_ROWS))?),
        };
        let Some(columns) = columns.filter(|batch| batch.num_rows() <= self.rows_left) else {
            let error = Error::corrupt("the file's pages and footer disagree on its rows");
            return Err(error.with_file(&self.location));
        };
        self.rows_left -= columns.num_rows();
        progress::rows_read(columns.num_rows());
        let positions = self.positions.as_mut().map(|rest| rest.take(columns.num_rows()));
        Ok(Decoded { columns, positions: positions.unwrap_or_default() })
    }
}

impl Iterator for Decoder {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.rows_left > 0).then(|| self.decode().inspect_err(|_| self.rows_left = 0))
    }
}

fn batch_rows(group: &RowGroupMetaData, leaves: &[usize]) -> usize {
    let sizes = leaves.iter().map(|&leaf| group.column(leaf).uncompressed_size());
    let bytes = sizes.fold(0, i64::saturating_add).unsigned_abs();
    let row_bytes = bytes / group.num_rows().unsigned_abs().max(1);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS as u64) as usize
}

fn without_columns(rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?)
}

/// The positions in the file of the rows not yet decoded.
struct Positions {
    mask: BooleanBuffer,
    /// Of the mask's first bit.
    first: i64,
}

impl Positions {
    fn take(&mut self, count: usize) -> Vec<i64> {
        let mut taken = Vec::with_capacity(count);
        match self.mask.slice(0, count.min(self.mask.len())).count_set_bits() == count {
            true => taken.extend(self.first..self.first + count as i64),
            false => {
                taken
                    .extend(self.mask.set_indices().take(count).map(|bit| self.first + bit as i64));
            }
        }
        let used = taken.last().map_or(0, |last| last + 1 - self.first);
        self.mask = self.mask.slice(used as usize, self.mask.len() - used as usize);
        self.first += used;
        taken
    }
}
