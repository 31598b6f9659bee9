//! Serde structs as a batch, with the types that their values have.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType as ArrowType, Field, FieldRef};
use prodelta_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_arrow::schema::{SchemaLike, TracingOptions};

/// One row for each of `rows`, of which there must be one.
pub(in crate::rows) fn to_batch<T: Serialize>(rows: &[T]) -> Result<RecordBatch> {
    let options = TracingOptions::default().allow_null_fields(true).map_as_struct(false);
    let batch = Vec::<FieldRef>::from_samples(rows, options).and_then(|fields| {
        serde_arrow::to_record_batch(&Vec::from_iter(fields.iter().map(with_text)), &rows)
    });
    batch.map_err(|it| Error::wrap(ErrorKind::Invalid, it).prefixed("the structs are no rows"))
}

/// `field`, with text where the rows left the type open. `serde_arrow` would make a union of an enum
/// without data, and null keys of a map that is always empty.
fn with_text(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        ArrowType::Union(variants, _)
            if variants.iter().all(|(_, it)| it.data_type().is_null()) =>
        {
            return Arc::new(Field::new(field.name(), ArrowType::LargeUtf8, field.is_nullable()));
        }
        ArrowType::Struct(fields) => ArrowType::Struct(fields.iter().map(with_text).collect()),
        ArrowType::LargeList(item) => ArrowType::LargeList(with_text(item)),
        ArrowType::Map(entry, is_sorted) => match entry.data_type() {
            ArrowType::Struct(pair) if pair[0].data_type().is_null() => {
                let key = Arc::new(Field::new(pair[0].name(), ArrowType::LargeUtf8, false));
                let entry = Field::new_struct(entry.name(), vec![key, pair[1].clone()], false);
                ArrowType::Map(Arc::new(entry), *is_sorted)
            }
            _ => ArrowType::Map(with_text(entry), *is_sorted),
        },
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
