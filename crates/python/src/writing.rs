//! Creating a table, and writing, deleting and updating its rows.

use prodelta::{Create, Update, Write, WriteMode};
use pyo3::prelude::*;

use crate::arguments::{Given, Names, Pairs, Txn, choose, recorded};
use crate::input;
use crate::records::{Record, commit};
use crate::table::Table;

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
        schema, *, partition_by=None, cluster_by=None, properties=None, txn=None, message=None
    ))]
    fn create<'py>(
        &self,
        schema: &Bound<'py, PyAny>,
        partition_by: Option<Names>,
        cluster_by: Option<Names>,
        properties: Option<Pairs>,
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        let create = (self.connected()?.create(input::schema(schema)?))
            .with_names(partition_by, Create::partition_by)
            .with_names(cluster_by, Create::cluster_by)
            .with_pairs(properties, Create::property);
        commit(schema.py(), recorded!(create, txn, message))
    }

    /// Writes Arrow rows as one commit, and creates the table if there is none.
    ///
    /// They are appended, unless `mode` says otherwise or they replace the rows for which
    /// `replace_where` is true. A commit is skipped if its `txn`, an application's ID and a
    /// version, is not newer than the table's.
    #[pyo3(signature = (
        rows, *, mode=None, replace_where=None, merge_schema=false, overwrite_schema=false,
        partition_by=None, cluster_by=None, properties=None, txn=None, message=None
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
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        let mode = mode.map(|mode| choose("mode", mode, &MODES)).transpose()?;
        let write = (self.connected()?.write(input::rows(rows)?))
            .with(replace_where, Write::replace_where)
            .with(mode, Write::mode)
            .with_flag(merge_schema, Write::merge_schema)
            .with_flag(overwrite_schema, Write::overwrite_schema)
            .with_names(partition_by, Write::partition_by)
            .with_names(cluster_by, Write::cluster_by)
            .with_pairs(properties, Write::property);
        commit(rows.py(), recorded!(write, txn, message))
    }

    /// Deletes the rows for which the Spark SQL `filter` is true.
    #[pyo3(signature = (filter, *, txn=None, message=None))]
    fn delete<'py>(
        &self,
        py: Python<'py>,
        filter: String,
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        commit(py, recorded!(self.connected()?.delete(filter), txn, message))
    }

    /// Gives columns the `values` of Spark SQL expressions, in the rows for which `filter` is true.
    #[pyo3(signature = (values, *, filter=None, txn=None, message=None))]
    fn update<'py>(
        &self,
        py: Python<'py>,
        values: Pairs,
        filter: Option<String>,
        txn: Option<Txn>,
        message: Option<String>,
    ) -> Record<'py> {
        let update = self.connected()?.update().with_pairs(Some(values), Update::set);
        commit(py, recorded!(update.with(filter, Update::filter), txn, message))
    }
}
