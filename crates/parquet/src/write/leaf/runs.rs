//! Parquet's hybrid of run-length encoding and bit-packing, which holds levels and dictionary keys.

use arrow::buffer::BooleanBuffer;

use crate::thrift::write_unsigned;

/// Values are packed in groups of this many, which fill whole bytes.
const GROUP: usize = 8;
/// A shorter run of one key saves less than the headers around it cost.
const MIN_REPEATED_GROUPS: usize = 2;

/// Appends a page's definition levels of one bit each.
pub(super) fn write_presence(present: &BooleanBuffer, out: &mut Vec<u8>) {
    let (rows, values) = (present.len(), present.count_set_bits());
    with_length(out, |out| {
        if values == 0 || values == rows {
            return repeat(u32::from(values > 0), rows, 1, out);
        }
        // Arrow's validity bitmap has the layout of a bit-packed run already.
        write_unsigned(rows.div_ceil(GROUP) << 1 | 1, out);
        out.extend_from_slice(&present.sliced()[..rows.div_ceil(GROUP)]);
    });
}

/// Appends a page's `levels`, of which none is above `max_level`.
pub(super) fn write_levels(levels: &[u8], max_level: i16, out: &mut Vec<u8>) {
    with_length(out, |out| write_keys(levels, max_level.ilog2() as usize + 1, out));
}

/// Puts its length in bytes before what `write` appends.
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + size_of::<u32>();
    out.resize(start, 0);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
}

/// Appends `keys`, of `width` bits each.
pub(super) fn write_keys<K: Copy + Eq + Into<u32>>(keys: &[K], width: usize, out: &mut Vec<u8>) {
    let groups = keys.as_chunks::<GROUP>().0;
    let (mut written, mut at) = (0, 0);
    while let Some(&[key, ..]) = groups.get(at) {
        let repeated = groups[at..].iter().take_while(|group| **group == [key; GROUP]).count();
        if repeated >= MIN_REPEATED_GROUPS {
            pack(&keys[written..at * GROUP], width, out);
            repeat(key.into(), repeated * GROUP, width, out);
            written = (at + repeated) * GROUP;
        }
        at += repeated.max(1);
    }
    pack(&keys[written..], width, out);
}

fn repeat(value: u32, count: usize, width: usize, out: &mut Vec<u8>) {
    write_unsigned(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Appends `values` as one bit-packed run, whose last group is padded with zeros.
fn pack<K: Copy + Into<u32>>(values: &[K], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(GROUP);
    write_unsigned(groups << 1 | 1, out);
    let (start, end) = (out.len(), out.len() + groups * width);
    out.resize(end + size_of::<u128>(), 0);
    let (whole, rest) = values.as_chunks::<GROUP>();
    // With a constant width, the shifts take a fraction of the time.
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => pack_groups(whole, $width, &mut out[start..]),)*
                _ => pack_groups(whole, width, &mut out[start..]),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
    if !rest.is_empty() {
        let last = std::array::from_fn(|at| rest.get(at).map_or(0, |value| (*value).into()));
        pack_groups::<u32>(&[last], width, &mut out[end - width..]);
    }
    out.truncate(end);
}

/// Half a group has at most 128 bits. Each is stored as 16 bytes, and the next overwrites the unused
/// ones, so `out` must have as many to spare.
#[inline(always)]
fn pack_groups<K: Copy + Into<u32>>(groups: &[[K; GROUP]], width: usize, out: &mut [u8]) {
    for (number, group) in groups.iter().enumerate() {
        let value = |at: usize| u64::from(group[at].into());
        let pair = |at: usize| u128::from(value(at) | value(at + 1) << width);
        let half = |at: usize| pair(at) | pair(at + 2) << (2 * width);
        let (first, bits) = (half(0), GROUP / 2 * width);
        let carried = first.checked_shr((bits / 8 * 8) as u32).unwrap_or(0);
        let second = half(GROUP / 2) << (bits % 8) | carried;
        let out = &mut out[number * width..][..bits / 8 + size_of::<u128>()];
        out[..size_of::<u128>()].copy_from_slice(&first.to_le_bytes());
        out[bits / 8..].copy_from_slice(&second.to_le_bytes());
    }
}
