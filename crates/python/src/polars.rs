//! Rows in the layout that Polars takes without a copy and without a loss.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, RecordBatch, StructArray};
use arrow::datatypes::{DataType, FieldRef};
use futures::StreamExt;
use prodelta::{Result, RowStream};
use pyo3::prelude::*;

use crate::errors::to_python;
use crate::rows::Rows;

/// Polars does not say which layout it wants when it asks for a stream.
pub(crate) fn is_called_by_polars(py: Python<'_>) -> bool {
    let caller = || {
        let frame = py.import("sys")?.call_method0("_getframe")?;
        frame.getattr("f_globals")?.get_item("__name__")?.extract::<String>()
    };
    caller().is_ok_and(|module| module.starts_with("polars."))
}

#[pymethods]
impl Rows {
    /// Text as views. A Polars that lacks maps would make lists of them, and a null an empty one.
    pub(crate) fn _for_polars(&self, py: Python<'_>) -> PyResult<Self> {
        let has_maps = self
            .schema
            .flattened_fields()
            .iter()
            .any(|it| matches!(it.data_type(), DataType::Map(..)));
        if !has_maps || py.import("polars")?.hasattr("Map")? {
            return Ok(self.with_views());
        }
        let empty = without_maps(RecordBatch::new_empty(self.schema.clone()));
        let schema = empty.map_err(to_python)?.schema();
        Ok(self.with_views().mapped(schema.clone(), move |rows| {
            RowStream::new(schema.clone(), rows.map(|batch| without_maps(batch?)))
        }))
    }
}

fn without_maps(rows: RecordBatch) -> Result<RecordBatch> {
    Ok(StructArray::from(maps_as_lists(StructArray::from(rows).into_data())?).into())
}

fn maps_as_lists(data: ArrayData) -> Result<ArrayData> {
    let children =
        data.child_data().iter().cloned().map(maps_as_lists).collect::<Result<Vec<_>>>()?;
    let field = |old: &FieldRef, child: &ArrayData| {
        Arc::new(old.as_ref().clone().with_data_type(child.data_type().clone()))
    };
    let data_type = match data.data_type() {
        DataType::List(item) | DataType::Map(item, _) => DataType::List(field(item, &children[0])),
        DataType::Struct(fields) => DataType::Struct(
            fields.iter().zip(&children).map(|(old, new)| field(old, new)).collect(),
        ),
        _ => return Ok(data),
    };
    Ok(data.into_builder().data_type(data_type).child_data(children).build()?)
}
