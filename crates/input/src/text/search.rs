//! Searching and comparing text that is mostly too short to repay a call of `memchr` or `memcmp`.

use std::iter::zip;

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = ONES << 7;

/// The position of the first byte from `from` on that is one of `wanted` or less than `below`, or
/// else the length of `bytes`. `below` is at most 128.
#[inline(always)]
pub(super) fn find<const N: usize>(bytes: &[u8], from: usize, wanted: [u8; N], below: u8) -> usize {
    // The lowest bit that this sets is in the first byte that is less than `limit`.
    let less = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let mut at = from;
    while let Some(word) = bytes[at..].first_chunk().map(|word| u64::from_le_bytes(*word)) {
        let equal = wanted.map(|byte| less(word ^ (ONES * u64::from(byte)), 1));
        let found = equal.into_iter().fold(less(word, below), |all, one| all | one) & HIGH_BITS;
        if found != 0 {
            return at + (found.trailing_zeros() / u8::BITS) as usize;
        }
        at += size_of::<u64>();
    }
    at + bytes[at..].iter().take_while(|byte| **byte >= below && !wanted.contains(byte)).count()
}

/// The positions of some bytes that come often. They are found a block at a time, so that the
/// distance between two costs no mispredicted branch.
pub(super) struct Marks<'a> {
    bytes: &'a [u8],
    wanted: [u8; 4],
    /// Where the current block ends.
    block_end: usize,
    /// A bit for each of its marks that has not been given.
    found: u64,
}

impl<'a> Marks<'a> {
    const BLOCK: usize = u64::BITS as usize;

    pub(super) fn new(bytes: &'a [u8], wanted: [u8; 4]) -> Self {
        Self { bytes, wanted, block_end: 0, found: 0 }
    }

    /// A bit for each mark in the first block of `rest`.
    fn in_block(rest: &[u8], [a, b, c, d]: [u8; 4]) -> u64 {
        /// Multiplying by this moves the lowest bit of each byte into the highest byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let flag = |byte: u8| u8::from((byte == a) | (byte == b) | (byte == c) | (byte == d));
        let mut flags = [0; Self::BLOCK];
        match rest.first_chunk::<{ Marks::BLOCK }>() {
            Some(block) => zip(&mut flags, block).for_each(|(to, byte)| *to = flag(*byte)),
            None => zip(&mut flags, rest).for_each(|(to, byte)| *to = flag(*byte)),
        }
        let words = flags.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.rfold(0, |bits, word| bits << 8 | word.wrapping_mul(GATHER) >> 56)
    }
}

impl Iterator for Marks<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.found == 0 {
            self.found = Self::in_block(self.bytes.get(self.block_end..)?, self.wanted);
            self.block_end += Self::BLOCK;
        }
        let at = self.block_end - Self::BLOCK + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(at)
    }
}

/// Whether two keys are equal, without the call of `memcmp` that costs more than a short one does.
#[inline(always)]
pub(super) fn is_same(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    match a.len() {
        length if length != b.len() => false,
        0 => true,
        length @ 1..4 => [0, length / 2, length - 1].iter().all(|at| a[*at] == b[*at]),
        4..=8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        9..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_any_one_byte_are_not_the_same() {
        for key in (0..20).map(|length| "k".repeat(length)) {
            assert!(is_same(&key, &key) && !is_same(&key, &format!("{key}k")));
            assert!(
                (0..key.len())
                    .all(|at| !is_same(&key, &format!("{}x{}", &key[..at], &key[at + 1..])))
            );
        }
    }

    #[test]
    fn the_first_wanted_byte_is_found_among_any_others() {
        for (filler, target) in (0..=255).flat_map(|filler| [(filler, b'"'), (filler, 31)]) {
            for at in 0..20 {
                let mut bytes = [filler; 19];
                bytes.get_mut(at).into_iter().for_each(|byte| *byte = target);
                let expected = bytes[2..].iter().position(|it| *it < 32 || b"\"\\".contains(it));
                assert_eq!(find(&bytes, 2, *b"\"\\", 32), expected.map_or(19, |it| it + 2));
            }
        }
    }
}
