//! Taking rows and schemas from other libraries, by the Arrow PyCapsule interface.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema as ArrowSchema;
use arrow::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use prodelta::{Input, Schema};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::{to_python, wrong_type};
use crate::foreign_reader::ForeignReader;
use crate::rows::Rows;

pub(crate) fn rows(value: &Bound<'_, PyAny>) -> PyResult<Input> {
    if let Ok(ours) = value.cast::<Rows>() {
        // Past the C interface, their errors would lose their kind.
        Ok(ours.get().read().into())
    } else if value.hasattr("__arrow_c_stream__")? {
        let stream = RecordBatchStreamReader::from_pyarrow_bound(value)?;
        Ok(Input::from_reader(ForeignReader::new(stream)))
    } else if value.hasattr("__arrow_c_array__")? {
        RecordBatch::from_pyarrow_bound(value).map(Input::from)
    } else {
        Err(wrong_type("Arrow rows, such as a table of pyarrow, Polars, pandas or DuckDB", value))
    }
}

pub(crate) fn schema(value: &Bound<'_, PyAny>) -> PyResult<Schema> {
    if value.is_instance_of::<PyString>() {
        return prodelta::parse_schema(&value.extract::<String>()?).map_err(to_python);
    }
    if !value.hasattr("__arrow_c_schema__")? {
        return Err(wrong_type("an Arrow schema, or text such as 'id bigint, name string'", value));
    }
    let declared = ArrowSchema::from_pyarrow_bound(value)?;
    let mut schema = Schema::from_arrow(&declared).map_err(to_python)?;
    for (field, declared) in schema.fields.iter_mut().zip(declared.fields()) {
        field.nullable = declared.is_nullable();
    }
    Ok(schema)
}
