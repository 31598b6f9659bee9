//! Handing bad rows to the caller's function.

use prodelta::{Error, ErrorKind, Rejected, Result};
use pyo3::prelude::*;

use crate::errors::wrong_type;
use crate::records::record;
use crate::rows::Batch;

/// The argument `rejects`. It is checked at once, and not only at the first bad row.
pub(crate) struct Callback(Py<PyAny>);

impl FromPyObject<'_, '_> for Callback {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.is_callable() {
            true => Ok(Self(value.to_owned().unbind())),
            false => Err(wrong_type("a function, such as a list's `append`", &value)),
        }
    }
}

/// A sink for the bad rows of one operation.
pub(crate) fn sink(function: Callback) -> impl Fn(Rejected) -> Result<()> + Send + Sync {
    move |rejected| call(&function, None, rejected)
}

/// Calls `function` with a `prodelta.Rejected`. `message` is a partition and an offset.
pub(crate) fn call(
    function: &Callback,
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
        function.0.call1(py, (record,)).map(drop)
    });
    let called = called.ok_or_else(|| Error::invalid("Python is shutting down"))?;
    called
        .map_err(|error: PyErr| Error::wrap(ErrorKind::Invalid, error).prefixed("`rejects` failed"))
}
