//! Opening and reading a table.

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::address::Address;
use crate::arguments::{Names, Pairs, State};
use crate::errors::to_python;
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

impl Table {
    pub(crate) fn of(address: Address, table: prodelta::Table) -> Self {
        Self { address, table, process: std::process::id() }
    }

    /// The child of a fork must not share its parent's connections.
    pub(crate) fn connected(&self) -> PyResult<prodelta::Table> {
        match self.process == std::process::id() {
            true => Ok(self.table.clone()),
            false => connect(&self.address),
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
        let address = Address::new(
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        )?;
        connect(&address).map(|table| Self::of(address, table))
    }

    /// The absolute path or the URL. A branch has that of its table.
    #[getter]
    fn location(&self) -> &str {
        &self.address.location
    }

    /// A branch, or `main`, as a table on which every read and write works.
    fn branch(&self, name: String) -> PyResult<Self> {
        let table = self.connected()?.branch(&name).map_err(to_python)?;
        Ok(Self::of(self.address.on(name), table))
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
        self.address.as_arguments(py)
    }

    fn __repr__(&self) -> String {
        format!("<prodelta.Table at {:?}>", self.table.location())
    }
}

fn connect(address: &Address) -> PyResult<prodelta::Table> {
    let main = prodelta::Table::with_options(&address.location, address.options());
    main.and_then(|main| address.branch.iter().try_fold(main, |table, name| table.branch(name)))
        .map_err(to_python)
}
