//! `array_agg` and `string_agg`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, SchemaRef};
use prodelta_core::Result;
use prodelta_zset::ZSet;

use super::linear::converted;
use super::regroup::aggregated;
use super::{GroupFunction, Order};
use crate::state::Key;

/// An input row has the group key, a boolean that says whether to collect the row, the value, and
/// the sort keys.
pub(crate) struct Collect {
    pub(crate) order: Order,
    pub(crate) is_distinct: bool,
    pub(crate) into: Collection,
}

pub(crate) enum Collection {
    List,
    Text { separator: String },
}

impl GroupFunction for Collect {
    fn output(&self, rows: &ZSet, key: &Key, schema: &SchemaRef) -> Result<ZSet> {
        let (keys, rest) = rows.rows().columns().split_at(key.columns.len());
        let counts = rest[0].as_boolean();
        let listing = self.order.listing(rows, key, |row| match counts.value(row) {
            true if !self.is_distinct => rows.weights()[row],
            counts => counts.into(),
        })?;
        let items = take(&rest[1], &UInt32Array::from(listing.rows), None)?;
        aggregated(keys, listing.firsts, &self.collected(items, &listing.lengths)?, schema)
    }
}

impl Collect {
    /// Makes one list or string of each run of `lengths` items. A group without values gives null.
    fn collected(&self, items: ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
        let Collection::Text { separator } = &self.into else {
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
            let valid = NullBuffer::from_iter(lengths.iter().map(|&length| length > 0));
            return Ok(Arc::new(ListArray::try_new(item, offsets, items, Some(valid))?));
        };
        let texts = converted(&items, &DataType::Utf8View)?;
        let mut texts = texts.as_string_view().iter().flatten();
        let joined = lengths.iter().map(|&length| {
            (length > 0).then(|| Vec::from_iter(texts.by_ref().take(length)).join(separator))
        });
        Ok(Arc::new(StringViewArray::from_iter(joined)))
    }
}
