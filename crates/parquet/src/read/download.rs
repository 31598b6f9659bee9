//! Bringing ranges of a remote file within reach of a blocking decoder.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

use bytes::Bytes;
use futures::future::try_join_all;
use parquet::file::reader::Length;
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result};

use super::ParquetFile;
use super::source::FileBytes;

/// A download of this size stays in memory, whatever else is there.
const SMALL_BYTES: usize = 1 << 20;
/// A large download is made of requests of this size, as one connection is slower than a decoder.
const REQUEST_BYTES: u64 = 4 << 20;

impl ParquetFile {
    /// The file's bytes, of which `ranges` can be read without a request. If the runtime has no
    /// memory for them, they go to a temporary file.
    pub(super) async fn download(&self, ranges: &[Range<u64>]) -> Result<FileBytes> {
        if ranges.iter().all(|range| self.source.has(range)) {
            return Ok(self.source.clone());
        }
        let size = self.source.len();
        if ranges.iter().any(|range| range.start > range.end || range.end > size) {
            return Err(Error::corrupt("an offset lies outside the file"));
        }
        let bytes = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        let mut memory = self.location.runtime().budget().reserve(0);
        if !memory.try_grow(bytes) && bytes > SMALL_BYTES {
            return self.spill(ranges).await;
        }
        let parts =
            try_join_all(neighbours(ranges).into_iter().map(|ranges| self.read_together(ranges)));
        Ok(FileBytes::downloaded(size, parts.await?.concat()).holding(memory))
    }

    /// The start and the bytes of each of `ranges`: small neighbours, or one range of any size.
    async fn read_together(&self, ranges: Vec<Range<u64>>) -> Result<Vec<(u64, Bytes)>> {
        let starts = Vec::from_iter(ranges.iter().map(|range| range.start));
        let parts = match &ranges[..] {
            [large] if large.end - large.start > 2 * REQUEST_BYTES => {
                let pieces =
                    even_requests(&ranges).into_iter().map(|it| self.location.read_range(it));
                let pieces = try_join_all(pieces).await?;
                vec![compute(move || Ok(pieces.concat().into())).await?]
            }
            _ => self.location.read_ranges(ranges).await?,
        };
        Ok(starts.into_iter().zip(parts).collect())
    }

    /// Downloads `ranges` to the same offsets of a sparse temporary file.
    async fn spill(&self, ranges: &[Range<u64>]) -> Result<FileBytes> {
        let no_room = |error: std::io::Error| {
            Error::from(error)
                .prefixed("cannot write a temporary file")
                .with_hint("Set TMPDIR to a directory with free space, or raise the memory limit.")
        };
        let mut file = compute(move || tempfile::tempfile().map_err(no_room)).await?;
        for request in even_requests(ranges) {
            let bytes = self.location.read_range(request.clone()).await?;
            file = compute(move || write_at(file, request.start, &bytes).map_err(no_room)).await?;
        }
        let size = self.source.len();
        compute(move || file.set_len(size).and_then(|()| FileBytes::local(file)).map_err(no_room))
            .await
    }
}

fn write_at(mut file: File, offset: u64, bytes: &Bytes) -> std::io::Result<File> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes).map(|()| file)
}

/// `ranges` in groups that each span one request at most, unless a single range is larger.
fn neighbours(ranges: &[Range<u64>]) -> Vec<Vec<Range<u64>>> {
    let mut sorted = ranges.to_vec();
    sorted.sort_unstable_by_key(|range| range.start);
    let mut groups: Vec<Vec<Range<u64>>> = Vec::new();
    for range in sorted {
        match groups.last_mut() {
            Some(last) if range.end.max(last[0].end) - last[0].start <= REQUEST_BYTES => {
                last.push(range)
            }
            _ => groups.push(vec![range]),
        }
    }
    groups
}

/// Requests that cover `ranges`: small neighbours are joined, and large ranges are cut.
fn even_requests(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut sorted = ranges.to_vec();
    sorted.sort_unstable_by_key(|range| range.start);
    let mut requests: Vec<Range<u64>> = Vec::new();
    for range in sorted {
        for start in range.clone().step_by(REQUEST_BYTES as usize) {
            let end = range.end.min(start + REQUEST_BYTES);
            match requests.last_mut() {
                Some(last) if last.start <= start && end - last.start <= REQUEST_BYTES => {
                    last.end = last.end.max(end);
                }
                _ => requests.push(start..end),
            }
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_ranges_are_joined_and_large_ones_cut() {
        const M: u64 = 1 << 20;
        let ranges = [20 * M..29 * M, 0..10, 2 * M..3 * M, 29 * M..30 * M];
        let expected = [0..3 * M, 20 * M..24 * M, 24 * M..28 * M, 28 * M..30 * M];
        assert_eq!(even_requests(&ranges), expected);
        assert_eq!(neighbours(&ranges).iter().map(Vec::len).collect::<Vec<_>>(), [2, 1, 1]);
    }
}
