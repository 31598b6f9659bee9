//! Batches of a row group, from our decoder of the commonest columns and the `parquet` crate's of the rest.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use prodelta_core::panics::in_decoder;
use prodelta_core::{Error, Result};

use super::batch_size::PAGE_BYTES;
use super::cross_check::check_headers;
use super::decode::{self, ColumnDecoder};
use super::row_group::{RowGroupReader, has_long_runs};

pub(super) struct Batches {
    /// In the file's order, each with its place in a batch.
    ours: Vec<(usize, Column)>,
    schema: SchemaRef,
    others: Option<ParquetRecordBatchReader>,
    batch_rows: usize,
    /// The rows to give, unless those are all.
    mask: Option<BooleanBuffer>,
    next_row: usize,
    group_rows: usize,
    /// How many rows are still to be given.
    rows_left: usize,
}

enum Column {
    Streamed(Box<dyn ColumnDecoder>),
    /// All wanted rows were decoded at once. These are the ones that have not been given yet.
    Whole(ArrayRef),
}

impl Batches {
    pub(super) fn new(reader: &RowGroupReader, batch_rows: usize) -> Result<Self> {
        let RowGroupReader { file, row_group, leaves, selection } = reader;
        check_headers(reader)?;
        let mask = selection.as_ref().and_then(|selection| selection.as_mask().cloned());
        let group_rows = file.metadata().row_group(*row_group).num_rows() as usize;
        let rows_left = selection.as_ref().map_or(group_rows, RowSelection::row_count);
        let (mut ours, mut others, mut all_rows) = (Vec::new(), Vec::new(), None);
        let roots = leaves.chunk_by(|a, b| file.root_of(*a) == file.root_of(*b));
        for (place, leaves) in roots.enumerate() {
            let opened = decode::open(reader, leaves);
            let Some((field, mut decoder)) =
                opened.filter(|_| mask.is_some() == selection.is_some())
            else {
                others.extend(leaves);
                continue;
            };
            let column = match rows_left > batch_rows && is_best_whole(reader, leaves[0], &field) {
                true => {
                    let rows = all_rows.get_or_insert_with(|| {
                        wanted_rows(mask.as_ref(), 0..group_rows, rows_left)
                    });
                    Column::Whole(decoder.read(rows)?.values)
                }
                false => Column::Streamed(decoder),
            };
            ours.push((place, field, column));
        }
        let others = (!others.is_empty()).then(|| general_decoder(reader, others, batch_rows));
        let others = others.transpose()?;
        let mut fields = others.as_ref().map_or(Vec::new(), |it| it.schema().fields().to_vec());
        let ours = ours.into_iter().map(|(place, field, column)| {
            fields.insert(place, field);
            (place, column)
        });
        let (ours, schema) = (ours.collect(), Arc::new(Schema::new(fields)));
        Ok(Self { ours, schema, others, batch_rows, mask, next_row: 0, group_rows, rows_left })
    }

    /// The next batch. All of them have as many rows as the footer says, or the last is an error.
    pub(super) fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows_left == 0 {
            return Ok(None);
        }
        let disagree = || Error::corrupt("its pages and its footer disagree on its rows");
        let batch = self.decode()?.filter(|batch| batch.num_rows() <= self.rows_left);
        let batch = batch.ok_or_else(disagree)?;
        self.rows_left -= batch.num_rows();
        // A caller that has all its rows does not ask again, so the surplus is sought here.
        if let (0, Some(others)) = (self.rows_left, &mut self.others)
            && in_decoder(|| others.next().transpose())?.is_some()
        {
            return Err(disagree());
        }
        Ok(Some(batch))
    }

    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        let (mut columns, mut count) = (Vec::new(), self.batch_rows);
        if let Some(others) = &mut self.others {
            let Some(batch) = in_decoder(|| others.next().transpose())? else { return Ok(None) };
            if self.ours.is_empty() {
                return Ok(Some(batch));
            }
            (_, columns, count) = batch.into_parts();
        }
        let rows = wanted_rows(self.mask.as_ref(), self.next_row..self.group_rows, count);
        let Some(last) = rows.last() else { return Ok(None) };
        self.next_row = *last as usize + 1;
        for (place, column) in &mut self.ours {
            columns.insert(*place, column.read(&rows)?);
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

impl Column {
    fn read(&mut self, rows: &[u32]) -> Result<ArrayRef> {
        match self {
            Self::Streamed(decoder) => Ok(decoder.read(rows)?.values),
            Self::Whole(rest) => {
                let next = rest.slice(0, rows.len());
                *rest = rest.slice(rows.len(), rest.len() - rows.len());
                Ok(next)
            }
        }
    }
}

/// Whether a column's values take less memory than the dictionary and the page that its decoder
/// holds. In a wide table, all those dictionaries would also push each other out of the cache.
fn is_best_whole(reader: &RowGroupReader, leaf: usize, field: &FieldRef) -> bool {
    let chunk = reader.file.metadata().row_group(reader.row_group).column(leaf);
    let encoded = chunk.uncompressed_size().unsigned_abs() as usize;
    let decoded = field.data_type().primitive_width().map(|it| it * chunk.num_values() as usize);
    chunk.dictionary_page_offset().is_some()
        && encoded <= PAGE_BYTES
        && decoded.is_some_and(|decoded| decoded <= encoded)
}

/// The first `count` of `rows` that are set in `mask`.
fn wanted_rows(mask: Option<&BooleanBuffer>, rows: Range<usize>, count: usize) -> Vec<u32> {
    let (first, count) = (rows.start as u32, count.min(rows.len()));
    let (mut wanted, rest) =
        (Vec::with_capacity(count), mask.map(|mask| mask.slice(rows.start, rows.len())));
    match rest.filter(|rest| rest.slice(0, count).count_set_bits() < count) {
        Some(rest) => wanted.extend(rest.set_indices_u32().take(count).map(|row| first + row)),
        None => wanted.extend(first..first + count as u32),
    }
    wanted
}

fn general_decoder(
    reader: &RowGroupReader,
    leaves: Vec<usize>,
    batch_rows: usize,
) -> Result<ParquetRecordBatchReader> {
    let (source, metadata) = (reader.file.source.clone(), reader.file.metadata.clone());
    let columns = ProjectionMask::leaves(metadata.parquet_schema(), leaves);
    let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(source, metadata)
        .with_row_groups(vec![reader.row_group])
        .with_projection(columns)
        .with_batch_size(batch_rows);
    if let Some(selection) = &reader.selection {
        let policy = match has_long_runs(selection) {
            true => RowSelectionPolicy::Selectors,
            false => RowSelectionPolicy::Mask,
        };
        builder = builder.with_row_selection(selection.clone()).with_row_selection_policy(policy);
    }
    in_decoder(|| builder.build())
}
