//! Parquet input, decoded on every core.

use std::path::Path;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::file::metadata::RowGroupMetaData;
use prodelta::{Error, Result};
use prodelta_log::parquet_file::{ParquetFile, Strings};
use prodelta_log::storage::{Storage, StorageConfig};
use prodelta_log::tasks::{TryStream, compute, concatenate, deferred, pump};

use super::file::{Content, InputFile, copy_pipe};
use super::{Part, unreadable};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;
/// How far a row group is decoded before its turn comes.
const BATCHES_AHEAD: usize = 4;

pub(super) async fn open(
    InputFile { name, content, .. }: InputFile,
    threads: usize,
) -> Result<Part> {
    let blame = unreadable(&name, "Parquet");
    let (schema, batches) = match content {
        Content::Regular(path) => {
            // There may be more files than can be open at once.
            let schema = read_footer(&path).await.map_err(&blame)?.schema().clone();
            (schema, deferred(async move { Ok(decode(read_footer(&path).await?, threads)) }))
        }
        Content::Pipe(pipe) => {
            // The copy loses its name once it is open.
            let copy = compute(|| copy_pipe(pipe, tempfile::NamedTempFile::new())).await?;
            let file = read_footer(copy.path()).await.map_err(&blame)?;
            (file.schema().clone(), deferred(async move { Ok(decode(file, threads)) }))
        }
    };
    Ok(Part { name, schema, batches: batches.map_err(blame).boxed() })
}

async fn read_footer(path: &Path) -> Result<ParquetFile> {
    let parts = path.parent().and_then(Path::to_str).zip(path.file_name().and_then(|n| n.to_str()));
    let (folder, name) = parts.ok_or_else(|| Error::invalid("its path is not Unicode"))?;
    let location = Storage::open(folder, StorageConfig::default())?.file(name)?;
    ParquetFile::open(location, 0, Strings::Views).await
}

fn decode(file: ParquetFile, threads: usize) -> TryStream<RecordBatch> {
    let row_groups = stream::iter(0..file.metadata().num_row_groups()).then(move |index| {
        let file = file.clone();
        async move {
            let group = file.metadata().row_group(index);
            let leaves: Vec<_> = (0..group.num_columns()).collect();
            Ok(pump(file.fetch(index, &leaves, None).await?.batches(batch_rows(group)), 1))
        }
    });
    concatenate(row_groups, threads, BATCHES_AHEAD)
}

/// Fewer rows to a batch if they are wide.
fn batch_rows(group: &RowGroupMetaData) -> usize {
    let row_bytes = usize::try_from(group.total_byte_size() / group.num_rows().max(1)).unwrap_or(0);
    (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
}
