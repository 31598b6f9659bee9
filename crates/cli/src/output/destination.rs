//! Where output goes.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use prodelta::{Error, Result};
use prodelta_input::Compression;
use tempfile::TempPath;

use crate::progress;

/// What a pipe holds.
const BUFFER_BYTES: usize = 64 << 10;

/// Buffered output. A file is written under another name, and removed unless it is finished.
pub(crate) struct Destination {
    out: BufWriter<File>,
    compressor: Option<Compressor>,
    rename: Option<(TempPath, PathBuf)>,
    /// Whether a terminal, or a pager, may show the next bytes where the progress line is.
    ends_progress: bool,
}

/// Each compresses into a buffer, which is then emptied into the file.
enum Compressor {
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Destination {
    /// Standard output, without the search for line ends that [`io::Stdout`] makes.
    pub(crate) fn stdout() -> Result<Self> {
        #[cfg(not(windows))]
        let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
        #[cfg(windows)]
        let handle =
            std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
        Ok(File::from(handle).into())
    }

    pub(crate) fn file(path: &Path) -> Result<Self> {
        Self::create(path).map_err(|error| cannot_write(path, error))
    }

    fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // A device or a named pipe must not be replaced.
            return File::options().write(true).open(path).map(Self::from);
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let (file, temporary) = temporary.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { rename: Some((temporary, target)), ..file.into() })
    }

    /// Compresses all that is written from now on.
    pub(crate) fn compress(&mut self, compression: Compression) -> Result<()> {
        self.compressor = Some(match compression {
            Compression::Gzip => Compressor::Gzip(GzEncoder::new(Vec::new(), Default::default())),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Compressor::Zstd(encoder)
            }
        });
        Ok(())
    }

    /// The name that [`finish`](Self::finish) will give the file, unless it is written in place.
    pub(crate) fn final_path(&self) -> Option<&Path> {
        self.rename.as_ref().map(|(_, target)| target.as_path())
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.out.get_ref().is_terminal()
    }

    /// Delivers the last bytes, and gives a file its name.
    pub(crate) fn finish(&mut self) -> Result<()> {
        match self.compressor.take() {
            Some(Compressor::Gzip(encoder)) => self.out.write_all(&encoder.finish()?)?,
            Some(Compressor::Zstd(encoder)) => self.out.write_all(&encoder.finish()?)?,
            None => {}
        }
        self.out.flush()?;
        let Some((temporary, target)) = self.rename.take() else { return Ok(()) };
        let renamed = self.out.get_ref().sync_all().and_then(|()| Ok(temporary.persist(&target)?));
        renamed.map_err(|error| cannot_write(&target, error))
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Destination").field("rename", &self.rename).finish_non_exhaustive()
    }
}

impl From<File> for Destination {
    fn from(file: File) -> Self {
        let ends_progress = !file.metadata().is_ok_and(|about| about.is_file());
        let out = BufWriter::with_capacity(BUFFER_BYTES, file);
        Self { out, compressor: None, rename: None, ends_progress }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.ends_progress) {
            progress::end();
        }
        let (taken, compressed) = match &mut self.compressor {
            Some(Compressor::Gzip(encoder)) => (encoder.write(bytes)?, encoder.get_mut()),
            Some(Compressor::Zstd(encoder)) => (encoder.write(bytes)?, encoder.get_mut()),
            None => return self.out.write(bytes),
        };
        self.out.write_all(compressed.drain(..).as_slice()).map(|()| taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::from(error).prefixed(format!("cannot write `{}`", path.display()))
}
