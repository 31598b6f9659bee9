//! Merging rows into a table.

use prodelta::Merge;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{Given, Names, Pairs, Txn, recorded};
use crate::input;
use crate::records::{Record, commit};
use crate::table::Table;

/// What a merge does with a row, `when` a condition holds.
///
/// Values and conditions are Spark SQL, in which the table is `t` and the source is `s`.
#[pyclass(module = "prodelta", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Clause(prodelta::Clause);

impl Clause {
    fn new(action: prodelta::Clause, values: Option<Pairs>, when: Option<String>) -> Self {
        Self(action.with_pairs(values, prodelta::Clause::set).with(when, prodelta::Clause::when))
    }
}

#[pymethods]
impl Clause {
    /// Sets some columns.
    #[staticmethod]
    #[pyo3(signature = (values, *, when=None))]
    fn update(values: Pairs, when: Option<String>) -> Self {
        Self::new(prodelta::Clause::update(), Some(values), when)
    }

    /// Sets every column that the source has.
    #[staticmethod]
    #[pyo3(signature = (*, when=None))]
    fn update_all(when: Option<String>) -> Self {
        Self::new(prodelta::Clause::update_all(), None, when)
    }

    /// Inserts a row with these values.
    #[staticmethod]
    #[pyo3(signature = (values, *, when=None))]
    fn insert(values: Pairs, when: Option<String>) -> Self {
        Self::new(prodelta::Clause::insert(), Some(values), when)
    }

    /// Inserts the source's row.
    #[staticmethod]
    #[pyo3(signature = (*, when=None))]
    fn insert_all(when: Option<String>) -> Self {
        Self::new(prodelta::Clause::insert_all(), None, when)
    }

    /// Deletes the table's row.
    #[staticmethod]
    #[pyo3(signature = (*, when=None))]
    fn delete(when: Option<String>) -> Self {
        Self::new(prodelta::Clause::delete(), None, when)
    }
}

#[pymethods]
impl Table {
    /// Updates the rows whose `key` is in `rows` with the columns that those have, and inserts the rest.
    #[pyo3(signature = (rows, key, *, merge_schema=false, txn=None, message=None))]
    fn upsert<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        key: Names,
        merge_schema: bool,
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        let upsert = self.connected()?.upsert(input::rows(rows)?, key.0);
        commit(
            rows.py(),
            recorded!(upsert.with_flag(merge_schema, Merge::merge_schema), txn, message),
        )
    }

    /// Merges `rows` into the table, matched by the condition `on` or by the columns of `key`.
    ///
    /// In `on`, the table is `t` and `rows` are `s`. Of each list of clauses, the first whose
    /// condition holds is applied.
    #[pyo3(signature = (
        rows, on=None, *, key=None, when_matched=None, when_not_matched=None,
        when_not_matched_by_source=None, merge_schema=false, txn=None, message=None
    ))]
    fn merge<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        on: Option<String>,
        key: Option<Names>,
        when_matched: Option<Vec<Clause>>,
        when_not_matched: Option<Vec<Clause>>,
        when_not_matched_by_source: Option<Vec<Clause>>,
        merge_schema: bool,
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        let merge = match (on, key) {
            (Some(on), None) => self.connected()?.merge(input::rows(rows)?, on),
            (None, Some(key)) => self.connected()?.merge_on_key(input::rows(rows)?, key.0),
            _ => return Err(PyTypeError::new_err("a merge takes either `on` or `key`")),
        };
        let each = |clauses: Option<Vec<Clause>>| clauses.into_iter().flatten().map(|it| it.0);
        let merge = each(when_matched).fold(merge, Merge::when_matched);
        let merge = each(when_not_matched).fold(merge, Merge::when_not_matched);
        let merge = each(when_not_matched_by_source).fold(merge, Merge::when_not_matched_by_source);
        commit(
            rows.py(),
            recorded!(merge.with_flag(merge_schema, Merge::merge_schema), txn, message),
        )
    }
}
