//! Rows on their way to Python.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt, stream};
use prodelta::connector::{compute, retyped, split_batches, without_views};
use prodelta::{ChangePlan, Error, ErrorKind, Result, RowStream, Scan};
use pyo3::prelude::*;

use crate::export::{self, Capsule};
use crate::runtime::wait;

type Open = Arc<dyn Fn() -> BoxFuture<'static, Result<RowStream>> + Send + Sync>;

/// Rows that are read when they are used: as Arrow by another library, or batch by batch in a loop.
///
/// They belong to one state of the table, however often and however late they are read.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Rows {
    schema: SchemaRef,
    open: Open,
    pub(crate) plan: Option<Plan>,
    /// pyarrow can neither filter nor sort a table that has views, so they must be asked for.
    keeps_views: bool,
}

/// Without views, each row has its own copy of its text, and a column holds at most 2 GiB.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// What rows can be split by.
pub(crate) enum Plan {
    Scan(Box<Scan>),
    Changes(Arc<ChangePlan>),
}

impl Rows {
    fn new(schema: SchemaRef, open: Open) -> Self {
        Self { schema, open, plan: None, keeps_views: false }
    }

    /// Calls `open` for each read, and once now for the columns and any fault in the request.
    pub(crate) async fn of<Opening>(
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Opening: Future<Output = Result<RowStream>> + Send + 'static,
    {
        let schema = open().await?.schema();
        Ok(Self::new(schema, Arc::new(move || open().boxed())))
    }

    pub(crate) async fn of_scan(scan: Scan) -> Result<Self> {
        let plan = Some(Plan::Scan(Box::new(scan.clone())));
        Ok(Self { plan, ..Self::of(move || scan.clone().stream()).await? })
    }

    pub(crate) fn of_changes(changes: ChangePlan) -> Self {
        let changes = Arc::new(changes);
        let (schema, plan) = (changes.schema(), Some(Plan::Changes(changes.clone())));
        let open = move || std::future::ready(Ok(changes.stream())).boxed();
        Self { plan, ..Self::new(schema, Arc::new(open)) }
    }

    /// Rows that can be read once.
    pub(crate) fn once(rows: RowStream) -> Self {
        let (schema, rows) = (rows.schema(), Mutex::new(Some(rows)));
        let open = move || {
            let rows = rows.lock().unwrap_or_else(PoisonError::into_inner).take();
            let gone = || Error::new(ErrorKind::Invalid, "these rows can be read only once");
            std::future::ready(rows.ok_or_else(gone)).boxed()
        };
        Self::new(schema, Arc::new(open))
    }

    /// Opens nothing until a batch is wanted, as some consumers ask for a stream just for its schema.
    pub(crate) fn read(&self) -> RowStream {
        let open = self.open.clone();
        RowStream::new(self.schema.clone(), stream::once(async move { open().await }).try_flatten())
    }

    fn read_for_export(&self) -> RowStream {
        if self.keeps_views {
            return self.read();
        }
        let schema = without_views(&self.schema);
        let convert = move |rows| {
            let schema = schema.clone();
            compute(move || retyped(&rows, &schema))
        };
        RowStream::new(
            without_views(&self.schema),
            split_batches(self.read(), MAX_BATCH_BYTES).and_then(convert),
        )
    }
}

#[pymethods]
impl Rows {
    /// The names of the columns.
    #[getter]
    fn column_names(&self) -> Vec<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// The same rows with text as `string_view`, in which it is decoded. That spares Polars a copy.
    fn with_views(&self) -> Self {
        Self { keeps_views: true, ..Self::new(self.schema.clone(), self.open.clone()) }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export::schema(py, &self.read_for_export().schema())
    }

    #[pyo3(signature = (requested_schema=None))]
    pub(crate) fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        // The interface lets a producer keep to its own types.
        drop(requested_schema);
        export::stream(py, self.read_for_export())
    }

    fn __iter__(&self) -> Batches {
        Batches(self.read_for_export().into())
    }

    fn __repr__(&self) -> String {
        format!("<prodelta.Rows of {:?}>", self.column_names())
    }
}

/// An iterator over the batches of `Rows`.
#[pyclass(module = "prodelta._native", frozen)]
pub(crate) struct Batches(tokio::sync::Mutex<RowStream>);

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        // A consumer such as `list` runs no Python code between quick batches.
        py.check_signals()?;
        Ok(wait(py, async { self.0.lock().await.try_next().await })?.map(Batch))
    }
}

/// Some rows in memory, as for `pyarrow.record_batch(batch)` or `polars.DataFrame(batch)`.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Batch(pub(crate) RecordBatch);

#[pymethods]
impl Batch {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        drop(requested_schema);
        Ok((export::schema(py, self.0.schema_ref())?, export::array(py, &self.0)?))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        drop(requested_schema);
        export::stream(py, RowStream::new(self.0.schema(), stream::iter([Ok(self.0.clone())])))
    }

    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    fn __repr__(&self) -> String {
        format!("<prodelta.Batch of {} rows>", self.0.num_rows())
    }
}
