//! Reading one row group: first the filter's columns, then the others for the rows that passed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use futures::{StreamExt, stream};
use parquet::arrow::arrow_reader::RowSelection;
use prodelta_log::parquet_file::RowGroupReader;
use prodelta_log::tasks::{TryStream, compute, pump};
use prodelta_log::{Error, Result};

use super::file::Shared;
use super::layout::Layout;

/// Small enough to stay in a core's cache, and large enough to hide the cost of a batch.
const BATCH_ROWS: usize = 8192;
/// A batch of wide rows has fewer, to stay near this size.
const BATCH_BYTES: u64 = 8 << 20;
/// Decoded batches that may wait for the consumer.
const BATCHES_AHEAD: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct RowGroup {
    pub(super) index: usize,
    /// The positions of its rows in the file.
    pub(super) span: Range<u64>,
    /// False if there is no filter, or statistics prove that every row passes it.
    pub(super) needs_filter: bool,
}

/// Which rows of a row group to decode. `None` is all.
type Mask = Option<BooleanBuffer>;

impl RowGroup {
    pub(super) async fn read(self, file: Arc<Shared>) -> Result<TryStream<RecordBatch>> {
        let mut mask = self.listed_mask(&file);
        let mut filter_after = false;
        if let Some(judge) = file.judge().filter(|_| self.needs_filter) {
            mask = self.without(mask, &judge.pages(self.index)?);
            // When the filter reads the same columns as the output, one pass does for both.
            filter_after = judge.layout.leaves == file.output.leaves;
            if !filter_after {
                mask = Some(self.passing_rows(&file, judge.layout, mask).await?);
            }
        }
        if mask.as_ref().is_some_and(|mask| !mask.has_true()) {
            return Ok(stream::empty().boxed());
        }
        let batches = self.decode(&file, &file.output, &mask).await?.map(move |decoded| {
            let decoded = decoded?;
            let rows = decoded.assemble(&file, &file.output)?;
            if !filter_after {
                return Ok(rows);
            }
            Ok(filter_record_batch(&rows, &BooleanArray::from(decoded.matches(&file)?))?)
        });
        let filled = batches.filter(|batch| !matches!(batch, Ok(rows) if rows.num_rows() == 0));
        Ok(pump(filled, BATCHES_AHEAD))
    }

    async fn passing_rows(
        &self,
        file: &Arc<Shared>,
        layout: &Layout,
        mask: Mask,
    ) -> Result<BooleanBuffer> {
        let (batches, file) = (self.decode(file, layout, &mask).await?, file.clone());
        let passing = compute(move || {
            let mut passed = BooleanBufferBuilder::new(batches.left);
            for decoded in batches {
                passed.append_buffer(&decoded?.matches(&file)?);
            }
            Ok(narrowed(mask, passed.finish()))
        });
        passing.await
    }

    fn len(&self) -> usize {
        (self.span.end - self.span.start) as usize
    }

    fn listed_mask(&self, file: &Shared) -> Mask {
        let listed = &file.listed;
        if listed.count_wanted(&self.span) == self.len() as u64 {
            return None;
        }
        let mut mask = BooleanBufferBuilder::new(self.len());
        mask.append_n(self.len(), !listed.wanted);
        let mut positions = listed.positions.iter();
        positions.advance_to(self.span.start);
        for position in positions.take_while(|position| *position < self.span.end) {
            mask.set_bit((position - self.span.start) as usize, listed.wanted);
        }
        Some(mask.finish())
    }

    fn without(&self, mask: Mask, skipped: &[Range<usize>]) -> Mask {
        if skipped.is_empty() {
            return mask;
        }
        let mut skipped = skipped.to_vec();
        skipped.sort_unstable_by_key(|rows| rows.start);
        let mut kept = BooleanBufferBuilder::new(self.len());
        for rows in skipped {
            kept.append_n(rows.start.saturating_sub(kept.len()), true);
            kept.append_n(rows.end.saturating_sub(kept.len()), false);
        }
        kept.append_n(self.len() - kept.len(), true);
        let kept = kept.finish();
        Some(mask.map_or(kept.clone(), |mask| &mask & &kept))
    }

