//! A table that holds the result of a query.

use std::collections::BTreeMap;

use prodelta::{CreateView, RefreshView};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Given, Pairs};
use crate::commit::recorded;
use crate::errors::to_python;
use crate::records::{Record, commit, each, record};
use crate::runtime::wait;
use crate::table::Table;

type Sources<'py> = BTreeMap<String, Bound<'py, Table>>;

fn with_sources<Builder>(
    builder: Builder,
    sources: Sources<'_>,
    add: impl Fn(Builder, String, &prodelta::Table) -> Builder,
) -> PyResult<Builder> {
    sources
        .into_iter()
        .try_fold(builder, |it, (name, table)| Ok(add(it, name, &table.get().connected()?)))
}

#[pymethods]
impl Table {
    /// Creates this table as a view of `query`, which calls the tables of `sources` by their keys.
    ///
    /// `replace` gives an existing view this query. `alone` leaves the views among `sources` as they are.
    #[pyo3(signature = (query, sources, *, properties=None, replace=false, alone=false, **options))]
    fn create_view<'py>(
        &self,
        py: Python<'py>,
        query: String,
        sources: Sources<'py>,
        properties: Option<Pairs>,
        replace: bool,
        alone: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let create =
            self.connected()?.create_view(query).with_pairs(properties, CreateView::property);
        let create =
            create.with_flag(replace, CreateView::replace).with_flag(alone, CreateView::alone);
        let create = with_sources(create, sources, |it, name, table| it.source(name, table))?;
        commit(py, recorded!(create, options))
    }

    /// Applies what has changed in the view's sources, as one commit. `full` rebuilds it.
    ///
    /// The views that it reads are refreshed first, unless it is to be `alone`, and so are `others`.
    /// `sources` are read in place of the recorded ones, from now on.
    #[pyo3(signature = (*, full=false, alone=false, others=None, sources=None, **options))]
    fn refresh_view<'py>(
        &self,
        py: Python<'py>,
        full: bool,
        alone: bool,
        others: Option<Vec<Bound<'py, Table>>>,
        sources: Option<Sources<'py>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let refresh = self.connected()?.refresh_view().with_flag(full, RefreshView::full);
        let mut refresh = refresh.with_flag(alone, RefreshView::alone);
        for other in others.unwrap_or_default() {
            refresh = refresh.after(&other.get().connected()?);
        }
        let refresh = with_sources(refresh, sources.unwrap_or_default(), |it, name, table| {
            it.source(name, table)
        })?;
        commit(py, recorded!(refresh, options))
    }

    /// Whether each view that this one reads is up to date, and last whether this one is.
    fn view_status<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        each(py, wait(py, self.connected()?.view_status())?, |py, status| {
            let sources = each(
                py,
                &status.sources,
                |py, source| record!(py, SourceStatus from source { name, location, version, latest_version, fresh: source.is_fresh }),
            );
            record!(py, ViewStatus from status {
                view, version, fresh: status.is_fresh(), was_changed, volatile: status.is_volatile, sources: sources?
            })
        })
    }

    /// Compares the view with a recomputation, and checks its state.
    fn verify_view<'py>(&self, py: Python<'py>) -> Record<'py> {
        let found = wait(py, self.connected()?.verify_view())?;
        record!(py, ViewVerification from found {
            sound: found.is_sound(), missing_rows, extra_rows, examples, newer_sources,
            damage: found.damage.clone().map(to_python)
        })
    }

    /// The view's query, its operators with what each keeps, and its sources, for people.
    fn explain_view(&self, py: Python<'_>) -> PyResult<String> {
        wait(py, self.connected()?.explain_view())
    }
}
