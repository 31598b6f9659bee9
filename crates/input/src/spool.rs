//! Records about input rows, in a temporary file, as there may be one for each row.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use prodelta::{Error, Result};

#[derive(Debug)]
pub(crate) struct Entry {
    /// How many rows were passed on to the table before this one.
    pub(crate) position: u64,
    /// The index of the input file.
    pub(crate) file: u64,
    /// The line or row in that file.
    pub(crate) number: u64,
    pub(crate) text: String,
}

#[derive(Debug)]
pub(crate) struct Spool {
    out: BufWriter<File>,
    /// Whether reading has moved the file's cursor.
    was_read: bool,
}

pub(crate) struct Entries<'a>(BufReader<&'a File>);

impl Spool {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { out: BufWriter::new(tempfile::tempfile().map_err(failed)?), was_read: false })
    }

    pub(crate) fn push(&mut self, Entry { position, file, number, text }: &Entry) -> Result<()> {
        if std::mem::take(&mut self.was_read) {
            self.out.seek(SeekFrom::End(0)).map_err(failed)?;
        }
        let head = [*position, *file, *number, text.len() as u64].map(u64::to_le_bytes);
        self.out.write_all(head.as_flattened()).map_err(failed)?;
        self.out.write_all(text.as_bytes()).map_err(failed)
    }

    /// The entries so far, from the first.
    pub(crate) fn entries(&mut self) -> Result<Entries<'_>> {
        self.was_read = true;
        self.out.rewind().map_err(failed)?;
        Ok(Entries(BufReader::new(self.out.get_ref())))
    }
}

impl Entries<'_> {
    pub(crate) fn next(&mut self) -> Result<Option<Entry>> {
        if self.0.fill_buf().map_err(failed)?.is_empty() {
            return Ok(None);
        }
        let (mut head, mut text) = ([[0; 8]; 4], String::new());
        self.0.read_exact(head.as_flattened_mut()).map_err(failed)?;
        let [position, file, number, length] = head.map(u64::from_le_bytes);
        self.0.by_ref().take(length).read_to_string(&mut text).map_err(failed)?;
        Ok(Some(Entry { position, file, number, text }))
    }
}

fn failed(error: io::Error) -> Error {
    Error::from(error)
        .prefixed("cannot keep the rejected rows in a temporary file")
        .with_hint("Set TMPDIR to a folder with room for them.")
}
