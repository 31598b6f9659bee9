//! Arrays reduced to the few layouts that hashing and equality tell apart.

use std::iter::zip;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type};
use prodelta_core::schema::is_variant;
use prodelta_core::{Error, Result};

use super::variant::canonical_variants;

/// An array in which equal scalars have equal bits. The common types are not copied.
#[derive(Debug)]
pub(super) struct ComparedColumn {
    /// Absent if no row is null. The values of null rows are arbitrary.
    pub nulls: Option<NullBuffer>,
    pub values: Values,
}

#[derive(Debug)]
pub(super) enum Values {
    Bits32(ScalarBuffer<u32>),
    Bits64(ScalarBuffer<u64>),
    Bits128(ScalarBuffer<i128>),
    Bytes(BinaryViewArray),
    Struct(Vec<ComparedColumn>),
    List(Sequences),
    Map(Sequences),
}

/// The elements of lists, or the entries of maps.
#[derive(Debug)]
pub(super) struct Sequences {
    offsets: OffsetBuffer<i32>,
    /// Only those between the first offset and the last.
    pub items: Box<ComparedColumn>,
    pub item_count: usize,
}

impl Sequences {
    fn new(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> Result<Self> {
        let first = offsets[0].as_usize();
        let item_count = offsets[offsets.len() - 1].as_usize() - first;
        let items = Box::new(ComparedColumn::new(&items.slice(first, item_count))?);
        Ok(Self { offsets: offsets.clone(), items, item_count })
    }

    /// Where the items of `row` are in `self.items`.
    pub(super) fn range(&self, row: usize) -> Range<usize> {
        let position = |row: usize| (self.offsets[row] - self.offsets[0]).as_usize();
        position(row)..position(row + 1)
    }
}

impl ComparedColumn {
    /// Wraps `columns` as one struct column. Fails unless every row number fits in a `u32`.
    pub(super) fn of_rows(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        if u32::try_from(rows).is_err() {
            return Err(Error::unsupported(format!("{rows} rows are too many to compare at once")));
        }
        if let Some(column) = columns.iter().find(|column| column.len() != rows) {
            let found = column.len();
            return Err(Error::invalid(format!("a column has {found} rows instead of {rows}")));
        }
        Ok(Self { nulls: None, values: struct_of(columns)? })
    }

    fn new(array: &dyn Array) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { nulls, values: values_of(array)? })
    }

    #[inline(always)]
    pub(super) fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }
}

fn struct_of(fields: &[ArrayRef]) -> Result<Values> {
    fields.iter().map(|field| ComparedColumn::new(field)).collect::<Result<_>>().map(Values::Struct)
}

fn values_of(array: &dyn Array) -> Result<Values> {
    let as_type = |data_type: &DataType| values_of(&cast(array, data_type)?);
    Ok(match array.data_type() {
        DataType::Null => Values::Struct(Vec::new()),
        DataType::Boolean => {
            Values::Bits32(array.as_boolean().values().iter().map(u32::from).collect())
        }
        DataType::Float32 => {
            let floats = array.as_primitive::<Float32Type>().values();
            Values::Bits64(floats.iter().map(|&float| canonical_bits(float.into())).collect())
        }
        DataType::Float64 => {
            let floats = array.as_primitive::<Float64Type>().values();
            Values::Bits64(floats.iter().map(|&float| canonical_bits(float)).collect())
        }
        DataType::BinaryView => Values::Bytes(array.as_binary_view().clone()),
        DataType::Utf8View => Values::Bytes(array.as_string_view().clone().to_binary_view()),
        DataType::Struct(_) if is_variant(array.data_type()) => {
            Values::Bytes(canonical_variants(array.as_struct())?)
        }
        DataType::Struct(_) => struct_of(array.as_struct().columns())?,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            Values::List(Sequences::new(lists.offsets(), lists.values())?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            Values::Map(Sequences::new(maps.offsets(), maps.entries())?)
        }
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => {
            as_type(&DataType::Int32)?
        }
        DataType::Utf8 | DataType::LargeUtf8 => as_type(&DataType::Utf8View)?,
        DataType::Binary | DataType::LargeBinary => as_type(&DataType::BinaryView)?,
        DataType::Dictionary(_, values) => as_type(values)?,
        other => match other.primitive_width() {
            // Compare these as bytes: no integer here is wider than 16 bytes, and some intervals
            // are not aligned like an integer of their width.
            Some(width) if width > 16 || matches!(other, DataType::Interval(_)) => {
                let data = array.to_data();
                let bytes = &data.buffers()[0][data.offset() * width..][..data.len() * width];
                Values::Bytes(BinaryViewArray::from_iter_values(bytes.chunks(width)))
            }
            Some(4) => Values::Bits32(reinterpret(array)),
            Some(8) => Values::Bits64(reinterpret(array)),
            Some(16) => Values::Bits128(reinterpret(array)),
            _ => return Err(Error::unsupported(format!("cannot compare values of type {other}"))),
        },
    })
}

fn reinterpret<T: ArrowNativeType>(primitives: &dyn Array) -> ScalarBuffer<T> {
    let data = primitives.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// One bit pattern for all NaNs, and one for both zeros.
pub(super) fn canonical_bits(float: f64) -> u64 {
    if float.is_nan() { f64::NAN.to_bits() } else { (float + 0.0).to_bits() }
}

/// Fails unless `left` and `right` have matching types, so that equal bits mean equal values.
pub(super) fn check_comparable(left: &[ArrayRef], right: &[ArrayRef]) -> Result<()> {
    if left.len() != right.len() {
        let (left, right) = (left.len(), right.len());
        return Err(Error::invalid(format!("cannot compare {left} columns with {right}")));
    }
    let mut types = zip(left, right).map(|(left, right)| (left.data_type(), right.data_type()));
    match types.find(|(left, right)| !comparable(left, right)) {
        Some((left, right)) => Err(Error::invalid(format!("cannot compare {left} with {right}"))),
        None => Ok(()),
    }
}

/// Equality of types, apart from the names and nullability of nested fields.
fn comparable(left: &DataType, right: &DataType) -> bool {
    match (left, right) {
        (DataType::List(left), DataType::List(right))
        | (DataType::Map(left, _), DataType::Map(right, _)) => {
            comparable(left.data_type(), right.data_type())
        }
        _ if is_variant(left) || is_variant(right) => is_variant(left) && is_variant(right),
        (DataType::Struct(left), DataType::Struct(right)) => {
            left.len() == right.len()
                && zip(left, right).all(|(l, r)| comparable(l.data_type(), r.data_type()))
        }
        _ => left == right,
    }
}
