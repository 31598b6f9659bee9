//! Rows that an operator keeps, found by key: a few sorted runs, whose weights add up.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_zset::{KeyIndex, ZSet, group_rows};
use tokio::sync::Mutex;

use super::Key;
use super::block::{Blocks, encode};
use super::run::{LookupKeys, Run, RunReader};
use super::sorted::{Sorted, align_or_spill, merge, net, net_in_parts};
use super::writer::{RunWriter, StateFiles};
use crate::graph::schema_of;

/// The columns and the key of one arrangement.
#[derive(Debug, Clone)]
pub(crate) struct ArrangementLayout {
    /// The arrangement's position in the `state` of the view's metadata.
    pub(crate) number: usize,
    /// What the rows are, for `explain`.
    pub(crate) holds: &'static str,
    pub(crate) schema: SchemaRef,
    pub(crate) key: Key,
}

/// The stored rows of one operator. Reads see the rows from before this refresh, whatever has been
/// appended since.
pub(crate) struct Arrangement {
    layout: ArrangementLayout,
    files: Arc<StateFiles>,
    runs: Vec<Run>,
    appended: Mutex<RunWriter>,
}

impl Arrangement {
    pub(super) fn new(layout: &ArrangementLayout, runs: Vec<Run>, files: &Arc<StateFiles>) -> Self {
        let appended = Mutex::new(RunWriter::new(files));
        Self { layout: layout.clone(), files: files.clone(), runs, appended }
    }

    /// The stored rows that have one of `keys`, each of which is some key columns and their row
    /// count. The result is not fully consolidated.
    pub(crate) async fn select(
        &self,
        keys: Vec<(Vec<ArrayRef>, usize)>,
    ) -> Result<TryStream<Sorted>> {
        if self.runs.is_empty() || keys.iter().all(|(_, rows)| *rows == 0) {
            return Ok(stream::empty().boxed());
        }
        let wanted = compute(move || wanted(&keys)).await?.map(Arc::new);
        Ok(merge(self.read(&self.runs, wanted), &self.layout.schema, &self.layout.key))
    }

    /// The consolidated rows that have the key of one of `rows`, which must have this arrangement's
    /// key columns.
    pub(crate) async fn look_up(&self, rows: &RecordBatch) -> Result<ZSet> {
        let keys = vec![(self.layout.key.of(rows), rows.num_rows())];
        let found: Vec<ZSet> =
            self.select(keys).await?.map_ok(|rows| rows.set).try_collect().await?;
        let schema = self.layout.schema.clone();
        compute(move || net(&schema, &found)).await
    }

    /// Adds `changes` to the new run. Calls must come in ascending order of slots.
    pub(crate) async fn append(self: &Arc<Self>, changes: ZSet) -> Result<()> {
        self.append_blocks(self.encoded(changes).await?).await
    }

    /// The first half of [`Self::append`], which threads may do in any order.
    pub(crate) fn encode(&self, changes: &Sorted) -> Result<Blocks> {
        self.files.version.map_or(Ok(Blocks::default()), |_| encode(changes))
    }

    /// The second half of [`Self::append`].
    pub(crate) async fn append_blocks(&self, blocks: Blocks) -> Result<()> {
        self.appended.lock().await.push(blocks).await
    }

    async fn encoded(self: &Arc<Self>, rows: ZSet) -> Result<Blocks> {
        let this = self.clone();
        compute(move || this.encode(&Sorted::new(rows, &this.layout.key)?)).await
    }

    /// Reads every block, which checks it.
    pub(super) async fn check(&self) -> Result<()> {
        stream::iter(self.read(&self.runs, None)).flatten().try_for_each(async |_| Ok(())).await
    }

    /// Completes the new run, merges older ones if they are too many, and returns all runs.
    pub(super) async fn finish(self: &Arc<Self>) -> Result<Vec<Run>> {
        let Some(new) = self.appended.lock().await.finish().await? else {
            return Ok(self.runs.clone());
        };
        let (kept, crowded) = self.runs.split_at(first_to_merge(&self.runs));
        let mut merged = RunWriter::new(&self.files);
        let (ArrangementLayout { schema, key, .. }, context) =
            (&self.layout, self.files.storage.context());
        let mut parts = align_or_spill(vec![merge(self.read(crowded, None), schema, key)], context);
        while let Some(part) = parts.try_next().await? {
            let mut pieces = net_in_parts(&part, schema, context);
            while let Some(mut rows) = pieces.try_next().await? {
                merged.push(self.encoded(rows.remove(0)).await?).await?;
            }
        }
        Ok(kept.iter().cloned().chain(merged.finish().await?).chain([new]).collect())
    }

    fn read(&self, runs: &[Run], wanted: Option<Arc<LookupKeys>>) -> Vec<TryStream<Sorted>> {
        let readers = runs.iter().map(|run| RunReader {
            run: run.clone(),
            storage: self.files.storage.clone(),
            layout: self.layout.clone(),
            wanted: wanted.clone(),
        });
        readers.map(RunReader::stream).collect()
    }
}

/// The position of the first run to merge with all later ones.
///
/// Each run must have over twice the rows of all later ones together. So there are few runs, and a
/// row is rewritten a logarithmic number of times.
fn first_to_merge(runs: &[Run]) -> usize {
    let later = |at: usize| runs[at + 1..].iter().map(|run| run.rows).fold(0, u64::saturating_add);
    (0..runs.len()).find(|&at| runs[at].rows / 2 < later(at)).unwrap_or(runs.len())
}

/// The distinct `keys` with their slots. `None` if the key has no columns, so that all rows match.
fn wanted(keys: &[(Vec<ArrayRef>, usize)]) -> Result<Option<LookupKeys>> {
    let (width, rows) = (keys[0].0.len(), keys.iter().map(|(_, rows)| rows).sum());
    if width == 0 {
        return Ok(None);
    }
    let whole = |at: usize| concat(&Vec::from_iter(keys.iter().map(|(key, _)| key[at].as_ref())));
    let all = (0..width).map(whole).collect::<Result<Vec<_>, _>>()?;
    let firsts = UInt32Array::from(group_rows(&all, rows)?.first_rows);
    let distinct = all.iter().map(|key| take(key, &firsts, None)).collect::<Result<Vec<_>, _>>()?;
    let schema = schema_of(distinct.iter().map(|key| key.data_type().clone()));
    let mut slots =
        Key::new(0..width).slots(&assemble(&schema, distinct.clone(), firsts.len())?)?;
    slots.sort_unstable();
    Ok(Some(LookupKeys { slots, keys: KeyIndex::new(distinct)? }))
}
