//! Storing columns in the narrowest types that hold their values, which is faster than compressing.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, DictionaryArray, Int8Array, Int16Array,
    Int32Array, Int64Array, PrimitiveArray, RecordBatch, StringViewArray, UInt8Array, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, SchemaRef};
use hashbrown::HashMap;
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_core::schema::{retyped, without_views};

use crate::graph::schema_of;

/// Every block has its own copy of a dictionary.
const MAX_DICTIONARY_BYTES: usize = 2048;
const MAX_DICTIONARY_VALUES: usize = 128;

pub(super) fn narrowed(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(|values| {
        let narrow = match values.data_type() {
            DataType::Int32 => narrow_numbers(values.as_primitive::<Int32Type>()),
            DataType::Int64 => narrow_numbers(values.as_primitive::<Int64Type>()),
            DataType::Decimal128(..) => narrow_numbers(values.as_primitive::<Decimal128Type>()),
            DataType::Utf8View => dictionary(values.as_string_view())?,
            _ => None,
        };
        Ok(narrow.unwrap_or_else(|| values.clone()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let schema = schema_of(columns.iter().map(|values| values.data_type().clone()));
    // Arrow IPC would store a string or binary view array with all the buffers that it points into.
    retyped(&assemble(&schema, columns, rows.num_rows())?, &without_views(&schema))
}

/// Stored `rows` in the types of `schema`.
pub(super) fn widened(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(values, field)| {
        Ok(match field.data_type() {
            decimal @ DataType::Decimal128(..) if values.data_type().is_integer() => {
                let unscaled = cast(values, &DataType::Int64)?;
                let unscaled = unscaled.as_primitive::<Int64Type>();
                Arc::new(
                    unscaled.unary::<_, Decimal128Type>(i128::from).with_data_type(decimal.clone()),
                )
            }
            other => cast(values, other)?,
        })
    });
    assemble(schema, columns.collect::<Result<_>>()?, rows.num_rows())
}

fn narrow_numbers<T>(numbers: &PrimitiveArray<T>) -> Option<ArrayRef>
where
    T: ArrowPrimitiveType<Native: Into<i128>>,
{
    // A negative number needs as many bits as its complement.
    let magnitudes =
        numbers.values().iter().map(|&number| number.into()).map(|n: i128| n ^ (n >> 127));
    Some(match magnitudes.fold(0, |all, magnitude| all | magnitude).leading_zeros() {
        121.. => Arc::new(numbers.unary(|n| n.into() as i8) as Int8Array),
        113.. => Arc::new(numbers.unary(|n| n.into() as i16) as Int16Array),
        97.. => Arc::new(numbers.unary(|n| n.into() as i32) as Int32Array),
        65.. => Arc::new(numbers.unary(|n| n.into() as i64) as Int64Array),
        _ => return None,
    })
}

/// `texts` as a dictionary, if few short ones repeat.
fn dictionary(texts: &StringViewArray) -> Result<Option<ArrayRef>> {
    let most = MAX_DICTIONARY_VALUES.min(texts.len() / 4);
    let (mut known, mut first_rows) = (HashMap::new(), Vec::new());
    let mut keys = Vec::with_capacity(texts.len());
    // Equal views are equal texts. A text that has several views merely gets several entries.
    for (row, &view) in texts.views().iter().enumerate() {
        let view = texts.is_valid(row).then_some(view);
        keys.push(*known.entry(view).or_insert_with(|| {
            first_rows.push(row as u32);
            (first_rows.len() - 1) as u8
        }));
        if first_rows.len() > most {
            return Ok(None);
        }
    }
    let values = cast(&take(texts, &UInt32Array::from(first_rows), None)?, &DataType::Utf8)?;
    if values.as_string::<i32>().value_data().len() > MAX_DICTIONARY_BYTES {
        return Ok(None);
    }
    Ok(Some(Arc::new(DictionaryArray::try_new(
        UInt8Array::new(keys.into(), texts.nulls().cloned()),
        values,
    )?)))
}

#[cfg(test)]
mod tests {
    use arrow::array::Decimal128Array;

    use super::*;

    #[test]
    fn values_at_the_edge_of_each_width_come_back() {
        for bits in [7, 15, 31, 63, 100] {
            for edge in [(1_i128 << bits) - 1, 1 << bits, -(1 << bits), -(1 << bits) - 1] {
                let texts = [Some("short"), None].repeat(4);
                let columns: Vec<ArrayRef> = vec![
                    Arc::new(Decimal128Array::from([Some(edge), None].repeat(4))),
                    Arc::new(Int64Array::from(vec![edge as i64; 8])),
                    Arc::new(StringViewArray::from(texts)),
                ];
                let schema = schema_of(columns.iter().map(|it| it.data_type().clone()));
                let rows = assemble(&schema, columns, 8).unwrap();
                let stored = narrowed(&rows).unwrap();
                assert!(matches!(stored.column(2).data_type(), DataType::Dictionary(..)));
                assert_eq!(widened(&stored, &schema).unwrap(), rows);
            }
        }
    }
}
