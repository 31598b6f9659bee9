//! Keeping pages out of the `parquet` crate's file writer, which would copy every one.
//!
//! That writer only has to count their bytes, to know the offsets for its footer. So it is given
//! filler in their place, and its output drops as much again.

use std::io::{self, Repeat, Write};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

/// Collects what a file has around its pages: the magic bytes, bloom filters and the footer.
#[derive(Debug, Default)]
pub(super) struct Framing {
    bytes: Vec<u8>,
    skipped: u64,
}

impl Framing {
    /// Drops the next `bytes` that are written.
    pub(super) fn skip(&mut self, bytes: u64) {
        self.skipped = bytes;
    }

    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}

impl Write for Framing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let dropped = self.skipped.min(bytes.len() as u64);
        self.skipped -= dropped;
        self.bytes.extend_from_slice(&bytes[dropped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Zeros without end.
pub(super) struct Filler;

impl Length for Filler {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl ChunkReader for Filler {
    type T = Repeat;

    fn get_read(&self, _: u64) -> Result<Repeat> {
        Ok(io::repeat(0))
    }

    fn get_bytes(&self, _: u64, length: usize) -> Result<Bytes> {
        Ok(vec![0; length].into())
    }
}
