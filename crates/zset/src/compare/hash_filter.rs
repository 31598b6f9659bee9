//! A blocked Bloom filter of hashes. Most probes of a join miss, and it turns them away with one
//! load and no branch.

/// About 2% of other hashes then pass.
const BITS_PER_HASH: usize = 16;

#[derive(Debug)]
pub(super) struct HashFilter(Vec<u64>);

impl HashFilter {
    pub(super) fn of(hashes: &[u64]) -> Self {
        let mut filter = Self(vec![0; hashes.len() * BITS_PER_HASH / u64::BITS as usize + 1]);
        for &hash in hashes {
            let (word, bits) = filter.place(hash);
            filter.0[word] |= bits;
        }
        filter
    }

    #[inline]
    pub(super) fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        self.0[word] & bits == bits
    }

    /// The high half of `hash` chooses a word, and the low half two of its bits.
    #[inline]
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (word as usize, 1 << (hash % 64) | 1 << ((hash >> 6) % 64))
    }
}
