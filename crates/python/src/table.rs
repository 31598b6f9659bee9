//! Opening and reading a table.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use prodelta::TableOptions;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::arguments::{Given, Names, Pairs, State};
use crate::credentials::with_credentials;
use crate::errors::{invalid, to_python, wrong_type};
use crate::records::{Record, history_entry, records};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::snapshot::Snapshot;

/// A Delta table at a path, at a file, s3, gs, az, abfss or https URL, or under the name
/// uc://CATALOG.SCHEMA.TABLE. It need not exist yet.
///
/// `storage_options` are the keys of the `object_store` crate, such as `aws_region`. `credentials`
/// is a function that gives a dict of them, and is called again before they expire. The log may
/// point outside the table's own bucket or file system only below `allow_paths`. The table's
/// operations share `threads` threads, and spill to disk beyond `memory_limit` bytes together.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Table {
    address: Address,
    table: prodelta::Table,
    /// The process in which `table` was made.
    process: u32,
}

/// All that it takes to reach the table from another process.
#[derive(Clone)]
struct Address {
    location: String,
    branch: Option<String>,
    storage_options: Option<Pairs>,
    credentials: Option<Arc<Py<PyAny>>>,
    allow_paths: Option<Names>,
    threads: Option<usize>,
    memory_limit: Option<usize>,
}

impl Address {
    fn connect(&self) -> PyResult<prodelta::Table> {
        let options = TableOptions::new()
            .with_pairs(self.storage_options.clone(), TableOptions::storage_option)
            .with(self.credentials.clone(), with_credentials)
            .with_each(self.allow_paths.clone(), TableOptions::allow_path)
            .with(self.threads, TableOptions::threads)
            .with(self.memory_limit, TableOptions::memory_limit);
        let main = prodelta::Table::with_options(&self.location, options).map_err(to_python)?;
        self.branch.as_ref().map_or(Ok(main.clone()), |name| main.branch(name).map_err(to_python))
    }
}

impl Table {
    /// The child of a fork must not share its parent's connections.
    pub(crate) fn connected(&self) -> PyResult<prodelta::Table> {
        match self.process == std::process::id() {
            true => Ok(self.table.clone()),
            false => self.address.connect(),
        }
    }
}

#[pymethods]
impl Table {
    #[new]
    #[pyo3(signature = (
        location, *, branch=None, storage_options=None, credentials=None, allow_paths=None,
        threads=None, memory_limit=None
    ))]
    fn new(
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
        let address = Address {
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        };
        Ok(Self { table: address.connect()?, address, process: std::process::id() })
    }

    /// The absolute path or the URL. A branch has that of its table.
    #[getter]
    fn location(&self) -> &str {
        &self.address.location
    }

    /// A branch, or `main`, as a table on which every read and write works.
    fn branch(&self, name: String) -> PyResult<Self> {
        let table = self.connected()?.branch(&name).map_err(to_python)?;
        let address = Address { branch: Some(name), ..self.address.clone() };
        Ok(Self { address, table, process: std::process::id() })
    }

    /// Whether the location holds a table.
    fn exists(&self, py: Python<'_>) -> PyResult<bool> {
        wait(py, self.connected()?.exists())
    }

    /// The state at a version, a time, a branch or a tag. The default is the latest.
    #[pyo3(signature = (at=None))]
    pub(crate) fn snapshot(&self, py: Python<'_>, at: Option<State>) -> PyResult<Snapshot> {
        wait(py, self.connected()?.at(State::or_latest(at))).map(Snapshot)
    }

    /// The rows of the state `at`, as `Snapshot.scan` gives them.
    #[pyo3(signature = (*, at=None, columns=None, filter=None, limit=None, row_ids=false))]
    fn scan(
        &self,
        py: Python<'_>,
        at: Option<State>,
        columns: Option<Names>,
        filter: Option<String>,
        limit: Option<usize>,
        row_ids: bool,
    ) -> PyResult<Rows> {
        self.snapshot(py, at)?.scan(py, columns, filter, limit, row_ids)
    }

    /// The commits that the log still has, newest first.
    #[pyo3(signature = (limit=None))]
    fn history<'py>(&self, py: Python<'py>, limit: Option<usize>) -> Record<'py> {
        let (table, limit) = (self.connected()?, limit.unwrap_or(usize::MAX));
        let entries =
            async { table.snapshot().await?.history().await?.take(limit).try_collect().await };
        records(py, "HistoryEntry", wait::<Vec<_>>(py, entries)?, history_entry)
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<((String,), Bound<'py, PyDict>)> {
        let Address {
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        } = self.address.clone();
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

    fn __repr__(&self) -> String {
        format!("<prodelta.Table at {:?}>", self.table.location())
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
