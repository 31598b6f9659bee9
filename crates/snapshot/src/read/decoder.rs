//! Decoding exactly the rows of a mask, in the file's own types.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use prodelta_core::arrays::unnamed_batch;
use prodelta_core::storage::Location;
use prodelta_core::tasks::use_threads_if;
use prodelta_core::{Error, ErrorKind, Result, progress};
use prodelta_parquet::RowGroupReader;

use super::file::Shared;
use super::layout::FileColumns;
use super::row_group::RowGroup;

/// The rows of a batch for which nothing is decoded.
const BATCH_ROWS: usize = 8192;
/// Above this many rows, decoding is worth a change of thread.
const MAX_INLINE_ROWS: usize = 32_768;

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
        layout: &FileColumns,
        mask: &BooleanBuffer,
    ) -> Result<Self> {
        let positioned = file.filter.iter().chain([layout]).any(FileColumns::needs_positions);
        let first = group.span.start.cast_signed();
        let mut decoder = Self {
            location: file.parquet.location().clone(),
            batches: None,
            rows_left: mask.count_set_bits(),
            positions: positioned.then(|| Positions { mask: mask.clone(), first }),
        };
        if decoder.rows_left > 0 && !layout.leaves.is_empty() {
            use_threads_if(|| extent(mask) > MAX_INLINE_ROWS).await;
            let reader = file.parquet.fetch_rows(group.index, &layout.leaves, mask).await?;
            let (bytes, rows) =
                (file.plan.storage.runtime().batch_bytes(), file.plan.max_batch_rows);
            decoder.batches = Some(Box::new(batches_of_any_text(reader, bytes, rows)));
        }
        Ok(decoder)
    }

    fn decode(&mut self) -> Result<Decoded> {
        let columns = match &mut self.batches {
            Some(batches) => batches.next().transpose()?,
            None => Some(unnamed_batch([], self.rows_left.min(BATCH_ROWS))?),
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

/// The rows from the first of `mask` to its last, whose pages may all have to be unpacked.
fn extent(mask: &BooleanBuffer) -> usize {
    let whole = mask.set_slices().reduce(|(start, _), (_, end)| (start, end));
    whole.map_or(0, |(start, end)| end - start)
}

impl Iterator for Decoder {
    type Item = Result<Decoded>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.rows_left > 0).then(|| self.decode().inspect_err(|_| self.rows_left = 0))
    }
}

/// The decoders refuse text that is not UTF-8. After a failure, the rest of the rows therefore come
/// with their text as bytes. Damage fails that way too.
fn batches_of_any_text(
    reader: RowGroupReader,
    batch_bytes: usize,
    max_rows: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let mut batches = reader.clone().batches_of_bytes(batch_bytes, max_rows);
    let (mut spare, mut given, mut repeated) = (Some(reader), 0, 0);
    std::iter::from_fn(move || {
        loop {
            match batches.next()? {
                Ok(batch) if repeated > 0 && batch.num_rows() <= repeated => {
                    repeated -= batch.num_rows();
                }
                Ok(batch) => {
                    let rows = batch.num_rows() - repeated;
                    given += rows;
                    return Some(Ok(match std::mem::take(&mut repeated) {
                        0 => batch,
                        first => batch.slice(first, rows),
                    }));
                }
                Err(error) => {
                    let spare = spare.take().filter(|_| error.kind() == ErrorKind::Corrupt);
                    let Some(Ok(as_bytes)) = spare.map(RowGroupReader::with_text_as_bytes) else {
                        return Some(Err(error));
                    };
                    (batches, repeated) = (as_bytes.batches_of_bytes(batch_bytes, max_rows), given);
                }
            }
        }
    })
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
