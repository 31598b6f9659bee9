//! Keys, and their *slots*: the `i64` by which stored rows are sorted (spec/views.md).
//!
//! Equal keys have equal slots, but different keys may share one. So a slot only finds candidates,
//! whose key values must then be compared.

use std::iter::zip;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use prodelta_core::Result;
use prodelta_core::schema::is_variant;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug, Clone)]
pub(crate) struct Key {
    pub(crate) columns: Vec<usize>,
    /// False if a key with a null equals no other, as in most joins. Such rows are never stored.
    pub(crate) nulls_match: bool,
}

impl Key {
    pub(crate) fn new(columns: impl IntoIterator<Item = usize>) -> Self {
        Self { columns: columns.into_iter().collect(), nulls_match: true }
    }

    pub(crate) fn of(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.columns.iter().map(|&column| rows.column(column).clone()).collect()
    }

    /// The rows whose key can equal another.
    pub(crate) fn can_match(&self, rows: &RecordBatch) -> BooleanBuffer {
        let keys = if self.nulls_match { Vec::new() } else { self.of(rows) };
        let nulls = keys.iter().filter_map(|key| key.logical_nulls()).map(NullBuffer::into_inner);
        nulls.fold(BooleanBuffer::new_set(rows.num_rows()), |all, valid| &all & &valid)
    }

    pub(crate) fn slots(&self, rows: &RecordBatch) -> Result<Vec<i64>> {
        let mut slots: Vec<i64> = match self.of(rows).as_slice() {
            // A number is its own slot. Rows that change together often have neighbouring IDs or
            // dates, and then share blocks.
            [only] if is_whole_number(only.data_type()) => {
                let numbers = cast(only, &DataType::Int64)?;
                let mut slots = numbers.as_primitive::<Int64Type>().values().to_vec();
                let nulls = numbers.nulls().map(|nulls| !nulls.inner());
                nulls
                    .iter()
                    .flat_map(BooleanBuffer::set_indices)
                    .for_each(|row| slots[row] = i64::MIN);
                slots
            }
            keys => {
                stable_hashes(keys, rows.num_rows())?.into_iter().map(u64::cast_signed).collect()
            }
        };
        // Spread the rows with a null key over many slots. They match nothing, and might not fit in
        // memory if they shared one.
        let unmatched = !&self.can_match(rows);
        if unmatched.count_set_bits() > 0 {
            let spread = stable_hashes(rows.columns(), rows.num_rows())?;
            unmatched.set_indices().for_each(|row| slots[row] = spread[row].cast_signed());
        }
        Ok(slots)
    }
}

pub(crate) fn is_whole_number(data_type: &DataType) -> bool {
    data_type.is_integer() || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// One hash for each row. The hashes are part of the stored format, so no release may change them.
/// Floats must be normalised.
pub(crate) fn stable_hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    for column in columns {
        zip(&mut hashes, value_hashes(column)?)
            .for_each(|(hash, value)| *hash = pair(*hash, value));
    }
    Ok(hashes)
}

fn pair(first: u64, second: u64) -> u64 {
    xxh3_64(&(u128::from(second) << 64 | u128::from(first)).to_le_bytes())
}

fn value_hashes(values: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes: Vec<u64> = match values.data_type() {
        of if is_whole_number(of) || *of == DataType::Boolean => {
            let numbers = cast(values, &DataType::Int64)?;
            let numbers = numbers.as_primitive::<Int64Type>().iter();
            numbers.map(|number| number.unwrap_or(0).cast_unsigned()).collect()
        }
        of if of.is_floating() => {
            let floats = cast(values, &DataType::Float64)?;
            floats.as_primitive::<Float64Type>().values().iter().map(|x| x.to_bits()).collect()
        }
        DataType::Decimal128(..) => {
            let unscaled = values.as_primitive::<Decimal128Type>().values().iter();
            unscaled.map(|number| xxh3_64(&number.to_le_bytes())).collect()
        }
        of if of.is_string() || of.is_binary() => {
            let bytes = cast(values, &DataType::BinaryView)?;
            bytes.as_binary_view().iter().map(|bytes| bytes.map_or(0, xxh3_64)).collect()
        }
        of @ DataType::Struct(_) if !is_variant(of) => {
            stable_hashes(values.as_struct().columns(), values.len())?
        }
        DataType::List(_) => {
            let (lists, of_list) =
                (values.as_list::<i32>(), |items: &[u64]| items.iter().copied().fold(0, pair));
            let items = value_hashes(lists.values())?;
            let spans = lists.offsets().windows(2);
            spans.map(|span| of_list(&items[span[0] as usize..span[1] as usize])).collect()
        }
        // Equal maps and variants may have different bytes, so they all hash to 0.
        _ => vec![0; values.len()],
    };
    let nulls = values.logical_nulls().map(|nulls| !nulls.inner());
    nulls.iter().flat_map(BooleanBuffer::set_indices).for_each(|row| hashes[row] = 0);
    Ok(hashes)
}
