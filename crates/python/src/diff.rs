//! Comparing two states, or two tables.

use std::collections::HashMap;

use prodelta::{DiffReport, SchemaChange, TextStyle};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tokio::sync::OnceCell;

use crate::arguments::{Given, Names, State};
use crate::errors::invalid;
use crate::export::Capsule;
use crate::records::{Record, each, record, row_counts};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::sides::sides;
use crate::table::Table;

const TEXT_WIDTH: usize = 100;

#[pymethods]
impl Table {
    /// Compares two states, of which either may be the earlier. `new` defaults to the latest.
    ///
    /// `key` pairs old and new rows. Numbers count as equal within `tolerance` plus
    /// `relative_tolerance` times the larger. Each is a number, or a dict by column in which None
    /// stands for the others. The report shows `sample` rows, and a timeline of at most
    /// `timeline_steps` steps.
    #[pyo3(signature = (
        old, new=None, *, key=None, columns=None, ignore=None, filter=None, tolerance=None,
        relative_tolerance=None, sample=None, timeline_steps=None
    ))]
    fn diff(
        &self,
        py: Python<'_>,
        old: State,
        new: Option<State>,
        key: Option<Names>,
        columns: Option<Names>,
        ignore: Option<Names>,
        filter: Option<String>,
        tolerance: Option<Tolerances>,
        relative_tolerance: Option<Tolerances>,
        sample: Option<usize>,
        timeline_steps: Option<usize>,
    ) -> PyResult<Diff> {
        // The rows and the report are read at different times, and must agree.
        let old = self.pinned(py, old.0, false)?;
        let new = self.pinned(py, State::or_latest(new), false)?;
        let request =
            self.connected()?.diff(old, new).with(timeline_steps, prodelta::Diff::timeline_steps);
        Choices { key, columns, ignore, filter, tolerance, relative_tolerance, sample }
            .start(py, request)
    }
}

/// Compares two tables, with `left` as the old side. The other arguments are those of `Table.diff`.
///
/// Each side is a `Table`, a `Snapshot`, a frame, or the path of a table or of files. Columns match
/// by name, and a key that repeats is reported.
#[pyfunction]
#[pyo3(signature = (
    left, right, *, key=None, columns=None, ignore=None, filter=None, tolerance=None,
    relative_tolerance=None, sample=None
))]
pub(crate) fn compare(
    py: Python<'_>,
    left: Bound<'_, PyAny>,
    right: Bound<'_, PyAny>,
    key: Option<Names>,
    columns: Option<Names>,
    ignore: Option<Names>,
    filter: Option<String>,
    tolerance: Option<Tolerances>,
    relative_tolerance: Option<Tolerances>,
    sample: Option<usize>,
) -> PyResult<Diff> {
    let (left, right) = sides(&left, &right)?;
    Choices { key, columns, ignore, filter, tolerance, relative_tolerance, sample }
        .start(py, prodelta::compare(left, right))
}

/// The arguments that `diff` and `compare` share.
struct Choices {
    key: Option<Names>,
    columns: Option<Names>,
    ignore: Option<Names>,
    filter: Option<String>,
    tolerance: Option<Tolerances>,
    relative_tolerance: Option<Tolerances>,
    sample: Option<usize>,
}

#[derive(FromPyObject)]
pub(crate) enum Tolerances {
    All(f64),
    ByColumn(HashMap<Option<String>, f64>),
}

impl Tolerances {
    fn each(given: Option<Self>) -> HashMap<Option<String>, f64> {
        match given {
            None => HashMap::new(),
            Some(Self::All(amount)) => [(None, amount)].into(),
            Some(Self::ByColumn(amounts)) => amounts,
        }
    }
}

