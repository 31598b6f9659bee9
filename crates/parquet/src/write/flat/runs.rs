//! Parquet's hybrid of run-length encoding and bit-packing, which holds levels and dictionary keys.

use arrow::buffer::BooleanBuffer;

/// Values are packed in groups of this many, which fill whole bytes.
const GROUP: usize = 8;
/// A shorter run of one key saves less than the headers around it cost.
const MIN_REPEATED_GROUPS: usize = 2;

/// Appends a page's definition levels, prefixed with their length in bytes.
pub(super) fn write_levels(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let (rows, values) = (present.len(), present.count_set_bits());
    let mut levels = Vec::new();
    if values == 0 || values == rows {
        repeat(u32::from(values > 0), rows, 1, &mut levels);
    } else {
        // Arrow's validity bitmap has the layout of a bit-packed run already.
        header(rows.div_ceil(GROUP) << 1 | 1, &mut levels);
        levels.extend_from_slice(&present.sliced()[..rows.div_ceil(GROUP)]);
    }
    out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    out.extend_from_slice(&levels);
}

/// Appends `keys`, of `width` bits each.
pub(super) fn write_keys(keys: &[u32], width: usize, out: &mut Vec<u8>) {
    let groups = keys.as_chunks::<GROUP>().0;
    let (mut written, mut at) = (0, 0);
    while let Some(&[key, ..]) = groups.get(at) {
        let repeated = groups[at..].iter().take_while(|group| **group == [key; GROUP]).count();
        if repeated >= MIN_REPEATED_GROUPS {
            pack(&keys[written..at * GROUP], width, out);
            repeat(key, repeated * GROUP, width, out);
            written = (at + repeated) * GROUP;
        }
        at += repeated.max(1);
    }
    pack(&keys[written..], width, out);
}

fn repeat(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    header(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Appends `values` as one bit-packed run, whose last group is padded with zeros.
fn pack(values: &[u32], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(GROUP);
    header(groups << 1 | 1, out);
    let end = out.len() + groups * width;
    let (mut waiting, mut bits) = (0_u64, 0);
    for &value in values {
        waiting |= u64::from(value) << bits;
        bits += width;
        if bits >= 32 {
            out.extend_from_slice(&(waiting as u32).to_le_bytes());
            (waiting, bits) = (waiting >> 32, bits - 32);
        }
    }
    out.extend_from_slice(&waiting.to_le_bytes());
    out.resize(end, 0);
}

/// Appends a run's header as a ULEB128 varint.
fn header(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
