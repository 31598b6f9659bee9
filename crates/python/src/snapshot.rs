//! One state of a table.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use prodelta::connector::without_views;
use prodelta::{FileEntry, Scan};
use pyo3::prelude::*;

use crate::arguments::{Given, Names};
use crate::export::{self, Capsule};
use crate::pushdown::ScanRequest;
use crate::records::{Record, record, records};
use crate::rows::Rows;
use crate::runtime::wait;

/// One state of a table, which later commits do not change.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Snapshot(pub(crate) prodelta::Snapshot);

#[pymethods]
impl Snapshot {
    /// The number of the last commit in it.
    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    /// The ID that the table got when it was created.
    #[getter]
    fn table_id(&self) -> &str {
        self.0.table_id()
    }

    /// The columns in Delta's types. `pyarrow.schema(snapshot)` gives Arrow's.
    #[getter]
    pub(crate) fn schema<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "Field", &self.0.schema().fields, |py, field| {
            record!(py, Field from field {
                name, data_type: field.data_type.to_string(), nullable, comment: field.comment()
            })
        })
    }

    /// The columns by which files are divided.
    #[getter]
    fn partition_columns(&self) -> Vec<String> {
        self.0.partition_columns().to_vec()
    }

    /// The table properties.
    #[getter]
    fn properties(&self) -> &BTreeMap<String, String> {
        self.0.properties()
    }

    /// The least reader version and writer version.
    #[getter]
    fn protocol_versions(&self) -> (i32, i32) {
        self.0.protocol_versions()
    }

    /// The table features of the protocol.
    #[getter]
    fn features(&self) -> Vec<String> {
        self.0.features()
    }

    /// The last version that `app_id` gave as the `txn` of a commit.
    fn app_version(&self, py: Python<'_>, app_id: &str) -> PyResult<Option<i64>> {
        wait(py, self.0.app_version(app_id))
    }

    /// Counts of files, bytes and rows, from the log alone.
    fn summary<'py>(&self, py: Python<'py>) -> Record<'py> {
        let summary = wait(py, self.0.summary())?;
        record!(py, Summary from summary {
            num_files, size, num_rows, num_deletion_vectors, num_deleted_rows
        })
    }

    /// The data files, or those that may hold a row for which `filter` is true.
    #[pyo3(signature = (filter=None))]
    fn files<'py>(&self, py: Python<'py>, filter: Option<String>) -> Record<'py> {
        let files: Vec<FileEntry> = wait(py, async {
            let files =
                filter.map_or_else(|| Ok(self.0.files()), |it| self.0.files_matching(it))?;
            files.try_collect().await
        })?;
        records(
            py,
            "FileEntry",
            files,
            |py, file| record!(py, FileEntry from file { path, size, num_rows, num_deleted_rows, partition_values }),
        )
    }

    /// The rows for which the Spark SQL `filter` is true, in no order.
    ///
    /// `row_ids` adds `_row_id` and `_row_commit_version`.
    #[pyo3(signature = (*, columns=None, filter=None, limit=None, row_ids=false))]
    pub(crate) fn scan(
        &self,
        py: Python<'_>,
        columns: Option<Names>,
        filter: Option<String>,
        limit: Option<usize>,
        row_ids: bool,
    ) -> PyResult<Rows> {
        let has_filter = filter.is_some();
        let scan = (self.0.scan())
            .with_names(columns, Scan::columns)
            .with(filter, Scan::filter)
            .with(limit, Scan::limit)
            .with_flag(row_ids, Scan::row_ids);
        wait(py, Rows::of_scan(ScanRequest { state: self.0.clone(), scan, has_filter, limit }))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export::schema(py, &without_views(&self.0.schema().to_arrow()))
    }

    fn __repr__(&self) -> String {
        format!("<prodelta.Snapshot of version {}>", self.0.version())
    }
}
