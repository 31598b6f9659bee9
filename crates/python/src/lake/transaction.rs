//! Operations on several tables as one lake commit.

use std::sync::Arc;

use prodelta::{RowOperation, lit};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tokio::sync::Mutex;

use super::{Lake, lake_outcome};
use crate::arguments::{Given, Names};
use crate::commit::{CommitOptions, recorded};
use crate::errors::{invalid, to_python};
use crate::records::{Record, outcome};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::transaction::{check_process, ended, uncommitted_rows};

/// Operations on several tables that see each other, and commit as one lake commit.
///
/// In a `with` block it commits at the end, or rolls back after an exception. The commit raises
/// `ConflictError` if another writer has meanwhile changed rows that it read or changed.
#[pyclass(module = "prodelta", frozen, skip_from_py_object)]
#[derive(Clone)]
pub(crate) struct LakeTransaction {
    lake: prodelta::Lake,
    /// `None` once it has ended.
    open: Arc<Mutex<Option<prodelta::LakeTransaction>>>,
    process: u32,
}

/// One table within a `LakeTransaction`.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct TransactionTable {
    transaction: LakeTransaction,
    name: String,
}

#[pymethods]
impl Lake {
    /// Starts a transaction over any of the tables. The keyword arguments are those of its commit.
    #[pyo3(signature = (**options))]
    fn transaction(
        &self,
        py: Python<'_>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<LakeTransaction> {
        let lake = self.connected()?;
        let open = Arc::new(Mutex::new(Some(recorded!(wait(py, lake.transaction())?, options))));
        Ok(LakeTransaction { lake, open, process: std::process::id() })
    }
}

impl LakeTransaction {
    fn end(&self, py: Python<'_>) -> PyResult<Option<prodelta::LakeTransaction>> {
        check_process(self.process)?;
        wait(py, async { Ok(self.open.lock().await.take()) })
    }
}

#[pymethods]
impl LakeTransaction {
    /// The table `name`, which must exist, to read and change within the transaction.
    fn table(&self, name: String) -> TransactionTable {
        TransactionTable { transaction: self.clone(), name }
    }

    /// Commits all its operations. The keyword arguments add to those that it began with.
    #[pyo3(signature = (**options))]
    fn commit<'py>(&self, py: Python<'py>, options: Option<&Bound<'py, PyDict>>) -> Record<'py> {
        // A mistake in the arguments must leave the transaction open.
        CommitOptions::of(options)?;
        let transaction = self.end(py)?.ok_or_else(|| invalid(ended().message()))?;
        lake_outcome(py, &wait(py, recorded!(transaction, options))?)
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
        let py = kind.py();
        if !kind.is_none() {
            return self.rollback(py);
        }
        self.end(py)?.map(|open| lake_outcome(py, &wait(py, open)?)).transpose().map(drop)
    }
}

impl TransactionTable {
    pub(crate) fn connected(&self) -> PyResult<prodelta::Table> {
        check_process(self.transaction.process)?;
        self.transaction.lake.table(&self.name).map_err(to_python)
    }

    pub(crate) fn submit<'py>(&self, py: Python<'py>, operation: impl RowOperation) -> Record<'py> {
        let open = &self.transaction.open;
        let run = async { open.lock().await.as_mut().ok_or_else(ended)?.run(operation).await };
        outcome(py, &wait(py, run)?)
    }
}

#[pymethods]
impl TransactionTable {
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
        let (open, filter) = (&self.transaction.open, filter.map_or(lit(true), Into::into));
        let scan =
            async { open.lock().await.as_mut().ok_or_else(ended)?.scan(&self.name, filter).await };
        uncommitted_rows(py, wait(py, scan)?, columns)
    }
}
