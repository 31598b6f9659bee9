//! Several operations as one commit.

use prodelta::{Begin, Error, RowOperation, Scan, lit};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tokio::sync::Mutex;

use crate::arguments::{Given, Names};
use crate::commit::recorded;
use crate::errors::invalid;
use crate::records::{Record, commit, outcome};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::table::Table;

/// Operations that see each other, and commit as one.
///
/// In a `with` block it commits at the end, or rolls back after an exception. The commit raises
/// `ConflictError` if another writer has meanwhile changed rows that it read or changed.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Transaction {
    table: prodelta::Table,
    /// `None` once it has ended.
    open: Mutex<Option<prodelta::Transaction>>,
    process: u32,
}

#[pymethods]
impl Snapshot {
    /// Starts a transaction at this state. The keyword arguments are those of its commit.
    #[pyo3(signature = (**options))]
    fn begin(&self, options: Option<&Bound<'_, PyDict>>) -> PyResult<Transaction> {
        Ok(Transaction::new(prodelta::Table::of(&self.0), recorded!(self.0.begin(), options)))
    }
}

#[pymethods]
impl Table {
    /// Starts a transaction at the state that is the latest when it is first used.
    #[pyo3(signature = (**options))]
    fn transaction(&self, options: Option<&Bound<'_, PyDict>>) -> PyResult<Transaction> {
        let table = self.connected()?;
        let transaction = recorded!(table.transaction(), options);
        Ok(Transaction::new(table, transaction))
    }
}

impl Transaction {
    fn new(table: prodelta::Table, transaction: prodelta::Transaction) -> Self {
        Self { table, open: Mutex::new(Some(transaction)), process: std::process::id() }
    }

    pub(crate) fn connected(&self) -> PyResult<prodelta::Table> {
        check_process(self.process).map(|()| self.table.clone())
    }

    pub(crate) fn submit<'py>(&self, py: Python<'py>, operation: impl RowOperation) -> Record<'py> {
        let run = async { self.open.lock().await.as_mut().ok_or_else(ended)?.run(operation).await };
        outcome(py, &wait(py, run)?)
    }

    fn end(&self, py: Python<'_>) -> PyResult<Option<prodelta::Transaction>> {
        self.connected()?;
        wait(py, async { Ok(self.open.lock().await.take()) })
    }
}

#[pymethods]
impl Transaction {
    /// The rows for which `filter` is true, as the operations so far left them. Another writer's
    /// change to such a row is then a conflict.
    #[pyo3(signature = (*, columns=None, filter=None))]
    fn scan(
        &self,
        py: Python<'_>,
        columns: Option<Names>,
        filter: Option<String>,
    ) -> PyResult<Rows> {
        self.connected()?;
        let filter = filter.map_or(lit(true), Into::into);
        let scan = async { self.open.lock().await.as_mut().ok_or_else(ended)?.scan(filter).await };
        uncommitted_rows(py, wait(py, scan)?, columns)
    }

    /// Commits all its operations. The keyword arguments add to those that it began with.
    #[pyo3(signature = (**options))]
    fn commit<'py>(&self, py: Python<'py>, options: Option<&Bound<'py, PyDict>>) -> Record<'py> {
        // A mistake in the arguments must leave the transaction open.
        crate::commit::CommitOptions::of(options)?;
        let transaction = self.end(py)?.ok_or_else(|| invalid(ended().message()))?;
        commit(py, recorded!(transaction, options))
    }

    /// Commits nothing, and deletes the files that its operations wrote.
    fn rollback(&self, py: Python<'_>) -> PyResult<()> {
        let Some(transaction) = self.end(py)? else { return Ok(()) };
        wait(py, async {
            transaction.rollback().await;
            Ok(())
        })
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        if !kind.is_none() {
            return self.rollback(kind.py());
        }
        self.end(kind.py())?.map(|open| commit(kind.py(), open)).transpose().map(drop)
    }
}

pub(crate) fn uncommitted_rows(
    py: Python<'_>,
    scan: Scan,
    columns: Option<Names>,
) -> PyResult<Rows> {
    let scan = scan.with_names(columns, Scan::columns);
    let mut rows = wait(py, Rows::of(move || scan.clone().stream()))?;
    // Another process could not find a state that is not committed.
    rows.plan = None;
    Ok(rows)
}

pub(crate) fn check_process(began_in: u32) -> PyResult<()> {
    match began_in == std::process::id() {
        true => Ok(()),
        false => Err(invalid("a transaction belongs to the process that began it")),
    }
}

pub(crate) fn ended() -> Error {
    Error::invalid("the transaction has ended")
}
