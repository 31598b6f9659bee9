//! The Arrow types in which a Parquet file's columns are decoded.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use prodelta_core::schema::utc_timestamp;

/// How text and bytes are laid out in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strings {
    /// As views of the decoded pages, which copies nothing.
    Views,
    /// Copied end to end, which keeps no page alive.
    Packed,
}

/// The file's `natural` schema, with `strings` and with INT96 as microseconds: in the default
/// nanoseconds, the year 9999 would wrap around.
pub(super) fn hinted(natural: &Schema, parquet: &SchemaDescriptor, strings: Strings) -> Schema {
    let leaves = &mut parquet.columns().iter();
    Schema::new(natural.fields().iter().map(|f| hint(f, leaves, strings)).collect::<Vec<_>>())
}

fn hint<'a>(
    field: &Field,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
    strings: Strings,
) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| hint(field, leaves, strings)).collect())
        }
        DataType::List(item) => DataType::List(hint(item, leaves, strings)),
        DataType::Map(entries, sorted) => DataType::Map(hint(entries, leaves, strings), *sorted),
        leaf => match (leaves.next().map(|column| column.physical_type()), leaf, strings) {
            (Some(PhysicalType::INT96), DataType::Timestamp(..), _) => utc_timestamp(),
            (_, DataType::Utf8, Strings::Views) => DataType::Utf8View,
            (_, DataType::Binary, Strings::Views) => DataType::BinaryView,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.clone().with_data_type(data_type))
}
