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
use super::run::{Run, RunReader, Wanted};
use super::sorted::{Sorted, align, merge, net};
use super::writer::{Output, RunWriter};
use crate::graph::schema_of;

/// What one arrangement holds.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    /// Its place in the record.
    pub(crate) number: usize,
    /// For people.
    pub(crate) holds: &'static str,
    pub(crate) schema: SchemaRef,
    pub(crate) key: Key,
}

/// Reads see the rows from before this refresh, whatever has been appended since.
pub(crate) struct Arrangement {
    layout: Layout,
    output: Arc<Output>,
    runs: Vec<Run>,
    appended: Mutex<RunWriter>,
}

impl Arrangement {
    pub(super) fn new(layout: &Layout, runs: Vec<Run>, output: &Arc<Output>) -> Self {
        let appended = Mutex::new(RunWriter::new(output));
        Self { layout: layout.clone(), output: output.clone(), runs, appended }
    }

    /// The rows that have one of `keys`, which are given as columns. They may still cancel.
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

    /// The rows that have the key of one of `rows`, which start with this arrangement's key.
    pub(crate) async fn look_up(&self, rows: &RecordBatch) -> Result<ZSet> {
        let keys = vec![(self.layout.key.of(rows), rows.num_rows())];
        let found: Vec<ZSet> =
            self.select(keys).await?.map_ok(|rows| rows.set).try_collect().await?;
        let schema = self.layout.schema.clone();
        compute(move || net(&schema, &found)).await
    }

    /// Adds `changes`, whose slots must not lie below those of earlier ones.
    pub(crate) async fn append(&self, changes: ZSet) -> Result<()> {
        self.appended.lock().await.push(changes, self.layout.key.clone()).await
    }

    /// Reads every block, which checks it.
    pub(super) async fn check(&self) -> Result<()> {
        stream::iter(self.read(&self.runs, None)).flatten().try_for_each(async |_| Ok(())).await
    }

    /// The runs after this refresh.
    pub(super) async fn finish(&self) -> Result<Vec<Run>> {
        let Some(new) = self.appended.lock().await.finish().await? else {
            return Ok(self.runs.clone());
        };
        let (kept, crowded) = self.runs.split_at(first_to_merge(&self.runs));
        let mut merged = RunWriter::new(&self.output);
        let mut parts = align(self.read(crowded, None));
        while let Some(part) = parts.try_next().await? {
            let schema = self.layout.schema.clone();
            let rows = compute(move || net(&schema, &part.concat())).await?;
            merged.push(rows, self.layout.key.clone()).await?;
        }
        Ok(kept.iter().cloned().chain(merged.finish().await?).chain([new]).collect())
    }

    fn read(&self, runs: &[Run], wanted: Option<Arc<Wanted>>) -> Vec<TryStream<Sorted>> {
        let readers = runs.iter().map(|run| RunReader {
            run: run.clone(),
            storage: self.output.storage.clone(),
            layout: self.layout.clone(),
            wanted: wanted.clone(),
        });
        readers.map(RunReader::stream).collect()
    }
}

/// Runs are merged until each has over twice the rows of all later ones. So there are few, and a
/// row is rewritten a logarithmic number of times.
fn first_to_merge(runs: &[Run]) -> usize {
    let later = |at: usize| runs[at + 1..].iter().map(|run| run.rows).fold(0, u64::saturating_add);
    (0..runs.len()).find(|&at| runs[at].rows / 2 < later(at)).unwrap_or(runs.len())
}

/// `None` if the key has no columns.
fn wanted(keys: &[(Vec<ArrayRef>, usize)]) -> Result<Option<Wanted>> {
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
    Ok(Some(Wanted { slots, keys: KeyIndex::new(distinct)? }))
}
