//! The clauses of a merge.

use pyo3::prelude::*;

use crate::arguments::{Given, Pairs};
use crate::literal::Values;

/// What a merge does with a row, `when` a condition holds.
///
/// Conditions, and values that are strings, are Spark SQL, in which the table is `t` and the source
/// is `s`.
#[pyclass(module = "prodelta", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct Clause(pub(crate) prodelta::Clause);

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
    fn update(values: Values, when: Option<String>) -> Self {
        Self::new(prodelta::Clause::update(), Some(values.0), when)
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
    fn insert(values: Values, when: Option<String>) -> Self {
        Self::new(prodelta::Clause::insert(), Some(values.0), when)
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
