//! Opening one data file: its footer, its deletion vector, and the row groups worth reading.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, compute, deferred};
use prodelta_core::{Admission, Error, ErrorKind, Result};
use prodelta_expr::Padding;
use prodelta_log::actions::DataFile;
use prodelta_parquet::{ParquetFile, Strings};
use roaring::RoaringTreemap;

use super::bloom::BloomPruner;
use super::layout::{FileColumns, ValueSource};
use super::mask::ListedRows;
use super::pruning::FooterPruner;
use super::row_group::RowGroup;
use super::{FileRead, Plan, RowReader, Rows};

/// Half a view: a value is counted as it is stored, and again as it is returned.
const BYTES_PER_VALUE: u64 = 8;

/// A data file whose rows can be read.
#[derive(Debug, Clone)]
pub struct OpenFile {
    shared: Arc<Shared>,
    /// The file without the parts of its page index that this read needs.
    pub(super) footer: ParquetFile,
    row_groups: Vec<RowGroup>,
    bloom: Option<BloomPruner>,
    /// The batches of each row group, if they have been decoded already.
    decoded: Option<Vec<Vec<RecordBatch>>>,
}

/// About the memory that reading a row group takes, and its rows, which are read once they are
/// polled. To read several at once, pass them through [`Admission`].
pub type RowGroupRead<T = RecordBatch> = (usize, TryStream<T>);

/// What the row groups of a file have in common.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) plan: Arc<Plan>,
    pub(super) file: DataFile,
    pub(super) parquet: ParquetFile,
    pub(super) listed: ListedRows,
    pub(super) output: FileColumns,
    pub(super) filter: Option<FileColumns>,
}

impl Shared {
    fn new(
        plan: Arc<Plan>,
        file: DataFile,
        parquet: ParquetFile,
        listed: ListedRows,
    ) -> Result<Self> {
        let rows = row_count(&parquet);
        if let Some(beyond) = listed.positions.max().filter(|last| *last >= rows) {
            let message = format!("a deletion vector names row {beyond}, but the file has {rows}");
            return Err(Error::corrupt(message));
        }
        let layout =
            |columns, parts| FileColumns::new(&plan.config, columns, parts, &file, &parquet);
        let mut output = layout(&plan.output, None)?;
        output.is_lossy = plan.is_lossy;
        let filter =
            plan.filter.as_ref().map(|it| layout(&it.columns, Some(&it.parts))).transpose()?;
        Ok(Self { plan, file, parquet, listed, output, filter })
    }

    fn needed_row_groups(&self) -> Result<Vec<RowGroup>> {
        let spans = row_spans(&self.parquet);
        let verdict = self.pruner().map(|pruner| pruner.row_groups(&spans)).transpose()?;
        let mut needed = Vec::new();
        for (index, span) in spans.into_iter().enumerate() {
            let may_match = verdict.as_ref().is_none_or(|v| v.may_match.value(index));
            let must_match = verdict.as_ref().is_none_or(|v| v.must_match.value(index));
            if may_match && self.listed.count_wanted(&span) > 0 {
                needed.push(RowGroup { index, span, needs_filter: !must_match });
            }
        }
        Ok(needed)
    }

    pub(super) fn pruner(&self) -> Option<FooterPruner<'_>> {
        let (filter, layout) = self.plan.filter.as_ref().zip(self.filter.as_ref())?;
        Some(FooterPruner { parquet: &self.parquet, layout, filter: &filter.expr })
    }
}

impl OpenFile {
    pub(super) async fn open(plan: Arc<Plan>, read: FileRead) -> Result<Self> {
        Self::open_with(plan, read, None).await
    }

    pub(super) async fn open_with(
        plan: Arc<Plan>,
        FileRead { file, rows }: FileRead,
        footer: Option<ParquetFile>,
    ) -> Result<Self> {
        let location = plan.storage.resolve(&file.path)?;
        let in_context = location.with_context();
        let listed = async {
            let (positions, wanted) = match (rows, &file.deletion_vector) {
                (Rows::Only(positions), _) => (positions, true),
                (Rows::Except(positions), _) => (positions, false),
                (Rows::Live, Some(vector)) => {
                    (Arc::new(plan.vectors.read(vector, &plan.storage).await?), false)
                }
                (Rows::Live, None) => (Arc::default(), false),
            };
            Ok(ListedRows { positions, wanted })
        };
        let parquet = async {
            if let Some(footer) = footer {
                return Ok(footer);
            }
            let slot = plan.footer_slot(&location, file.size);
            let opened = ParquetFile::open_in(slot, location, file.size, Strings::Views).await;
            opened.map_err(explain_missing)
        };
        let (parquet, listed) = futures::try_join!(parquet, listed).map_err(&in_context)?;
        let footer = parquet.clone();
        let planned = compute(move || {
            let shared = Shared::new(plan, file, parquet, listed)?;
            let row_groups = shared.needed_row_groups()?;
            let pruner = shared.pruner().filter(|_| !row_groups.is_empty());
            let bloom = pruner.and_then(|pruner| BloomPruner::new(&pruner));
            Ok((row_groups, bloom, shared))
        });
        let (row_groups, bloom, mut shared) = planned.await.map_err(in_context)?;
        if row_groups.iter().any(|group| group.needs_filter || shared.listed.wanted) {
            let pruned = shared.pruner().map(|pruner| pruner.pruned_leaves()).unwrap_or_default();
            let layouts = shared.filter.iter().chain([&shared.output]);
            let read = layouts.flat_map(|layout| layout.leaves.clone()).collect();
            shared.parquet = shared.parquet.with_page_index(pruned, read).await?;
        }
        Ok(Self { shared: Arc::new(shared), footer, row_groups, bloom, decoded: None })
    }

