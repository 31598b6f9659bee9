//! Rows as plain Rust values, whose derived equality is the one the crate promises.
//!
//! Turning values into arrays picks at random among the ways to store them.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::*;
use fastrand::Rng;
use parquet::variant::{Variant, VariantBuilder};
use prodelta_core::arrays::assemble;
use prodelta_core::schema::{is_variant, list_of, map_of, utc_timestamp, variant_type};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Null,
    /// Stands for one value of any scalar type, or of a variant.
    Scalar(i64),
    Struct(Vec<Value>),
    List(Vec<Value>),
    /// Sorted.
    Map(Vec<Value>),
}

pub(super) type Row = Vec<Value>;

/// The scalar that a float column stores as NaN.
const NAN: i64 = 3;

pub(super) fn random_schema(rng: &mut Rng, columns: usize) -> SchemaRef {
    Arc::new(Schema::new(random_fields(rng, columns, 3)))
}

fn random_fields(rng: &mut Rng, count: usize, depth: usize) -> Fields {
    (0..count).map(|i| Field::new(format!("f{i}"), random_type(rng, depth), true)).collect()
}

fn random_type(rng: &mut Rng, depth: usize) -> DataType {
    use DataType::*;
    match if depth == 0 { u8::MAX } else { rng.u8(..7) } {
        0 => list_of(random_type(rng, depth - 1)),
        1 => map_of(rng.choice([Int32, Utf8View, Float64]).unwrap(), random_type(rng, depth - 1)),
        2 => {
            let count = rng.usize(1..3);
            Struct(random_fields(rng, count, depth - 1))
        }
        _ => {
            let numbers = [Int8, Int16, Int32, Int64, Float32, Float64, Decimal128(30, 0)];
            let others = [Null, Boolean, Utf8View, BinaryView, Utf8, Date32, utc_timestamp()];
            rng.choice([&numbers[..], &others, &[variant_type()]].concat()).unwrap()
        }
    }
}

/// Rows drawn from a pool of `distinct`, so that even wide ones repeat.
pub(super) fn random_rows(rng: &mut Rng, schema: &Schema, distinct: usize, len: usize) -> Vec<Row> {
    let mut pool: Vec<Row> = Vec::new();
    for _ in 0..distinct {
        let mut row: Row = schema.fields().iter().map(|f| random_field(rng, f)).collect();
        // Near misses: rows that differ in one column at most.
        if let Some(earlier) = pool.last().filter(|_| !row.is_empty() && rng.bool()) {
            let column = rng.usize(..row.len());
            let value = row.swap_remove(column);
            row = earlier.clone();
            row[column] = value;
        }
        pool.push(row);
    }
    (0..len).map(|_| rng.choice(&pool).unwrap().clone()).collect()
}

fn random_field(rng: &mut Rng, field: &Field) -> Value {
    if field.is_nullable() && rng.u8(..5) == 0 {
        return Value::Null;
    }
    random_value(rng, field.data_type())
}

fn random_value(rng: &mut Rng, data_type: &DataType) -> Value {
    let items = |rng: &mut Rng, item: &Field| -> Vec<Value> {
        (0..rng.u8(..4)).map(|_| random_field(rng, item)).collect()
    };
    match data_type {
        DataType::Null => Value::Null,
        DataType::Boolean => Value::Scalar(rng.i64(0..2)),
        DataType::List(element) => Value::List(items(rng, element)),
        DataType::Map(entry, _) => sorted_map(items(rng, entry)),
        DataType::Struct(fields) if !is_variant(data_type) => {
            Value::Struct(fields.iter().map(|field| random_field(rng, field)).collect())
        }
        _ => Value::Scalar(rng.i64(0..5)),
    }
}

fn sorted_map(mut entries: Vec<Value>) -> Value {
    entries.sort();
    Value::Map(entries)
}

pub(super) fn to_batch(rng: &mut Rng, schema: &SchemaRef, rows: &[Row]) -> RecordBatch {
    assemble(schema, to_columns(rng, schema.fields(), rows), rows.len()).unwrap()
}

fn to_columns(rng: &mut Rng, fields: &Fields, rows: &[Row]) -> Vec<ArrayRef> {
    let column = |i: usize| rows.iter().map(|row| row[i].clone()).collect();
    fields.iter().enumerate().map(|(i, field)| to_array(rng, field, column(i))).collect()
}

