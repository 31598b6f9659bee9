//! Rows on their way to Python.

use std::future::ready;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt, stream};
use prodelta::connector::{compute, retyped, split_batches, without_views};
use prodelta::{Error, ErrorKind, Result, RowStream};
use pyo3::prelude::*;

use crate::export::{self, Capsule};
use crate::polars::is_called_by_polars;
use crate::pushdown::{FeedRequest, Plan, ScanRequest};
use crate::runtime::wait;

type Open = Arc<dyn Fn() -> BoxFuture<'static, Result<RowStream>> + Send + Sync>;

/// Rows that are read when they are used: as Arrow by another library, or batch by batch in a loop.
///
/// They belong to one state of the table, however often and however late they are read.
#[pyclass(module = "prodelta", frozen, skip_from_py_object)]
#[derive(Clone)]
pub(crate) struct Rows {
    pub(crate) schema: SchemaRef,
    open: Open,
    pub(crate) plan: Option<Plan>,
    pub(crate) is_read_once: bool,
    /// pyarrow can neither filter nor sort a table that has views, so they must be asked for.
    keeps_views: bool,
}

/// Without views, each row has its own copy of its text, and a column holds at most 2 GiB.
const MAX_BATCH_BYTES: usize = 64 << 20;

impl Rows {
    /// Calls `open` for each read.
    pub(crate) fn new<Opening>(
        schema: SchemaRef,
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Self
    where
        Opening: Future<Output = Result<RowStream>> + Send + 'static,
    {
        let open = Arc::new(move || open().boxed());
        Self { schema, open, plan: None, is_read_once: false, keeps_views: false }
    }

    /// Calls `open` for each read, and once now for the columns and any fault in the request.
    pub(crate) async fn of<Opening>(
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Opening: Future<Output = Result<RowStream>> + Send + 'static,
    {
        Ok(Self::new(open().await?.schema(), open))
    }

    pub(crate) async fn of_scan(request: ScanRequest) -> Result<Self> {
        let scan = request.scan.clone();
        let plan = Some(Plan::Scan(Box::new(request)));
        Ok(Self { plan, ..Self::of(move || scan.clone().stream()).await? })
    }

    pub(crate) fn of_changes(request: FeedRequest) -> Self {
        let changes = request.plan.clone();
        let rows = Self::new(changes.schema(), move || ready(Ok(changes.stream())));
        Self { plan: Some(Plan::Changes(Box::new(request))), ..rows }
    }

    /// What `change` makes of each read of these rows, which then have `schema`.
    pub(crate) fn mapped(
        &self,
        schema: SchemaRef,
        change: impl Fn(RowStream) -> RowStream + Send + Sync + 'static,
    ) -> Self {
        let rows = self.clone();
        let mapped = Self::new(schema, move || ready(Ok(change(rows.read()))));
        Self { is_read_once: self.is_read_once, keeps_views: self.keeps_views, ..mapped }
    }

    /// Rows that can be read once.
    pub(crate) fn once(rows: RowStream) -> Self {
        let (schema, rows) = (rows.schema(), Mutex::new(Some(rows)));
        let open = move || {
            let rows = rows.lock().unwrap_or_else(PoisonError::into_inner).take();
            let gone = || Error::new(ErrorKind::Invalid, "these rows can be read only once");
            ready(rows.ok_or_else(gone))
        };
        Self { is_read_once: true, ..Self::new(schema, open) }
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

    /// The same rows with text as `string_view`, in which it is decoded. That spares a copy.
    pub(crate) fn with_views(&self) -> Self {
        Self { keeps_views: true, ..self.clone() }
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
        let rows = if is_called_by_polars(py) { &self._for_polars(py)? } else { self };
        export::stream(py, rows.read_for_export())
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
