//! Variants rewritten so that equal values have equal bytes.
//!
//! Equality follows the equivalence classes of Parquet's variant encoding: integers and decimals
//! compare as numbers, timestamps whatever their unit, and strings whether short or long.
//!
//! The encoding is parsed here because `parquet::variant` rejects an object whose keys are not in
//! UTF-8 order. Such an object would compare as raw bytes, so its key order would matter.

use arrow::array::{Array, AsArray, BinaryViewArray, BinaryViewBuilder, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use prodelta_core::{Error, Result};

use super::column::canonical_bits;

/// Keeps the recursion well within a thread's stack. Deeper values compare as bytes.
const MAX_DEPTH: usize = 500;

/// Type IDs of the encoding's primitives.
mod id {
    pub(super) const NULL: u8 = 0;
    pub(super) const TRUE: u8 = 1;
    pub(super) const FALSE: u8 = 2;
    pub(super) const INT8: u8 = 3;
    pub(super) const INT64: u8 = 6;
    pub(super) const DOUBLE: u8 = 7;
    pub(super) const DECIMAL4: u8 = 8;
    pub(super) const DECIMAL16: u8 = 10;
    pub(super) const DATE: u8 = 11;
    pub(super) const MICROS: u8 = 12;
    pub(super) const MICROS_NTZ: u8 = 13;
    pub(super) const FLOAT: u8 = 14;
    pub(super) const BINARY: u8 = 15;
    pub(super) const STRING: u8 = 16;
    pub(super) const TIME: u8 = 17;
    pub(super) const NANOS: u8 = 18;
    pub(super) const NANOS_NTZ: u8 = 19;
    pub(super) const UUID: u8 = 20;
}

/// A canonical value starts with a primitive's type ID, or with one of these.
const OBJECT: u8 = 253;
const ARRAY: u8 = 254;
const MALFORMED: u8 = 255;

/// The canonical form of each row. A malformed variant keeps its bytes.
pub(super) fn canonical_variants(variants: &StructArray) -> Result<BinaryViewArray> {
    let part = |name| match variants.column_by_name(name) {
        Some(part) if variants.num_columns() == 2 => Ok(cast(part, &DataType::BinaryView)?),
        _ => Err(Error::unsupported("cannot compare shredded variants")),
    };
    let (metadata, values) = (part("metadata")?, part("value")?);
    let parts = metadata.as_binary_view().iter().zip(values.as_binary_view());

    let mut canonical = BinaryViewBuilder::with_capacity(variants.len());
    let mut out = Vec::new();
    for (row, (metadata, value)) in parts.enumerate() {
        let (metadata, value) = (metadata.unwrap_or_default(), value.unwrap_or_default());
        out.clear();
        if variants.is_valid(row) && rewrite(metadata, value, &mut out).is_none() {
            out.clear();
            write_bytes(MALFORMED, metadata, &mut out);
            out.extend(value);
        }
        canonical.try_append_value(&out)?;
    }
    Ok(canonical.finish())
}

fn rewrite(mut metadata: &[u8], mut value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let header = *metadata.split_off_first().filter(|&header| header & 0x0f == 1)?;
    let width = usize::from(header >> 6) + 1;
    let count = read_size(&mut metadata, width)?;
    let keys = Items::read(&mut metadata, count, width)?;
    Rewriter { keys, bytes_left: value.len(), out }.value(&mut value, 0)?;
    value.is_empty().then_some(())
}

/// An offset array and the bytes that it points into, as used for keys, fields and elements.
struct Items<'a> {
    offsets: &'a [u8],
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Items<'a> {
    fn read(input: &mut &'a [u8], count: usize, width: usize) -> Option<Self> {
        let offsets = input.split_off(..count.checked_add(1)?.checked_mul(width)?)?;
        let len = size_at(offsets, count, width)?;
        Some(Self { offsets, width, bytes: input.split_off(..len)? })
    }

    /// The bytes from the start of `item` on. Its end is unknown, as fields lie in any order.
    fn starting_at(&self, item: usize) -> Option<&'a [u8]> {
        self.bytes.get(size_at(self.offsets, item, self.width)?..)
    }

    fn get(&self, item: usize) -> Option<&'a [u8]> {
        let offset = |item| size_at(self.offsets, item, self.width);
        self.bytes.get(offset(item)?..offset(item.checked_add(1)?)?)
    }
}

/// Writes canonical values. Each method consumes one value, or gives `None` if it is malformed.
struct Rewriter<'a> {
    keys: Items<'a>,
    /// Bounds the work. Malformed offsets that make values overlap could take exponential time.
    bytes_left: usize,
    out: &'a mut Vec<u8>,
}

