//! Creating a table, and changing its rows: at once, or within a transaction.

use prodelta::{Create, Delete, Input, Merge, Update, Write, WriteMode};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Given, Names, Pairs, choose};
use crate::clause::Clause;
use crate::commit::recorded;
use crate::lake::TransactionTable;
use crate::literal::Values;
use crate::records::{Record, commit};
use crate::table::Table;
use crate::transaction::Transaction;
use crate::{input, rejects};

const MODES: [(&str, WriteMode); 4] = [
    ("append", WriteMode::Append),
    ("overwrite", WriteMode::Overwrite),
    ("overwrite_partitions", WriteMode::OverwritePartitions),
    ("create", WriteMode::Create),
];

#[pymethods]
impl Table {
    /// Creates an empty table from an Arrow schema, or from text such as `id bigint NOT NULL`.
    #[pyo3(signature = (
        schema, *, partition_by=None, cluster_by=None, properties=None, **options
    ))]
    fn create<'py>(
        &self,
        schema: &Bound<'py, PyAny>,
        partition_by: Option<Names>,
        cluster_by: Option<Names>,
        properties: Option<Pairs>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> Record<'py> {
        let create = (self.connected()?.create(input::schema(schema)?))
            .with_names(partition_by, Create::partition_by)
            .with_names(cluster_by, Create::cluster_by)
            .with_pairs(properties, Create::property);
        commit(schema.py(), recorded!(create, options))
    }
}

impl Table {
    fn submit<'py>(
        &self,
        py: Python<'py>,
        operation: impl IntoFuture<Output = prodelta::Result<prodelta::Outcome>, IntoFuture: Send>,
    ) -> Record<'py> {
        commit(py, operation)
    }
}

fn source(rows: &Bound<'_, PyAny>, truncate_nanoseconds: bool) -> PyResult<Input> {
    Ok(input::rows(rows)?.with_flag(truncate_nanoseconds, Input::truncate_nanoseconds))
}

