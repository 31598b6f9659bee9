//! What a table's files look like: their columns, names, codec and size.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray};
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef,
};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::Compression;
use parquet::schema::types::SchemaDescriptor;
use prodelta_log::definition::{Definition, property};
use prodelta_log::schema::{ColumnMapping, is_variant, list_of, map_of};
use prodelta_log::{DataType, Error, Field, Result, Schema};

use super::partition::Partitioning;
use super::statistics::StatisticsPlan;

const CHANGE_TYPE: &str = "_change_type";
pub(crate) const DEFAULT_TARGET_SIZE: u64 = 128 << 20;

/// What a file holds besides the table's columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Nothing: its rows are new.
    NewRows,
    /// If the table tracks rows, each row's ID and commit version, or null for fresh ones.
    KeptRows,
    /// `_change_type`, for the change data feed.
    Changes,
}

#[derive(Debug)]
pub(super) struct Format {
    pub(super) content: Content,
    /// Of the batches that come in.
    incoming: SchemaRef,
    pub(super) partitioning: Partitioning,
    /// The incoming columns that files hold, and the fields that they become.
    pub(super) stored: Vec<usize>,
    pub(super) stored_schema: SchemaRef,
    pub(super) parquet_schema: SchemaDescriptor,
    pub(super) statistics: StatisticsPlan,
    pub(super) codec: Compression,
    pub(super) target_size: u64,
    pub(super) page_rows: Option<NonZero<usize>>,
}

impl Format {
    pub(super) fn new(definition: &Definition, content: Content) -> Result<Self> {
        let mut fields = definition.schema().fields.clone();
        match content {
            Content::Changes => fields.push(Field::new(CHANGE_TYPE, DataType::String)),
            Content::KeptRows if definition.tracks_rows() => {
                for key in [property::ROW_ID_COLUMN, property::ROW_VERSION_COLUMN] {
                    let missing = || Error::corrupt(format!("the table lacks property `{key}`"));
                    let name = definition.property(key).ok_or_else(missing)?;
                    fields.push(Field::new(name, DataType::Long));
                }
            }
            _ => {}
        }
        let is_stored = |column: &usize| {
            !definition.partition_columns().contains(column)
                && fields[*column].data_type != DataType::Void
        };
        let stored: Vec<usize> = (0..fields.len()).filter(is_stored).collect();
        if stored.is_empty() {
            return Err(Error::invalid("the table has no column to store in a data file"));
        }
        let physical =
            stored.iter().map(|&column| stored_field(&fields[column], definition.mapping()));
        let stored_schema = Arc::new(ArrowSchema::new(physical.collect::<Fields>()));
        let codec =
            definition.parsed(property::CODEC, "a codec that prodelta writes", parse_codec)?;
        Ok(Self {
            content,
            incoming: Arc::new(Schema::new(fields).to_arrow()),
            partitioning: Partitioning::new(definition),
            stored,
            parquet_schema: ArrowSchemaConverter::new()
                .schema_root("schema")
                .convert(&stored_schema)?,
            stored_schema,
            statistics: StatisticsPlan::new(definition)?,
            codec: codec.unwrap_or(Compression::SNAPPY),
            target_size: target_file_size(definition)?.unwrap_or(DEFAULT_TARGET_SIZE),
            page_rows: page_rows(definition)?,
        })
    }

    /// `rows` under the incoming schema, whatever their columns were called.
    pub(super) fn labelled(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        RecordBatch::try_new(self.incoming.clone(), rows.columns().to_vec())
            .map_err(|error| Error::internal(format!("rows do not fit their file: {error}")))
    }
}

/// The size in bytes that the table wants its files to have, if it says.
pub fn target_file_size(definition: &Definition) -> Result<Option<u64>> {
    definition.parsed(property::TARGET_FILE_SIZE, "a size such as `128mb`", parse_byte_size)
}

pub(crate) fn page_rows(definition: &Definition) -> Result<Option<NonZero<usize>>> {
    definition.parsed(property::PAGE_ROWS, "a number of rows", |text| text.trim().parse().ok())
}

/// Spark's spelling of sizes, in which a `k` is 1024.
pub(crate) fn parse_byte_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    number.trim().parse::<u64>().ok().filter(|number| *number > 0)?.checked_mul(1 << (10 * power))
}

pub(crate) fn parse_codec(text: &str) -> Option<Compression> {
    Some(match text.trim().to_ascii_lowercase().as_str() {
        "none" | "uncompressed" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(Default::default()),
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        "zstd" => Compression::ZSTD(Default::default()),
        _ => return None,
    })
}

/// `field` under its physical name and ID, without any void fields.
fn stored_field(field: &Field, mapping: ColumnMapping) -> ArrowField {
    let id = field.column_id().filter(|_| mapping != ColumnMapping::None);
    let metadata = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    ArrowField::new(field.physical_name(mapping), stored_type(&field.data_type, mapping), true)
        .with_metadata(metadata.into_iter().collect::<std::collections::HashMap<_, _>>())
}

fn stored_type(data_type: &DataType, mapping: ColumnMapping) -> ArrowType {
    match data_type {
        DataType::Struct(inner) => {
            let fields = inner.fields.iter().filter(|field| field.data_type != DataType::Void);
            ArrowType::Struct(fields.map(|field| stored_field(field, mapping)).collect())
        }
        DataType::Array { element, .. } => list_of(stored_type(element, mapping)),
        DataType::Map { key, value, .. } => {
            map_of(stored_type(key, mapping), stored_type(value, mapping))
        }
        other => other.to_arrow(),
    }
}

/// Canonical `values` in the type that [`stored_field`] gave their column. No data is copied.
pub(super) fn as_stored(values: &ArrayRef, stored: &ArrowType) -> Result<ArrayRef> {
    Ok(match stored {
        _ if values.data_type() == stored || is_variant(stored) => values.clone(),
        ArrowType::Struct(fields) => {
            let children = values.as_struct().columns().iter();
            let children = children.filter(|child| !child.data_type().is_null()).zip(fields);
            let children = children.map(|(child, field)| as_stored(child, field.data_type()));
            let children = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, values.nulls().cloned())?)
        }
        ArrowType::List(item) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            let elements = as_stored(&elements, item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), offsets, elements, nulls)?)
        }
        ArrowType::Map(entry, _) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let entries = as_stored(&(Arc::new(entries) as ArrayRef), entry.data_type())?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
        }
        _ => values.clone(),
    })
}
