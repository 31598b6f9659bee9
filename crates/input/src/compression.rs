//! Files that are compressed as a whole.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use prodelta::{Error, ErrorKind, Result};

pub(crate) type Bytes = Box<dyn Read + Send>;

/// How a file is compressed as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
}

impl Compression {
    pub(crate) fn by_content(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second pattern is a skippable frame, with which `pzstd` starts its output.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The compression that the name of `path` tells.
    pub fn by_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The content of all members or frames. Reading fails where one is cut short or damaged.
    pub(crate) fn decompress(self, bytes: impl Read + Send + 'static) -> io::Result<Bytes> {
        Ok(match self {
            Self::Gzip => Box::new(Decompressed("gzip", MultiGzDecoder::new(bytes))),
            Self::Zstd => Box::new(Decompressed("zstd", zstd::Decoder::new(bytes)?)),
        })
    }
}

/// A decoder, with the name of its format for its errors.
struct Decompressed<R>(&'static str, R);

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            // Change the error's kind: Arrow's reader would take `UnexpectedEof` for the normal end
            // of a stream.
            None => io::Error::other(
                Error::wrap(ErrorKind::Corrupt, error)
                    .prefixed(format!("cannot decompress the input as {}", self.0))
                    .with_hint("The file is damaged or cut short. Fetch it again."),
            ),
        })
    }
}

/// Converts a read error, and recovers ours if [`Compression::decompress`] wrapped one in it.
pub(crate) fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(Error::from)
}

/// Refuses archives, workbooks and unsupported compression. Read as text, they would give a
/// misleading error about their encoding, or rows of noise.
pub(crate) fn refuse_packed(head: &[u8]) -> Result<()> {
    const UNPACK: &str = "Unpack it to a file first. In a pipe, a cut would go unnoticed.";
    const EXPORT: &str =
        "Unpack an archive. Save a workbook as .xlsx, or give --input-format xlsx.";
    const TAR_MAGIC_AT: usize = 257;
    let is_tar = matches!(
        head.get(TAR_MAGIC_AT..),
        Some(
            [b'u', b's', b't', b'a', b'r', 0, ..]
                | [b'u', b's', b't', b'a', b'r', b' ', b' ', 0, ..]
        )
    );
    let (kind, hint) = match head {
        _ if Compression::by_content(head).is_some() => ("compressed twice", UNPACK),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("compressed with bzip2", UNPACK),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("compressed with xz", UNPACK),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("compressed with LZ4", UNPACK),
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a workbook", EXPORT),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a workbook", EXPORT),
        _ if is_tar => ("a tar archive", UNPACK),
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("the input is {kind}")).with_hint(hint))
}
