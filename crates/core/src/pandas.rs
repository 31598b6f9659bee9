//! A pandas index that is a range, which Arrow and Parquet hold only in a schema's metadata.
//!
//! `frame.set_index("id")` gives one whenever the IDs are evenly spaced. Any other index is stored
//! as a column.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use crate::tasks::TryStream;
use crate::{DataType, Error, Field, Result};

/// The key in a schema's or a footer's metadata.
pub const METADATA_KEY: &str = "pandas";

/// A range index with a name. One without a name only numbers the rows.
#[derive(Debug, Clone)]
pub struct RangeIndex {
    name: String,
    start: i64,
    step: i64,
    rows: u64,
}

#[derive(Deserialize)]
struct Description {
    name: Value,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// The index that `metadata` describes, unless `columns` has a column of its name.
    pub fn of(metadata: Option<&str>, columns: &Schema) -> Option<Self> {
        let metadata: Value = serde_json::from_str(metadata?).ok()?;
        let range =
            metadata["index_columns"].as_array()?.iter().find(|it| it["kind"] == "range")?;
        let Description { name, start, stop, step } = Description::deserialize(range).ok()?;
        let name = match name {
            Value::Null => return None,
            Value::String(name) => name,
            other => other.to_string(),
        };
        let distance = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
        let rows = (step != 0).then(|| distance.div_ceil(step.unsigned_abs()))?;
        columns.column_with_name(&name).is_none().then_some(Self { name, start, step, rows })
    }

    /// The index that the metadata of `schema` describes.
    pub fn of_schema(schema: &Schema) -> Option<Self> {
        Self::of(schema.metadata().get(METADATA_KEY).map(String::as_str), schema)
    }

    /// The column that the index becomes.
    pub fn field(&self) -> Field {
        Field::new(&self.name, DataType::Long)
    }

    /// Makes the index the last column of `batches`, which must have as many rows as it has.
    pub fn append_to(
        self,
        schema: &Schema,
        batches: TryStream<RecordBatch>,
    ) -> (SchemaRef, TryStream<RecordBatch>) {
        let index = Arc::new(self.field().to_arrow());
        let schema = Arc::new(Schema::new([&schema.fields()[..], &[index]].concat()));
        let shared = Arc::new((self, schema.clone()));
        let indexed = stream::try_unfold((batches, 0), move |(mut batches, done)| {
            let shared = shared.clone();
            async move {
                let (index, schema) = &*shared;
                let Some(batch) = batches.try_next().await? else {
                    let is_whole = done == index.rows || done == 0;
                    return if is_whole { Ok(None) } else { Err(index.outdated()) };
                };
                let end = done + batch.num_rows() as u64;
                let mut columns = batch.columns().to_vec();
                columns.push(Arc::new(index.values(done, end)?));
                Ok(Some((RecordBatch::try_new(schema.clone(), columns)?, (batches, end))))
            }
        });
        (schema, indexed.boxed())
    }

    /// The error for a file that is to be used as it is, and so cannot gain the column.
    pub fn not_stored(&self) -> Error {
        self.refusal("is a range in the file's metadata, and no column")
            .with_hint("Write the file to the table instead, which makes the index a column.")
    }

    fn values(&self, first: u64, end: u64) -> Result<Int64Array> {
        // The product may wrap, but the sum lies within the range.
        let value = |row: u64| self.start.wrapping_add(self.step.wrapping_mul(row.cast_signed()));
        let values = || Int64Array::from_iter_values((first..end).map(value));
        (end <= self.rows).then(values).ok_or_else(|| self.outdated())
    }

    /// pyarrow keeps the metadata of a table that it slices, filters or appends to.
    fn outdated(&self) -> Error {
        self.refusal(&format!("is a range of {} rows, but the input has another number", self.rows))
            .with_hint("Make the index a column with reset_index() before the rows leave pandas.")
    }

    fn refusal(&self, problem: &str) -> Error {
        Error::invalid(format!("the pandas index `{}` {problem}", self.name))
            .with_column(&self.name)
    }
}
