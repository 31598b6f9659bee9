//! `prodelta.sql`

use async_trait::async_trait;
use prodelta::{Error, Ref, Result, RowStream, Runtime, TableOptions};
use prodelta_datafusion::{Paths, Session};
use prodelta_input::{Input, Target, names_files};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::input::Reopened;
use crate::records::{log_remark, log_warnings};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::table::Table;

/// Runs statements, and gives the rows of the last. Changes are committed when it returns.
///
/// Each keyword names a `Table`, a `Snapshot`, `Rows` or a frame. A quoted path names a table or
/// files. The statements share the threads and the memory limit of the first `Table`.
#[pyfunction]
#[pyo3(signature = (query, /, **tables))]
pub(crate) fn sql(
    py: Python<'_>,
    query: &str,
    tables: Option<&Bound<'_, PyDict>>,
) -> PyResult<Rows> {
    run(py, Session::new(), None, query, tables)
}

pub(crate) fn run(
    py: Python<'_>,
    mut session: Session,
    mut runtime: Option<Runtime>,
    query: &str,
    tables: Option<&Bound<'_, PyDict>>,
) -> PyResult<Rows> {
    for (name, value) in tables.into_iter().flatten() {
        let name: String = name.extract()?;
        session = if let Ok(table) = value.cast::<Table>() {
            let table = table.get().connected()?;
            runtime.get_or_insert_with(|| table.runtime().clone());
            session.table(name, &table)
        } else if let Ok(state) = value.cast::<Snapshot>() {
            let state = &state.get().0;
            session.table_at(name, &prodelta::Table::of(state), Ref::version(state.version()))
        } else {
            let rows = Reopened::new(&value)?;
            session.source(name, move || rows.clone().open())
        };
    }
    let runtime = runtime.unwrap_or_default();
    let answer = wait(py, session.runtime(&runtime).paths(AnyPath(runtime)).execute(query))?;
    answer.outcome().map_or(Ok(()), |outcome| log_warnings(py, &outcome.warnings))?;
    Ok(Rows::new(answer.schema(), move || {
        let answer = answer.clone();
        async move { answer.rows().await }
    }))
}

struct AnyPath(Runtime);

#[async_trait]
impl Paths for AnyPath {
    fn table(&self, path: &str) -> Result<prodelta::Table> {
        prodelta::Table::with_options(path, TableOptions::new().runtime(&self.0))
    }

    fn names_files(&self, path: &str) -> bool {
        names_files(path)
    }

    async fn read(&self, path: &str) -> Result<RowStream> {
        let input = Input::default();
        input.read(&input.files(&[path.into()])?, Target::default(), &self.0, log_remark).await
    }

    async fn write(&self, _: &str, _: Option<&str>, _: RowStream) -> Result<()> {
        Err(Error::unsupported("COPY is only in the command line").with_hint(
            "Write a query's rows with a library, as in `.to_polars().write_csv(path)`.",
        ))
    }
}
