//! Decompressing Snappy, which is the largest cost of reading most tables.
//!
//! A stream is a sequence of *elements*: literals, and copies of earlier output. Each starts with a
//! tag byte, and is a few bytes long. The `snap` crate branches on each tag, and cannot find an
//! element before it has decoded the last. This decoder does neither, which makes it twice as fast
//! on text and a third faster on numbers.

use std::hint::{cold_path, select_unpredictable};

use crate::thrift::Thrift;

const LITERAL: u8 = 0;
/// A longer literal has its length after its tag.
const MAX_SHORT_LITERAL: usize = 60;
/// No copy is longer.
const MAX_COPY: usize = 64;
/// Most elements give fewer bytes, which one instruction moves.
const USUAL_LENGTH: usize = 16;
/// The input is taken in blocks, each with room for an element that starts at its last byte. A
/// position in a padded block fits in a byte.
const BLOCK: usize = 192;
const PADDED_BLOCK: usize = BLOCK + MAX_COPY;

/// Fills `out` from `packed`. `None` if that is no Snappy stream of exactly this many bytes.
pub(crate) fn decompress(packed: &[u8], out: &mut [u8]) -> Option<()> {
    let mut preamble = Thrift(packed);
    preamble.unsigned().filter(|length| *length == out.len() as u64)?;
    let (mut packed, mut written) = (preamble.0, 0);
    while let Some(block) = packed.first_chunk() {
        let read;
        (read, written) = decode_block(block, packed, out, written)?;
        packed = &packed[read..];
    }
    while !packed.is_empty() {
        let read;
        (read, written) = decode_element(packed, out, written)?;
        packed = &packed[read..];
    }
    (written == out.len()).then_some(())
}

/// What a tag says of its element.
#[derive(Clone, Copy)]
struct Tag {
    length: u16,
    /// The offset of a copy is the next two bytes under this mask, with `high_offset`. That of a
    /// literal is 0.
    offset_mask: u16,
    high_offset: u16,
    /// Below this offset, the element is left to [`decode_element`].
    min_offset: u16,
}

const TAGS: [Tag; 256] = {
    let rare = Tag { length: 0, offset_mask: 0, high_offset: 0, min_offset: u16::MAX };
    let (mut tags, mut byte) = ([rare; 256], 0);
    while byte < 256 {
        let upper = byte as u16 >> 2;
        // A copy that overlaps its own output is rare too, so its offset must reach its length.
        let (short, long) = ((upper & 7) + 4, upper + 1);
        tags[byte] = match byte as u8 & 3 {
            LITERAL if long <= MAX_SHORT_LITERAL as u16 => {
                Tag { length: long, min_offset: 0, ..rare }
            }
            1 => Tag {
                length: short,
                offset_mask: 0xff,
                high_offset: upper >> 3 << 8,
                min_offset: short,
            },
            2 => Tag { length: long, offset_mask: 0xffff, high_offset: 0, min_offset: long },
            _ => rare,
        };
        byte += 1;
    }
    tags
};

/// Decodes the elements that start in `block`, which is the start of `packed`. Returns the bytes
/// that they take there, and the bytes of `out` that are written afterwards.
fn decode_block(
    block: &[u8; PADDED_BLOCK],
    packed: &[u8],
    out: &mut [u8],
    mut written: usize,
) -> Option<(usize, usize)> {
    // The end of the element that would start at each byte, unless it is a long literal. Vector
    // instructions find them all, and one load then leads from an element to the next.
    let ends: [u8; BLOCK] = std::array::from_fn(|at| {
        (at as u8).wrapping_add(match block[at] & 3 {
            LITERAL => (block[at] >> 2) + 2,
            offset_bytes => offset_bytes + 1,
        })
    });
    let mut read = 0;
    while read < BLOCK {
        let tag = &TAGS[usize::from(block[read])];
        let offset = u16::from_le_bytes([block[read + 1], block[read + 2]]);
        let offset = usize::from(offset & tag.offset_mask | tag.high_offset);
        // The mask changes nothing. It shows that no sum overflows, which spares checks of bounds.
        let at = written & isize::MAX as usize;
        let is_usual = offset >= tag.min_offset.into() && offset <= at;
        let Some(window) = out.get_mut(..at + MAX_COPY).filter(|_| is_usual) else {
            let size;
            (size, written) = decode_element(&packed[read..], out, written)?;
            read += size;
            continue;
        };
        // More bytes are moved than the element has. The next one overwrites them.
        let (literal, earlier) =
            (block[read + 1..].first_chunk()?, window[at - offset..].first_chunk()?);
        let source: &[u8; MAX_COPY] = select_unpredictable(offset == 0, literal, earlier);
        if usize::from(tag.length) <= USUAL_LENGTH {
            let bytes: [u8; USUAL_LENGTH] = *source.first_chunk()?;
            *window[at..].first_chunk_mut()? = bytes;
        } else {
            cold_path();
            let bytes = *source;
            *window[at..].first_chunk_mut()? = bytes;
        }
        written = at + usize::from(tag.length);
        read = usize::from(ends[read]);
    }
    Some((read, written))
}