/// A slice of a longer array, with other values hidden under its nulls.
fn to_array(rng: &mut Rng, field: &Field, values: Vec<Value>) -> ArrayRef {
    let (offset, len) = (rng.usize(..3), values.len());
    let padding: Vec<Value> = (0..offset).map(|_| random_field(rng, field)).collect();
    let values = [padding.clone(), values, padding].concat();
    let nulls: NullBuffer = values.iter().map(|value| *value != Value::Null).collect();
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);

    let data_type = field.data_type();
    let (mut scalars, mut nested) = (Vec::new(), Vec::new());
    for value in values {
        match if value == Value::Null { random_value(rng, data_type) } else { value } {
            Value::Null => scalars.push(0),
            Value::Scalar(scalar) => scalars.push(scalar),
            Value::Struct(items) | Value::List(items) => nested.push(items),
            Value::Map(mut entries) => {
                rng.shuffle(&mut entries);
                nested.push(entries);
            }
        }
    }
    let offsets = OffsetBuffer::from_lengths(nested.iter().map(Vec::len));
    let array: ArrayRef = match data_type {
        DataType::Null => Arc::new(NullArray::new(scalars.len())),
        DataType::List(element) => {
            let elements = to_array(rng, element, nested.concat());
            Arc::new(ListArray::new(element.clone(), offsets, elements, nulls))
        }
        DataType::Map(entry, _) => {
            let entries = to_array(rng, entry, nested.concat()).as_struct().clone();
            Arc::new(MapArray::new(entry.clone(), offsets, entries, nulls, false))
        }
        DataType::Struct(fields) if !is_variant(data_type) => {
            Arc::new(StructArray::new(fields.clone(), to_columns(rng, fields, &nested), nulls))
        }
        _ => {
            let data = to_scalars(rng, data_type, scalars).to_data();
            make_array(data.into_builder().nulls(nulls).build().unwrap())
        }
    };
    array.slice(offset, len)
}

fn to_scalars(rng: &mut Rng, data_type: &DataType, scalars: Vec<i64>) -> ArrayRef {
    let scalars = scalars.into_iter();
    let array: ArrayRef = match data_type {
        DataType::Struct(_) => return variants(scalars.map(|n| to_variant(rng, n)).collect()),
        DataType::Float32 | DataType::Float64 => {
            Arc::new(Float64Array::from_iter_values(scalars.map(|n| match n {
                0 => rng.choice([0.0, -0.0]).unwrap(),
                NAN => f64::from_bits(f64::NAN.to_bits() | rng.u64(..)),
                _ => n as f64,
            })))
        }
        // Short and long values, which differ only in their last byte.
        DataType::Utf8View | DataType::BinaryView | DataType::Utf8 => {
            super::strings(scalars.map(|n| format!("{n:0width$}", width = 12 + n as usize / 2)))
        }
        _ => super::longs(scalars),
    };
    cast(&array, data_type).unwrap()
}

fn to_variant(rng: &mut Rng, scalar: i64) -> (Vec<u8>, Vec<u8>) {
    let mut dictionary = ["n", "other", "unused"];
    rng.shuffle(&mut dictionary);
    let mut builder = VariantBuilder::new().with_field_names(dictionary);
    let number = if rng.bool() { Variant::Int8(scalar as i8) } else { Variant::Int64(scalar) };
    let mut fields = [("n", number), ("other", Variant::from("text"))];
    rng.shuffle(&mut fields);
    let mut object = builder.new_object();
    fields.into_iter().for_each(|(key, value)| object.insert(key, value));
    object.finish();
    builder.finish()
}

/// A variant column from pairs of metadata and value.
pub(super) fn variants(pairs: Vec<(Vec<u8>, Vec<u8>)>) -> ArrayRef {
    let DataType::Struct(fields) = variant_type() else { unreachable!() };
    let metadata = Arc::new(BinaryArray::from_iter_values(pairs.iter().map(|pair| &pair.0)));
    let values = Arc::new(BinaryArray::from_iter_values(pairs.iter().map(|pair| &pair.1)));
    Arc::new(StructArray::new(fields, vec![metadata, values], None))
}

pub(super) fn to_rows(batch: &RecordBatch) -> Vec<Row> {
    transpose(batch.columns(), batch.num_rows())
}

fn transpose(columns: &[ArrayRef], len: usize) -> Vec<Row> {
    let columns: Vec<Vec<Value>> = columns.iter().map(|column| to_values(column)).collect();
    (0..len).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect()
}

fn to_values(array: &dyn Array) -> Vec<Value> {
    let rows = 0..array.len();
    let cast_to = |data_type| cast(array, &data_type).unwrap();
    let values: Vec<Value> = match array.data_type() {
        DataType::List(_) => {
            rows.map(|row| Value::List(to_values(&array.as_list::<i32>().value(row)))).collect()
        }
        DataType::Map(..) => {
            rows.map(|row| sorted_map(to_values(&array.as_map().value(row)))).collect()
        }
        DataType::Struct(_) if is_variant(array.data_type()) => {
            let part = |i: usize| array.as_struct().column(i).as_binary::<i32>().iter();
            let read = |(metadata, value): (Option<&[u8]>, Option<&[u8]>)| {
                Variant::try_new(metadata?, value?).ok()?.get_object_field("n")?.as_int64()
            };
            zip(part(0), part(1)).map(|pair| Value::Scalar(read(pair).unwrap_or(-1))).collect()
        }
        DataType::Struct(_) => {
            let rows = transpose(array.as_struct().columns(), array.len());
            rows.into_iter().map(Value::Struct).collect()
        }
        DataType::BinaryView => to_values(&cast_to(DataType::Utf8View)),
        // NaN is the one value that the cast turns into null.
        _ => {
            let longs = cast_to(DataType::Int64);
            let longs = longs.as_primitive::<Int64Type>();
            longs.iter().map(|long| Value::Scalar(long.unwrap_or(NAN))).collect()
        }
    };
    let nulls = array.logical_nulls().unwrap_or_else(|| NullBuffer::new_valid(array.len()));
    zip(values, &nulls).map(|(value, valid)| if valid { value } else { Value::Null }).collect()
}
