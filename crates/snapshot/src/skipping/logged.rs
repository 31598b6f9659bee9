//! The statistics in the log (PROTOCOL.md, "Per-file Statistics"), and how far to trust them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringViewArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Decimal128Type, Float64Type, TimestampMicrosecondType};
use prodelta_core::arrays::struct_child;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::{Bounds, ColumnPath};
use prodelta_log::actions::FileList;
use prodelta_log::configuration::TableConfiguration;
use prodelta_parquet::convert_primitive;

use super::json;

/// Writers cut longer strings, to 32 characters unless told otherwise.
const MIN_CUT_STRING: usize = 32;
/// Up to here, a decimal survives a trip through a 64-bit float.
const EXACT_IN_FLOAT: i128 = 10_i128.pow(15);

/// A column or struct field that statistics may cover.
#[derive(Debug, Clone, PartialEq)]
pub struct StatisticsColumn {
    /// Physical names, from the top-level column down.
    pub path: Vec<String>,
    /// The type that its bounds are read in.
    pub data_type: DataType,
    /// Whether to read its minimum and maximum, or only its null count.
    pub bounded: bool,
    was_float: bool,
}

impl StatisticsColumn {
    /// The field at positions `fields` within `column`, if it has statistics of its own.
    pub fn within(column: &Field, fields: &[usize], mapping: ColumnMapping) -> Option<Self> {
        let mut path = vec![column.physical_name(mapping).to_owned()];
        let leaf = fields.iter().try_fold(column, |parent, &index| {
            let DataType::Struct(inner) = &parent.data_type else { return None };
            let field = inner.fields.get(index)?;
            path.push(field.physical_name(mapping).to_owned());
            Some(field)
        })?;
        let bounded = match leaf.data_type {
            // Some writers count null elements, not null lists.
            DataType::Struct(_) | DataType::Array { .. } | DataType::Map { .. } => return None,
            DataType::Void | DataType::Variant | DataType::Unknown(_) => return None,
            // Writers disagree on how bytes are spelled in JSON.
            DataType::Binary => false,
            ref other => !other.is_spatial() && !other.is_interval(),
        };
        let was_float = leaf.type_changes().ok()?.iter().any(|(from, _)| *from == DataType::Float);
        Some(Self { path, data_type: leaf.data_type.clone(), bounded, was_float })
    }

    /// Every field of the table's data files that may have statistics, with its position.
    pub fn all(config: &TableConfiguration) -> Vec<(ColumnPath, Self)> {
        let columns = config.schema().fields.iter().enumerate();
        let stored = columns.filter(|(index, _)| !config.partition_columns().contains(index));
        let leaves = stored.flat_map(|(column, field)| {
            leaf_positions(&field.data_type).into_iter().filter_map(move |fields| {
                let found = Self::within(field, &fields, config.mapping())?;
                Some((ColumnPath { column, fields }, found))
            })
        });
        leaves.collect()
    }

    fn keys<'a>(&'a self, group: &'a str) -> Vec<&'a str> {
        std::iter::once(group).chain(self.path.iter().map(String::as_str)).collect()
    }
}

/// The way down through structs to each value that is no struct.
fn leaf_positions(data_type: &DataType) -> Vec<Vec<usize>> {
    let DataType::Struct(inner) = data_type else { return vec![Vec::new()] };
    let below = inner.fields.iter().enumerate().flat_map(|(index, field)| {
        leaf_positions(&field.data_type).into_iter().map(move |rest| [vec![index], rest].concat())
    });
    below.collect()
}

/// The statistics of some columns for a list of files, as logged. Null means unknown.
#[derive(Debug, Clone)]
pub struct LoggedStatistics {
    /// The rows of each file, deleted ones included.
    pub num_records: Int64Array,
    /// One for each column that was asked for.
    pub columns: Vec<LoggedColumn>,
}

/// One column's statistics, with an entry for each file. Null means unknown.
#[derive(Debug, Clone)]
pub struct LoggedColumn {
    /// The lowest values.
    pub min: ArrayRef,
    /// The highest values.
    pub max: ArrayRef,
    /// The counts of nulls.
    pub null_count: Int64Array,
}

/// The rows in each file, deleted ones included, where the statistics say.
pub fn row_counts(list: &FileList) -> Result<Int64Array> {
    Ok(LoggedStatistics::read(list, &[])?.num_records)
}

/// Whether each file's bounds are values of live rows, where the statistics say.
pub fn tight_bounds(list: &FileList) -> Result<ArrayRef> {
    Ok(read_values(list, &[(vec!["tightBounds"], &DataType::Boolean)])?.swap_remove(0))
}

