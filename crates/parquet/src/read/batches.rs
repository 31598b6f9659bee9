//! Batches of a row group, from our decoder of flat columns and the `parquet` crate's of the rest.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use prodelta_core::panics::in_decoder;
use prodelta_core::{Error, Result};

use super::cross_check::check_headers;
use super::flat::{self, FlatColumn};
use super::row_group::{RowGroupReader, has_long_runs};

pub(super) struct Batches {
    /// In the file's order, each with its place in a batch.
    flat: Vec<(usize, FieldRef, Box<dyn FlatColumn>)>,
    others: Option<ParquetRecordBatchReader>,
    batch_rows: usize,
    /// The rows to give, unless those are all.
    mask: Option<BooleanBuffer>,
    next_row: usize,
    group_rows: usize,
    /// How many rows are still to be given.
    rows_left: usize,
}

impl Batches {
    pub(super) fn new(reader: &RowGroupReader, batch_rows: usize) -> Result<Self> {
        let RowGroupReader { file, row_group, leaves, selection } = reader;
        check_headers(reader)?;
        let mask = selection.as_ref().and_then(|selection| selection.as_mask().cloned());
        let (mut flat, mut others, mut roots) = (Vec::new(), Vec::new(), Vec::new());
        for &leaf in leaves {
            roots.push(file.root_of(leaf));
            roots.dedup();
            let column = flat::open(file, *row_group, leaf)?;
            match column.filter(|_| mask.is_some() == selection.is_some()) {
                Some(column) => {
                    let field = file.schema().fields()[file.root_of(leaf)].clone();
                    flat.push((roots.len() - 1, field, column));
                }
                None => others.push(leaf),
            }
        }
        let others = (!others.is_empty()).then(|| general_decoder(reader, others, batch_rows));
        let group_rows = file.metadata().row_group(*row_group).num_rows() as usize;
        let rows_left = selection.as_ref().map_or(group_rows, RowSelection::row_count);
        let others = others.transpose()?;
        Ok(Self { flat, others, batch_rows, mask, next_row: 0, group_rows, rows_left })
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
        let (mut fields, mut columns): (Vec<FieldRef>, Vec<ArrayRef>) = Default::default();
        let mut count = self.batch_rows;
        if let Some(others) = &mut self.others {
            let Some(batch) = in_decoder(|| others.next().transpose())? else { return Ok(None) };
            if self.flat.is_empty() {
                return Ok(Some(batch));
            }
            (fields, count) = (batch.schema().fields().to_vec(), batch.num_rows());
            columns = batch.into_parts().1;
        }
        let rows = self.take_rows(count);
        if rows.is_empty() {
            return Ok(None);
        }
        for (place, field, column) in &mut self.flat {
            fields.insert(*place, field.clone());
            columns.insert(*place, column.read(&rows)?);
        }
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns);
        batch.map(Some).map_err(Error::from)
    }

    /// The next wanted rows, at most `count`.
    fn take_rows(&mut self, count: usize) -> Vec<u32> {
        let (first, left) = (self.next_row as u32, self.group_rows - self.next_row);
        let mut rows = Vec::with_capacity(count);
        match self.mask.as_ref().map(|mask| mask.slice(self.next_row, left)) {
            Some(rest) => rows.extend(rest.set_indices_u32().take(count).map(|row| first + row)),
            None => rows.extend(first..first + left.min(count) as u32),
        }
        self.next_row = rows.last().map_or(self.group_rows, |last| *last as usize + 1);
        rows
    }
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
