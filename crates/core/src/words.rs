//! Searching text eight bytes at a time. A *mark* is the top bit of a byte in a word.

/// A word with `byte` in every place.
#[inline(always)]
pub const fn repeated(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Marks the bytes of `word` that are less than `limit`, which is at most 128.
#[inline(always)]
pub fn below(word: u64, limit: u8) -> u64 {
    !(((word & repeated(0x7f)) + repeated(0x80 - limit)) | word) & repeated(0x80)
}

/// Marks the bytes of `word` that are `byte`.
#[inline(always)]
pub fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ repeated(byte), 1)
}

/// The place of the first mark.
#[inline(always)]
pub fn first(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

/// The whole words of `bytes`, each with its offset.
#[inline(always)]
pub fn of(bytes: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    bytes.as_chunks().0.iter().enumerate().map(|(n, word)| (n * 8, u64::from_le_bytes(*word)))
}
