//! Batches in a temporary file.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, vec};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use prodelta_core::{Error, ErrorKind, Result};

use super::retention::compact;
use crate::batch::conform;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// A sequence of batches on disk, in the system's directory for temporary files.
///
/// The file has no name, so it is gone with its last reader, or with the process.
#[derive(Debug)]
pub struct Spill {
    file: Arc<SpillFile>,
    batches: Vec<SpilledBatch>,
}

impl Spill {
    /// Creates an empty file for batches of `schema`.
    pub fn new(schema: SchemaRef) -> Result<Self> {
        Ok(Self { file: Arc::new(SpillFile::new(Some(schema))?), batches: Vec::new() })
    }

    /// Creates an empty file for batches that each have their own schema.
    pub(crate) fn of_any_schema() -> Result<Self> {
        Ok(Self { file: Arc::new(SpillFile::new(None)?), batches: Vec::new() })
    }

    /// Appends `batch`. After a failure the earlier batches can still be read.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.batches.push(self.file.append(batch)?);
        Ok(())
    }

    /// The batches pushed so far, in order. Readers are independent of each other and of `self`.
    pub fn reader(&self) -> SpillReader {
        SpillReader { file: self.file.clone(), batches: self.batches.clone().into_iter() }
    }

    /// The batches, in order.
    pub fn into_reader(self) -> SpillReader {
        SpillReader { file: self.file, batches: self.batches.into_iter() }
    }
}

/// One pass over a [`Spill`].
#[derive(Debug)]
pub struct SpillReader {
    file: Arc<SpillFile>,
    batches: vec::IntoIter<SpilledBatch>,
}

impl Iterator for SpillReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next().map(|stored| self.file.read(stored))
    }
}

/// A temporary file of batches. Each is an Arrow IPC stream of its own, so they can be read in any
/// order, and any number of partitions can share one file descriptor.
#[derive(Debug)]
pub(crate) struct SpillFile {
    /// `None` if each batch has its own.
    schema: Option<SchemaRef>,
    directory: PathBuf,
    file: Mutex<File>,
}

/// The place of a batch in a [`SpillFile`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct SpilledBatch {
    offset: u64,
    /// The batch's size on disk, which is also the memory that it retains once it is read.
    pub bytes: usize,
    pub rows: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SpilledBytes {
    offset: u64,
    length: usize,
}

impl SpillFile {
    pub(crate) fn new(schema: Option<SchemaRef>) -> Result<Self> {
        Self::new_in(schema, env::temp_dir())
    }

    fn new_in(schema: Option<SchemaRef>, directory: PathBuf) -> Result<Self> {
        tracing::debug!(directory = %directory.display(), "spilling to disk");
        let file =
            tempfile::tempfile_in(&directory).map_err(|e| failure("create", &directory, e))?;
        Ok(Self { schema, directory, file: Mutex::new(file) })
    }

    pub(crate) fn append(&self, batch: &RecordBatch) -> Result<SpilledBatch> {
        let batch = compact(&self.conform(batch)?)?;
        write_at_end(&mut self.lock(), &batch).map_err(|error| match error {
            ArrowError::IoError(_, cause) => failure("write", &self.directory, cause),
            other => other.into(),
        })
    }

    /// Appends bytes that are no batch.
    pub(crate) fn append_bytes(&self, bytes: &[u8]) -> Result<SpilledBytes> {
        let mut file = self.lock();
        let offset =
            file.seek(SeekFrom::End(0)).and_then(|end| file.write_all(bytes).map(|()| end));
        let offset = offset.map_err(|cause| failure("write", &self.directory, cause))?;
        Ok(SpilledBytes { offset, length: bytes.len() })
    }

    pub(crate) fn read_bytes(
        &self,
        SpilledBytes { offset, length }: SpilledBytes,
    ) -> Result<Vec<u8>> {
        let (mut bytes, mut file) = (Vec::with_capacity(length), self.lock());
        let read = file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| (&*file).take(length as u64).read_to_end(&mut bytes));
        let whole = read.and_then(|read| {
            if read == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        });
        whole.map_err(|cause| failure("read", &self.directory, cause))
    }

    pub(crate) fn read(&self, stored: SpilledBatch) -> Result<RecordBatch> {
        let place = SpilledBytes { offset: stored.offset, length: stored.bytes };
        let mut bytes = Buffer::from_vec(self.read_bytes(place)?);
        match StreamDecoder::new().decode(&mut bytes)? {
            Some(batch) => self.conform(&batch),
            None => Err(failure("read", &self.directory, io::ErrorKind::UnexpectedEof.into())),
        }
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.schema.as_ref().map_or_else(|| Ok(batch.clone()), |schema| conform(batch, schema))
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        // Poisoning is harmless: every use starts with a seek, so none depends on an earlier one.
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_at_end(file: &mut File, batch: &RecordBatch) -> Result<SpilledBatch, ArrowError> {
    let offset = file.seek(SeekFrom::End(0))?;
    let buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    let mut writer = StreamWriter::try_new(buffered, batch.schema_ref())?;
    writer.write(batch)?;
    // Seeking flushes the buffer.
    let end = writer.into_inner()?.stream_position()?;
    Ok(SpilledBatch { offset, bytes: (end - offset) as usize, rows: batch.num_rows() })
}

fn failure(verb: &str, directory: &Path, cause: io::Error) -> Error {
    let message = format!("cannot {verb} a temporary file in {}: {cause}", directory.display());
    Error::new(ErrorKind::Unavailable, message)
        .with_hint("Set TMPDIR to a directory with free space, or raise the memory limit.")
        .with_source(cause)
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;

    use super::*;

    #[test]
    fn failures_name_the_directory() {
        let schema = Arc::new(Schema::empty());
        let directory = tempfile::tempdir().unwrap();
        let missing = SpillFile::new_in(None, directory.path().join("missing"));

        let path = directory.path().join("read-only");
        File::create(&path).unwrap();
        let file = Mutex::new(File::open(path).unwrap());
        let unwritable = SpillFile { schema: None, directory: directory.path().into(), file };
        let refused = unwritable.append(&RecordBatch::new_empty(schema));

        for error in [missing.unwrap_err(), refused.unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(error.message().contains(directory.path().to_str().unwrap()), "{error}");
            assert!(error.hint().unwrap().contains("TMPDIR"));
        }
    }
}
