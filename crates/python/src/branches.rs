//! Branches, tags and merges.

use std::sync::Arc;

use prodelta::{
    BranchInfo, CreateBranch, DeleteBranch, MergeBranch, MergeReport, RowStream, Strategy, TagInfo,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Given, Names, State, choose};
use crate::commit::recorded;
use crate::errors::exception;
use crate::input;
use crate::records::{Record, each, outcome, record, records, row_counts};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::table::Table;

pub(crate) const STRATEGIES: [(&str, Strategy); 5] = [
    ("property", Strategy::Property),
    ("source", Strategy::Source),
    ("target", Strategy::Target),
    ("latest", Strategy::Latest),
    ("manual", Strategy::Manual),
];

#[pymethods]
impl Table {
    /// Creates a branch from the state `at`, whose data files it shares unless it is `deep`.
    ///
    /// A `shallow` one links and copies no file, so another engine's vacuum can destroy it.
    #[pyo3(signature = (name, *, at=None, deep=false, shallow=false))]
    fn create_branch<'py>(
        &self,
        py: Python<'py>,
        name: String,
        at: Option<State>,
        deep: bool,
        shallow: bool,
    ) -> Record<'py> {
        let create = self.connected()?.create_branch(name).from(State::or_latest(at));
        let create = create.with_flag(shallow, CreateBranch::shallow);
        branch(py, wait(py, create.with_flag(deep, CreateBranch::deep))?)
    }

    /// The branches other than `main`, by name.
    fn branches<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "BranchInfo", wait(py, self.connected()?.branches())?, branch)
    }

    /// Deletes a branch with its files. `force` gives up its commits that are not merged, and the
    /// merge bases that lie in it.
    #[pyo3(signature = (name, *, force=false))]
    fn delete_branch(&self, py: Python<'_>, name: String, force: bool) -> PyResult<()> {
        wait(py, self.connected()?.delete_branch(name).with_flag(force, DeleteBranch::force))
    }

    /// Gives the state `at` a name, and keeps it from vacuum and log clean-up.
    ///
    /// A `shallow` tag links and copies no file, so another engine's vacuum can destroy it.
    #[pyo3(signature = (name, *, at=None, shallow=false))]
    fn create_tag<'py>(
        &self,
        py: Python<'py>,
        name: String,
        at: Option<State>,
        shallow: bool,
    ) -> Record<'py> {
        let (table, state) = (self.connected()?, State::or_latest(at));
        let created = match shallow {
            true => wait(py, table.create_shallow_tag(name, state))?,
            false => wait(py, table.create_tag(name, state))?,
        };
        tag(py, created)
    }

    /// The tags, by name.
    fn tags<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "TagInfo", wait(py, self.connected()?.tags())?, tag)
    }

    /// Deletes a tag.
    fn delete_tag(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        wait(py, self.connected()?.delete_tag(name))
    }

    /// Merges `source`, a state of another branch, into this table or branch as one commit.
    ///
    /// If conflicts are left, it raises `MergeConflictError`, whose `report` has them. Keep one row
    /// of each key from its `conflict_rows`, and give those as `resolutions`. A `dry_run` only reports.
    #[pyo3(signature = (
        source, *, key=None, strategy="property", resolutions=None, base=None, dry_run=false,
        **options
    ))]
    fn merge_branch<'py>(
        &self,
        py: Python<'py>,
        source: State,
        key: Option<Names>,
        strategy: &str,
        resolutions: Option<Bound<'py, PyAny>>,
        base: Option<State>,
        dry_run: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let merge = self.connected()?.merge_branch(source.0);
        let merge = merge.with(base.map(|state| state.0), MergeBranch::base);
        run(py, merge, key, strategy, resolutions, dry_run, options)
    }

    /// Undoes the commit that made the state `commit`, and keeps the later ones.
    ///
    /// The arguments, conflicts and report are those of `merge_branch`. With `whole_rows`, rows are
    /// known by all their values, whatever key the table has.
    #[pyo3(signature = (
        commit, *, key=None, whole_rows=false, strategy="property", resolutions=None,
        dry_run=false, **options
    ))]
    fn revert<'py>(
        &self,
        py: Python<'py>,
        commit: State,
        key: Option<Names>,
        whole_rows: bool,
        strategy: &str,
        resolutions: Option<Bound<'py, PyAny>>,
        dry_run: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let merge =
            self.connected()?.revert(commit.0).with_flag(whole_rows, MergeBranch::whole_rows);
        run(py, merge, key, strategy, resolutions, dry_run, options)
    }

    /// Applies the commit that made the state `commit`, such as "fix@4", and no other.
    ///
    /// The arguments, conflicts and report are those of `merge_branch`. With `whole_rows`, rows are
    /// known by all their values, whatever key the table has.
    #[pyo3(signature = (
        commit, *, key=None, whole_rows=false, strategy="property", resolutions=None,
        dry_run=false, **options
    ))]
    fn cherry_pick<'py>(
        &self,
        py: Python<'py>,
        commit: State,
        key: Option<Names>,
        whole_rows: bool,
        strategy: &str,
        resolutions: Option<Bound<'py, PyAny>>,
        dry_run: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let merge =
            self.connected()?.cherry_pick(commit.0).with_flag(whole_rows, MergeBranch::whole_rows);
        run(py, merge, key, strategy, resolutions, dry_run, options)
    }
}

