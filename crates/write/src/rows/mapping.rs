//! Matching an input's columns to the table's.

use std::sync::Arc;

use arrow::array::RecordBatch;
use prodelta_core::{DataType, Result, Schema};

use super::{RowRules, convert, not_in_table};

/// Turns an input's batches into complete, validated rows of the table.
#[derive(Debug)]
pub(crate) struct InputMapping {
    rules: Arc<RowRules>,
    /// For each column of the table, the index of the input column that fills it.
    sources: Vec<Option<usize>>,
}

impl InputMapping {
    pub(crate) fn new(input: &Schema, rules: Arc<RowRules>) -> Result<Self> {
        let table = rules.schema();
        let (mut sources, names) = (vec![None; table.fields.len()], table.name_index());
        for (source, field) in input.fields.iter().enumerate() {
            let column = match names.find(&field.name) {
                Some(column) => column,
                None if field.data_type == DataType::Void => continue,
                None => return Err(not_in_table(&field.name, table)),
            };
            rules.check_insertable(column)?;
            sources[column] = Some(source);
        }
        Ok(Self { rules, sources })
    }

    pub(crate) fn accept(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let pairs = self.sources.iter().zip(&self.rules.schema().fields);
        let columns = pairs.map(|(source, field)| {
            source.map(|source| convert(batch.column(source), field)).transpose()
        });
        self.rules.complete(columns.collect::<Result<_>>()?, batch.num_rows())
    }
}
