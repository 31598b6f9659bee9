//! An input file or pipe, and its format.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use prodelta::{Error, Result};

pub(crate) const ARROW_FILE_MAGIC: &[u8] = b"ARROW1";
const ARROW_STREAM_MAGIC: &[u8] = &[0xff; 4];
const HEAD_BYTES: u64 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum InputFormat {
    Csv,
    Tsv,
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
    #[value(aliases = ["arrows", "feather", "ipc"])]
    Arrow,
    Parquet,
}

pub(crate) struct InputFile {
    /// For messages.
    pub(crate) name: String,
    pub(crate) format: InputFormat,
    /// The first bytes.
    pub(crate) head: Vec<u8>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Regular(PathBuf),
    /// Can be read only once.
    Pipe(Box<dyn Read + Send>),
}

/// Bytes that can be read again, by one reader at a time.
pub(crate) enum Stored {
    At(PathBuf),
    /// A temporary file without a name, which is gone however the program ends.
    Copy(File),
}

impl InputFile {
    pub(crate) fn open(path: &Path, format: Option<InputFormat>) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        if !is_stdin && path.is_dir() {
            return Err(Error::invalid(format!("`{name}` is a folder, not a file"))
                .with_hint("Name its files, or pipe a table's rows from `prodelta scan`."));
        }
        let opened = || -> io::Result<_> {
            let mut reader: Box<dyn Read + Send> =
                if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
            let mut head = Vec::new();
            reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            let content = match path.canonicalize() {
                Ok(path) if !is_stdin && path.is_file() => Content::Regular(path),
                _ => Content::Pipe(Box::new(Cursor::new(head.clone()).chain(reader))),
            };
            Ok((head, content))
        };
        let (head, content) =
            opened().map_err(|e| Error::from(e).prefixed(format!("cannot read `{name}`")))?;
        refuse_packed(&head).map_err(|error| error.with_file(&name))?;
        let format = format.or_else(|| by_extension(path)).unwrap_or_else(|| by_content(&head));
        Ok(Self { name, format, head, content })
    }
}

fn by_extension(path: &Path) -> Option<InputFormat> {
    clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
}

fn by_content(head: &[u8]) -> InputFormat {
    let is_padding = |byte: &&u8| matches!(byte, 0 | 0x80..) || byte.is_ascii_whitespace();
    let mut marks = head.iter().filter(|byte| !is_padding(byte));
    match (marks.next(), marks.next()) {
        _ if head.starts_with(b"PAR1\x15") => InputFormat::Parquet,
        _ if head.starts_with(ARROW_STREAM_MAGIC) => InputFormat::Arrow,
        _ if head.strip_prefix(ARROW_FILE_MAGIC).is_some_and(|rest| rest.starts_with(&[0])) => {
            InputFormat::Arrow
        }
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b']')) => InputFormat::Jsonl,
        _ => InputFormat::Csv,
    }
}

/// Read as text, these would give a message about their encoding.
fn refuse_packed(head: &[u8]) -> Result<()> {
    const UNPACK: &str = "Decompress it into a pipe, and give `-` as the file.";
    const EXPORT: &str = "Unpack it, or save the sheet as CSV.";
    let (kind, hint) = match head {
        [0x1f, 0x8b, ..] => ("compressed with gzip", UNPACK),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("compressed with zstd", UNPACK),
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a workbook", EXPORT),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a workbook", EXPORT),
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("the input is {kind}")).with_hint(hint))
}

impl Content {
    pub(crate) fn stored(self) -> Result<Stored> {
        let mut pipe = match self {
            Self::Regular(path) => return Ok(Stored::At(path)),
            Self::Pipe(pipe) => pipe,
        };
        let copy =
            tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
        copy.map(Stored::Copy).map_err(|error| {
            Error::from(error)
                .prefixed("cannot copy the input to a temporary file")
                .with_hint("Set TMPDIR to a folder with room for it, or give a regular file.")
        })
    }
}

impl Stored {
    /// The bytes from their start.
    pub(crate) fn open(&self) -> io::Result<File> {
        match self {
            Self::At(path) => File::open(path),
            Self::Copy(file) => file.try_clone().and_then(|mut file| file.rewind().map(|()| file)),
        }
    }
}
