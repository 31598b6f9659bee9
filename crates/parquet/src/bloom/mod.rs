//! Parquet's split-block bloom filters (BloomFilter.md), and our checksums of them
//! (`spec/parquet.md`).
//!
//! A value's hash picks one block of the filter's bitset, and eight bits within it.

mod hash;
mod plain;

use parquet::file::metadata::{KeyValue, ParquetMetaData};

pub(crate) use self::hash::hash;
pub(crate) use self::plain::for_each_plain;
use crate::seal;
use crate::thrift::{STRUCT, Thrift};

pub(crate) const BLOCK_BYTES: u64 = 32;
/// A bitset is read and checksummed in segments of this size, so that a search for a few values
/// does not need all of it.
pub(crate) const SEGMENT_BYTES: u64 = 32 << 10;

const KEY: &str = "prodelta.bloomFilterChecksums";
const FORMAT_VERSION: &str = "1:";

/// The offset of the block for `hash` in a bitset of `bitset_bytes`. It rises with the hash.
pub(crate) fn block_offset(hash: u64, bitset_bytes: u64) -> u64 {
    (((hash >> 32) * (bitset_bytes / BLOCK_BYTES)) >> 32) * BLOCK_BYTES
}

/// Whether the block at the start of `bytes` has all the bits of `hash`.
pub(crate) fn block_has(bytes: &[u8], hash: u64) -> bool {
    const SALTS: [u32; 8] = [
        0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947,
        0x5c6bfb31,
    ];
    bytes.as_chunks::<4>().0.iter().zip(SALTS).all(|(word, salt)| {
        u32::from_le_bytes(*word) & (1 << ((hash as u32).wrapping_mul(salt) >> 27)) != 0
    })
}

/// The lengths of the header at the start of `bytes`, and of the bitset that follows it. `None`
/// unless it describes the one kind of filter that Parquet defines.
pub(crate) fn parse_header(bytes: &[u8]) -> Option<(u64, u64)> {
    const BITSET_BYTES: i64 = 1;
    let (mut rest, mut bitset_bytes, mut choices) = (Thrift(bytes), 0, 0);
    rest.fields(|rest, id, kind| match id {
        BITSET_BYTES => i32::try_from(rest.integer()?).ok().map(|length| bitset_bytes = length),
        // The algorithm, the hash and the compression are unions, of which we know the first case.
        2..=4 if kind == STRUCT => rest.fields(|rest, case, kind| {
            choices += 1;
            rest.skip(kind).filter(|()| case == 1)
        }),
        _ => None,
    })?;
    let bitset_bytes = u64::try_from(bitset_bytes).ok().filter(|_| choices == 3)?;
    Some(((bytes.len() - rest.0.len()) as u64, bitset_bytes))
}

/// The checksums of the segments of `bitset`, as the footer spells them.
pub(crate) fn checksums(bitset: &[u8]) -> String {
    bitset.chunks(SEGMENT_BYTES as usize).map(|segment| seal::checksum(&[segment])).collect()
}

/// The entry of a footer's metadata for the [`checksums`] of all its filters.
pub(crate) fn checksum_entry(checksums: &str) -> KeyValue {
    KeyValue::new(KEY.to_owned(), format!("{FORMAT_VERSION}{checksums}"))
}

/// The checksums in a footer of ours. Another writer may have copied the entry, but not the filters.
pub(crate) fn stored_checksums(footer: &ParquetMetaData) -> Option<&[u8]> {
    let entries =
        footer.file_metadata().key_value_metadata().filter(|_| seal::is_sealed(footer))?;
    let value = entries.iter().find(|entry| entry.key == KEY)?.value.as_deref()?;
    value.strip_prefix(FORMAT_VERSION).map(str::as_bytes)
}

#[cfg(test)]
mod tests {
    use parquet::bloom_filter::Sbbf;

    use super::*;

    #[test]
    fn our_test_agrees_with_the_parquet_crates_for_values_of_any_length() {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<Vec<u8>> =
            (0..4000).map(|n| (0..n % 101).map(|_| random.u8(..)).collect()).collect();
        let (mut filter, mut stored) = (Sbbf::new_with_num_of_bytes(2048), Vec::new());
        values[..2000].iter().for_each(|value| filter.insert(value));
        filter.write(&mut stored).unwrap();
        let (header_bytes, bitset_bytes) = parse_header(&stored).unwrap();
        assert_eq!((header_bytes + bitset_bytes, bitset_bytes), (stored.len() as u64, 2048));
        for value in &values {
            let block = header_bytes + block_offset(hash(value), bitset_bytes);
            assert_eq!(block_has(&stored[block as usize..], hash(value)), filter.check(value));
        }
    }
}
