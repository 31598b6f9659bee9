//! Parquet input.

use futures::{StreamExt, TryStreamExt};
use prodelta::connector::{ParquetReader, compute, deferred};
use prodelta::{Result, Runtime};

use super::file::InputFile;
use super::{Part, unreadable};

pub(crate) fn open(InputFile { name, content, .. }: InputFile, runtime: Runtime) -> Result<Part> {
    let (bytes, as_input_error) = (content.seekable()?, unreadable(&name, "Parquet"));
    let file_name = name.clone();
    let open = move || ParquetReader::open(bytes.file()?, &file_name);
    let reader = open().map_err(&as_input_error)?;
    // Close the file and open it again when it is polled, as there may be more input files than can
    // be open at once.
    let batches = deferred(async move { Ok(compute(open).await?.stream(&runtime)) });
    let part =
        Part { name, schema: reader.schema(), batches: batches.map_err(as_input_error).boxed() };
    Ok(part.with_index(reader.range_index()))
}
