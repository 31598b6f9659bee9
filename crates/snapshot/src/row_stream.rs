//! A stream of rows that knows its schema.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, compute, until_error};
use prodelta_core::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

/// Rows as Arrow batches. The stream ends after an error, and dropping it stops its work.
pub struct RowStream {
    schema: SchemaRef,
    batches: TryStream<RecordBatch>,
}

impl RowStream {
    /// Wraps `batches`, each of which must have `schema`.
    pub fn new(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, batches: until_error(batches) }
    }

    /// The schema of every batch. It is known even if there is none.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Reads all the rows into memory.
    pub async fn into_batches(self) -> Result<Vec<RecordBatch>> {
        self.batches.try_collect().await
    }

    /// Reads all the rows, and counts them.
    pub async fn count_rows(self) -> Result<u64> {
        self.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await
    }

    /// Each row as a `T`, whose fields are matched to the columns by name. Dates, times and
    /// decimals come as text, which is what `chrono` and the decimal crates take.
    pub fn into_structs<T: DeserializeOwned + Send + 'static>(
        self,
    ) -> BoxStream<'static, Result<T>> {
        let batches = self.batches.and_then(|batch| {
            compute(move || {
                let rows: Vec<T> = serde_arrow::from_record_batch(&batch).map_err(|error| {
                    Error::wrap(ErrorKind::Invalid, error).prefixed("a row does not fit the struct")
                })?;
                Ok(stream::iter(rows).map(Ok))
            })
        });
        until_error(batches.try_flatten())
    }

    /// At most the first `rows` rows. Reading stops as soon as they are there.
    #[must_use]
    pub fn limit(self, rows: usize) -> Self {
        let limited = stream::try_unfold((self.batches, rows), |(mut batches, left)| async move {
            let next = if left == 0 { None } else { batches.try_next().await? };
            Ok(next.map(|batch| {
                let taken = batch.num_rows().min(left);
                (batch.slice(0, taken), (batches, left - taken))
            }))
        });
        Self { schema: self.schema, batches: limited.boxed() }
    }
}

impl Stream for RowStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(cx)
    }
}

impl fmt::Debug for RowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}
