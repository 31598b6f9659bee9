//! An input file or pipe, and its format.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prodelta::connector::in_decoder;
use prodelta::{Error, Result};

use crate::compression::{Bytes, Compression, read_error, refuse_packed};
use crate::workbook::{self, SheetOptions};

pub(crate) const ARROW_FILE_MAGIC: &[u8] = b"ARROW1";
const ARROW_STREAM_MAGIC: &[u8] = &[0xff; 4];
const PARQUET_MAGIC: &[u8] = b"PAR1\x15";
/// How many bytes are read to tell the format. The magic number of a tar archive ends here.
const HEAD_BYTES: u64 = 265;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum InputFormat {
    Csv,
    Tsv,
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
    #[value(aliases = ["arrows", "feather", "ipc"])]
    Arrow,
    Parquet,
    #[value(alias = "xlsm")]
    Xlsx,
}

impl InputFormat {
    /// The format that the extension of `path` tells, or the one before that of a compression.
    pub(crate) fn by_name(path: &Path) -> Option<Self> {
        let is_packed = Compression::by_extension(path).is_some();
        let inner = if is_packed { &path.with_extension("") } else { path };
        clap::ValueEnum::from_str(inner.extension()?.to_str()?, true).ok()
    }
}

pub(crate) struct InputFile {
    /// For messages.
    pub(crate) name: String,
    pub(crate) format: InputFormat,
    /// The first bytes, once decompressed.
    pub(crate) head: Vec<u8>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Stored(Stored),
    /// Can be read only once.
    Pipe(Bytes),
}

/// Bytes that can be read again.
#[derive(Clone)]
pub(crate) enum Stored {
    At(PathBuf, Option<Compression>),
    /// A temporary file without a name, which is gone however the program ends.
    Copy(Arc<Mutex<File>>),
}

impl InputFile {
    pub(crate) fn open(path: &Path, format: Option<InputFormat>) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let named = Compression::by_extension(path);
        let opened = || -> io::Result<_> {
            let (mut head, mut bytes) =
                peek(if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })?;
            // Go by the extension too, or a compressed file with a damaged start would be read as
            // text. But in `.parquet.gzip`, the extension only names the codec of the pages.
            let named = named.filter(|_| !head.starts_with(PARQUET_MAGIC));
            let compression = Compression::by_content(&head).or(named);
            if let Some(compression) = compression {
                (head, bytes) = peek(compression.decompress(bytes)?)?;
            }
            let content = match path.canonicalize() {
                Ok(path) if !is_stdin && path.is_file() => {
                    Content::Stored(Stored::At(path, compression))
                }
                _ => Content::Pipe(bytes),
            };
            Ok((head, content))
        };
        let (head, content) =
            opened().map_err(|e| read_error(e).prefixed(format!("cannot read `{name}`")))?;
        let shown = by_content(&head);
        let format = format.or_else(|| InputFormat::by_name(path)).unwrap_or(shown);
        if format != InputFormat::Xlsx
            && !matches!(shown, InputFormat::Parquet | InputFormat::Arrow)
        {
            refuse_packed(&head).map_err(|error| error.with_file(&name))?;
        }
        Ok(Self { name, format, head, content })
    }

    /// The file itself, unless it is a workbook. Then the rows of its `sheet`, as JSON.
    pub(crate) fn or_sheet(self, sheet: &SheetOptions) -> Result<Self> {
        if self.format != InputFormat::Xlsx {
            return Ok(self);
        }
        let lines = || {
            let file = self.content.seekable()?.file()?;
            let lines = in_decoder(|| workbook::to_json_lines(file, sheet))?;
            let stored = Stored::Copy(Arc::new(Mutex::new(lines)));
            Ok((peek(stored.open()?)?.0, Content::Stored(stored)))
        };
        let (head, content) = lines().map_err(|error: Error| error.with_file(&self.name))?;
        Ok(Self { name: self.name, format: InputFormat::Jsonl, head, content })
    }

    pub(crate) fn is_text(&self) -> bool {
        !matches!(self.format, InputFormat::Parquet | InputFormat::Arrow)
    }

    /// The file twice, so that it can be read twice, and its size as it is stored.
    pub(crate) fn twice(self) -> Result<([Self; 2], u64)> {
        let Self { name, format, head, content } = self;
        let stored = content.stored().map_err(|error| error.with_file(&name))?;
        let size = stored.file().and_then(|file| file.metadata()).map_or(0, |file| file.len());
        let copy = |()| Self {
            name: name.clone(),
            format,
            head: head.clone(),
            content: Content::Stored(stored.clone()),
        };
        Ok(([(); 2].map(copy), size))
    }
}

