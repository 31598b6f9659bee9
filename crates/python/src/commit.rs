//! The keyword arguments that every method which commits takes.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping};

use crate::arguments::Pairs;

#[derive(Debug, Default)]
pub(crate) struct CommitOptions {
    pub(crate) txn: Vec<(String, i64)>,
    pub(crate) if_txn: Vec<(String, Option<i64>)>,
    pub(crate) if_version: Option<u64>,
    pub(crate) message: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) metadata: Option<Pairs>,
    pub(crate) retries: Option<u32>,
}

impl CommitOptions {
    pub(crate) fn of(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut options = Self::default();
        for (name, value) in keywords.into_iter().flatten() {
            match name.extract::<String>()?.as_str() {
                "txn" => options.txn = by_application(&value)?,
                "if_txn" => options.if_txn = by_application(&value)?,
                "if_version" => options.if_version = value.extract()?,
                "message" => options.message = value.extract()?,
                "user" => options.user = value.extract()?,
                "metadata" => options.metadata = value.extract()?,
                "retries" => options.retries = value.extract()?,
                name => {
                    let message = format!("got an unexpected keyword argument '{name}'");
                    return Err(PyTypeError::new_err(message));
                }
            }
        }
        Ok(options)
    }
}

/// The pairs of a mapping, one pair, or none.
fn by_application<'py, T: FromPyObjectOwned<'py>>(
    value: &Bound<'py, PyAny>,
) -> PyResult<Vec<(String, T)>> {
    match value.cast::<PyMapping>() {
        Ok(mapping) => mapping.items()?.extract(),
        Err(_) => Ok(Vec::from_iter(value.extract::<Option<(String, T)>>()?)),
    }
}

/// Gives the `**options` of a method to a builder of a commit.
macro_rules! recorded {
    ($builder:expr, $keywords:expr) => {{
        let options = $crate::commit::CommitOptions::of($keywords)?;
        let builder = options.txn.into_iter().fold($builder, |it, (app, n)| it.txn(app, n));
        (options.if_txn.into_iter().fold(builder, |it, (app, n)| it.if_txn(app, n)))
            .with(options.if_version, |it, version| it.if_version(version))
            .with(options.message, |it, text| it.message(text))
            .with(options.user, |it, name| it.user(name))
            .with_pairs(options.metadata, |it, key, value| it.metadata(key, value))
            .with(options.retries, |it, count| it.retries(count))
    }};
}
pub(crate) use recorded;
