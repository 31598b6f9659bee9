//! Converting a column's values from its type in one version to its type in another.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Error, ErrorKind, Result};
use prodelta_parquet::convert_primitive;

use super::Counterparts;

/// How to turn an array of the old type into one of the new type.
#[derive(Debug)]
pub(super) enum Conversion {
    /// The array is right as it is.
    Keep,
    /// The old type is `void`, so every value is null.
    Nulls,
    Widen(DataType),
    /// To a [common type](DataType::common_type) that is no widening.
    Cast,
    /// For each child of a struct, list or map: the old child's position and its conversion, or
    /// `None` if the child is new.
    Nested(Vec<Option<(usize, Conversion)>>),
}

impl Conversion {
    /// `None` if the types are incompatible. Only with `casts` may a value be rounded.
    pub(super) fn new(
        (from, from_mapping): (&DataType, ColumnMapping),
        (to, to_mapping): (&DataType, ColumnMapping),
        casts: bool,
    ) -> Option<Self> {
        use DataType::{Array, Map, Struct, Void};
        let inner = |from, to| Self::new((from, from_mapping), (to, to_mapping), casts);
        let conversion = match (from, to) {
            (Struct(old), Struct(new)) => {
                let counterparts = Counterparts::new(old, from_mapping);
                let fields = new.fields.iter().map(|field| {
                    let Some(at) = counterparts.position(field, to_mapping) else {
                        return Some(None);
                    };
                    Some(Some((at, inner(&old.fields[at].data_type, &field.data_type)?)))
                });
                Self::Nested(fields.collect::<Option<_>>()?)
            }
            (Array { .. }, Array { .. }) | (Map { .. }, Map { .. }) => {
                let parts = from.parts().into_iter().zip(to.parts()).enumerate();
                let parts = parts.map(|(at, (old, new))| Some(Some((at, inner(old, new)?))));
                Self::Nested(parts.collect::<Option<_>>()?)
            }
            _ if from == to => Self::Keep,
            (Void, _) => Self::Nulls,
            _ if from.widens_to(to) => Self::Widen(to.clone()),
            _ if casts && from.common_type(to).as_ref() == Some(to) => Self::Cast,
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
            Self::Nested(parts) => parts.iter().enumerate().all(|(position, source)| {
                source.as_ref().is_some_and(|(at, inner)| *at == position && inner.keeps())
            }),
            other => other.keeps(),
        }
    }

    pub(super) fn apply(&self, array: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
        match self {
            Self::Keep => Ok(array.clone()),
            Self::Nulls => Ok(new_null_array(to, array.len())),
            Self::Widen(wider) => convert_primitive(array, wider),
            Self::Cast => cast(array, to),
            Self::Nested(sources) => map_nested(array, to, |at, field, parts| match &sources[at] {
                Some((from, conversion)) => conversion.apply(&parts[*from], field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            }),
        }
    }
}

fn cast(array: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    /// A double holds every number of so many digits exactly, so one division rounds correctly.
    const EXACT_DIGITS: u8 = 15;
    let exact = |array: &ArrayRef, to: &ArrowType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
            .map_err(|error| Error::wrap(ErrorKind::Invalid, error))
    };
    match (array.data_type(), to) {
        (ArrowType::Decimal128(digits, _), ArrowType::Float64) if *digits > EXACT_DIGITS => {
            exact(&exact(array, &ArrowType::Utf8)?, to)
        }
        (ArrowType::Date32 | ArrowType::Timestamp(..), _) => {
            let unzoned = convert_primitive(array, &DataType::TimestampNtz)?;
            convert_primitive(&unzoned, &DataType::Timestamp)
        }
        _ => exact(array, to),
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, StructArray};
    use arrow::util::display::array_value_to_string;

    use super::*;
    use crate::testing::data_type;

    fn conversion(from: &str, to: &str) -> Option<Conversion> {
        Conversion::new(
            (&data_type(from), ColumnMapping::None),
            (&data_type(to), ColumnMapping::None),
            false,
        )
    }

    #[test]
    fn types_are_kept_converted_or_refused() {
        let (kept, converted, refused) = (Some(true), Some(false), None);
        let cases = [
            ("int", "int", kept),
            ("int", "long", converted),
            ("long", "int", refused),
            ("int", "string", refused),
            ("array<int>", "array<int>", kept),
            ("array<int>", "array<long>", converted),
            ("array<int>", "int", refused),
            ("map<int,int>", "map<int,string>", refused),
            ("struct<a:int,b:int>", "struct<a:int,b:int>", kept),
            ("struct<a:int,b:int>", "struct<b:int,a:int>", converted),
            ("struct<a:int,b:int>", "struct<a:int>", converted),
            ("struct<a:int>", "struct<a:string>", refused),
        ];
        for (from, to, expected) in cases {
            assert_eq!(conversion(from, to).map(|it| it.keeps()), expected, "{from} to {to}");
        }
    }

    #[test]
    fn a_struct_is_reordered_widened_and_filled_with_nulls() {
        let int = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
        let old: ArrayRef =
            Arc::new(StructArray::try_from(vec![("a", int(1)), ("b", int(2))]).unwrap());
        let to = "struct<b:long,c:int,a:int>";
        let conversion = conversion("struct<a:int,b:int>", to).unwrap();
        let new = conversion.apply(&old, &data_type(to).to_arrow()).unwrap();
        assert_eq!(new.data_type(), &data_type(to).to_arrow());
        assert_eq!(array_value_to_string(&new, 0).unwrap(), "{b: 2, c: , a: 1}");
    }
}