/// The first [`HEAD_BYTES`] of `bytes`, and a reader that still yields all of them.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
}

fn by_content(head: &[u8]) -> InputFormat {
    let is_padding = |byte: &&u8| matches!(byte, 0 | 0x80..) || byte.is_ascii_whitespace();
    let mut marks = head.iter().filter(|byte| !is_padding(byte));
    match (marks.next(), marks.next()) {
        _ if head.starts_with(PARQUET_MAGIC) => InputFormat::Parquet,
        _ if head.starts_with(ARROW_STREAM_MAGIC) => InputFormat::Arrow,
        _ if head.strip_prefix(ARROW_FILE_MAGIC).is_some_and(|rest| rest.starts_with(&[0])) => {
            InputFormat::Arrow
        }
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')) => InputFormat::Jsonl,
        _ => InputFormat::Csv,
    }
}

impl Content {
    /// For a reader that goes from the start to the end, perhaps several times.
    pub(crate) fn stored(self) -> Result<Stored> {
        match self {
            Self::Stored(stored) => Ok(stored),
            Self::Pipe(pipe) => Stored::copy(pipe),
        }
    }

    /// For a reader that needs [`Stored::file`].
    pub(crate) fn seekable(self) -> Result<Stored> {
        match self.stored()? {
            compressed @ Stored::At(_, Some(_)) => Stored::copy(compressed.open()?),
            plain => Ok(plain),
        }
    }
}

impl Stored {
    fn copy(mut bytes: Bytes) -> Result<Self> {
        let copy =
            tempfile::tempfile().and_then(|mut file| io::copy(&mut bytes, &mut file).map(|_| file));
        copy.map(|file| Self::Copy(Arc::new(Mutex::new(file)))).map_err(|error| {
            error.downcast().unwrap_or_else(|error| {
                Error::from(error)
                    .prefixed("cannot copy the input to a temporary file")
                    .with_hint("Set TMPDIR to a folder with room for it, or give a regular file.")
            })
        })
    }

    /// The content from its start.
    pub(crate) fn open(&self) -> io::Result<Bytes> {
        match self {
            Self::At(_, Some(compression)) => compression.decompress(self.file()?),
            Self::At(..) => Ok(Box::new(self.file()?)),
            Self::Copy(file) => Ok(Box::new(CopyReader { file: file.clone(), offset: 0 })),
        }
    }

    /// The file as it is stored, from its start. A copy can have only one such reader at a time.
    pub(crate) fn file(&self) -> io::Result<File> {
        match self {
            Self::At(path, _) => File::open(path),
            Self::Copy(file) => lock(file).try_clone().and_then(|mut it| it.rewind().map(|()| it)),
        }
    }
}

/// Reads at a position of its own, as a reader that was given up may still be at work.
struct CopyReader {
    file: Arc<Mutex<File>>,
    offset: u64,
}

impl Read for CopyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.offset))?;
        file.read(buffer).inspect(|read| self.offset += *read as u64)
    }
}

fn lock(file: &Mutex<File>) -> MutexGuard<'_, File> {
    file.lock().unwrap_or_else(PoisonError::into_inner)
}
