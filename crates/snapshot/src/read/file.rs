//! Opening one data file: its footer, its deletion vector, and the row groups worth reading.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use prodelta_log::actions::DataFile;
use prodelta_log::parquet_file::{ParquetFile, Strings};
use prodelta_log::tasks::{TryStream, deferred};
use prodelta_log::{Error, ErrorKind, Result};
use roaring::RoaringTreemap;

use super::footer::FooterJudge;
use super::layout::Layout;
use super::row_group::RowGroup;
use super::{FileRead, Plan, Rows};

/// A data file whose rows can be read.
#[derive(Debug, Clone)]
pub struct OpenFile {
    shared: Arc<Shared>,
    row_groups: Vec<RowGroup>,
}

/// What the row groups of a file have in common.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) plan: Arc<Plan>,
    pub(super) file: DataFile,
    pub(super) parquet: ParquetFile,
    pub(super) listed: ListedRows,
    pub(super) output: Layout,
    pub(super) filter: Option<Layout>,
}

impl Shared {
    pub(super) fn judge(&self) -> Option<FooterJudge<'_>> {
        let (filter, layout) = self.plan.filter.as_ref().zip(self.filter.as_ref())?;
        Some(FooterJudge { parquet: &self.parquet, layout, filter: &filter.expr })
    }
}

/// Positions that are either the only ones wanted, or the only ones not wanted.
#[derive(Debug)]
pub(super) struct ListedRows {
    pub(super) positions: Arc<RoaringTreemap>,
    pub(super) wanted: bool,
}

impl ListedRows {
    pub(super) fn count_wanted(&self, span: &Range<u64>) -> u64 {
        let before = |end: u64| end.checked_sub(1).map_or(0, |last| self.positions.rank(last));
        let listed = before(span.end) - before(span.start);
        if self.wanted { listed } else { span.end - span.start - listed }
    }
}

impl OpenFile {
    pub(super) async fn open(plan: Arc<Plan>, FileRead { file, rows }: FileRead) -> Result<Self> {
        let location = plan.storage.resolve(&file.path)?;
        let blame = location.blame();
        let listed = async {
            let (positions, wanted) = match (rows, &file.deletion_vector) {
                (Rows::Only(positions), _) => (positions, true),
                (Rows::Except(positions), _) => (positions, false),
                (Rows::Live, Some(vector)) => (Arc::new(vector.read(&plan.storage).await?), false),
                (Rows::Live, None) => (Arc::default(), false),
            };
            Ok(ListedRows { positions, wanted })
        };
        let parquet = async {
            ParquetFile::open(location, file.size, Strings::Views).await.map_err(explain_missing)
        };
        let (parquet, listed) = futures::try_join!(parquet, listed).map_err(&blame)?;
        Self::plan(plan, file, parquet, listed).await.map_err(blame)
    }

    async fn plan(
        plan: Arc<Plan>,
        file: DataFile,
        parquet: ParquetFile,
        listed: ListedRows,
    ) -> Result<Self> {
        let spans = row_spans(&parquet);
        let rows = spans.last().map_or(0, |span| span.end);
        if let Some(beyond) = listed.positions.max().filter(|last| *last >= rows) {
            let message = format!("a deletion vector names row {beyond}, but the file has {rows}");
            return Err(Error::corrupt(message));
        }
        let layout = |columns| Layout::new(&plan.definition, columns, &file, &parquet);
        let output = layout(&plan.output)?;
        let filter = plan.filter.as_ref().map(|filter| layout(&filter.columns)).transpose()?;
        let mut shared = Shared { plan, file, parquet, listed, output, filter };
        let verdict = shared.judge().map(|judge| judge.row_groups(&spans)).transpose()?;
        let row_groups = spans.into_iter().enumerate().filter_map(|(index, span)| {
            let (may_match, must_match) = verdict.as_ref().map_or((true, true), |verdict| {
                (verdict.may_match.value(index), verdict.must_match.value(index))
            });
            let needed = may_match && shared.listed.count_wanted(&span) > 0;
            needed.then_some(RowGroup { index, span, needs_filter: !must_match })
        });
        let row_groups: Vec<_> = row_groups.collect();
        if row_groups.iter().any(|group| group.needs_filter || shared.listed.wanted) {
            let judged = shared.judge().map(|judge| judge.judged_leaves()).unwrap_or_default();
            let layouts = shared.filter.iter().chain([&shared.output]);
            let read = layouts.flat_map(|layout| layout.leaves.clone()).collect();
            shared.parquet = shared.parquet.with_page_index(judged, read).await?;
        }
        Ok(Self { shared: Arc::new(shared), row_groups })
    }

    pub fn file(&self) -> &DataFile {
        &self.shared.file
    }

    pub fn parquet(&self) -> &ParquetFile {
        &self.shared.parquet
    }

    /// The rows in the file, deleted ones included.
    pub fn num_rows(&self) -> u64 {
        row_spans(self.parquet()).last().map_or(0, |span| span.end)
    }

    /// The positions that the read names: for [`Rows::Live`], those of the deletion vector.
    pub fn listed_rows(&self) -> &Arc<RoaringTreemap> {
        &self.shared.listed.positions
    }

    /// The rows of each row group that may have any, in order. A stream starts when it is polled.
    pub fn row_groups(&self) -> Vec<TryStream<RecordBatch>> {
        let groups = self.row_groups.iter().cloned();
        groups.map(|group| deferred(group.read(self.shared.clone()))).collect()
    }
}

fn row_spans(parquet: &ParquetFile) -> Vec<Range<u64>> {
    let spans = parquet.metadata().row_groups().iter().scan(0, |next, group| {
        let start = std::mem::replace(next, *next + group.num_rows().cast_unsigned());
        Some(start..*next)
    });
    spans.collect()
}

fn explain_missing(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::not_found("a data file is missing")
            .with_hint("Vacuum deletes the files that only old versions use. Read a newer one."),
        _ => error,
    }
}
