//! Text and bytes in Arrow's plain layout, for where views will not do.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};

use crate::Result;
use crate::arrays::assemble;

/// `schema` with offsets in place of views, at any depth.
pub fn without_views(schema: &Schema) -> SchemaRef {
    Arc::new(with_leaves(schema, |leaf| match leaf {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }))
}

/// `schema` with `retype` applied to each type that is not nested.
pub(super) fn with_leaves(schema: &Schema, retype: fn(&DataType) -> DataType) -> Schema {
    Schema::new(Vec::from_iter(schema.fields().iter().map(|field| within(field, retype))))
}

fn within(field: &FieldRef, retype: fn(&DataType) -> DataType) -> FieldRef {
    let inner = |field| within(field, retype);
    Arc::new(field.as_ref().clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        leaf => retype(leaf),
    }))
}

/// `rows`, with each column cast to its type in `schema`.
pub fn retyped(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields());
    let columns = columns.map(|(values, field)| cast(values, field.data_type()));
    assemble(schema, columns.collect::<Result<_, _>>()?, rows.num_rows())
}
