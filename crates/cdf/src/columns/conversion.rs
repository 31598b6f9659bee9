//! From a column as one version defines it to the same column in another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::datatypes::DataType as ArrowType;
use prodelta_log::schema::ColumnMapping;
use prodelta_log::{DataType, Error, Result};
use prodelta_snapshot::read::convert_primitive;

use super::counterpart;

#[derive(Debug)]
pub(super) enum Conversion {
    Keep,
    Nulls,
    Widen(DataType),
    /// For each field, the one that it comes from.
    Struct(Vec<Option<(usize, Conversion)>>),
    List(Box<Conversion>),
    Map(Box<[Conversion; 2]>),
}

impl Conversion {
    /// `None` if the types are incompatible.
    pub(super) fn new(
        (from, from_mapping): (&DataType, ColumnMapping),
        (to, to_mapping): (&DataType, ColumnMapping),
    ) -> Option<Self> {
        use DataType::{Array, Map, Struct, Void};
        let inner = |from, to| Self::new((from, from_mapping), (to, to_mapping));
        let conversion = match (from, to) {
            (Struct(old), Struct(new)) => {
                let fields = new.fields.iter().map(|field| {
                    let Some(at) = counterpart((field, to_mapping), (old, from_mapping)) else {
                        return Some(None);
                    };
                    Some(Some((at, inner(&old.fields[at].data_type, &field.data_type)?)))
                });
                Self::Struct(fields.collect::<Option<_>>()?)
            }
            (Array { element: old, .. }, Array { element: new, .. }) => {
                Self::List(Box::new(inner(old, new)?))
            }
            (Map { key, value, .. }, Map { key: new_key, value: new_value, .. }) => {
                Self::Map(Box::new([inner(key, new_key)?, inner(value, new_value)?]))
            }
            _ if from == to => Self::Keep,
            (Void, _) => Self::Nulls,
            _ if from.widens_to(to) => Self::Widen(to.clone()),
            _ => return None,
        };
        let idle = conversion.keeps_each_part() && from.to_arrow() == to.to_arrow();
        Some(if idle { Self::Keep } else { conversion })
    }

    pub(super) fn keeps(&self) -> bool {
        matches!(self, Self::Keep)
    }

    fn keeps_each_part(&self) -> bool {
        match self {
            Self::Struct(fields) => fields.iter().enumerate().all(|(position, source)| {
                source.as_ref().is_some_and(|(at, inner)| *at == position && inner.keeps())
            }),
            Self::List(element) => element.keeps(),
            Self::Map(entry) => entry.iter().all(Self::keeps),
            other => other.keeps(),
        }
    }

    pub(super) fn apply(&self, array: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
        let (rows, nulls) = (array.len(), array.nulls().cloned());
        let misfit = || Error::internal(format!("a conversion does not lead to {to}"));
        Ok(match (self, to) {
            (Self::Keep, _) => array.clone(),
            (Self::Nulls, _) => new_null_array(to, rows),
            (Self::Widen(wider), _) => convert_primitive(array, wider)?,
            (Self::Struct(sources), ArrowType::Struct(fields)) => {
                let children = gather(sources, array.as_struct().columns(), fields, rows)?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, rows)?)
            }
            (Self::List(element), ArrowType::List(item)) => {
                let list = array.as_list::<i32>();
                let values = element.apply(list.values(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), values, nulls)?)
            }
            (Self::Map(both), ArrowType::Map(entry, _)) => {
                let ArrowType::Struct(pair) = entry.data_type() else { return Err(misfit()) };
                let map = array.as_map();
                let parts = both.iter().zip(map.entries().columns()).zip(pair);
                let parts = parts.map(|((part, old), field)| part.apply(old, field.data_type()));
                let entries =
                    StructArray::try_new(pair.clone(), parts.collect::<Result<_>>()?, None)?;
                let offsets = map.offsets().clone();
                Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?)
            }
            _ => return Err(misfit()),
        })
    }
}

/// The values of `fields`: converted from `columns` where they have a source, and else null.
pub(super) fn gather(
    sources: &[Option<(usize, Conversion)>],
    columns: &[ArrayRef],
    fields: &arrow::datatypes::Fields,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let values = sources.iter().zip(fields).map(|(source, field)| match source {
        Some((at, conversion)) => conversion.apply(&columns[*at], field.data_type()),
        None => Ok(new_null_array(field.data_type(), rows)),
    });
    values.collect()
}
