//! The rows that a write is given, and matching their columns to the table's.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::split_by_bytes;
use prodelta_core::schema::unknown_column;
use prodelta_core::tasks::{TryStream, deferred, pump};
use prodelta_core::{DataType, Error, Result, Runtime, Schema};
use prodelta_snapshot::RowStream;

use super::{RowRules, convert};

/// Rows to write. It is made from a `RecordBatch`, a `Vec` of them, or a [`RowStream`].
///
/// Columns are matched to the table's by name, ignoring case. Their Arrow types may differ from the
/// table's as long as the values fit exactly; a value that would change is an error.
#[derive(Debug)]
pub struct Input(RowStream);

impl Input {
    /// The batches of a blocking reader, which runs off the reactor threads.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        let batches = deferred(async move { Ok(pump(reader.map(|batch| Ok(batch?)), 2)) });
        Self(RowStream::new(schema, batches))
    }

    #[doc(hidden)]
    pub fn into_rows(self) -> RowStream {
        self.0
    }

    pub(crate) fn arrow_schema(&self) -> SchemaRef {
        self.0.schema()
    }

    /// The columns in Delta's types.
    pub(crate) fn schema(&self) -> Result<Schema> {
        let schema = Schema::from_arrow(&self.arrow_schema())?;
        schema.check_unique_names()?;
        Ok(schema)
    }

    /// Maps the batches that have rows on the threads of `runtime`, in order.
    pub(crate) fn map<T: Send + 'static>(
        self,
        runtime: &Runtime,
        map: impl Fn(RecordBatch) -> Result<T> + Send + Sync + 'static,
    ) -> TryStream<T> {
        let names =
            |schema: &ArrowSchema| schema.fields().iter().map(|f| f.name().clone()).collect();
        let declared: Vec<String> = names(&self.arrow_schema());
        let has_rows = |batch: &Result<RecordBatch>| !matches!(batch, Ok(b) if b.num_rows() == 0);
        let batches = self.0.filter(move |batch| std::future::ready(has_rows(batch)));
        let batch_bytes = runtime.batch_bytes();
        // Dictionaries and shared views can grow a lot when they are expanded, so such a batch is
        // split. Any other is in memory already, and splitting it would save nothing.
        let slices = batches.map_ok(move |batch| {
            let max_bytes = 2 * batch.get_array_memory_size().max(batch_bytes);
            stream::iter(split_by_bytes(batch, max_bytes)).map(Ok::<_, Error>)
        });
        runtime.map(slices.try_flatten(), move |batch| match names(batch.schema_ref()) {
            found if found == declared => map(batch),
            found => Err(Error::invalid(format!(
                "a batch has the columns {found:?}, but the input's schema has {declared:?}"
            ))),
        })
    }
}

impl From<RowStream> for Input {
    fn from(rows: RowStream) -> Self {
        Self(rows)
    }
}

impl From<Vec<RecordBatch>> for Input {
    fn from(batches: Vec<RecordBatch>) -> Self {
        let schema = batches.first().map_or(Arc::new(ArrowSchema::empty()), RecordBatch::schema);
        Self(RowStream::new(schema, stream::iter(batches).map(Ok)))
    }
}

impl From<RecordBatch> for Input {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

/// Turns an input's batches into complete, validated rows of the table.
#[derive(Debug)]
pub(crate) struct InputMapping {
    rules: Arc<RowRules>,
    /// For each column of the table, the index of the input column that fills it.
    sources: Vec<Option<usize>>,
}

impl InputMapping {
    pub(crate) fn new(input: &Input, rules: Arc<RowRules>) -> Result<Self> {
        let table = rules.schema();
        let mut sources = vec![None; table.fields.len()];
        for (source, field) in input.schema()?.fields.iter().enumerate() {
            let column = match table.index_of(&field.name) {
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

/// The error for an input column that the table lacks.
pub(crate) fn not_in_table(name: &str, table: &Schema) -> Error {
    let known = unknown_column(name, table.fields.iter().map(|field| field.name.as_str()));
    let hint = known.hint().unwrap_or_default();
    Error::invalid(format!("the input has a column `{name}`, which the table lacks"))
        .with_column(name)
        .with_hint(format!("{hint} To add it, merge the schema (`merge_schema`)."))
        .with_option("merge_schema")
}
