//! Arrow IPC input, in the file or the stream format.

use std::io::{self, BufReader, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use futures::{StreamExt, TryStreamExt};
use prodelta::connector::{RangeIndex, compute, deferred, in_decoder, pump};
use prodelta::{Error, Result};

use super::compression::{Bytes, read_error};
use super::file::{ARROW_FILE_MAGIC, Content, InputFile, Stored};
use super::{Part, unreadable};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) fn open(InputFile { name, head, content, .. }: InputFile) -> Result<Part> {
    let as_input_error = unreadable(&name, "Arrow");
    let has_footer = head.starts_with(ARROW_FILE_MAGIC);
    let (schema, start): (_, Box<dyn FnOnce() -> Result<Batches> + Send>) = match content {
        Content::Pipe(pipe) if !has_footer => {
            let (schema, batches) = read_stream(pipe).map_err(&as_input_error)?;
            (schema, Box::new(|| Ok(batches)))
        }
        content => {
            let stored = if has_footer { content.seekable()? } else { content.stored()? };
            let (schema, _) = read_stored(&stored, has_footer).map_err(&as_input_error)?;
            (schema, Box::new(move || Ok(read_stored(&stored, has_footer)?.1)))
        }
    };
    let batches =
        deferred(async { Ok(pump(compute(start).await?, 2)) }).map_err(as_input_error).boxed();
    let index = RangeIndex::of_schema(&schema);
    Ok(Part { name, schema, batches }.with_index(index))
}

fn read_stored(stored: &Stored, has_footer: bool) -> Result<(SchemaRef, Batches)> {
    if !has_footer {
        return read_stream(stored.open()?);
    }
    let file = stored.file()?;
    let mut reader = decode(|| FileReader::try_new_buffered(file, None))?;
    let schema = reader.schema();
    let next = move || decode(|| reader.next().transpose()).transpose();
    Ok((schema, Box::new(std::iter::from_fn(next))))
}

fn read_stream(bytes: Bytes) -> Result<(SchemaRef, Batches)> {
    let bytes = Watched { bytes: BufReader::new(bytes), has_run_out: false };
    let mut reader = decode(|| StreamReader::try_new(bytes, None))?;
    let schema = reader.schema();
    let next = move || match decode(|| reader.next().transpose()) {
        Ok(None) => reader.get_mut().check_end().err().map(Err),
        batch => batch.transpose(),
    };
    Ok((schema, Box::new(std::iter::from_fn(next))))
}

fn decode<T>(call: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    in_decoder(|| {
        call().map_err(|error| match error {
            ArrowError::IoError(_, error) => read_error(error),
            other => other.into(),
        })
    })
}

/// A reader that notes whether its bytes ran out. Arrow's reader treats that like the end-of-stream
/// marker, and so would not notice a stream that is cut short.
struct Watched {
    bytes: BufReader<Bytes>,
    has_run_out: bool,
}

impl Watched {
    /// Fails unless the reader has stopped at the end-of-stream marker, and nothing follows that.
    /// Reading to the end also makes a decompressor verify its checksum.
    fn check_end(&mut self) -> Result<()> {
        if self.has_run_out {
            return Err(Error::corrupt("the stream stops without its end-of-stream marker")
                .with_hint("It was cut short, or its writer failed or was not closed."));
        }
        match self.bytes.read(&mut [0]).map_err(read_error)? {
            0 => Ok(()),
            _ => Err(Error::invalid("more bytes follow the end of the stream")
                .with_hint("Give each stream as a file of its own.")),
        }
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer)?;
        self.has_run_out |= read == 0 && !buffer.is_empty();
        Ok(read)
    }
}