fn run<'py>(
    py: Python<'py>,
    merge: MergeBranch,
    key: Option<Names>,
    strategy: &str,
    resolutions: Option<Bound<'py, PyAny>>,
    dry_run: bool,
    options: Option<&Bound<'py, PyDict>>,
) -> Record<'py> {
    let merge = (merge.strategy(choose("strategy", strategy, &STRATEGIES)?))
        .with_names(key, MergeBranch::key)
        .with(resolutions.as_ref().map(input::rows).transpose()?, MergeBranch::resolutions);
    let merge = recorded!(merge, options);
    if dry_run {
        return report(py, wait(py, merge.dry_run())?);
    }
    let found = wait(py, merge.attempt())?;
    let Err(conflict) = found.check() else { return report(py, found) };
    let raised = exception(py, "MergeConflictError", &conflict)?;
    raised.setattr("report", report(py, found)?)?;
    Err(PyErr::from_value(raised))
}

fn branch(py: Python<'_>, branch: BranchInfo) -> Record<'_> {
    record!(py, BranchInfo from branch {
        name, version, origin: branch.from.to_string(), deep, shallow, created
    })
}

fn tag(py: Python<'_>, tag: TagInfo) -> Record<'_> {
    record!(py, TagInfo from tag { name, branch, version, shallow, created })
}

pub(crate) fn report(py: Python<'_>, report: MergeReport) -> Record<'_> {
    let report = Arc::new(report);
    record!(py, MergeReport from report {
        outcome: outcome(py, &report.outcome)?,
        base: report.base.as_ref().map(ToString::to_string),
        counts: report.counts.map(|counts| row_counts(py, counts)).transpose()?,
        schema_changes,
        schema_conflicts: each(py, &report.schema_conflicts, |py, conflict| {
            record!(py, SchemaConflict from conflict { column, reason })
        })?,
        num_conflicts,
        num_resolved,
        changes: rows_of(py, &report, MergeReport::changes)?,
        conflict_rows: rows_of(py, &report, MergeReport::conflict_rows)?,
    })
}

fn rows_of(
    py: Python<'_>,
    report: &Arc<MergeReport>,
    read: fn(&MergeReport) -> Option<RowStream>,
) -> PyResult<Option<Rows>> {
    let Some(schema) = read(report).map(|rows| rows.schema()) else { return Ok(None) };
    let report = report.clone();
    let none = move || RowStream::new(schema.clone(), futures::stream::empty());
    wait(py, Rows::of(move || std::future::ready(Ok(read(&report).unwrap_or_else(&none)))))
        .map(Some)
}