impl LoggedStatistics {
    /// Reads the statistics of `columns` from the JSON or the struct that `list` has.
    pub fn read(list: &FileList, columns: &[StatisticsColumn]) -> Result<Self> {
        let mut wanted = vec![(vec!["numRecords"], &DataType::Long)];
        for column in columns {
            wanted.push((column.keys("nullCount"), &DataType::Long));
            if column.bounded {
                wanted.extend(
                    ["minValues", "maxValues"].map(|g| (column.keys(g), &column.data_type)),
                );
            }
        }
        let mut values = read_values(list, &wanted)?.into_iter();
        let mut next = |data_type: &DataType, read: bool| {
            let value = if read { values.next() } else { None };
            value.unwrap_or_else(|| new_null_array(&data_type.to_arrow(), list.len()))
        };
        let num_records = next(&DataType::Long, true).as_primitive().clone();
        let columns = columns.iter().map(|column| LoggedColumn {
            null_count: next(&DataType::Long, true).as_primitive().clone(),
            min: next(&column.data_type, column.bounded),
            max: next(&column.data_type, column.bounded),
        });
        Ok(Self { num_records, columns: columns.collect() })
    }

    /// Bounds that hold for column `index` whichever engine wrote the statistics.
    pub fn bounds(&self, index: usize, column: &StatisticsColumn) -> Bounds {
        let LoggedColumn { min, max, null_count } = &self.columns[index];
        let (files, rows) = (self.num_records.len(), &self.num_records);
        // Under a deletion vector, only "none" and "all" still say something.
        let nulls_are = |file, count| null_count.is_valid(file) && null_count.value(file) == count;
        Bounds {
            min: loosened(min, column, Side::Low),
            max: loosened(max, column, Side::High),
            may_have_null: BooleanBuffer::collect_bool(files, |file| !nulls_are(file, 0)),
            may_have_value: BooleanBuffer::collect_bool(files, |file| {
                rows.is_null(file) || !nulls_are(file, rows.value(file))
            }),
            // Statistics copied from a Parquet footer leave NaN out, and nothing tells them apart.
            may_have_nan: BooleanBuffer::new_set(files),
        }
    }
}

fn read_values(list: &FileList, wanted: &[(Vec<&str>, &DataType)]) -> Result<Vec<ArrayRef>> {
    let from_json = list.stats().map(|documents| json::pick(documents, wanted)).transpose()?;
    let values = wanted.iter().enumerate().map(|(index, (path, data_type))| {
        let parsed = list.stats_parsed().and_then(|parsed| {
            let root: ArrayRef = Arc::new(parsed.clone());
            let leaf = path.iter().try_fold(root, |parent, name| struct_child(&parent, name))?;
            convert_primitive(&leaf, data_type).ok()
        });
        let arrow_type = data_type.to_arrow();
        Ok(match (from_json.as_ref().map(|values| values[index].clone()), parsed) {
            (Some(json), Some(parsed)) => {
                arrow::compute::kernels::zip::zip(&arrow::compute::is_null(&json)?, &parsed, &json)?
            }
            (json, parsed) => {
                json.or(parsed).unwrap_or_else(|| new_null_array(&arrow_type, list.len()))
            }
        })
    });
    values.collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Low = -1,
    High = 1,
}

/// Moves a bound outwards by as much as a writer may have rounded it inwards.
fn loosened(bounds: &ArrayRef, column: &StatisticsColumn, side: Side) -> ArrayRef {
    match column.data_type {
        // Cut to milliseconds. Before 1970, some writers cut towards zero.
        DataType::Timestamp | DataType::TimestampNtz => {
            let moved =
                bounds.as_primitive::<TimestampMicrosecondType>().unary(|micros| match side {
                    Side::Low if micros > 0 => micros,
                    _ => micros.saturating_add(side as i64 * 1000),
                });
            Arc::new(as_type::<TimestampMicrosecondType>(moved, bounds))
        }
        // delta-rs logs decimals as floats.
        DataType::Decimal { precision: 16.., .. } => {
            let moved = bounds.as_primitive::<Decimal128Type>().unary(|digits| {
                digits.saturating_add(side as i128 * (digits / EXACT_IN_FLOAT).abs() * 2)
            });
            Arc::new(as_type::<Decimal128Type>(moved, bounds))
        }
        // An old file's `3.4` stands for the float, which is 3.4000000953… as a double.
        DataType::Double if column.was_float => {
            Arc::new(bounds.as_primitive::<Float64Type>().unary::<_, Float64Type>(|value| {
                let as_float = f64::from(value as f32);
                if side == Side::Low { value.min(as_float) } else { value.max(as_float) }
            }))
        }
        // A cut maximum may be a bare prefix, or end in U+FFFD, which is not the last character.
        DataType::String if side == Side::High => {
            let raised = bounds.as_string_view().iter().map(|text| match text {
                Some(cut) if cut.len() >= MIN_CUT_STRING || cut.ends_with('\u{fffd}') => {
                    Some(format!("{}{}{1}", cut.trim_end_matches('\u{fffd}'), char::MAX).into())
                }
                whole => whole.map(std::borrow::Cow::from),
            });
            Arc::new(raised.collect::<StringViewArray>())
        }
        _ => bounds.clone(),
    }
}

fn as_type<T: arrow::datatypes::ArrowPrimitiveType>(
    values: arrow::array::PrimitiveArray<T>,
    like: &ArrayRef,
) -> arrow::array::PrimitiveArray<T> {
    values.with_data_type(like.data_type().clone())
}
