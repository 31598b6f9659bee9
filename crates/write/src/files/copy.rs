//! Writing the rows of other files. A large row group stays a row group, and those of its columns
//! that allow it are carried over without being decoded to arrays.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::TryStream;
use prodelta_core::{Result, progress};
use prodelta_log::actions::StringPairs;
use prodelta_parquet::{ColumnJob, CopiedRowGroup, ParquetFile};
use prodelta_snapshot::read::{FileRead, OpenFile, RowGroupRead, RowReader};

use super::FileWriter;
use super::rewrite::in_order;
use super::shared::WriterState;

/// A row group with less than one in this many of the usual bytes is joined with its neighbours.
const MIN_SHARE_OF_ROW_GROUP: usize = 4;

/// What a new file may take over from an old one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// Every value is encoded anew.
    Nothing,
    /// Row groups, dictionaries and pages.
    Pages,
}

enum Piece {
    /// With the partition values of their file.
    Rows(Arc<StringPairs>, RecordBatch),
    RowGroup {
        partition: StringPairs,
        jobs: Vec<ColumnJob>,
        rows: usize,
        bytes: usize,
    },
}

impl FileWriter {
    /// Adds the rows of `reads` in their order, and returns how many those were. `reader` gives the
    /// columns that [`Self::push`] takes.
    pub(crate) async fn copy(
        &mut self,
        reader: &RowReader,
        reads: Vec<FileRead>,
        reuse: Reuse,
    ) -> Result<u64> {
        let (shared, reads) = (self.shared.clone(), stream::iter(reads).map(Ok));
        let files = reader.open_all(reads, move |file| pieces(shared.clone(), file, reuse));
        let mut pieces = in_order(reader, files);
        let mut copied = 0;
        while let Some(piece) = pieces.try_next().await? {
            match piece {
                Piece::Rows(origin, rows) => {
                    copied += rows.num_rows();
                    self.push_from(&origin, rows).await?;
                }
                Piece::RowGroup { partition, jobs, rows, bytes } => {
                    copied += rows;
                    progress::rows_written(rows);
                    self.writer_of(partition).await?.push_row_group(jobs, bytes).await?;
                }
            }
        }
        Ok(copied as u64)
    }
}

/// What becomes of each row group of `file`.
async fn pieces(
    shared: Arc<WriterState>,
    file: OpenFile,
    reuse: Reuse,
) -> Result<Vec<RowGroupRead<Piece>>> {
    let origin = Arc::new(file.file().partition_values.clone());
    let decoded = |(bytes, batches): RowGroupRead| {
        let origin = origin.clone();
        (bytes, batches.map_ok(move |rows| Piece::Rows(origin.clone(), rows)).boxed())
    };
    let mut pieces = Vec::from_iter(file.row_groups().into_iter().map(decoded));
    let mut groups = Vec::from_iter(file.row_masks().into_iter().enumerate());
    groups.retain(|(_, (index, kept))| has_usual_size(&shared, file.parquet(), *index, kept));
    if groups.is_empty() || reuse == Reuse::Nothing || !shared.format.sort_columns.is_empty() {
        return Ok(pieces);
    }
    let Some(partition) = shared.format.partitioning.of_file(file.file())? else {
        return Ok(pieces);
    };
    let roots = Vec::from_iter(shared.format.stored.iter().map(|&column| file.root_of(column)));
    let parquet = file.parquet().clone().for_copying().await?;
    for (position, (index, kept)) in groups {
        let rows = kept.count_set_bits();
        let plan = CopiedRowGroup::plan(&shared.format.parquet, &parquet, index, kept, &roots);
        let (saved, all) = plan.decoded_bytes();
        // The whole row group is in memory at once: its pages, and the other columns as arrays.
        let bytes = plan.bytes().saturating_add(all - saved);
        if saved < all / 2 || bytes > shared.max_copied_bytes() {
            continue;
        }
        let others = plan.others();
        let incoming = Vec::from_iter(others.iter().map(|&column| shared.format.stored[column]));
        let batches = match others.is_empty() {
            true => stream::empty().boxed(),
            false => file.narrowed(&incoming)?.row_groups().swap_remove(position).1,
        };
        let partition = partition.clone();
        let piece = async move {
            Ok(Piece::RowGroup { jobs: jobs(plan, batches).await?, partition, rows, bytes })
        };
        pieces[position] = (bytes, stream::once(piece).boxed());
    }
    Ok(pieces)
}

/// Whether the `kept` rows of a row group make one that the table's settings could have given.
fn has_usual_size(
    shared: &WriterState,
    file: &ParquetFile,
    row_group: usize,
    kept: &BooleanBuffer,
) -> bool {
    let (group, rows) = (file.metadata().row_group(row_group), kept.count_set_bits());
    let row_bytes = (group.total_byte_size().unsigned_abs() as usize / kept.len().max(1))
        .max(group.num_columns() * size_of::<u64>());
    let is_large = rows.saturating_mul(row_bytes)
        >= shared.row_group_bytes() / MIN_SHARE_OF_ROW_GROUP
        || rows >= shared.row_group_rows() / 2;
    is_large
        && rows <= shared.format.row_group_rows.unwrap_or(usize::MAX)
        && group.compressed_size().unsigned_abs() <= shared.format.target_size
}

/// A job for every column, in the file's order. `others` has the columns that are not copied.
async fn jobs(plan: CopiedRowGroup, others: TryStream<RecordBatch>) -> Result<Vec<ColumnJob>> {
    let columns = plan.others();
    let (mut jobs, batches) = futures::try_join!(plan.fetch(), others.try_collect::<Vec<_>>())?;
    jobs.extend(columns.into_iter().enumerate().map(|(at, column)| {
        ColumnJob::encoding(column, batches.iter().map(|rows| rows.column(at).clone()).collect())
    }));
    jobs.sort_by_key(ColumnJob::column);
    Ok(jobs)
}
