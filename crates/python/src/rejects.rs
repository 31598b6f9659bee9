//! Handing bad rows to the caller's function.

use prodelta::{Error, ErrorKind, Rejected, Result};
use pyo3::prelude::*;

use crate::records::record;
use crate::rows::Batch;

/// A sink for the bad rows of one operation.
pub(crate) fn sink(function: Py<PyAny>) -> impl Fn(Rejected) -> Result<()> + Send + Sync {
    move |rejected| call(&function, None, rejected)
}

/// Calls `function` with a `prodelta.Rejected`. `message` is a partition and an offset.
pub(crate) fn call(
    function: &Py<PyAny>,
    message: Option<(&str, i64)>,
    rejected: Rejected,
) -> Result<()> {
    let (partition, offset) = message.unzip();
    let called = Python::try_attach(|py| {
        let record = record!(
            py,
            Rejected {
                position: rejected.position,
                row: Batch(rejected.row),
                reason: rejected.error.message(),
                partition: partition,
                offset: offset,
            }
        )?;
        function.call1(py, (record,)).map(drop)
    });
    let called = called.ok_or_else(|| Error::invalid("Python is shutting down"))?;
    called
        .map_err(|error: PyErr| Error::wrap(ErrorKind::Invalid, error).prefixed("`rejects` failed"))
}
