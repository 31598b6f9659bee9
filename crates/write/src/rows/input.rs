//! The rows that a write is given.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, LargeBinaryArray, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType as ArrowType, Field, Schema as ArrowSchema, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::{spelled_out_bytes, split_by_bytes, truncate_nanoseconds};
use prodelta_core::tasks::{TryStream, compute, deferred, pump};
use prodelta_core::{Error, Result, Runtime};
use prodelta_snapshot::RowStream;
use serde::Serialize;

use super::decode::structs;
use super::{Encoding, Spool};

const DOCUMENTS_PER_BATCH: usize = 8192;
/// The limits of a small input, which takes less time to encode than a request does.
const SMALL_BYTES: usize = 4 << 20;
const SMALL_BATCHES: usize = 64;

/// Rows to write. It is made from a `RecordBatch`, a `Vec` of them, a [`RowStream`], structs or
/// JSON.
///
/// Columns are matched to the table's by name, ignoring case. Their types may differ from the
/// table's as long as the values fit exactly; a value that would change is an error.
#[derive(Debug)]
pub struct Input {
    schema: SchemaRef,
    source: InputSource,
    encoding: Encoding,
}

#[derive(Debug)]
enum InputSource {
    Batches(Vec<RecordBatch>),
    Stream(RowStream),
    /// What a stream gave, once it has been read to its end.
    Recording(Arc<OnceLock<Spool>>),
}

impl Input {
    /// The batches of a blocking reader, which runs off the reactor threads.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        let batches = deferred(async move { Ok(pump(reader.map(|batch| Ok(batch?)), 2)) });
        RowStream::new(schema, batches).into()
    }

    /// One row for each of `rows`, with a column for each field. Text goes into the table's dates,
    /// times and decimals, which is how `chrono` and the decimal crates serialise theirs.
    pub fn from_structs<T: Serialize>(rows: &[T]) -> Result<Self> {
        if rows.is_empty() {
            return Ok(Self::of_batches(Vec::new(), Encoding::Structs));
        }
        Ok(Self::of_batches(vec![structs::to_batch(rows)?], Encoding::Structs))
    }

    /// One row for each of `documents`, which are JSON objects. Their values are parsed as the
    /// table's types. Those of new columns are inferred.
    pub fn from_json(documents: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let field = Field::new("json", ArrowType::LargeBinary, false);
        let schema = Arc::new(ArrowSchema::new(vec![field]));
        let documents: Vec<_> = documents.into_iter().collect();
        let batches = documents.chunks(DOCUMENTS_PER_BATCH).flat_map(|documents| {
            let column: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values(documents));
            RecordBatch::try_new(schema.clone(), vec![column])
        });
        let source = InputSource::Batches(batches.collect());
        Self { schema, source, encoding: Encoding::Json }
    }

    /// Cuts timestamps to whole microseconds. Without this, one that is finer is an error.
    #[must_use]
    pub fn truncate_nanoseconds(self) -> Self {
        if self.encoding != Encoding::Arrow {
            return self;
        }
        let (schema, rows) = (self.arrow_schema(), self.into_rows());
        let whole = rows.and_then(|batch| compute(move || truncate_nanoseconds(&batch)));
        RowStream::new(schema, whole).into()
    }

    pub(crate) fn of_batches(batches: Vec<RecordBatch>, encoding: Encoding) -> Self {
        let schema = batches.first().map_or(Arc::new(ArrowSchema::empty()), RecordBatch::schema);
        Self { schema, source: InputSource::Batches(batches), encoding }
    }

    #[doc(hidden)]
    pub fn into_rows(self) -> RowStream {
        match self.source {
            InputSource::Stream(rows) => rows,
            InputSource::Batches(batches) => {
                RowStream::new(self.schema, stream::iter(batches).map(Ok))
            }
            InputSource::Recording(recording) => RowStream::new(
                self.schema,
                deferred(async move {
                    let unread = || Error::internal("an input was replayed before it was read");
                    Ok(recording.get().ok_or_else(unread)?.stream())
                }),
            ),
        }
    }

    pub(crate) fn arrow_schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The batches that are in memory. JSON always is.
    pub(super) fn held(&self) -> &[RecordBatch] {
        match &self.source {
            InputSource::Batches(batches) => batches,
            _ => &[],
        }
    }

    /// The same rows again. A stream is recorded as it is read: in memory while it is small, and
    /// then on disk if `may_spill`. Ask [`Self::is_complete`] before reading the copy.
    pub(crate) fn duplicate(&mut self, runtime: &Runtime, may_spill: bool) -> Self {
        let source = match &mut self.source {
            InputSource::Batches(batches) => InputSource::Batches(batches.clone()),
            InputSource::Recording(recording) => InputSource::Recording(recording.clone()),
            InputSource::Stream(rows) => {
                let recording = Arc::new(OnceLock::new());
                let plain = std::mem::replace(rows, RowStream::new(rows.schema(), stream::empty()));
                *rows = recorded(plain, Spool::new(runtime), may_spill, recording.clone());
                InputSource::Recording(recording)
            }
        };
        Self { schema: self.arrow_schema(), source, encoding: self.encoding }
    }

    /// Whether the rows are few. If so, they are all in memory afterwards. Dropping the future loses none.
    pub(crate) async fn hold_if_small(&mut self) -> bool {
        let is_small = |batches: &[RecordBatch]| {
            batches.len() <= SMALL_BATCHES
                && batches.iter().map(spelled_out_bytes).sum::<usize>() <= SMALL_BYTES
        };
        if let InputSource::Stream(rows) = &mut self.source {
            let mut ahead = ReadAhead { rows, batches: Vec::new(), error: None };
            loop {
                match ahead.rows.next().await {
                    Some(Ok(batch)) => ahead.batches.push(batch),
                    Some(Err(error)) => ahead.error = Some(error),
                    None => break,
                }
                if ahead.error.is_some() || !is_small(&ahead.batches) {
                    return false;
                }
            }
            let batches = std::mem::take(&mut ahead.batches);
            drop(ahead);
            self.source = InputSource::Batches(batches);
        }
        matches!(&self.source, InputSource::Batches(batches) if is_small(batches))
    }

    /// False for the duplicate of a stream that was too long to record, or not read to its end.
    pub(crate) fn is_complete(&self) -> bool {
        !matches!(&self.source, InputSource::Recording(recording) if recording.get().is_none())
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
        let batches = self.into_rows().filter(move |batch| std::future::ready(has_rows(batch)));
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

/// What has been taken from `rows`, and is put back when this is dropped.
struct ReadAhead<'a> {
    rows: &'a mut RowStream,
    batches: Vec<RecordBatch>,
    error: Option<Error>,
}

