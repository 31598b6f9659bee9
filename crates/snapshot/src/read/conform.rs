//! From the types in which a file stores a column to the table's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewArray, new_null_array};
use arrow::datatypes::{DataType as ArrowType, Fields};
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::{ColumnMapping, NameIndex};
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_parquet::{Calendar, convert_primitive, field_id, unshredded};

/// Converts the columns of one file.
#[derive(Debug, Clone)]
pub(super) struct Conformer {
    pub(super) mapping: ColumnMapping,
    pub(super) calendar: Calendar,
    /// Whether bytes that are not UTF-8 become U+FFFD in a string. Otherwise they are an error.
    pub(super) is_lossy: bool,
}

/// Finds the fields of the table among those that a file stores side by side.
pub(super) struct StoredNames {
    mapping: ColumnMapping,
    names: NameIndex,
    /// Empty unless fields are found by their IDs.
    ids: HashMap<i64, usize>,
}

impl StoredNames {
    /// The position of the stored field that holds `field`.
    pub(super) fn find(&self, field: &Field) -> Option<usize> {
        match field.column_id().filter(|_| !self.ids.is_empty()) {
            Some(id) => self.ids.get(&id).copied(),
            None => self.names.find(field.physical_name(self.mapping)),
        }
    }
}

impl Conformer {
    pub(super) fn names_in(&self, stored: &Fields) -> StoredNames {
        let by_id = stored.iter().enumerate().rev().filter(|_| self.mapping == ColumnMapping::Id);
        StoredNames {
            mapping: self.mapping,
            names: NameIndex::new(stored.iter().map(|field| field.name())),
            ids: by_id.filter_map(|(at, field)| Some((field_id(field)?, at))).collect(),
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
                let names = self.names_in(stored);
                map_nested(array, &target, |at, wanted, columns| {
                    let field = &schema.fields[at];
                    match names.find(field) {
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
            (ArrowType::BinaryView, DataType::String, _) => self.text(array.as_binary_view()),
            (_, DataType::Timestamp, _) => {
                self.calendar.rebase_timestamps(convert_primitive(array, to)?)
            }
            _ => convert_primitive(array, to),
        }
    }

    fn text(&self, bytes: &BinaryViewArray) -> Result<ArrayRef> {
        // The whole array is checked with the arbitrary values under its nulls.
        if let Ok(text) = bytes.clone().to_string_view() {
            return Ok(Arc::new(text));
        }
        if !self.is_lossy && bytes.iter().flatten().any(|value| str::from_utf8(value).is_err()) {
            return Err(Error::corrupt("a string is not UTF-8").with_hint(
                "It is read with U+FFFD, but a rewrite would lose its bytes. With deletion \
                 vectors, its row can be deleted.",
            ));
        }
        let texts = bytes.iter().map(|value| value.map(String::from_utf8_lossy));
        Ok(Arc::new(StringViewArray::from_iter(texts)))
    }
}
