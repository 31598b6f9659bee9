//! One pass over the changes, which gives their rows and gathers the report.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt, TryStreamExt};
use prodelta_cdf::Identity;
use prodelta_core::tasks::{TryStream, until_error};
use prodelta_core::{Error, Result};
use prodelta_zset::Paired;

use crate::comparison::{Comparison, Planned};
use crate::layout::DiffLayout;
use crate::render::Sample;
use crate::repeats::RepeatedKeys;
use crate::report::{DiffReport, Extent, Titles};
use crate::tally::Tally;
use crate::{sample, timeline};

/// The rows of a [`Diff`](crate::Diff), which add up to its [report](Self::report).
pub struct DiffRows {
    schema: SchemaRef,
    pass: Pass,
    titles: Titles,
    waiting: std::vec::IntoIter<RecordBatch>,
}

impl DiffRows {
    pub(crate) async fn new(
        comparison: Comparison,
        extent: Extent,
        titles: Titles,
    ) -> Result<Self> {
        let planned = comparison.plan().await?;
        let schema = planned.layout.row_schema();
        let schema = match comparison.choices.unrelated {
            true => schema?,
            false => schema.map_err(|error| error.with_table(comparison.columns_of.storage()))?,
        };
        let pass = Pass::new(comparison, planned, extent, Some(schema.clone()));
        Ok(Self { schema, pass, titles, waiting: Default::default() })
    }

    /// The schema of every batch. It is known even if there is none.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Whether the schemas differ, or a row that was read so far does.
    pub fn differs_so_far(&self) -> bool {
        let Pass { comparison, layout, tally, .. } = &self.pass;
        tally.counts.total() > 0 || !comparison.schema_changes(layout).is_empty()
    }

    /// Reads the rows that are left, and reports on all.
    pub async fn report(self) -> Result<DiffReport> {
        self.pass.report(self.titles).await
    }
}

impl Stream for DiffRows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(batch) = self.waiting.next() {
                return Poll::Ready(Some(Ok(batch)));
            }
            let Some(result) = ready!(self.pass.results.poll_next_unpin(cx)) else {
                return Poll::Ready(None);
            };
            let rows = result.and_then(|result| self.pass.add(result));
            self.pass.has_failed |= rows.is_err();
            self.waiting = rows?.into_iter();
        }
    }
}

impl fmt::Debug for DiffRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiffRows").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// What one chunk of changes contributes.
struct ChunkResult {
    tally: Tally,
    sample: Paired,
    rows: Vec<RecordBatch>,
}

/// Reads the changes once, and adds up their counts and sample.
pub(crate) struct Pass {
    comparison: Comparison,
    extent: Extent,
    identity: Identity,
    pub(crate) layout: Arc<DiffLayout>,
    results: TryStream<ChunkResult>,
    repeated_keys: TryStream<prodelta_cdf::RepeatedKeys>,
    pub(crate) tally: Tally,
    sample: Option<Paired>,
    has_failed: bool,
}

impl Pass {
    /// Rows are laid out only if they have a `schema`.
    fn new(
        comparison: Comparison,
        Planned { identity, layout, chunks, repeated_keys }: Planned,
        extent: Extent,
        schema: Option<SchemaRef>,
    ) -> Self {
        let runtime = comparison.columns_of.storage().runtime().clone();
        let shared = layout.clone();
        let results = runtime.map(chunks, move |pairs| {
            let differences = shared.differences(&pairs)?;
            let rows = schema.as_ref().map(|schema| shared.rows(schema, &pairs, &differences));
            Ok(ChunkResult {
                tally: Tally::of(&shared, &pairs, &differences)?,
                sample: sample::lowest(&shared, &pairs, extent.sample_rows)?,
                rows: rows.transpose()?.unwrap_or_default(),
            })
        });
        let (results, tally) = (until_error(results), Tally::default());
        Self {
            comparison,
            extent,
            identity,
            layout,
            results,
            repeated_keys,
            tally,
            sample: None,
            has_failed: false,
        }
    }

    /// Runs a pass to its end, only counting and sampling.
    pub(crate) async fn counted(comparison: Comparison, extent: Extent) -> Result<Self> {
        let planned = comparison.plan().await?;
        Self::new(comparison, planned, extent, None).finished().await
    }

    fn add(
        &mut self,
        ChunkResult { tally, sample, rows }: ChunkResult,
    ) -> Result<Vec<RecordBatch>> {
        self.tally += tally;
        self.sample = Some(match &self.sample {
            Some(so_far) => sample::merged(&self.layout, so_far, &sample, self.extent.sample_rows)?,
            None => sample,
        });
        Ok(rows)
    }

    async fn finished(mut self) -> Result<Self> {
        if self.has_failed {
            return Err(Error::invalid("the diff failed, so there is no report"));
        }
        while let Some(result) = self.results.try_next().await? {
            self.add(result)?;
        }
        Ok(self)
    }

    pub(crate) async fn report(self, titles: Titles) -> Result<DiffReport> {
        let Self { comparison, extent, identity, layout, tally, sample, repeated_keys, .. } =
            self.finished().await?;
        let columns = tally.columns(&layout);
        let whole = (tally.counts, &columns[..]);
        let timeline =
            timeline::steps(&comparison, &identity, whole, extent.timeline_steps).await?;
        let sample = sample.map(|sample| sample::shared_out(&sample, extent.sample_rows));
        Ok(DiffReport {
            table: titles.table,
            from: titles.from,
            to: titles.to,
            identity,
            counts: tally.counts,
            unchanged: comparison.count_new_rows().await?.saturating_sub(tally.new_rows),
            columns,
            schema_changes: comparison.schema_changes(&layout),
            timeline,
            repeated_keys: RepeatedKeys::of(repeated_keys).await?,
            filter: comparison.choices.filter.as_ref().map(ToString::to_string),
            compared: layout.compared.iter().map(|&at| layout.name(at).to_owned()).collect(),
            sample: sample.map(|rows| Sample::new(&layout, &rows)).transpose()?.unwrap_or_default(),
        })
    }
}
