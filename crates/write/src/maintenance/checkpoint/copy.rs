//! A checkpoint that stands alone: a pin's, or the one that a branch starts with.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use prodelta_log::Result;
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::definition::Definition;
use prodelta_log::storage::Location;
use prodelta_log::tasks::{TryStream, map_parallel};

use super::file::CheckpointFile;
use super::layout::Layout;

const LISTS_AT_ONCE: usize = 2;

/// Writes a classic checkpoint without tombstones to the new file `location`, and gives its size.
///
/// `table_actions` are lines of JSON, and `files` are lists with their live rows.
#[doc(hidden)]
pub async fn write_checkpoint_copy(
    location: Location,
    definition: &Definition,
    table_actions: &[u8],
    files: TryStream<(FileList, BooleanBuffer)>,
) -> Result<u64> {
    // An unknown feature may keep fields in its actions that we would lose.
    definition.protocol().check_writable()?;
    let layout = Arc::new(Layout::of_files(definition)?.with_table_actions());
    let mut file = CheckpointFile::new(location.clone(), layout.schema())?;
    for batch in layout.table_rows(table_actions)? {
        file = file.write(batch).await?;
    }
    file = file.end_section().await?;
    let as_rows = move |(list, rows)| layout.file_rows(&list, rows, FileKind::Add);
    let mut batches = map_parallel(files, LISTS_AT_ONCE, as_rows);
    while let Some(batch) = batches.try_next().await? {
        file = file.write(batch).await?;
    }
    // Under a new name, only our own write can be there: its reply was lost.
    match file.finish().await? {
        Some(size) => Ok(size),
        None => Ok(location.head().await?.map_or(0, |written| written.size)),
    }
}