impl Rewriter<'_> {
    fn value(&mut self, input: &mut &[u8], depth: usize) -> Option<()> {
        let header = *input.split_off_first().filter(|_| depth < MAX_DEPTH)?;
        self.bytes_left = self.bytes_left.checked_sub(1)?;
        let (detail, before) = (header >> 2, input.len());
        match header & 3 {
            0 => write_primitive(detail, input, self.out)?,
            1 => write_bytes(id::STRING, input.split_off(..detail.into())?, self.out),
            2 => return self.object(detail.into(), input, depth),
            _ => return self.array(detail.into(), input, depth),
        }
        self.bytes_left = self.bytes_left.checked_sub(before - input.len())?;
        Some(())
    }

    fn object(&mut self, detail: usize, input: &mut &[u8], depth: usize) -> Option<()> {
        let count = read_size(input, if detail & 0x10 == 0 { 1 } else { 4 })?;
        let id_width = (detail >> 2 & 3) + 1;
        let ids = input.split_off(..count.checked_mul(id_width)?)?;
        let values = Items::read(input, count, (detail & 3) + 1)?;
        let field = |i| Some((self.keys.get(size_at(ids, i, id_width)?)?, values.starting_at(i)?));
        let mut fields = (0..count).map(field).collect::<Option<Vec<_>>>()?;
        fields.sort_unstable_by_key(|&(key, _)| key);
        if fields.windows(2).any(|two| two[0].0 == two[1].0) {
            return None;
        }
        write_header(OBJECT, count, self.out);
        fields.into_iter().try_for_each(|(key, mut value)| {
            write_bytes(id::STRING, key, self.out);
            self.value(&mut value, depth + 1)
        })
    }

    fn array(&mut self, detail: usize, input: &mut &[u8], depth: usize) -> Option<()> {
        let count = read_size(input, if detail & 0x04 == 0 { 1 } else { 4 })?;
        let elements = Items::read(input, count, (detail & 3) + 1)?;
        write_header(ARRAY, count, self.out);
        (0..count).try_for_each(|i| self.value(&mut elements.starting_at(i)?, depth + 1))
    }
}

fn write_primitive(type_id: u8, input: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (class, mut number, mut scale) = match type_id {
        id::NULL | id::TRUE | id::FALSE => {
            out.push(type_id);
            return Some(());
        }
        id::BINARY | id::STRING => {
            let len = read_size(input, 4)?;
            write_bytes(type_id, input.split_off(..len)?, out);
            return Some(());
        }
        id::INT8..=id::INT64 => (id::DECIMAL16, read_signed(input, 1 << (type_id - id::INT8))?, 0),
        id::DECIMAL4..=id::DECIMAL16 => {
            let scale = *input.split_off_first()?;
            (id::DECIMAL16, read_signed(input, 4 << (type_id - id::DECIMAL4))?, scale)
        }
        id::FLOAT => {
            let float = f32::from_bits(read_signed(input, 4)? as u32);
            (type_id, canonical_bits(float.into()).into(), 0)
        }
        id::DOUBLE => {
            let float = f64::from_bits(read_signed(input, 8)? as u64);
            (type_id, canonical_bits(float).into(), 0)
        }
        id::MICROS => (id::NANOS, read_signed(input, 8)? * 1000, 0),
        id::MICROS_NTZ => (id::NANOS_NTZ, read_signed(input, 8)? * 1000, 0),
        id::DATE => (type_id, read_signed(input, 4)?, 0),
        id::TIME | id::NANOS | id::NANOS_NTZ => (type_id, read_signed(input, 8)?, 0),
        id::UUID => (type_id, read_signed(input, 16)?, 0),
        _ => return None,
    };
    while scale > 0 && number % 10 == 0 {
        (number, scale) = (number / 10, scale - 1);
    }
    out.extend([class, scale]);
    out.extend(number.to_le_bytes());
    Some(())
}

fn write_header(tag: u8, len: usize, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend((len as u32).to_le_bytes());
}

fn write_bytes(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    write_header(tag, bytes.len(), out);
    out.extend(bytes);
}

fn read_size(input: &mut &[u8], width: usize) -> Option<usize> {
    Some(input.split_off(..width)?.iter().rfold(0, |size, &byte| size << 8 | usize::from(byte)))
}

fn size_at(sizes: &[u8], index: usize, width: usize) -> Option<usize> {
    read_size(&mut sizes.get(index.checked_mul(width)?..)?, width)
}

fn read_signed(input: &mut &[u8], width: usize) -> Option<i128> {
    let (&top, rest) = input.split_off(..width)?.split_last()?;
    Some(rest.iter().rfold(i128::from(top as i8), |number, &byte| number << 8 | i128::from(byte)))
}
