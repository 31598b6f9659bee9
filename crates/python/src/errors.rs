//! The library's errors as the exceptions of `prodelta._errors`.

use prodelta::{Error, ErrorKind};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

pub(crate) fn to_python(error: Error) -> PyErr {
    Python::attach(|py| {
        exception(py, class_of(error.kind()), &error).map_or_else(|other| other, PyErr::from_value)
    })
}

fn class_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::AlreadyExists => "AlreadyExistsError",
        ErrorKind::Conflict => "ConflictError",
        ErrorKind::MergeConflict => "MergeConflictError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Corrupt => "CorruptError",
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Internal => "InternalError",
        _ => "Error",
    }
}

pub(crate) fn exception<'py>(
    py: Python<'py>,
    class: &str,
    error: &Error,
) -> PyResult<Bound<'py, PyAny>> {
    let exception = py.import("prodelta._errors")?.getattr(class)?.call1((describe(error),))?;
    exception.setattr("hint", hint(error))?;
    exception.setattr("table", error.table())?;
    exception.setattr("version", error.version())?;
    exception.setattr("file", error.file())?;
    exception.setattr("column", error.column())?;
    exception.setattr("in_doubt", error.is_in_doubt())?;
    Ok(exception)
}

/// The hint of `error`, with the names that arguments have here. `except` is a keyword of Python.
fn hint(error: &Error) -> Option<String> {
    let hint = error.hint()?.replace("use `except`", "use `exclude`");
    Some(hint.replace("`retype_column`", "`alter(retype_columns=...)`"))
}

/// The message and its hint. Control characters are escaped: a traceback goes to a terminal, and a
/// C string cannot hold a NUL.
pub(crate) fn describe(error: &Error) -> String {
    let hint = hint(error).map(|hint| format!("\nHint: {hint}")).unwrap_or_default();
    let printable = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_default().collect(),
        false => String::from(c),
    };
    format!("{error}{hint}").chars().map(printable).collect()
}

pub(crate) fn invalid(message: impl Into<String>) -> PyErr {
    to_python(Error::new(ErrorKind::Invalid, message))
}

pub(crate) fn wrong_type(expected: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("expected {expected}, not {name}")),
        Err(error) => error,
    }
}