/// Decodes any element at the start of `packed`. Returns what [`decode_block`] does.
#[inline(always)]
fn decode_element(packed: &[u8], out: &mut [u8], written: usize) -> Option<(usize, usize)> {
    let (&tag, rest) = packed.split_first()?;
    let number = |bytes: usize| {
        Some(rest.get(..bytes)?.iter().rfold(0, |number, byte| number << 8 | usize::from(*byte)))
    };
    let upper = usize::from(tag >> 2);
    let (length, offset, size) = match tag & 3 {
        LITERAL => {
            let length_bytes = (upper + 1).saturating_sub(MAX_SHORT_LITERAL);
            let length =
                if length_bytes == 0 { upper } else { number(length_bytes)? }.checked_add(1)?;
            out[written..].get_mut(..length)?.copy_from_slice(rest[length_bytes..].get(..length)?);
            return Some((1 + length_bytes + length, written + length));
        }
        1 => ((upper & 7) + 4, upper >> 3 << 8 | number(1)?, 2),
        2 => (upper + 1, number(2)?, 3),
        _ => (upper + 1, number(4)?, 5),
    };
    let from = written.checked_sub(offset).filter(|_| offset > 0)?;
    copy(out.get_mut(from..).filter(|rest| rest.len() >= offset + length)?, offset, length);
    Some((size, written + length))
}

/// Repeats the first `offset` bytes of `out` after them, for at least `length` bytes.
#[inline(always)]
fn copy(out: &mut [u8], offset: usize, length: usize) {
    const WORD: usize = size_of::<u64>();
    if offset == WORD
        && let Some(room) = out.get_mut(..WORD + MAX_COPY)
    {
        // A run of one number, as a sorted column has.
        let numbers = room.as_chunks_mut::<WORD>().0;
        numbers.fill(numbers[0]);
    } else if offset >= WORD && out.len() >= offset + length + WORD {
        (0..length).step_by(WORD).for_each(|at| out.copy_within(at..at + WORD, offset + at));
    } else {
        (0..length).for_each(|at| out[offset + at] = out[at]);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Literals and repeats of every length, at every distance.
    fn sample(rng: &mut Rng) -> Vec<u8> {
        let (mut bytes, longest, farthest) = (Vec::new(), 2 << rng.u32(..9), 2 << rng.u32(..16));
        for _ in 0..rng.usize(..600) {
            bytes.extend((0..rng.usize(1..longest)).map(|_| rng.u8(..)));
            let offset = rng.usize(1..=bytes.len().min(farthest));
            (0..rng.usize(..longest)).for_each(|_| bytes.push(bytes[bytes.len() - offset]));
        }
        bytes
    }

    fn ours(packed: &[u8], length: usize) -> Option<Vec<u8>> {
        let mut out = vec![7; length];
        decompress(packed, &mut out).map(|()| out)
    }

    #[test]
    fn it_agrees_with_the_snap_crate_on_sound_and_on_damaged_streams() {
        for seed in 0..300 {
            let rng = &mut Rng::with_seed(seed);
            let bytes = sample(rng);
            let packed = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            assert_eq!(ours(&packed, bytes.len()).as_ref(), Some(&bytes), "seed {seed}");
            assert_eq!(ours(&packed, bytes.len() + 1), None, "seed {seed}");
            for _ in 0..10 {
                let (mut damaged, at) = (packed.clone(), rng.usize(..packed.len()));
                if rng.u8(..5) == 0 {
                    damaged.truncate(at)
                } else {
                    damaged[at] = rng.u8(..)
                }
                let mut out = vec![0; bytes.len()];
                let theirs = snap::raw::Decoder::new().decompress(&damaged, &mut out).ok();
                let theirs = (theirs == Some(out.len())).then_some(out);
                assert_eq!(ours(&damaged, bytes.len()), theirs, "seed {seed}");
            }
        }
    }

    #[test]
    fn the_forms_that_the_snap_crate_never_writes_are_read_within_a_block_too() {
        let long_length = [63 << 2, 1, 0, 0, 0, b'a', b'b'];
        let long_offset = [2 << 2 | 3, 2, 0, 0, 0];
        let elements = [&long_length[..], &long_offset].concat().repeat(100);
        let packed = [&[0xf4, 0x03], &elements[..]].concat();
        assert_eq!(ours(&packed, 500), Some(b"ababa".repeat(100)));
    }
}
