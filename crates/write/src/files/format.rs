//! What a table's files look like: their columns, names, codec and size.

use std::iter::repeat_n;
use std::num::NonZero;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef,
};
use prodelta_core::schema::{ColumnMapping, list_of, map_of};
use prodelta_core::{DataType, Error, ErrorKind, Field, Result, Schema};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_parquet::{FileFormat, with_field_id};

use super::partition::Partitioning;
use super::settings::{ColumnList, ListedColumn, compression, row_group_rows};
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
pub(super) struct WriteFormat {
    pub(super) content: Content,
    /// Of the batches that come in.
    incoming: SchemaRef,
    pub(super) partitioning: Partitioning,
    /// The incoming columns that files hold.
    pub(super) stored: Vec<usize>,
    pub(super) parquet: FileFormat,
    pub(super) statistics: StatisticsPlan,
    pub(super) target_size: u64,
    /// The rows in a row group, if the table says.
    pub(super) row_group_rows: Option<usize>,
    pub(super) sort_columns: Vec<ListedColumn>,
    /// An error if a column has an unknown type. It stops only the operations that start a file.
    pub(super) is_storable: Result<()>,
}

impl WriteFormat {
    pub(super) fn new(config: &TableConfiguration, content: Content) -> Result<Self> {
        let mut fields = config.schema().fields.clone();
        match content {
            Content::Changes => fields.push(Field::new(CHANGE_TYPE, DataType::String)),
            Content::KeptRows if config.tracks_rows() => {
                for key in [property::ROW_ID_COLUMN, property::ROW_VERSION_COLUMN] {
                    let missing = || Error::corrupt(format!("the table lacks property `{key}`"));
                    let name = config.property(key).ok_or_else(missing)?;
                    fields.push(Field::new(name, DataType::Long));
                }
            }
            _ => {}
        }
        let stores_partitions = config.protocol().has(Feature::MATERIALIZED_PARTITIONS)
            || config.flag(property::PARTITIONS_IN_FILES) == Some(true);
        let is_stored = |column: &usize| {
            (stores_partitions || !config.partition_columns().contains(column))
                && fields[*column].data_type != DataType::Void
        };
        let stored: Vec<usize> = (0..fields.len()).filter(is_stored).collect();
        if stored.is_empty() {
            return Err(Error::invalid("the table has no column to store in a data file"));
        }
        let physical = stored.iter().map(|&column| stored_field(&fields[column], config.mapping()));
        let stored_schema = Arc::new(ArrowSchema::new(physical.collect::<Fields>()));
        let mut parquet = FileFormat::new(stored_schema, compression(config)?, page_rows(config)?)?;
        if config.schema().contains_type(DataType::is_spatial) {
            let leaves = stored.iter().flat_map(|&column| fields[column].data_type.leaves());
            let leaves = leaves.flat_map(|leaf| repeat_n(leaf, parquet_columns(leaf)));
            parquet.mark_spatial_types(&Vec::from_iter(leaves))?;
        }
        // Change files are read whole, so an order or a filter would gain them nothing.
        let listed = |list: ColumnList| match content {
            Content::Changes => Vec::new(),
            _ => list.columns(config),
        };
        for column in listed(ColumnList::BloomFilters) {
            parquet.add_bloom_filter(&column.physical)?;
        }
        let sort_columns = listed(ColumnList::Sort);
        parquet.declare_order(sort_columns.iter().map(|it| (&it.physical[..], it.descending)))?;
        Ok(Self {
            content,
            is_storable: fields.iter().try_for_each(Field::check_known_type),
            incoming: Arc::new(Schema::new(fields).to_arrow()),
            partitioning: Partitioning::new(config),
            stored,
            parquet,
            statistics: StatisticsPlan::new(config)?,
            target_size: target_file_size(config)?.unwrap_or(DEFAULT_TARGET_SIZE),
            row_group_rows: row_group_rows(config)?,
            sort_columns,
        })
    }

    /// `rows` under the incoming schema, whatever their columns were called.
    pub(super) fn labelled(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        RecordBatch::try_new(self.incoming.clone(), rows.columns().to_vec()).map_err(|error| {
            Error::wrap(ErrorKind::Internal, error).prefixed("rows do not fit their file")
        })
    }
}

/// The size in bytes that the table wants its files to have, if it says.
pub fn target_file_size(config: &TableConfiguration) -> Result<Option<u64>> {
    config.parsed(property::TARGET_FILE_SIZE, "a size such as `128mb`", parse_byte_size)
}

pub(crate) fn page_rows(config: &TableConfiguration) -> Result<Option<NonZero<usize>>> {
    config.parsed(property::PAGE_ROWS, "a number of rows", |text| text.trim().parse().ok())
}

/// Spark's spelling of sizes, in which a `k` is 1024.
pub(crate) fn parse_byte_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    number.trim().parse::<u64>().ok().filter(|number| *number > 0)?.checked_mul(1 << (10 * power))
}

/// `field` under its physical name and ID, without any void fields.
fn stored_field(field: &Field, mapping: ColumnMapping) -> ArrowField {
    let id = field.column_id().filter(|_| mapping != ColumnMapping::None);
    let stored =
        ArrowField::new(field.physical_name(mapping), stored_type(&field.data_type, mapping), true);
    id.into_iter().fold(stored, with_field_id)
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
        DataType::YearMonthInterval => ArrowType::Int32,
        DataType::DayTimeInterval => ArrowType::Int64,
        other => other.to_arrow(),
    }
}

/// How many columns of a file hold a type without parts.
fn parquet_columns(leaf: &DataType) -> usize {
    match leaf {
        DataType::Void => 0,
        DataType::Variant => 2,
        _ => 1,
    }
}
