//! Reading one row group: first the filter's columns, then the others for the rows that passed.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute};

use super::decoder::{Decoded, Decoder};
use super::file::Shared;
use super::layout::FileColumns;
use super::mask::{narrowed, without};

/// Decoded batches that may wait for the consumer.
const BATCHES_AHEAD: usize = 3;

#[derive(Debug, Clone)]
pub(super) struct RowGroup {
    pub(super) index: usize,
    /// The positions of its rows in the file.
    pub(super) span: Range<u64>,
    /// False if there is no filter, or statistics prove that every row passes it.
    pub(super) needs_filter: bool,
}

impl RowGroup {
    /// About the memory that [`Self::read`] takes.
    pub(super) fn memory_bytes(&self, file: &Shared) -> usize {
        let batch_bytes = file.plan.storage.runtime().batch_bytes();
        // Beside those that wait, one is being decoded and one consumed.
        let bytes = |layout: &FileColumns| {
            file.parquet.decoding_bytes(self.index, &layout.leaves, batch_bytes, BATCHES_AHEAD + 2)
        };
        file.filter.iter().map(bytes).fold(bytes(&file.output), usize::max)
    }

    pub(super) async fn read(self, file: Arc<Shared>) -> Result<TryStream<RecordBatch>> {
        let (group, shared, runtime) =
            (self.clone(), file.clone(), file.plan.storage.runtime().clone());
        let mut mask = match self.needs_filter || !file.listed.positions.is_empty() {
            true => compute(move || group.candidates(&shared)).await?,
            // Filling a mask costs less than handing that to another thread.
            false => self.candidates(&file)?,
        };
        let filter = file.filter.as_ref().filter(|_| self.needs_filter);
        // When the filter reads the same columns as the output, one pass does for both.
        let filters_output = filter.is_some_and(|layout| layout.leaves == file.output.leaves);
        if let Some(layout) = filter.filter(|_| !filters_output) {
            let (decoder, file) =
                (Decoder::fetch(&file, &self, layout, &mask).await?, file.clone());
            mask = runtime.compute(move || passing_rows(&file, decoder, &mask)).await?;
        }
        let batches =
            Decoder::fetch(&file, &self, &file.output, &mask).await?.map(move |decoded| {
                let decoded = decoded?;
                let rows = assemble(&file, &file.output, &decoded)?;
                if !filters_output {
                    return Ok(rows);
                }
                Ok(filter_record_batch(&rows, &BooleanArray::from(matches(&file, &decoded)?))?)
            });
        let filled = batches.filter(|batch| !matches!(batch, Ok(rows) if rows.num_rows() == 0));
        Ok(runtime.pump(filled, BATCHES_AHEAD))
    }

    /// The rows that are wanted, less the pages whose statistics rule out a match.
    fn candidates(&self, file: &Shared) -> Result<BooleanBuffer> {
        let mask = file.listed.mask(&self.span);
        match file.pruner().filter(|_| self.needs_filter) {
            Some(pruner) => Ok(without(&mask, pruner.pages(self.index)?)),
            None => Ok(mask),
        }
    }
}

fn passing_rows(file: &Shared, decoder: Decoder, mask: &BooleanBuffer) -> Result<BooleanBuffer> {
    let mut passed = BooleanBufferBuilder::new(mask.len());
    for decoded in decoder {
        passed.append_buffer(&matches(file, &decoded?)?);
    }
    Ok(narrowed(mask, &passed.finish()))
}

fn assemble(file: &Shared, layout: &FileColumns, decoded: &Decoded) -> Result<RecordBatch> {
    layout
        .assemble(&decoded.columns, &decoded.positions)
        .map_err(file.parquet.location().with_context())
}

fn matches(file: &Shared, decoded: &Decoded) -> Result<BooleanBuffer> {
    match file.pruner() {
        Some(pruner) => pruner.filter.matches(&assemble(file, pruner.layout, decoded)?),
        None => Ok(BooleanBuffer::new_set(decoded.columns.num_rows())),
    }
}
