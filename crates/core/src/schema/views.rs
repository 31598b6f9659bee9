//! Text and bytes in Arrow's plain layout, for where views will not do.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};

use crate::Result;
use crate::arrays::assemble;

/// `schema` with offsets in place of views, at any depth.
pub fn without_views(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(plain))))
}

fn plain(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(match field.data_type() {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) => DataType::List(plain(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(plain(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    }))
}

/// `rows`, with each column cast to its type in `schema`.
pub fn retyped(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| cast(values, field.data_type()));
    assemble(schema, columns.collect::<Result<_, _>>()?, rows.num_rows())
}
