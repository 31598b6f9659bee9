//! One bloom filter in a file: where its parts lie, and whether they can be trusted.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type as Stored;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;
use prodelta_core::Result;
use prodelta_core::tasks::compute;

use crate::ParquetFile;
use crate::bloom::{BLOCK_BYTES, SEGMENT_BYTES, block_has, block_offset, hash, parse_header};
use crate::read::source::FileBytes;
use crate::seal::{DIGITS, checksum};

/// Writers cut long bounds to 64 bytes or more, and not all say so. A bound this short is whole.
const WHOLE_BOUND_BYTES: usize = 48;

#[derive(Debug)]
pub(super) struct Filter {
    header: Range<u64>,
    bitset: Range<u64>,
    proof: Proof,
}

/// What shows that a filter is sound.
#[derive(Debug)]
enum Proof {
    /// The digits of a checksum for each segment.
    Checksums(Vec<u8>),
    /// The hashes of the chunk's minimum and maximum. Another writer's filter has no checksum, but
    /// one that lacks these values is damaged, or was hashed differently.
    Members(Vec<u64>),
}

impl Filter {
    /// The filter of `chunk`, unless it has none or the footer is wrong about it. This makes a
    /// request only if the footer lacks the filter's length, as those of older writers do.
    pub(super) async fn locate(
        file: &ParquetFile,
        chunk: &ColumnChunkMetaData,
        checksums: Option<Vec<u8>>,
    ) -> Result<Option<Self>> {
        let start = chunk.bloom_filter_offset().and_then(|offset| u64::try_from(offset).ok());
        let Some(start) = start.filter(|start| start + BLOCK_BYTES < file.size()) else {
            return Ok(None);
        };
        let lengths = match stated_lengths(chunk) {
            Some(lengths) => Some(lengths),
            None => {
                let header = start..start + BLOCK_BYTES;
                let source = file.download(std::slice::from_ref(&header)).await?;
                compute(move || Ok(parse_header(&read(&source, &header)?))).await?
            }
        };
        let Some((header_bytes, bitset_bytes)) = lengths else { return Ok(None) };
        let header = start..start + header_bytes;
        let bitset = header.end..header.end + bitset_bytes;
        let is_possible = bitset_bytes > 0
            && bitset_bytes.is_multiple_of(BLOCK_BYTES)
            && bitset.end <= file.size();
        let proof = checksums.map_or_else(|| Proof::Members(bound_hashes(chunk)), Proof::Checksums);
        Ok(is_possible.then_some(Self { header, bitset, proof }))
    }

    /// The parts of the file that [`Self::may_have_any`] reads.
    pub(super) fn ranges(&self, hashes: &[u64]) -> Vec<Range<u64>> {
        let mut ranges = Vec::from_iter(hashes.iter().map(|hash| self.segment_of(*hash)));
        ranges.dedup();
        if let Proof::Members(members) = &self.proof {
            ranges.push(self.header.clone());
            ranges.extend(members.iter().map(|member| self.segment_of(*member)));
        }
        ranges
    }

    /// False only if the filter is sound, and has none of the sorted `hashes`.
    pub(super) fn may_have_any(&self, hashes: &[u64], source: &FileBytes) -> Result<bool> {
        if self.has_any(hashes, source)? {
            return Ok(true);
        }
        let Proof::Members(members) = &self.proof else { return Ok(false) };
        for member in members {
            if !self.has_any(&[*member], source)? {
                return Ok(true);
            }
        }
        let lengths = (self.header.end - self.header.start, self.bitset.end - self.bitset.start);
        Ok(parse_header(&read(source, &self.header)?) != Some(lengths))
    }

    /// A segment that does not match its checksum counts as having every hash.
    fn has_any(&self, hashes: &[u64], source: &FileBytes) -> Result<bool> {
        let number_of = |hash: &u64| (self.block_of(*hash) / SEGMENT_BYTES) as usize;
        for hashes in hashes.chunk_by(|a, b| number_of(a) == number_of(b)) {
            let segment = read(source, &self.segment_of(hashes[0]))?;
            let is_damaged = || match &self.proof {
                Proof::Checksums(all) => {
                    all.chunks(DIGITS).nth(number_of(&hashes[0]))
                        != Some(checksum(&[&segment]).as_bytes())
                }
                Proof::Members(_) => false,
            };
            let block = |hash: u64| &segment[(self.block_of(hash) % SEGMENT_BYTES) as usize..];
            if hashes.iter().any(|hash| block_has(block(*hash), *hash)) || is_damaged() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn block_of(&self, hash: u64) -> u64 {
        block_offset(hash, self.bitset.end - self.bitset.start)
    }

    fn segment_of(&self, hash: u64) -> Range<u64> {
        let start = self.bitset.start + self.block_of(hash) / SEGMENT_BYTES * SEGMENT_BYTES;
        start..self.bitset.end.min(start + SEGMENT_BYTES)
    }
}

/// How many segments the filter of `chunk` has, by the footer.
pub(super) fn segment_count(chunk: &ColumnChunkMetaData) -> usize {
    stated_lengths(chunk).map_or(0, |(_, bitset)| bitset.div_ceil(SEGMENT_BYTES) as usize)
}

/// The lengths of the header and the bitset. The footer has their sum, and a header is shorter than
/// a block.
fn stated_lengths(chunk: &ColumnChunkMetaData) -> Option<(u64, u64)> {
    let length = u64::try_from(chunk.bloom_filter_length()?).ok()?;
    Some((length % BLOCK_BYTES, length - length % BLOCK_BYTES))
}

/// The hashes of those bounds of `chunk` that are values of it. A float's need not be: a zero gets
/// the sign that covers both.
fn bound_hashes(chunk: &ColumnChunkMetaData) -> Vec<u64> {
    let is_float = matches!(chunk.column_type(), Stored::FLOAT | Stored::DOUBLE);
    let bounds = chunk.statistics().filter(|_| !is_float).into_iter().flat_map(|known| {
        [
            (known.min_bytes_opt(), known.min_is_exact()),
            (known.max_bytes_opt(), known.max_is_exact()),
        ]
    });
    let whole = bounds.filter_map(|(bound, is_exact)| {
        bound.filter(|bound| is_exact || bound.len() <= WHOLE_BOUND_BYTES)
    });
    whole.map(hash).collect()
}

fn read(source: &FileBytes, range: &Range<u64>) -> Result<Bytes> {
    Ok(source.get_bytes(range.start, (range.end - range.start) as usize)?)
}
