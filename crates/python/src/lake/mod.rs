//! A folder of tables that are branched, read and committed to as one.

mod merge;
mod transaction;

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt};
use prodelta::{CreateLakeRef, DeleteLakeRef, LakeCommit, LakeOutcome, LakeRefInfo, RecoverLake};
use prodelta_datafusion::Session;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

pub(crate) use self::merge::LakeDiff;
pub(crate) use self::transaction::{LakeTransaction, TransactionTable};
use crate::address::Address;
use crate::arguments::{Given, Names, Pairs, State};
use crate::commit::recorded;
use crate::errors::to_python;
use crate::records::{Record, commit, log_warnings, record, records};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::table::Table;

/// A folder of tables with branches, tags and commits that span them. It need not exist yet.
///
/// Each table stays an ordinary Delta table. `sql` and `snapshot` see all or nothing of a lake commit,
/// while a reader of single tables sees its parts land one by one. The arguments are those of `Table`.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Lake {
    address: Address,
    lake: prodelta::Lake,
    /// The process in which `lake` was made.
    process: u32,
}

impl Lake {
    fn at(address: Address) -> PyResult<Self> {
        let main = prodelta::Lake::with_options(&address.location, address.options());
        let lake = main
            .and_then(|main| address.branch.iter().try_fold(main, |lake, name| lake.branch(name)));
        Ok(Self { lake: lake.map_err(to_python)?, address, process: std::process::id() })
    }

    /// The child of a fork must not share its parent's connections.
    fn connected(&self) -> PyResult<prodelta::Lake> {
        match self.process == std::process::id() {
            true => Ok(self.lake.clone()),
            false => Self::at(self.address.clone()).map(|it| it.lake),
        }
    }
}