impl Choices {
    fn start(self, py: Python<'_>, request: prodelta::Diff) -> PyResult<Diff> {
        let mut request = request
            .with_names(self.key, prodelta::Diff::key)
            .with_names(self.columns, prodelta::Diff::columns)
            .with_names(self.ignore, prodelta::Diff::ignore)
            .with(self.filter, prodelta::Diff::filter)
            .with(self.sample, prodelta::Diff::sample);
        for (column, amount) in Tolerances::each(self.tolerance) {
            request = match column {
                Some(column) => request.column_tolerance(column, amount),
                None => request.tolerance(amount),
            };
        }
        for (column, share) in Tolerances::each(self.relative_tolerance) {
            request = match column {
                Some(column) => request.column_relative_tolerance(column, share),
                None => request.relative_tolerance(share),
            };
        }
        let for_rows = request.clone();
        let rows = Py::new(py, wait(py, Rows::of(move || for_rows.clone().stream()))?)?;
        Ok(Diff { request, rows, report: OnceCell::new() })
    }
}

/// The differences between two states. It prints as a report, and as HTML in a notebook.
///
/// The report is made when it is first needed. As Arrow, a diff is its `rows`.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Diff {
    request: prodelta::Diff,
    /// One row for each change: `_change`, the key, `_changed_columns`, `before` and `after`.
    #[pyo3(get)]
    rows: Py<Rows>,
    report: OnceCell<DiffReport>,
}

impl Diff {
    fn report(&self, py: Python<'_>) -> PyResult<&DiffReport> {
        wait(py, self.report.get_or_try_init(|| self.request.clone().report()))
    }
}

#[pymethods]
impl Diff {
    /// Whether any row or column differs.
    #[getter]
    fn differs(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.report(py)?.differs())
    }

    /// How many rows were added, modified and deleted.
    #[getter]
    fn counts<'py>(&self, py: Python<'py>) -> Record<'py> {
        row_counts(py, self.report(py)?.counts)
    }

    /// How many rows are the same in both states.
    #[getter]
    fn unchanged(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.report(py)?.unchanged)
    }

    /// For each column, the number of modified rows in which it changed.
    #[getter]
    fn changed_columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.report(py)?.columns.iter().map(|column| (&column.name, column.rows)).into_py_dict(py)
    }

    /// The columns that were added, dropped, renamed or retyped.
    #[getter]
    fn schema_changes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        each(py, &self.report(py)?.schema_changes, schema_change)
    }

    /// The keys that stand in several rows of a side. Only `compare` finds any.
    #[getter]
    fn repeated_keys<'py>(&self, py: Python<'py>) -> Record<'py> {
        let repeated = &self.report(py)?.repeated_keys;
        let examples = each(
            py,
            &repeated.examples,
            |py, example| record!(py, RepeatedKey from example { key, old_rows, new_rows }),
        )?;
        record!(py, RepeatedKeys from repeated { old, new, examples: examples })
    }

    /// The report for a terminal.
    #[pyo3(signature = (*, width=100, color=false))]
    fn to_text(&self, py: Python<'_>, width: usize, color: bool) -> PyResult<String> {
        Ok(self.report(py)?.to_text(TextStyle::new(width).color(color)))
    }

    /// The report as a page that needs no other file.
    fn to_html(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.report(py)?.to_html())
    }

    /// The report as JSON.
    fn to_json(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.report(py)?.to_json())
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.report(py)?.to_html_fragment())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        self.to_text(py, TEXT_WIDTH, false)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        self.rows.get().__arrow_c_stream__(py, requested_schema)
    }
}

pub(crate) fn schema_change<'py>(py: Python<'py>, change: &SchemaChange) -> Record<'py> {
    let text = |value: &dyn ToString| Some(value.to_string());
    let (kind, column, before, after) = match change {
        SchemaChange::Added { column, data_type, .. } => ("added", column, None, text(data_type)),
        SchemaChange::Dropped { column, data_type, .. } => {
            ("dropped", column, text(data_type), None)
        }
        SchemaChange::Renamed { column, from, .. } => ("renamed", column, text(from), text(column)),
        SchemaChange::Retyped { column, from, to, .. } => ("retyped", column, text(from), text(to)),
        other => return Err(invalid(format!("the schema change {other:?} has no form in Python"))),
    };
    record!(py, SchemaChange { kind: kind, column: column, before: before, after: after })
}
