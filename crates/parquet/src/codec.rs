//! Compressing and decompressing the body of a page.

use std::cell::RefCell;
use std::io::Write;

use flate2::write::GzEncoder;
use parquet::basic::Compression;
use prodelta_core::{Error, ErrorKind, Result};

use crate::snappy;

/// Snappy's greatest expansion: three bytes give at most 64. A page that claims more is damaged.
const MAX_SNAPPY_GROWTH: usize = 22;

thread_local! {
    /// Setting one up costs as much as decompressing a small page.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// Compresses the pages of one column chunk.
pub(crate) struct Compressor {
    codec: Compression,
    snappy: snap::raw::Encoder,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    packed: Vec<u8>,
}

impl Compressor {
    pub(crate) fn new(codec: Compression) -> Result<Self> {
        let zstd = match codec {
            Compression::ZSTD(level) => {
                Some(zstd::bulk::Compressor::new(level.compression_level())?)
            }
            _ => None,
        };
        Ok(Self { codec, snappy: snap::raw::Encoder::new(), zstd, packed: Vec::new() })
    }

    pub(crate) fn compress<'a>(&'a mut self, page: &'a [u8]) -> Result<&'a [u8]> {
        let packed = &mut self.packed;
        match (self.codec, &mut self.zstd) {
            (Compression::UNCOMPRESSED, _) => return Ok(page),
            (Compression::SNAPPY, _) => {
                packed.resize(snap::raw::max_compress_len(page.len()).max(packed.len()), 0);
                let length = self.snappy.compress(page, packed).map_err(|_| too_large())?;
                return Ok(&packed[..length]);
            }
            (_, Some(zstd)) => {
                packed.clear();
                packed.reserve(zstd::zstd_safe::compress_bound(page.len()));
                zstd.compress_to_buffer(page, packed)?;
            }
            (Compression::GZIP(level), _) => {
                let level = flate2::Compression::new(level.compression_level());
                let mut gzip = GzEncoder::new(Vec::new(), level);
                gzip.write_all(page)?;
                *packed = gzip.finish()?;
            }
            (Compression::LZ4_RAW, _) => *packed = lz4_flex::compress(page),
            // Hadoop's framing puts both sizes before the block.
            (Compression::LZ4, _) => {
                let block = lz4_flex::compress(page);
                let sizes = [page.len(), block.len()].map(|size| (size as u32).to_be_bytes());
                *packed = [sizes.as_flattened(), &block].concat();
            }
            (other, _) => return Err(Error::unsupported(format!("{other} cannot be written"))),
        }
        Ok(packed)
    }
}

pub(crate) fn too_large() -> Error {
    Error::unsupported("a value is too large for a Parquet page")
}

/// The codecs that are decompressed here. The `parquet` crate reads the rarer ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decompressor {
    None,
    Snappy,
    Zstd,
}

impl Decompressor {
    pub(crate) fn of(codec: Compression) -> Option<Self> {
        match codec {
            Compression::UNCOMPRESSED => Some(Self::None),
            Compression::SNAPPY => Some(Self::Snappy),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Fails if `packed` cannot give `length` bytes, before anything is allocated for them.
    pub(crate) fn check_growth(self, packed: &[u8], length: usize) -> Result<()> {
        match self == Self::Snappy && length / MAX_SNAPPY_GROWTH > packed.len() {
            true => Err(wrong_size()),
            false => Ok(()),
        }
    }

    /// Fills all of `out`.
    pub(crate) fn decompress(self, packed: &[u8], out: &mut [u8]) -> Result<()> {
        let length = match self {
            Self::None => (&mut *out).write(packed),
            Self::Snappy => {
                let damaged =
                    || Error::corrupt("a page is no Snappy stream of the size in its header");
                return snappy::decompress(packed, out).ok_or_else(damaged);
            }
            Self::Zstd => ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(packed, out)),
        };
        let length = length.map_err(|error| Error::wrap(ErrorKind::Corrupt, error))?;
        if length == out.len() { Ok(()) } else { Err(wrong_size()) }
    }
}

fn wrong_size() -> Error {
    Error::corrupt("a page does not have the size that its header gives")
}
