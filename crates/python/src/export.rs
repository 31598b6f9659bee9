//! Handing rows to other libraries, by the Arrow PyCapsule interface.

use std::thread::{self, ThreadId};
use std::time::Instant;

use arrow::array::{Array, RecordBatch, RecordBatchReader, StructArray};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use futures::StreamExt;
use prodelta::RowStream;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::errors::{describe, invalid, to_python};
use crate::runtime::{TICK, runtime};

pub(crate) type Capsule<'py> = Bound<'py, PyCapsule>;

pub(crate) fn schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    PyCapsule::new_with_value(py, c_schema(schema)?, c"arrow_schema")
}

fn c_schema(schema: &Schema) -> PyResult<FFI_ArrowSchema> {
    if let Some(field) = schema.flattened_fields().iter().find(|f| f.name().contains('\0')) {
        return Err(invalid(format!("Arrow cannot export the NUL in column `{}`", field.name())));
    }
    FFI_ArrowSchema::try_from(schema).map_err(|error| to_python(error.into()))
}

pub(crate) fn array<'py>(py: Python<'py>, batch: &RecordBatch) -> PyResult<Capsule<'py>> {
    let array = FFI_ArrowArray::new(&StructArray::from(batch.clone()).into_data());
    PyCapsule::new_with_value(py, array, c"arrow_array")
}

pub(crate) fn stream(py: Python<'_>, rows: RowStream) -> PyResult<Capsule<'_>> {
    // A panic inside the stream's C callbacks would end the process.
    c_schema(&rows.schema())?;
    let (home, checked) = (thread::current().id(), Instant::now());
    let reader = Reader { rows, runtime: runtime(py)?, home, checked, is_interrupted: false };
    PyCapsule::new_with_value(
        py,
        FFI_ArrowArrayStream::new(Box::new(reader)),
        c"arrow_array_stream",
    )
}

/// Blocks for each batch, on whichever thread the consumer asks from.
struct Reader {
    rows: RowStream,
    runtime: &'static Runtime,
    /// The thread that asked for the stream. No other may wait for the GIL, since this one could
    /// hold it while it waits for them.
    home: ThreadId,
    checked: Instant,
    is_interrupted: bool,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let failure = |text: String| ArrowError::ExternalError(text.into());
        loop {
            if thread::current().id() == self.home && self.checked.elapsed() >= TICK {
                self.is_interrupted |= Python::try_attach(is_interrupted).unwrap_or(true);
                self.checked = Instant::now();
            }
            if self.is_interrupted {
                return Some(Err(failure("the read was interrupted".to_owned())));
            }
            if let Ok(next) = self.runtime.block_on(async { timeout(TICK, self.rows.next()).await })
            {
                return next.map(|batch| batch.map_err(|error| failure(describe(&error))));
            }
        }
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }
}

fn is_interrupted(py: Python<'_>) -> bool {
    // Other threads get a turn, even if the consumer holds the GIL throughout.
    py.detach(|| ());
    let Err(raised) = py.check_signals() else { return false };
    // An exception cannot cross the C interface, so Ctrl-C is left pending again.
    let passed_on = match raised.is_instance_of::<PyKeyboardInterrupt>(py) {
        true => py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main")),
        false => Err(raised),
    };
    if let Err(error) = passed_on {
        error.write_unraisable(py, None);
    }
    true
}