    /// What the log says of the file.
    pub fn file(&self) -> &DataFile {
        &self.shared.file
    }

    /// The file's footer.
    pub fn parquet(&self) -> &ParquetFile {
        &self.shared.parquet
    }

    /// The rows in the file, deleted ones included.
    pub fn num_rows(&self) -> u64 {
        row_count(self.parquet())
    }

    /// The positions that the read names: for [`Rows::Live`], those of the deletion vector.
    pub fn listed_rows(&self) -> &Arc<RoaringTreemap> {
        &self.shared.listed.positions
    }

    /// The rows in order, a row group at a time.
    pub fn batches(&self) -> TryStream<RecordBatch> {
        let row_groups = stream::iter(self.row_groups()).map(Ok);
        Admission::of_streams(self.shared.plan.storage.runtime(), row_groups).try_flatten().boxed()
    }

    /// For each of [`Self::row_groups`], its position in the file and the rows that the read names.
    /// A filter is not applied.
    pub fn row_masks(&self) -> Vec<(usize, BooleanBuffer)> {
        self.row_groups.iter().map(|it| (it.index, self.shared.listed.mask(&it.span))).collect()
    }

    /// The file's column whose values are those of the output's column at `position`, if no
    /// padding is added to them.
    pub fn root_of(&self, position: usize) -> Option<usize> {
        match &self.shared.output.sources[position] {
            ValueSource::Stored { root, field } if Padding::of_column(field).is_none() => {
                Some(*root)
            }
            _ => None,
        }
    }

    /// The same rows, with only the output's columns at `positions`. A filter is dropped.
    pub fn narrowed(&self, positions: &[usize]) -> Result<Self> {
        let Shared { plan, file, parquet, listed, .. } = &*self.shared;
        let output = positions.iter().map(|&at| plan.output[at].clone()).collect();
        let reader = RowReader::new(&plan.storage, &plan.config, output, None);
        let RowReader(plan) = reader.lossy(plan.is_lossy);
        let shared = Shared::new(plan, file.clone(), parquet.clone(), listed.clone())?;
        let (row_groups, footer) = (shared.needed_row_groups()?, self.footer.clone());
        Ok(Self { shared: Arc::new(shared), footer, row_groups, bloom: None, decoded: None })
    }

    /// Decodes all rows now if that takes at most `max_bytes`, and returns what it took.
    pub(super) async fn decode_within(&mut self, max_bytes: usize) -> Result<usize> {
        let footer = self.parquet().metadata();
        let estimate = self.row_groups.iter().map(|group| {
            let group = footer.row_group(group.index);
            let values = group.columns().iter().map(|it| it.num_values().unsigned_abs());
            let values = values.chain([group
                .num_rows()
                .unsigned_abs()
                .saturating_mul(self.shared.plan.output.len() as u64)]);
            values
                .fold(0, u64::saturating_add)
                .saturating_mul(BYTES_PER_VALUE)
                .saturating_add(group.total_byte_size().unsigned_abs())
        });
        let bytes = usize::try_from(estimate.fold(0, u64::saturating_add)).unwrap_or(usize::MAX);
        if bytes > max_bytes {
            return Ok(0);
        }
        let mut decoded = Vec::new();
        for (_, batches) in self.row_groups() {
            decoded.push(batches.try_collect().await?);
        }
        self.decoded = Some(decoded);
        Ok(bytes)
    }

    /// The row groups that may have wanted rows, in order.
    pub fn row_groups(&self) -> Vec<RowGroupRead> {
        if let Some(decoded) = &self.decoded {
            return decoded
                .iter()
                .map(|batches| (0, stream::iter(batches.clone()).map(Ok).boxed()))
                .collect();
        }
        let groups = self.row_groups.iter().cloned();
        let rows = |group: RowGroup| {
            let (slot, bytes) =
                (self.shared.batches_slot(&group), group.memory_bytes(&self.shared));
            let index = group.index;
            let mut rows = deferred(group.read(self.shared.clone()));
            if let Some(slot) = slot {
                rows = slot.stream(RecordBatch::get_array_memory_size, || rows);
            }
            // The guard lies outside the cache, which must not take a skipped group for empty.
            if let Some(bloom) = &self.bloom {
                rows = bloom.guard(index, rows);
            }
            (bytes, rows)
        };
        groups.map(rows).collect()
    }
}

/// The positions in the file of each row group's rows.
fn row_spans(parquet: &ParquetFile) -> Vec<Range<u64>> {
    let mut end = 0;
    let spans = parquet.metadata().row_groups().iter().map(|group| {
        let start = end;
        end += group.num_rows().cast_unsigned();
        start..end
    });
    spans.collect()
}

fn row_count(parquet: &ParquetFile) -> u64 {
    row_spans(parquet).last().map_or(0, |span| span.end)
}

fn explain_missing(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::not_found("a data file is missing")
            .with_hint("Vacuum deletes the files that only old versions use. Read a newer one."),
        _ => error,
    }
}