    async fn decode(&self, file: &Shared, layout: &Layout, mask: &Mask) -> Result<Decoder> {
        let left = mask.as_ref().map_or(self.len(), BooleanBuffer::count_set_bits);
        let group = file.parquet.metadata().row_group(self.index);
        let bytes = layout.leaves.iter().map(|&leaf| group.column(leaf).uncompressed_size());
        let row_bytes =
            bytes.fold(0, i64::saturating_add).unsigned_abs() / self.len().max(1) as u64;
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS as u64) as usize;
        let reader = match layout.leaves.is_empty() || left == 0 {
            true => None,
            false => {
                let selection = mask.clone().filter(|_| left < self.len());
                let selection = selection.map(RowSelection::from_boolean_buffer);
                Some(file.parquet.fetch(self.index, &layout.leaves, selection).await?)
            }
        };
        let positioned = file.filter.iter().chain([layout]).any(Layout::needs_positions);
        Ok(Decoder {
            batches: reader
                .map(|reader| Box::new(RowGroupReader::batches(reader, batch_rows)) as _),
            left,
            positions: positioned.then(|| Positions {
                mask: mask.clone().unwrap_or_else(|| BooleanBuffer::new_set(self.len())),
                first: self.span.start.cast_signed(),
            }),
            blame: Box::new(file.parquet.location().blame()),
        })
    }
}

/// The rows of `mask` that `passed`, which has one bit for each of them.
fn narrowed(mask: Mask, passed: BooleanBuffer) -> BooleanBuffer {
    let Some(mask) = mask else { return passed };
    let mut narrow = BooleanBufferBuilder::new(mask.len());
    let mut taken = 0;
    for (start, end) in mask.set_slices() {
        narrow.append_n(start - narrow.len(), false);
        narrow.append_buffer(&passed.slice(taken, end - start));
        taken += end - start;
    }
    narrow.append_n(mask.len() - narrow.len(), false);
    narrow.finish()
}

/// Rows in the file's own types.
struct Decoded {
    columns: RecordBatch,
    positions: Vec<i64>,
}

impl Decoded {
    fn assemble(&self, file: &Shared, layout: &Layout) -> Result<RecordBatch> {
        layout.assemble(&self.columns, &self.positions).map_err(file.parquet.location().blame())
    }

    fn matches(&self, file: &Shared) -> Result<BooleanBuffer> {
        match file.judge() {
            Some(judge) => judge.filter.matches(&self.assemble(file, judge.layout)?),
            None => Ok(BooleanBuffer::new_set(self.columns.num_rows())),
        }
    }
}

/// Gives exactly the rows of a mask, or an error.
struct Decoder {
    /// `None` when no stored column is wanted, so that counting is enough.
    batches: Option<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
    left: usize,
    positions: Option<Positions>,
    blame: Box<dyn Fn(Error) -> Error + Send>,
}

impl Iterator for Decoder {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.left > 0).then(|| {
            let columns = match &mut self.batches {
                Some(batches) => batches.next().transpose()?,
                None => {
                    let options =
                        RecordBatchOptions::new().with_row_count(Some(self.left.min(BATCH_ROWS)));
                    Some(RecordBatch::try_new_with_options(
                        Arc::new(Schema::empty()),
                        vec![],
                        &options,
                    )?)
                }
            };
            let miscounted =
                || (self.blame)(Error::corrupt("the file's pages and footer disagree on its rows"));
            let columns =
                columns.filter(|batch| batch.num_rows() <= self.left).ok_or_else(miscounted)?;
            self.left -= columns.num_rows();
            let positions = self.positions.as_mut().map(|rest| rest.take(columns.num_rows()));
            Ok(Decoded { columns, positions: positions.unwrap_or_default() })
        })
    }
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
        taken.extend(self.mask.set_indices().take(count).map(|bit| self.first + bit as i64));
        let used = taken.last().map_or(0, |last| last + 1 - self.first);
        self.mask = self.mask.slice(used as usize, self.mask.len() - used as usize);
        self.first += used;
        taken
    }
}
