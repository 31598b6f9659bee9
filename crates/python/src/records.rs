//! Results as the dataclasses of `prodelta._records`.

use prodelta::{HistoryEntry, Outcome, RowCounts};
use prodelta_input::Remark;
use pyo3::prelude::*;

use crate::foreign_reader::unless_shutting_down;
use crate::runtime::wait;

pub(crate) type Record<'py> = PyResult<Bound<'py, PyAny>>;

/// An instance of `$class`. Bare names are the fields of `$from`.
macro_rules! record {
    ($py:expr, $class:ident from $from:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        record!($py, $class { $($field: record!(@either $($value,)? &$from.$field)),* })
    };
    ($py:expr, $class:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(stringify!($field), $value)?;)*
        $py.import("prodelta._records")?.getattr(stringify!($class))?.call((), Some(&fields))
    }};
    (@either $first:expr $(, $second:expr)?) => { $first };
}
pub(crate) use record;

pub(crate) fn each<'py, T>(
    py: Python<'py>,
    items: impl IntoIterator<Item = T>,
    to_record: impl Fn(Python<'py>, T) -> Record<'py>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    items.into_iter().map(|item| to_record(py, item)).collect()
}

/// Like [`each`], as a list that can become a frame even if it is empty.
pub(crate) fn records<'py, T>(
    py: Python<'py>,
    class: &str,
    items: impl IntoIterator<Item = T>,
    to_record: impl Fn(Python<'py>, T) -> Record<'py>,
) -> Record<'py> {
    let module = py.import("prodelta._records")?;
    module.call_method1("Records", (each(py, items, to_record)?, module.getattr(class)?))
}

/// Waits for a commit.
pub(crate) fn commit(
    py: Python<'_>,
    operation: impl IntoFuture<Output = prodelta::Result<Outcome>, IntoFuture: Send>,
) -> Record<'_> {
    outcome(py, &wait(py, operation)?)
}

/// Few callers look at the warnings in what a write returns.
pub(crate) fn log_warnings(py: Python<'_>, warnings: &[String]) -> PyResult<()> {
    for warning in warnings {
        let logger = py.import("logging")?.call_method1("getLogger", ("prodelta",))?;
        logger.call_method1("warning", ("%r", warning))?;
    }
    Ok(())
}

/// Logs a warning about an input file, from any thread.
pub(crate) fn log_remark(remark: Remark) {
    if let Remark::Warning(warning) = remark {
        // A logger that fails must not cost the rows.
        let log = || Python::attach(|py| log_warnings(py, &[warning]).ok());
        drop(unless_shutting_down(log));
    }
}

pub(crate) fn outcome<'py>(py: Python<'py>, outcome: &Outcome) -> Record<'py> {
    log_warnings(py, &outcome.warnings)?;
    record!(py, Outcome from outcome { version, committed, metrics, warnings })
}

pub(crate) fn history_entry(py: Python<'_>, entry: HistoryEntry) -> Record<'_> {
    let metadata = prodelta::serde_json::Value::from_iter(entry.metadata.clone()).to_string();
    let metadata = py.import("json")?.call_method1("loads", (metadata,))?;
    record!(py, HistoryEntry from entry {
        version, time, operation, parameters, metrics, user, message, engine, metadata: metadata
    })
}

pub(crate) fn row_counts(py: Python<'_>, counts: RowCounts) -> Record<'_> {
    record!(py, RowCounts from counts { added, modified, deleted })
}