#[pymethods]
impl Lake {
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
        Self::at(Address::new(
            location,
            branch,
            storage_options,
            credentials,
            allow_paths,
            threads,
            memory_limit,
        )?)
    }

    /// The absolute path or the URL.
    #[getter]
    fn location(&self) -> &str {
        &self.address.location
    }

    /// Whether the location holds a lake.
    fn exists(&self, py: Python<'_>) -> PyResult<bool> {
        wait(py, self.connected()?.exists())
    }

    /// Makes the folder a lake. The tables directly in it belong to the lake, and are not changed.
    fn create<'py>(&self, py: Python<'py>) -> Record<'py> {
        lake_outcome(py, &wait(py, self.connected()?.create())?)
    }

    /// A branch, or `main`, as a lake on which every read and write works.
    fn branch(&self, name: String) -> PyResult<Self> {
        let lake = self.connected()?.branch(&name).map_err(to_python)?;
        Ok(Self { address: self.address.on(name), lake, process: std::process::id() })
    }

    /// The table `name` on this branch. Writing to it creates it.
    fn table(&self, name: &str) -> PyResult<Table> {
        let table = self.connected()?.table(name).map_err(to_python)?;
        Ok(Table::of(self.address.of_member(name, &table)?, table))
    }

    /// Removes a table or a view from this branch. Its folder keeps its history.
    #[pyo3(signature = (name, **options))]
    fn drop_table<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        commit(py, recorded!(self.connected()?.drop_table(name).map_err(to_python)?, options))
    }

    /// Every table by name, at a branch, a tag, a lake commit or a time. The default is the latest.
    #[pyo3(signature = (at=None))]
    fn snapshot<'py>(&self, py: Python<'py>, at: Option<State>) -> PyResult<Bound<'py, PyDict>> {
        let state = wait(py, self.connected()?.at(State::or_latest(at)))?;
        state.tables().map(|(name, table)| (name, Snapshot(table.clone()))).into_py_dict(py)
    }

    /// Like `prodelta.sql`, with every table of the state `at` under its name.
    #[pyo3(signature = (query, /, *, at=None, **tables))]
    fn sql(
        &self,
        py: Python<'_>,
        query: &str,
        at: Option<State>,
        tables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Rows> {
        let lake = self.connected()?;
        let session = Session::new().lake_at(&lake, State::or_latest(at));
        crate::sql::run(py, session, Some(lake.runtime().clone()), query, tables)
    }

    /// The lake commits to all branches, newest first.
    #[pyo3(signature = (limit=None))]
    fn history<'py>(&self, py: Python<'py>, limit: Option<usize>) -> Record<'py> {
        let (lake, limit) = (self.connected()?, limit.unwrap_or(usize::MAX));
        let commits = async { lake.history().await?.take(limit).try_collect().await };
        records(py, "LakeCommit", wait::<Vec<_>>(py, commits)?, lake_commit)
    }

    /// Creates a branch in every table, from the state `at`. `shallow` is as for a single table.
    #[pyo3(signature = (name, *, at=None, shallow=false))]
    fn create_branch<'py>(
        &self,
        py: Python<'py>,
        name: String,
        at: Option<State>,
        shallow: bool,
    ) -> Record<'py> {
        let create = self.connected()?.create_branch(name).from(State::or_latest(at));
        lake_ref(py, wait(py, create.with_flag(shallow, CreateLakeRef::shallow))?)
    }

    /// The branches other than `main`, by name.
    fn branches<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "LakeRefInfo", wait(py, self.connected()?.branches())?, lake_ref)
    }

    /// Deletes a branch with its files. `force` gives up its commits that are not merged.
    #[pyo3(signature = (name, *, force=false))]
    fn delete_branch(&self, py: Python<'_>, name: String, force: bool) -> PyResult<()> {
        wait(py, self.connected()?.delete_branch(name).with_flag(force, DeleteLakeRef::force))
    }

    /// Gives the state `at` a name, and keeps every table of it from vacuum and log clean-up.
    #[pyo3(signature = (name, *, at=None, shallow=false))]
    fn create_tag<'py>(
        &self,
        py: Python<'py>,
        name: String,
        at: Option<State>,
        shallow: bool,
    ) -> Record<'py> {
        let create = self.connected()?.create_tag(name, State::or_latest(at));
        lake_ref(py, wait(py, create.with_flag(shallow, CreateLakeRef::shallow))?)
    }

    /// The tags, by name.
    fn tags<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "LakeRefInfo", wait(py, self.connected()?.tags())?, lake_ref)
    }

    /// Deletes a tag.
    fn delete_tag(&self, py: Python<'_>, name: String) -> PyResult<()> {
        wait(py, self.connected()?.delete_tag(name))
    }

    /// Finishes a lake commit whose writer was killed, and gives it. Every writer does that first.
    ///
    /// With `force`, a table keeps its part of an aborted commit if that cannot be undone.
    #[pyo3(signature = (*, force=false))]
    fn recover<'py>(&self, py: Python<'py>, force: bool) -> PyResult<Option<Bound<'py, PyAny>>> {
        let finished = wait(py, self.connected()?.recover().with_flag(force, RecoverLake::force))?;
        finished.map(|it| lake_commit(py, it)).transpose()
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<((String,), Bound<'py, PyDict>)> {
        self.address.as_arguments(py)
    }

    fn __repr__(&self) -> String {
        format!(
            "<prodelta.Lake at {:?} on {:?}>",
            self.address.location,
            self.address.branch.as_deref().unwrap_or("main")
        )
    }
}

fn lake_outcome<'py>(py: Python<'py>, outcome: &LakeOutcome) -> Record<'py> {
    log_warnings(py, &outcome.warnings)?;
    record!(py, LakeOutcome from outcome { commit, committed, tables, warnings })
}

fn lake_ref(py: Python<'_>, info: LakeRefInfo) -> Record<'_> {
    record!(py, LakeRefInfo from info { name, origin: &info.from, commit, ready, created })
}

fn lake_commit(py: Python<'_>, entry: LakeCommit) -> Record<'_> {
    record!(py, LakeCommit from entry {
        commit, time, operation, branch, source, status: entry.status.to_string(), reason, tables, user,
        message, metadata
    })
}
