//! From the types in which a file stores a column to the table's.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType as ArrowType, Fields};
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::{ColumnMapping, find_name};
use prodelta_core::{DataType, Field, Result};
use prodelta_parquet::{Calendar, convert_primitive, field_id, unshredded};

/// Converts the columns of one file.
#[derive(Debug, Clone)]
pub(super) struct Conformer {
    pub(super) mapping: ColumnMapping,
    pub(super) calendar: Calendar,
}

impl Conformer {
    /// The position among a file's `stored` fields of the one that holds `field`.
    pub(super) fn find(&self, field: &Field, stored: &Fields) -> Option<usize> {
        let mut ids = stored.iter().map(|stored| field_id(stored));
        match field.column_id().filter(|_| self.mapping == ColumnMapping::Id) {
            Some(id) if ids.clone().any(|id| id.is_some()) => {
                ids.position(|found| found == Some(id))
            }
            _ => find_name(
                stored.iter().map(|f| f.name().as_str()),
                field.physical_name(self.mapping),
            ),
        }
    }

    /// `array`, as the file stores it, in the table's type `to`.
    pub(super) fn conform(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let target = to.to_arrow();
        match (array.data_type(), to, &target) {
            (ArrowType::Null, ..) | (_, DataType::Void, _) => {
                Ok(new_null_array(&target, array.len()))
            }
            (ArrowType::Struct(_), DataType::Variant, ArrowType::Struct(fields)) => {
                unshredded(array.as_struct(), fields)
            }
            (ArrowType::Struct(stored), DataType::Struct(schema), _) => {
                map_nested(array, &target, |at, wanted, columns| {
                    let field = &schema.fields[at];
                    match self.find(field, stored) {
                        Some(found) => self.conform(&columns[found], &field.data_type),
                        None => Ok(new_null_array(wanted.data_type(), array.len())),
                    }
                })
            }
            (ArrowType::List(_), DataType::Array { .. }, _)
            | (ArrowType::Map(..), DataType::Map { .. }, _) => {
                map_nested(array, &target, |at, _, parts| self.conform(&parts[at], to.parts()[at]))
            }
            (ArrowType::Date32, ..) => {
                convert_primitive(&self.calendar.rebase_dates(array.clone()), to)
            }
            (_, DataType::Timestamp, _) => {
                self.calendar.rebase_timestamps(convert_primitive(array, to)?)
            }
            _ => convert_primitive(array, to),
        }
    }
}
