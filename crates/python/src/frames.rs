//! The methods by which a table, a state or some rows become a frame. `prodelta._frames` makes it.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use prodelta::DataType;
use pyo3::prelude::*;

use crate::errors::to_python;
use crate::records::{Record, record, records};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::table::Table;

/// A notebook shows this many rows.
const PREVIEW_ROWS: usize = 10;

fn call<'py>(py: Python<'py>, module: &str, function: &str, rows: Rows) -> Record<'py> {
    py.import(module)?.call_method1(function, (rows,))
}

/// Defines them for a class that has `all_rows`.
macro_rules! frame_methods {
    ($class:ident) => {
        #[pymethods]
        impl $class {
            /// The rows as a `pyarrow.Table`.
            fn to_arrow<'py>(&self, py: Python<'py>) -> Record<'py> {
                call(py, "prodelta._frames", "to_arrow", self.all_rows(py)?)
            }

            /// The rows as a `polars.DataFrame`.
            fn to_polars<'py>(&self, py: Python<'py>) -> Record<'py> {
                call(py, "prodelta._frames", "to_polars", self.all_rows(py)?)
            }

            /// The rows as a `pandas.DataFrame`. Integers and booleans keep their type beside nulls.
            fn to_pandas<'py>(&self, py: Python<'py>) -> Record<'py> {
                call(py, "prodelta._frames", "to_pandas", self.all_rows(py)?)
            }

            /// The rows as a `polars.LazyFrame`, which reads only what a query needs.
            fn lazy<'py>(&self, py: Python<'py>) -> Record<'py> {
                call(py, "prodelta._polars", "lazy", self.all_rows(py)?)
            }

            /// The rows as a `pyarrow.dataset.Dataset`, which reads only what a query needs.
            fn to_pyarrow_dataset<'py>(&self, py: Python<'py>) -> Record<'py> {
                call(py, "prodelta._dataset", "RowsDataset", self.all_rows(py)?)
            }

            /// At most `n` of the rows. Of a table, which ones is not defined.
            #[pyo3(signature = (n=5))]
            fn head(&self, py: Python<'_>, n: usize) -> PyResult<Rows> {
                wait(py, self.all_rows(py)?.limited(n))
            }

            /// The number of rows. That of a whole table comes from the log.
            fn count(&self, py: Python<'_>) -> PyResult<u64> {
                wait(py, self.all_rows(py)?.counted())
            }
        }
    };
}

frame_methods!(Table);
frame_methods!(Snapshot);
frame_methods!(Rows);

impl Table {
    fn all_rows(&self, py: Python<'_>) -> PyResult<Rows> {
        self.snapshot(py, None)?.all_rows(py)
    }
}

impl Snapshot {
    pub(crate) fn all_rows(&self, py: Python<'_>) -> PyResult<Rows> {
        self.scan(py, None, None, None, false)
    }
}

impl Rows {
    fn all_rows(&self, _: Python<'_>) -> PyResult<Self> {
        Ok(self.clone())
    }

    /// A table of the first rows, below `caption`.
    fn html(&self, py: Python<'_>, caption: &str) -> PyResult<String> {
        let first = async { self.limited(PREVIEW_ROWS + 1).await?.read().into_batches().await };
        let cells = wait(py, first)?.iter().map(texts).collect::<prodelta::Result<Vec<_>>>();
        let mut cells = cells.map_err(to_python)?.concat();
        let has_more = cells.len() > PREVIEW_ROWS;
        cells.truncate(PREVIEW_ROWS);
        let arguments = (caption, self.columns(py)?, cells, has_more);
        py.import("prodelta._frames")?.call_method1("to_html", arguments)?.extract()
    }
}

/// Each row's values as text.
fn texts(batch: &RecordBatch) -> prodelta::Result<Vec<Vec<Option<String>>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        let (text, nulls) =
            (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
        for (at, row) in rows.iter_mut().enumerate() {
            row.push(
                nulls.as_ref().is_none_or(|it| it.is_valid(at)).then(|| text.value(at).to_string()),
            );
        }
    }
    Ok(rows)
}

#[pymethods]
impl Rows {
    /// The columns in Delta's types. `pyarrow.schema(rows)` gives Arrow's.
    #[getter(schema)]
    fn columns<'py>(&self, py: Python<'py>) -> Record<'py> {
        records(py, "Field", self.schema.fields(), |py, field| {
            let data_type = DataType::from_arrow(field.data_type());
            let data_type = data_type.map_or(field.data_type().to_string(), |it| it.to_string());
            record!(
                py,
                Field {
                    name: field.name(),
                    data_type: data_type,
                    nullable: field.is_nullable(),
                    comment: py.None()
                }
            )
        })
    }

    /// Rows that can be read only once are not used up for this.
    fn _repr_html_(&self, py: Python<'_>) -> PyResult<Option<String>> {
        (!self.is_read_once).then(|| self.html(py, "")).transpose()
    }
}

#[pymethods]
impl Snapshot {
    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        let rows = wait(py, self.0.summary())?.num_rows.map(|rows| format!(", rows: {rows}"));
        let place = prodelta::Table::of(&self.0).location();
        let caption = format!("{place}, version {}{}", self.0.version(), rows.unwrap_or_default());
        self.all_rows(py)?.html(py, &caption)
    }
}

#[pymethods]
impl Table {
    /// The latest version.
    #[getter]
    fn version(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.snapshot(py, None)?.0.version())
    }

    /// The columns of the latest version, in Delta's types.
    #[getter]
    fn schema<'py>(&self, py: Python<'py>) -> Record<'py> {
        self.snapshot(py, None)?.schema(py)
    }

    fn _repr_html_(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let state = wait(py, self.connected()?.snapshot_if_exists())?;
        state.map(|state| Snapshot(state)._repr_html_(py)).transpose()
    }
}
