//! Reviewing a lake's branch, and merging it.

use std::collections::BTreeMap;

use prodelta::{LakeDiffReport, LakeMergeReport, TableDiff};
use prodelta_datafusion::Session;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Lake, lake_outcome};
use crate::arguments::{Given, Names, State, choose};
use crate::branches::{STRATEGIES, report};
use crate::commit::recorded;
use crate::diff::schema_change;
use crate::errors::{exception, to_python};
use crate::records::{Record, each, record, row_counts};
use crate::runtime::wait;

/// The key's columns, by table.
type Keys = BTreeMap<String, Names>;

#[pymethods]
impl Lake {
    /// Compares two states, table by table. `new` defaults to the latest.
    ///
    /// `keys` has the columns that pair the rows of a table. The page shows `sample` changes of each.
    #[pyo3(signature = (old, new=None, *, keys=None, sample=None))]
    fn diff(
        &self,
        py: Python<'_>,
        old: State,
        new: Option<State>,
        keys: Option<Keys>,
        sample: Option<usize>,
    ) -> PyResult<LakeDiff> {
        let diff = self
            .connected()?
            .diff(old.0, State::or_latest(new))
            .with(sample, prodelta::LakeDiff::sample);
        wait(py, keys.into_iter().flatten().fold(diff, |diff, (table, key)| diff.key(table, key.0)))
            .map(LakeDiff)
    }

    /// Merges `source`, a state of another branch, into all tables of this one or into none.
    ///
    /// Each query of `checks` must give no row on the lake that the merge would leave, or it raises
    /// `InvalidError`. Conflicts raise `MergeConflictError`, whose `report` is that of the first table
    /// with any. A `dry_run` only reports, on every table and check.
    #[pyo3(signature = (source, *, checks=None, keys=None, strategy="property", dry_run=false, **options))]
    fn merge_branch<'py>(
        &self,
        py: Python<'py>,
        source: State,
        checks: Option<Names>,
        keys: Option<Keys>,
        strategy: &str,
        dry_run: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let lake = self.connected()?;
        let merge =
            (lake.merge_branch(source.0).strategy(choose("strategy", strategy, &STRATEGIES)?))
                .with_each(checks, |merge, query| {
                    merge.check(Session::new().runtime(lake.runtime()).check(query))
                });
        let merge =
            keys.into_iter().flatten().fold(merge, |merge, (table, key)| merge.key(table, key.0));
        let merge = recorded!(merge, options);
        if dry_run {
            return lake_report(py, wait(py, merge.dry_run())?);
        }
        let found = wait(py, merge.attempt())?;
        let Err(error) = found.check() else { return lake_report(py, found) };
        let Some(table) = found.tables.into_values().find(|it| it.has_conflicts()) else {
            return Err(to_python(error));
        };
        let raised = exception(py, "MergeConflictError", &error)?;
        raised.setattr("report", report(py, table)?)?;
        Err(PyErr::from_value(raised))
    }
}

fn lake_report(py: Python<'_>, found: LakeMergeReport) -> Record<'_> {
    let tables = PyDict::new(py);
    for (name, table) in found.tables {
        tables.set_item(name, report(py, table)?)?;
    }
    record!(
        py,
        LakeMergeReport {
            outcome: lake_outcome(py, &found.outcome)?,
            tables: tables,
            failed_checks: found.failed_checks
        }
    )
}

/// The tables that differ between two states of a lake.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct LakeDiff(LakeDiffReport);

#[pymethods]
impl LakeDiff {
    /// The tables that were added, modified or dropped, by name.
    #[getter]
    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        each(py, &self.0.tables, |py, TableDiff { table, change, report, .. }| {
            record!(
                py,
                TableDiff {
                    table: table,
                    change: change.to_string(),
                    counts: row_counts(py, report.counts)?,
                    schema_changes: each(py, &report.schema_changes, schema_change)?,
                }
            )
        })
    }

    /// The report as one page that needs no other file.
    fn to_html(&self) -> String {
        self.0.to_html()
    }

    /// The report as JSON.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("LakeDiff({})", self.tables(py)?.into_pyobject(py)?.repr()?))
    }
}
