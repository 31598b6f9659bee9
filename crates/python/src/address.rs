//! All that it takes to reach a table or a lake from another process.

use std::path::PathBuf;
use std::sync::Arc;

use prodelta::TableOptions;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arguments::{Given, Names, Pairs};
use crate::credentials::with_credentials;
use crate::errors::{invalid, to_python, wrong_type};

#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) location: String,
    pub(crate) branch: Option<String>,
    storage_options: Option<Pairs>,
    credentials: Option<Arc<Py<PyAny>>>,
    allow_paths: Option<Names>,
    threads: Option<usize>,
    memory_limit: Option<usize>,
}

impl Address {
    pub(crate) fn new(
        location: PathBuf,
        branch: Option<String>,
        storage_options: Option<Pairs>,
        credentials: Option<Bound<'_, PyAny>>,
        allow_paths: Option<Names>,
        threads: Option<usize>,
        memory_limit: Option<usize>,
    ) -> PyResult<Self> {
        let location = absolute(location)?;
        if let Some(other) = credentials.as_ref().filter(|given| !given.is_callable()) {
            return Err(wrong_type("a function as `credentials`", other));
        }
        let credentials = credentials.map(|function| Arc::new(function.unbind()));
        Ok(Self {
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        })
    }

    pub(crate) fn on(&self, branch: String) -> Self {
        Self { branch: Some(branch), ..self.clone() }
    }

    /// The address of `table`, which is one of this lake's.
    pub(crate) fn of_member(&self, name: &str, table: &prodelta::Table) -> PyResult<Self> {
        // In a URL, the name must be escaped.
        let location = match self.location.contains(":/") {
            true => table.branch("main").map_err(to_python)?.log().storage().url(),
            false => format!("{}/{name}", self.location.trim_end_matches('/')),
        };
        Ok(Self { location, ..self.clone() })
    }

    pub(crate) fn options(&self) -> TableOptions {
        TableOptions::new()
            .with_pairs(self.storage_options.clone(), TableOptions::storage_option)
            .with(self.credentials.clone(), with_credentials)
            .with_each(self.allow_paths.clone(), TableOptions::allow_path)
            .with(self.threads, TableOptions::threads)
            .with(self.memory_limit, TableOptions::memory_limit)
    }

    /// What `pickle` calls the constructor with.
    pub(crate) fn as_arguments<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<((String,), Bound<'py, PyDict>)> {
        let Self {
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        } = self.clone();
        let named = PyDict::new(py);
        named.set_item("branch", branch)?;
        named
            .set_item("storage_options", storage_options.unwrap_or_default().0.into_py_dict(py)?)?;
        named.set_item("credentials", credentials.as_deref())?;
        named.set_item("allow_paths", allow_paths.unwrap_or_default().0)?;
        named.set_item("threads", threads)?;
        named.set_item("memory_limit", memory_limit)?;
        Ok(((location,), named))
    }
}

/// A relative path would name another table in a process with another working directory.
fn absolute(location: PathBuf) -> PyResult<String> {
    let text = |path: PathBuf| {
        path.into_os_string()
            .into_string()
            .map_err(|path| invalid(format!("{path:?} is not UTF-8")))
    };
    let location = text(location)?;
    match location.is_empty() || location.contains(":/") {
        true => Ok(location),
        false => text(std::path::absolute(location)?),
    }
}
