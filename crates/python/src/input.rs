//! Taking rows and schemas from other libraries, by the Arrow PyCapsule interface.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use arrow::error::ArrowError;
use arrow::ffi_stream::RecordBatchStreamReader;
use arrow::ipc::reader::StreamReader;
use arrow_pyarrow::FromPyArrow;
use futures::StreamExt;
use prodelta::connector::{RangeIndex, compute};
use prodelta::{Error, Input, RowStream, Schema};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyMapping, PyString};

use crate::errors::{invalid, to_python, wrong_type};
use crate::foreign_reader::{ForeignReader, unless_shutting_down};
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
    let value = &value.py().import("prodelta._inputs")?.call_method1("adapted", (value,))?;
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
    } else if value.hasattr("ipc_streams")? {
        Ok(Input::from_reader(ForeignReader::new(ipc_chunks(
            value.getattr("ipc_streams")?.try_iter()?,
        )?)))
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

/// The batches of `streams`, which gives one or more Arrow IPC streams of one schema, as bytes.
fn ipc_chunks(
    mut streams: Bound<'_, PyIterator>,
) -> PyResult<impl RecordBatchReader + Send + use<>> {
    fn open(
        streams: &mut Bound<'_, PyIterator>,
    ) -> PyResult<Option<StreamReader<Cursor<Vec<u8>>>>> {
        let Some(stream) = streams.next().transpose()? else { return Ok(None) };
        let bytes = Cursor::new(stream.cast::<PyBytes>()?.as_bytes().to_vec());
        StreamReader::try_new(bytes, None).map(Some).map_err(|error| to_python(error.into()))
    }
    let first = open(&mut streams)?.ok_or_else(|| invalid("the frame has no columns"))?;
    let (schema, streams) = (first.schema(), streams.unbind());
    let rest = std::iter::from_fn(move || {
        Python::attach(|py| open(&mut streams.bind(py).clone())).transpose()
    });
    let rest = rest.flat_map(|stream| match stream {
        Ok(batches) => Vec::from_iter(batches),
        Err(error) => vec![Err(ArrowError::ExternalError(error.to_string().into()))],
    });
    Ok(RecordBatchIterator::new(first.chain(rest), schema))
}

/// Another library's rows, which a statement may read several times.
#[derive(Clone)]
pub(crate) struct Reopened {
    /// The first read. It is opened at once, so that a wrong type is a `TypeError`.
    first: Arc<Mutex<Option<RowStream>>>,
    /// `None` for a stream, whose second read would seem to have no rows.
    value: Option<Arc<Py<PyAny>>>,
}

impl Reopened {
    pub(crate) fn new(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<Json>() {
            return Err(wrong_type("rows that have columns", value));
        }
        let is_stream = value.hasattr("__next__")? || value.hasattr("read_next_batch")?;
        let first = Arc::new(Mutex::new(Some(rows(value)?.into_rows())));
        Ok(Self { first, value: (!is_stream).then(|| Arc::new(value.clone().unbind())) })
    }

    pub(crate) async fn open(self) -> prodelta::Result<RowStream> {
        if let Some(first) = self.first.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(first);
        }
        let value = self.value.ok_or_else(|| {
            Error::invalid("a stream of rows can be read only once")
                .with_hint("Make a table of it.")
        })?;
        compute(move || {
            let opened = unless_shutting_down(|| {
                Python::attach(|py| rows(value.bind(py)).map_err(|it| it.to_string()))
            })?;
            opened.map(Input::into_rows).map_err(Error::invalid)
        })
        .await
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
