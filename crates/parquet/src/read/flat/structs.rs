//! Decoding a struct whose wanted fields are all flat.

use std::sync::Arc;

use arrow::array::StructArray;
use arrow::datatypes::{DataType, FieldRef, Fields};
use prodelta_core::Result;

use super::{Decoded, FlatColumn};

pub(super) struct FlatStruct {
    fields: Fields,
    /// At least one.
    children: Vec<Box<dyn FlatColumn>>,
    /// How many nullable structs lie on the way to its fields, itself included.
    depth: usize,
}

impl FlatStruct {
    /// The decoder of the struct `field` with only these `children`, and what that leaves of it.
    pub(super) fn of(
        field: &FieldRef,
        depth: usize,
        children: Vec<(FieldRef, Box<dyn FlatColumn>)>,
    ) -> (FieldRef, Box<dyn FlatColumn>) {
        let (fields, children): (Vec<_>, _) = children.into_iter().unzip();
        let fields = Fields::from(fields);
        let narrowed = field.as_ref().clone().with_data_type(DataType::Struct(fields.clone()));
        (Arc::new(narrowed), Box::new(Self { fields, children, depth }))
    }
}

impl FlatColumn for FlatStruct {
    fn read(&mut self, rows: &[u32]) -> Result<Decoded> {
        let (mut columns, mut nulls) = (Vec::new(), Vec::new());
        for child in &mut self.children {
            let decoded = child.read(rows)?;
            columns.push(decoded.values);
            nulls = decoded.nulls;
        }
        nulls.truncate(self.depth);
        let own = nulls.last().cloned().flatten();
        let values = Arc::new(StructArray::try_new(self.fields.clone(), columns, own)?);
        Ok(Decoded { values, nulls })
    }
}
