//! Arrow IPC input, in the file or the stream format.

use std::io::{BufReader, Read};

use arrow::array::RecordBatchReader;
use arrow::ipc::reader::{FileReader, StreamReader};
use futures::{StreamExt, TryStreamExt};
use prodelta::Result;
use prodelta_log::tasks::{compute, deferred, pump};

use super::file::{ARROW_FILE_MAGIC, Content, InputFile, Stored};
use super::{Part, unreadable};

type Reader = Box<dyn RecordBatchReader + Send>;

pub(crate) fn open(InputFile { name, head, content, .. }: InputFile) -> Result<Part> {
    let blame = unreadable(&name, "Arrow");
    let has_footer = head.starts_with(ARROW_FILE_MAGIC);
    let (schema, start): (_, Box<dyn FnOnce() -> Result<Reader> + Send>) = match content {
        Content::Pipe(pipe) if !has_footer => {
            let reader = read_stream(pipe).map_err(&blame)?;
            (reader.schema(), Box::new(|| Ok(reader)))
        }
        content => {
            let stored = content.stored()?;
            let schema = read_stored(&stored, has_footer).map_err(&blame)?.schema();
            (schema, Box::new(move || read_stored(&stored, has_footer)))
        }
    };
    let batches = deferred(async { Ok(pump(compute(start).await?.map(|batch| Ok(batch?)), 2)) });
    Ok(Part { name, schema, batches: batches.map_err(blame).boxed() })
}

fn read_stored(stored: &Stored, has_footer: bool) -> Result<Reader> {
    match has_footer {
        true => Ok(Box::new(FileReader::try_new_buffered(stored.open()?, None)?)),
        false => read_stream(stored.open()?),
    }
}

fn read_stream(bytes: impl Read + Send + 'static) -> Result<Reader> {
    Ok(Box::new(StreamReader::try_new(BufReader::new(bytes), None)?))
}
