//! Storing columns in the narrowest types that hold their values, which is faster than compressing.

use std::ops::{BitOr, BitXor, Shr};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, DictionaryArray, Int8Array, Int16Array,
    Int32Array, Int64Array, PrimitiveArray, RecordBatch, StringViewArray, UInt8Array, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, SchemaRef, UInt8Type};
use foldhash::{HashMap, HashMapExt};
use prodelta_core::Result;
use prodelta_core::arrays::{assemble, unnamed_batch};

/// Every slice of a batch that is stored has its own copy of a dictionary.
const MAX_DICTIONARY_BYTES: usize = 2048;
const MAX_DICTIONARY_VALUES: usize = 128;

/// `rows` with integers and decimals as the smallest integers, and repeated text as a dictionary.
/// The columns lose their names.
pub fn narrowed(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(|values| {
        let narrow = match values.data_type() {
            DataType::Int32 => narrow_numbers(values.as_primitive::<Int32Type>()),
            DataType::Int64 => narrow_numbers(values.as_primitive::<Int64Type>()),
            DataType::Decimal128(..) => narrow_numbers(values.as_primitive::<Decimal128Type>()),
            DataType::Utf8View => dictionary(values.as_string_view())?,
            _ => None,
        };
        Ok(Some(narrow.unwrap_or_else(|| values.clone())))
    });
    unnamed_batch(columns.collect::<Result<Vec<_>>>()?, rows.num_rows())
}

/// [`narrowed`] `rows` in the types of `schema`.
pub fn widened(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(values, field)| {
        Ok(match field.data_type() {
            decimal @ DataType::Decimal128(..) if values.data_type().is_integer() => {
                let unscaled = cast(values, &DataType::Int64)?;
                let unscaled = unscaled.as_primitive::<Int64Type>();
                Arc::new(
                    unscaled.unary::<_, Decimal128Type>(i128::from).with_data_type(decimal.clone()),
                )
            }
            text @ DataType::Utf8View
                if let Some(keyed) = values.as_dictionary_opt::<UInt8Type>() =>
            {
                take(&cast(keyed.values(), text)?, keyed.keys(), None)?
            }
            other => cast(values, other)?,
        })
    });
    assemble(schema, columns.collect::<Result<_>>()?, rows.num_rows())
}

fn narrow_numbers<T>(numbers: &PrimitiveArray<T>) -> Option<ArrayRef>
where
    T: ArrowPrimitiveType,
    T::Native: Into<i128> + BitOr<Output = T::Native> + BitXor<Output = T::Native>,
    T::Native: Shr<usize, Output = T::Native>,
{
    // A negative number needs as many bits as its complement.
    let sign_bit = 8 * size_of::<T::Native>() - 1;
    let magnitudes = numbers.values().iter().map(|&number| number ^ (number >> sign_bit));
    let all: i128 = magnitudes.fold(T::Native::default(), BitOr::bitor).into();
    Some(match all.leading_zeros() {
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
    let (mut known, mut first_rows) = (HashMap::with_capacity(4 * most), Vec::new());
    let mut keys = vec![0; texts.len()];
    let nulls = texts.nulls();
    // Equal views are equal texts. A text that has several views merely gets several entries.
    for ((row, &view), key) in texts.views().iter().enumerate().zip(&mut keys) {
        let view = if nulls.is_some_and(|nulls| nulls.is_null(row)) { u128::MAX } else { view };
        *key = match known.get(&view) {
            Some(&key) => key,
            None if first_rows.len() == most => return Ok(None),
            None => {
                first_rows.push(row as u32);
                *known.entry(view).or_insert(first_rows.len() as u8 - 1)
            }
        };
    }
    let first_rows = UInt32Array::from(first_rows);
    let values = take(texts, &first_rows, None)?;
    if values.as_string_view().lengths().map(|it| it as usize).sum::<usize>() > MAX_DICTIONARY_BYTES
    {
        return Ok(None);
    }
    let values = cast(&values, &DataType::Utf8)?;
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
                let rows = unnamed_batch(columns.into_iter().map(Some), 8).unwrap();
                let stored = narrowed(&rows).unwrap();
                assert!(matches!(stored.column(2).data_type(), DataType::Dictionary(..)));
                assert_eq!(widened(&stored, rows.schema_ref()).unwrap(), rows);
            }
        }
    }
}
