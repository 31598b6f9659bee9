//! Columns of random types, nested ones too, with random values.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, MapArray, StringViewArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use fastrand::Rng;

/// `rows` values that nest at most `depth` times.
pub(crate) fn random_column(rng: &mut Rng, rows: usize, depth: usize) -> ArrayRef {
    let field =
        |name: &str, of: &ArrayRef| Arc::new(Field::new(name, of.data_type().clone(), true));
    let null_share = rng.choice([0.0, 0.0, 0.3, 0.95]).unwrap();
    let nulls = NullBuffer::from_iter((0..rows).map(|_| rng.f64() >= null_share));
    let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| rng.usize(..4)));
    let entries = offsets[rows] as usize;
    match if depth == 0 { 0 } else { rng.usize(..6) } {
        0..=1 => scalars(rng, nulls),
        2..=3 => {
            let parts = ["a", "b"].map(|name| (name, random_column(rng, rows, depth - 1)));
            let fields = parts.iter().map(|(name, part)| field(name, part)).collect();
            Arc::new(StructArray::new(fields, parts.map(|it| it.1).to_vec(), Some(nulls)))
        }
        4 => {
            let values = random_column(rng, entries, depth - 1);
            Arc::new(ListArray::new(field("element", &values), offsets, values, Some(nulls)))
        }
        _ => {
            let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..entries as i64));
            let values = random_column(rng, entries, depth - 1);
            let key = Arc::new(Field::new("key", DataType::Int64, false));
            let pairs = StructArray::from(vec![(key, keys), (field("value", &values), values)]);
            let pair = Field::new("key_value", DataType::Struct(pairs.fields().clone()), false);
            Arc::new(MapArray::new(Arc::new(pair), offsets, pairs, Some(nulls), false))
        }
    }
}

fn scalars(rng: &mut Rng, nulls: NullBuffer) -> ArrayRef {
    let spread = rng.choice([1, 12, 100_000]).unwrap();
    let numbers = (0..nulls.len()).map(|_| rng.i64(-1..spread)).collect();
    let numbers = Int64Array::new(numbers, Some(nulls));
    let texts =
        numbers.iter().map(|number| Some(format!("{:é>1$}", number?, number? as usize % 20)));
    let types = [
        DataType::Boolean,
        DataType::Int8,
        DataType::Int16,
        DataType::Int32,
        DataType::Int64,
        DataType::Float32,
        DataType::Float64,
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        DataType::Decimal128(8, 2),
        DataType::Decimal128(15, 2),
        DataType::Decimal128(25, 2),
    ];
    match rng.usize(..types.len() + 4).checked_sub(4) {
        Some(chosen) => cast(&numbers, &types[chosen]).unwrap(),
        None if rng.bool() => Arc::new(StringViewArray::from_iter(texts)),
        None => Arc::new(StringViewArray::from_iter(texts).to_binary_view()),
    }
}
