//! Decoding a struct from the decoders of its wanted fields.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::datatypes::{DataType, FieldRef, Fields};
use prodelta_core::{Error, Result};

use super::{ColumnDecoder, Decoded, Opened};

pub(super) struct StructDecoder {
    fields: Fields,
    /// At least one.
    children: Vec<Box<dyn ColumnDecoder>>,
    /// The definition level at which it is not null.
    depth: usize,
}

impl StructDecoder {
    /// The decoder of the struct `field` with only these `children`, and what that leaves of it.
    pub(super) fn of(field: &FieldRef, depth: usize, children: Vec<Opened>) -> Opened {
        let (fields, children): (Vec<_>, _) = children.into_iter().unzip();
        let fields = Fields::from(fields);
        let narrowed = field.as_ref().clone().with_data_type(DataType::Struct(fields.clone()));
        (Arc::new(narrowed), Box::new(Self { fields, children, depth }))
    }
}

impl ColumnDecoder for StructDecoder {
    fn read(&mut self, rows: &[u32]) -> Result<Decoded> {
        let Decoded { values, mut nulls, offsets } = self.children[0].read(rows)?;
        let mut columns = vec![values];
        for child in &mut self.children[1..] {
            let decoded = child.read(rows)?;
            if decoded.offsets != offsets {
                return Err(Error::corrupt("the fields of a list disagree on its length"));
            }
            columns.push(decoded.values);
        }
        nulls.truncate(self.depth);
        let own = nulls.last().cloned().flatten();
        let values = Arc::new(StructArray::try_new(self.fields.clone(), columns, own)?);
        Ok(Decoded { values, nulls, offsets })
    }
}
