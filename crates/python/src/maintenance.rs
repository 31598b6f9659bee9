//! Changing a table's definition, and keeping it small and quick to read.

use std::time::Duration;

use prodelta::{Alter, Checkpoint, Convert, DataType, Optimize, Vacuum, Verify};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Given, Names, Pairs, State};
use crate::commit::recorded;
use crate::errors::to_python;
use crate::records::{Record, commit, record};
use crate::runtime::wait;
use crate::table::Table;

/// Hands columns to `builder`, each with the type that its text names.
fn with_types<Builder>(
    builder: Builder,
    columns: Option<Pairs>,
    set: impl Fn(Builder, String, DataType) -> Builder,
) -> PyResult<Builder> {
    columns.unwrap_or_default().0.into_iter().try_fold(builder, |builder, (name, data_type)| {
        Ok(set(builder, name, prodelta::parse_type(&data_type).map_err(to_python)?))
    })
}

#[pymethods]
impl Table {
    /// Changes properties, columns and constraints in one commit, in the order of the parameters.
    ///
    /// Types, defaults and constraints are Spark SQL. A column may be a path, such as `address.city`.
    /// `retype_columns` writes all rows anew, and goes with no other change.
    #[pyo3(signature = (
        *, set_properties=None, unset_properties=None, drop_constraints=None, drop_columns=None,
        rename_columns=None, add_columns=None, widen_columns=None, retype_columns=None, set_not_null=None,
        drop_not_null=None, set_defaults=None, drop_defaults=None, set_comments=None,
        add_constraints=None, cluster_by=None, **options
    ))]
    fn alter<'py>(
        &self,
        py: Python<'py>,
        set_properties: Option<Pairs>,
        unset_properties: Option<Names>,
        drop_constraints: Option<Names>,
        drop_columns: Option<Names>,
        rename_columns: Option<Pairs>,
        add_columns: Option<Pairs>,
        widen_columns: Option<Pairs>,
        retype_columns: Option<Pairs>,
        set_not_null: Option<Names>,
        drop_not_null: Option<Names>,
        set_defaults: Option<Pairs>,
        drop_defaults: Option<Names>,
        set_comments: Option<Pairs>,
        add_constraints: Option<Pairs>,
        cluster_by: Option<Names>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let alter = (self.connected()?.alter())
            .with_pairs(set_properties, Alter::set_property)
            .with_each(unset_properties, Alter::unset_property)
            .with_each(drop_constraints, Alter::drop_constraint)
            .with_each(drop_columns, Alter::drop_column)
            .with_pairs(rename_columns, Alter::rename_column);
        let alter = with_types(alter, add_columns, Alter::add_column)?;
        let alter = with_types(alter, widen_columns, Alter::widen_column)?;
        let alter = with_types(alter, retype_columns, Alter::retype_column)?
            .with_each(set_not_null, Alter::set_not_null)
            .with_each(drop_not_null, Alter::drop_not_null)
            .with_pairs(set_defaults, Alter::set_default)
            .with_each(drop_defaults, Alter::drop_default)
            .with_pairs(set_comments, Alter::set_comment)
            .with_pairs(add_constraints, Alter::add_constraint)
            .with_names(cluster_by, Alter::cluster_by);
        commit(py, recorded!(alter, options))
    }

    /// Takes a feature such as `deletionVectors` out of the protocol, for older engines.
    #[pyo3(signature = (name, **options))]
    fn drop_feature<'py>(
        &self,
        py: Python<'py>,
        name: String,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        commit(py, recorded!(self.connected()?.drop_feature(name), options))
    }

    /// Makes the rows, schema and properties of an earlier state the latest, in a new commit.
    #[pyo3(signature = (state, **options))]
    fn restore<'py>(
        &self,
        py: Python<'py>,
        state: State,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        commit(py, recorded!(self.connected()?.restore(state.0), options))
    }

    /// Rewrites files so that they are quicker to read. No row changes.
    ///
    /// `purge` rewrites every file that has a deletion vector, and `full` every file.
    #[pyo3(signature = (
        *, filter=None, zorder=None, target_size=None, purge=false, full=false, **options
    ))]
    fn optimize<'py>(
        &self,
        py: Python<'py>,
        filter: Option<String>,
        zorder: Option<Names>,
        target_size: Option<u64>,
        purge: bool,
        full: bool,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let optimize = (self.connected()?.optimize())
            .with(filter, Optimize::filter)
            .with_names(zorder, Optimize::zorder)
            .with(target_size, Optimize::target_size)
            .with_flag(purge, Optimize::purge)
            .with_flag(full, Optimize::full);
        commit(py, recorded!(optimize, options))
    }

    /// Makes the Parquet files at this location a table, in place.
    #[pyo3(signature = (*, partition_types=None, properties=None, **options))]
    fn convert<'py>(
        &self,
        py: Python<'py>,
        partition_types: Option<Pairs>,
        properties: Option<Pairs>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let convert = self.connected()?.convert().with_pairs(properties, Convert::property);
        let convert = with_types(convert, partition_types, Convert::partition_type)?;
        commit(py, recorded!(convert, options))
    }

    /// Writes a checkpoint of the latest version, and deletes the expired part of the log.
    #[pyo3(signature = (*, keep_log=false))]
    fn checkpoint<'py>(&self, py: Python<'py>, keep_log: bool) -> Record<'py> {
        let done =
            wait(py, self.connected()?.checkpoint().with_flag(keep_log, Checkpoint::keep_log))?;
        record!(py, Checkpointed from done { version, written, log_files_deleted })
    }

    /// Folds the commits after the newest checkpoint into one file, and gives their first and last.
    fn compact_log(&self, py: Python<'_>) -> PyResult<Option<(u64, u64)>> {
        Ok(wait(py, self.connected()?.compact_log())?.map(|versions| versions.into_inner()))
    }

    /// Deletes the files that no version within the retention needs.
    ///
    /// To `retain` less than the table's retention takes `force`.
    #[pyo3(signature = (*, retain=None, force=false, dry_run=false))]
    fn vacuum<'py>(
        &self,
        py: Python<'py>,
        retain: Option<Duration>,
        force: bool,
        dry_run: bool,
    ) -> Record<'py> {
        let vacuum = (self.connected()?.vacuum())
            .with(retain, Vacuum::retain)
            .with_flag(force, Vacuum::force)
            .with_flag(dry_run, Vacuum::dry_run);
        let done = wait(py, vacuum)?;
        record!(py, Vacuumed from done { version, files, size })
    }

    /// Checks the table for damage, and lists all that it finds. `deep` reads every row.
    #[pyo3(signature = (*, deep=false))]
    fn verify<'py>(&self, py: Python<'py>, deep: bool) -> Record<'py> {
        let mut found = wait(py, self.connected()?.verify().with_flag(deep, Verify::deep))?;
        let problems = Vec::from_iter(found.problems.drain(..).map(to_python));
        record!(py, Verification from found {
            version, log_files, deletion_vectors, data_files, rows, unchecked, problems: problems
        })
    }
}
