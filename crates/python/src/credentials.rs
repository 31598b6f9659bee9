//! Credentials from a function of the user's.

use std::sync::Arc;

use prodelta::chrono::DateTime;
use prodelta::connector::compute;
use prodelta::{Credentials, Error, ErrorKind, Result, TableOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// `options`, with the credentials that `function` gives.
pub(crate) fn with_credentials(options: TableOptions, function: Arc<Py<PyAny>>) -> TableOptions {
    options.credentials(move || {
        let function = function.clone();
        compute(move || Python::attach(|py| call(function.bind(py))))
    })
}

fn call(function: &Bound<'_, PyAny>) -> Result<Credentials> {
    let failed = |kind, error| Error::new(kind, format!("the function `credentials`: {error}"));
    let given = function.call0().map_err(|error| failed(ErrorKind::Unavailable, error))?;
    parse(&given).map_err(|error| failed(ErrorKind::Refused, error))
}

fn parse(given: &Bound<'_, PyAny>) -> PyResult<Credentials> {
    let rest = PyDict::from_sequence(&given.call_method0("items")?)?;
    let take = |key| rest.call_method1("pop", (key, None::<&str>));
    let text = |key| take(key)?.extract::<Option<String>>();
    let aws =
        (text("aws_access_key_id")?, text("aws_secret_access_key")?, text("aws_session_token")?);
    let others = (text("azure_sas_token")?, text("azure_token")?, text("gcs_token")?);
    let expiry = Some(take("expires_at")?).filter(|time| !time.is_none());
    let seconds =
        expiry.map(|time| time.call_method0("timestamp")?.extract::<f64>()).transpose()?;
    let expiry = seconds.and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0));
    let lasting = match (aws, others) {
        // A misspelled `expires_at` must not pass for credentials that last.
        _ if !rest.is_empty() => {
            return Err(PyValueError::new_err(format!("unknown keys {}", rest.keys())));
        }
        ((Some(key_id), Some(secret), token), _) => Credentials::aws(key_id, secret, token),
        (_, (Some(sas), ..)) => Credentials::azure_sas(sas),
        (_, (_, Some(token), _)) => Credentials::azure_token(token),
        (_, (.., Some(token))) => Credentials::gcs_token(token),
        _ => return Err(PyValueError::new_err("the dict has neither AWS's two keys nor a token")),
    };
    Ok(expiry.into_iter().fold(lasting, Credentials::expiring_at))
}
