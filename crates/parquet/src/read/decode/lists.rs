//! Decoding a list or a map from the decoder of its elements.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray};
use arrow::datatypes::{DataType, FieldRef};
use prodelta_core::{Error, Result};

use super::{ColumnDecoder, Decoded, Opened};

pub(super) struct ListDecoder {
    /// The list or map, with only the wanted fields of its elements.
    data_type: DataType,
    elements: Box<dyn ColumnDecoder>,
    /// The definition level at which it is not null.
    depth: usize,
}

impl ListDecoder {
    /// The decoder of the list or map `field` with these elements, and what they leave of it. `None`
    /// for a map without its keys or without its values.
    pub(super) fn of(
        field: &FieldRef,
        depth: usize,
        (element, elements): Opened,
    ) -> Option<Opened> {
        let data_type = match (field.data_type(), element.data_type()) {
            (DataType::List(_), _) => DataType::List(element),
            (DataType::Map(_, is_sorted), DataType::Struct(pair)) if pair.len() == 2 => {
                DataType::Map(element, *is_sorted)
            }
            _ => return None,
        };
        let narrowed = field.as_ref().clone().with_data_type(data_type.clone());
        Some((Arc::new(narrowed), Box::new(Self { data_type, elements, depth })))
    }
}

impl ColumnDecoder for ListDecoder {
    fn read(&mut self, rows: &[u32]) -> Result<Decoded> {
        let Decoded { values, mut nulls, offsets } = self.elements.read(rows)?;
        nulls.truncate(self.depth);
        let own = nulls.last().cloned().flatten();
        let values: ArrayRef = match (self.data_type.clone(), offsets) {
            (DataType::List(element), Some(offsets)) => {
                Arc::new(ListArray::try_new(element, offsets, values, own)?)
            }
            (DataType::Map(entry, is_sorted), Some(offsets)) => {
                let entries = values.as_struct().clone();
                Arc::new(MapArray::try_new(entry, offsets, entries, own, is_sorted)?)
            }
            _ => return Err(Error::internal("the elements of a list are not repeated")),
        };
        Ok(Decoded { values, nulls, offsets: None })
    }
}