/// Defines the operations on rows for a class that has `connected` and `submit`.
macro_rules! row_operations {
    ($class:ident) => {
        #[pymethods]
        impl $class {
            /// Writes rows, and creates the table if there is none.
            ///
            /// They are appended, unless `mode` says otherwise or they replace the rows for which
            /// `replace_where` is true. `rejects` is called with each bad row, which is then left out.
            #[pyo3(signature = (
                rows, *, mode=None, replace_where=None, merge_schema=false, overwrite_schema=false,
                partition_by=None, cluster_by=None, properties=None, rejects=None,
                truncate_nanoseconds=false, **options
            ))]
            fn write<'py>(
                &self,
                rows: &Bound<'py, PyAny>,
                mode: Option<&str>,
                replace_where: Option<String>,
                merge_schema: bool,
                overwrite_schema: bool,
                partition_by: Option<Names>,
                cluster_by: Option<Names>,
                properties: Option<Pairs>,
                rejects: Option<rejects::Callback>,
                truncate_nanoseconds: bool,
                options: Option<&Bound<'py, PyDict>>,
            ) -> Record<'py> {
                let mode = mode.map(|mode| choose("mode", mode, &MODES)).transpose()?;
                let write = (self.connected()?.write(source(rows, truncate_nanoseconds)?))
                    .with(replace_where, Write::replace_where)
                    .with(mode, Write::mode)
                    .with_flag(merge_schema, Write::merge_schema)
                    .with_flag(overwrite_schema, Write::overwrite_schema)
                    .with_names(partition_by, Write::partition_by)
                    .with_names(cluster_by, Write::cluster_by)
                    .with_pairs(properties, Write::property)
                    .with(rejects.map(rejects::sink), Write::rejects);
                self.submit(rows.py(), recorded!(write, options))
            }

            /// Deletes the rows for which the Spark SQL `filter` is true. A `dry_run` only counts them.
            #[pyo3(signature = (filter, *, dry_run=false, **options))]
            fn delete<'py>(
                &self,
                py: Python<'py>,
                filter: String,
                dry_run: bool,
                options: Option<&Bound<'py, PyDict>>,
            ) -> Record<'py> {
                let delete = self.connected()?.delete(filter).with_flag(dry_run, Delete::dry_run);
                self.submit(py, recorded!(delete, options))
            }

            /// Gives columns new `values`, in the rows for which `filter` is true.
            ///
            /// A string is a Spark SQL expression, and any other value is a constant.
            #[pyo3(signature = (values, *, filter=None, dry_run=false, **options))]
            fn update<'py>(
                &self,
                py: Python<'py>,
                values: Values,
                filter: Option<String>,
                dry_run: bool,
                options: Option<&Bound<'py, PyDict>>,
            ) -> Record<'py> {
                let update = (self.connected()?.update().with_pairs(Some(values.0), Update::set))
                    .with(filter, Update::filter)
                    .with_flag(dry_run, Update::dry_run);
                self.submit(py, recorded!(update, options))
            }

            /// Updates the rows whose `key` is in `rows` with the columns that those have, and inserts
            /// the rest. The key defaults to `prodelta.key`, and a missing table is created.
            ///
            /// With a `sequence` column, the greatest value wins for each key, also after the key was
            /// deleted. Rows for which `delete_where` is true delete their key, and the columns of
            /// `exclude` are not stored. `validity` names the two columns of a type 2 history.
            #[pyo3(signature = (
                rows, key=None, *, sequence=None, delete_where=None, exclude=None, validity=None,
                merge_schema=false, partition_by=None, cluster_by=None, properties=None, rejects=None,
                truncate_nanoseconds=false, dry_run=false, **options
            ))]
            fn upsert<'py>(
                &self,
                rows: &Bound<'py, PyAny>,
                key: Option<Names>,
                sequence: Option<String>,
                delete_where: Option<String>,
                exclude: Option<Names>,
                validity: Option<(String, String)>,
                merge_schema: bool,
                partition_by: Option<Names>,
                cluster_by: Option<Names>,
                properties: Option<Pairs>,
                rejects: Option<rejects::Callback>,
                truncate_nanoseconds: bool,
                dry_run: bool,
                options: Option<&Bound<'py, PyDict>>,
            ) -> Record<'py> {
                let key = key.unwrap_or_default().0;
                let upsert = (self.connected()?.upsert(source(rows, truncate_nanoseconds)?, key))
                    .with(sequence, Merge::sequence)
                    .with(delete_where, Merge::delete_where)
                    .with_names(exclude, Merge::except)
                    .with(validity, |merge, (from, to)| merge.validity(from, to))
                    .with_flag(merge_schema, Merge::merge_schema)
                    .with_names(partition_by, Merge::partition_by)
                    .with_names(cluster_by, Merge::cluster_by)
                    .with_pairs(properties, Merge::property)
                    .with(rejects.map(rejects::sink), Merge::rejects)
                    .with_flag(dry_run, Merge::dry_run);
                self.submit(rows.py(), recorded!(upsert, options))
            }

            /// Merges `rows` into the table, matched by the condition `on` or by the columns of `key`.
            ///
            /// In `on`, the table is `t` and `rows` are `s`. Of each list of clauses, the first whose
            /// condition holds is applied.
            #[pyo3(signature = (
                rows, on=None, *, key=None, when_matched=None, when_not_matched=None,
                when_not_matched_by_source=None, merge_schema=false, exclude=None, rejects=None,
                truncate_nanoseconds=false, dry_run=false, **options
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
                exclude: Option<Names>,
                rejects: Option<rejects::Callback>,
                truncate_nanoseconds: bool,
                dry_run: bool,
                options: Option<&Bound<'py, PyDict>>,
            ) -> Record<'py> {
                let merge = match (on, key) {
                    (Some(on), None) => self.connected()?.merge(source(rows, truncate_nanoseconds)?, on),
                    (None, Some(it)) => self.connected()?.merge_on_key(source(rows, truncate_nanoseconds)?, it.0),
                    _ => return Err(PyTypeError::new_err("a merge takes either `on` or `key`")),
                };
                let each = |all: Option<Vec<Clause>>| all.into_iter().flatten().map(|it| it.0);
                let merge = each(when_matched).fold(merge, Merge::when_matched);
                let merge = each(when_not_matched).fold(merge, Merge::when_not_matched);
                let by_source = each(when_not_matched_by_source);
                let merge = by_source.fold(merge, Merge::when_not_matched_by_source);
                let merge = (merge.with_flag(merge_schema, Merge::merge_schema))
                    .with_names(exclude, Merge::except)
                    .with(rejects.map(rejects::sink), Merge::rejects)
                    .with_flag(dry_run, Merge::dry_run);
                self.submit(rows.py(), recorded!(merge, options))
            }
        }
    };
}

row_operations!(Table);
row_operations!(Transaction);
row_operations!(TransactionTable);
