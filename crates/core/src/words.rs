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

/// The bytes of `word` that have no mark, moved together, and how many bytes that leaves out.
#[inline(always)]
pub fn without(mut word: u64, mut marks: u64) -> (u64, usize) {
    let count = ((marks >> 7).wrapping_mul(repeated(1)) >> 56) as usize;
    // Each step drops the first marked byte, if any. Two at a time spare most words a branch.
    loop {
        for _ in 0..2 {
            let before = ((marks & marks.wrapping_neg()) >> 7).wrapping_sub(1);
            word = word & before | word >> 8 & !before;
            marks = (marks & marks.wrapping_sub(1)) >> 8;
        }
        if marks == 0 {
            return (word, count);
        }
    }
}

/// The whole words of `bytes`, each with its offset.
#[inline(always)]
pub fn of(bytes: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    bytes.as_chunks().0.iter().enumerate().map(|(n, word)| (n * 8, u64::from_le_bytes(*word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_marked_bytes_can_be_left_out() {
        for marked in 0..=u8::MAX {
            let bytes =
                std::array::from_fn(|at| if marked >> at & 1 == 1 { 0 } else { 250 - at as u8 });
            let word = u64::from_le_bytes(bytes);
            let (kept, count) = without(word, equal(word, 0));
            let expected = Vec::from_iter(bytes.into_iter().filter(|byte| *byte != 0));
            assert_eq!(kept.to_le_bytes()[..8 - count], expected);
        }
    }
}