impl Drop for ReadAhead<'_> {
    fn drop(&mut self) {
        let schema = self.rows.schema();
        let rest = std::mem::replace(self.rows, RowStream::new(schema.clone(), stream::empty()));
        let taken =
            std::mem::take(&mut self.batches).into_iter().map(Ok).chain(self.error.take().map(Err));
        *self.rows = RowStream::new(schema, stream::iter(taken).chain(rest));
    }
}

/// `rows`, which are also put into `spool`. At their end, that goes to `recording`.
fn recorded(
    rows: RowStream,
    spool: Spool,
    may_spill: bool,
    recording: Arc<OnceLock<Spool>>,
) -> RowStream {
    let (schema, start) = (rows.schema(), (rows, Some(spool), recording));
    let batches = stream::try_unfold(start, move |(mut rows, mut spool, recording)| async move {
        let Some(batch) = rows.try_next().await? else {
            spool.map(|spool| recording.set(spool));
            return Ok(None);
        };
        // A recording serves only a retry, so its failure must not fail the operation.
        let is_kept = match &mut spool {
            Some(spool) if may_spill => spool.push(batch.clone()).await.is_ok(),
            Some(spool) => spool.try_hold(&batch),
            None => false,
        };
        Ok(Some((batch, (rows, spool.filter(|_| is_kept), recording))))
    });
    RowStream::new(schema, batches)
}

impl From<RowStream> for Input {
    fn from(rows: RowStream) -> Self {
        Self { schema: rows.schema(), source: InputSource::Stream(rows), encoding: Encoding::Arrow }
    }
}

impl From<Vec<RecordBatch>> for Input {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self::of_batches(batches, Encoding::Arrow)
    }
}

impl From<RecordBatch> for Input {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}
