//! Taking rows and schemas from other libraries, by the Arrow PyCapsule interface.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use arrow::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use futures::StreamExt;
use prodelta::connector::RangeIndex;
use prodelta::{Input, RowStream, Schema};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMapping, PyString};

use crate::errors::{to_python, wrong_type};
use crate::foreign_reader::ForeignReader;
use crate::rows::Rows;

const EXTENSION_NAME: &str = "ARROW:extension:name";

/// JSON objects, as rows to write. Their values are parsed as the table's types.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Json(Vec<Vec<u8>>);

#[pymethods]
impl Json {
    /// Takes one document, or any number of them, each as text or bytes.
    #[new]
    fn new(documents: &Bound<'_, PyAny>) -> PyResult<Self> {
        let bytes = |document: &Bound<'_, PyAny>| match document.cast::<PyBytes>() {
            Ok(bytes) => Ok(bytes.as_bytes().to_vec()),
            Err(_) => document.extract().map(String::into_bytes),
        };
        if documents.is_instance_of::<PyString>() || documents.is_instance_of::<PyBytes>() {
            return Ok(Self(vec![bytes(documents)?]));
        }
        if documents.cast::<PyMapping>().is_ok() {
            return Err(wrong_type("JSON as text or bytes, such as from `json.dumps`", documents));
        }
        documents.try_iter()?.map(|document| bytes(&document?)).collect::<PyResult<_>>().map(Self)
    }
}

pub(crate) fn rows(value: &Bound<'_, PyAny>) -> PyResult<Input> {
    if let Ok(json) = value.cast::<Json>() {
        return Ok(Input::from_json(&json.get().0));
    }
    let rows = columns(value)?.into_rows();
    let schema = rows.schema();
    check_categories(value, &schema)?;
    let Some(index) = RangeIndex::of_schema(&schema) else { return Ok(rows.into()) };
    let (schema, batches) = index.append_to(&schema, rows.boxed());
    Ok(RowStream::new(schema, batches).into())
}

/// Refuses categories that are pandas periods or the like. Arrow's import drops the extension type
/// of a dictionary's values, so pyarrow is asked for it.
fn check_categories(value: &Bound<'_, PyAny>, schema: &ArrowSchema) -> PyResult<()> {
    for field in schema.fields() {
        if !matches!(field.data_type(), ArrowType::Dictionary(_, values) if !values.is_string()) {
            continue;
        }
        let extension = || {
            let declared = match value.hasattr("iloc")? {
                true => (value.py().import("pyarrow")?.getattr("Schema")?)
                    .call_method1("from_pandas", (value,))?,
                false => value.getattr("schema")?,
            };
            let column = declared.call_method1("field", (field.name(),))?;
            column.getattr("type")?.getattr("value_type")?.getattr("extension_name")?.extract()
        };
        if let Ok(name) = extension() {
            let metadata = HashMap::from([(EXTENSION_NAME.to_owned(), name)]);
            let field = field.as_ref().clone().with_metadata(metadata);
            Schema::from_arrow(&ArrowSchema::new(vec![field])).map_err(to_python)?;
        }
    }
    Ok(())
}

/// The rows without an index that pandas left in their metadata.
fn columns(value: &Bound<'_, PyAny>) -> PyResult<Input> {
    if let Ok(ours) = value.cast::<Rows>() {
        // Past the C interface, their errors would lose their kind.
        Ok(ours.get().read().into())
    } else if value.hasattr("__arrow_c_stream__")? {
        let stream = RecordBatchStreamReader::from_pyarrow_bound(value)?;
        Ok(Input::from_reader(ForeignReader::new(stream)))
    } else if value.hasattr("__arrow_c_array__")? {
        RecordBatch::from_pyarrow_bound(value).map(Input::from)
    } else {
        Err(wrong_type(
            "Arrow rows, such as a table of pyarrow, Polars, pandas or DuckDB, or `Json`",
            value,
        ))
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
    schema.fields.extend(RangeIndex::of_schema(&declared).map(|index| index.field()));
    for (field, declared) in schema.fields.iter_mut().zip(declared.fields()) {
        field.nullable = declared.is_nullable();
    }
    Ok(schema)
}
