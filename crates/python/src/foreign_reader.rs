//! Another library's stream, which must not be called once the interpreter is shutting down.
//!
//! A write that fails or is interrupted leaves a thread inside the stream. If that runs Python code
//! during shutdown, the interpreter ends the thread in a way that aborts the process.

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCFunction;
use tokio::sync::RwLock;

use crate::runtime::wait;

/// Each call of a stream shares it, and shutdown takes it for good.
static GATE: RwLock<()> = RwLock::const_new(());

/// Makes shutdown wait for the calls that are under way.
pub(crate) fn close_at_exit(py: Python<'_>) -> PyResult<()> {
    let process = std::process::id();
    let close = PyCFunction::new_closure(py, None, None, move |arguments, _| {
        // The child of a fork lacks the threads that it would wait for.
        if process == std::process::id() {
            let free = GATE.try_write();
            std::mem::forget(
                free.or_else(|_| wait(arguments.py(), async { Ok(GATE.write().await) }))?,
            );
        }
        PyResult::Ok(())
    })?;
    py.import("atexit")?.call_method1("register", (close,)).map(drop)
}

/// Runs `call`, which may run Python code on a thread of ours.
pub(crate) fn unless_shutting_down<T>(call: impl FnOnce() -> T) -> Result<T, ArrowError> {
    let open = GATE.try_read();
    let _open = open.map_err(|_| ArrowError::ExternalError("Python is shutting down".into()))?;
    Ok(call())
}

pub(crate) struct ForeignReader {
    schema: SchemaRef,
    stream: Option<Box<dyn RecordBatchReader + Send>>,
}

impl ForeignReader {
    pub(crate) fn new(stream: impl RecordBatchReader + Send + 'static) -> Self {
        Self { schema: stream.schema(), stream: Some(Box::new(stream)) }
    }
}

impl Iterator for ForeignReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        unless_shutting_down(|| self.stream.as_mut()?.next())
            .unwrap_or_else(|error| Some(Err(error)))
    }
}

impl RecordBatchReader for ForeignReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Drop for ForeignReader {
    fn drop(&mut self) {
        match GATE.try_read() {
            Ok(_open) => drop(self.stream.take()),
            Err(_) => std::mem::forget(self.stream.take()),
        }
    }
}
