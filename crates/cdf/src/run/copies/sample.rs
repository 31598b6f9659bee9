//! Where a sample of rows stand in their files.
//!
//! A row is in the sample if the hash of its identity says so, so both sides pick the same rows.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{compute, spawn};
use prodelta_snapshot::read::{FileRead, ReadColumn};
use prodelta_zset::hash_rows;
use roaring::RoaringTreemap;

use crate::columns::{Origin, RowSource, Shape};
use crate::plan::Slice;
use crate::run::inputs::Inputs;

/// One row in this many is sampled, or fewer where that would give too large a sample.
const MIN_SPACING: u64 = 256;
const BYTES_PER_SPACING: u64 = 16 << 20;

#[derive(Debug, Clone, Copy)]
pub(super) struct Anchor {
    pub(super) hash: u64,
    pub(super) position: u64,
}

#[derive(Debug)]
pub(super) struct FileSample {
    /// All the live rows of a file.
    pub(super) slice: Slice,
    pub(super) rows: u64,
    pub(super) deleted: Arc<RoaringTreemap>,
    /// In order, for each of the row groups that the reader gives.
    pub(super) anchors: Vec<Vec<Anchor>>,
}

pub(super) struct Sampler {
    origins: Arc<[Origin]>,
    shape: Arc<Shape>,
    /// A power of two.
    spacing: u64,
    threads: usize,
}

impl Sampler {
    /// A survey for sides of at most `bytes`.
    pub(super) fn new(inputs: &Inputs, bytes: u64, threads: usize) -> Self {
        let spacing = (bytes / BYTES_PER_SPACING).next_power_of_two().max(MIN_SPACING);
        Self { origins: inputs.origins.clone(), shape: inputs.shape.clone(), spacing, threads }
    }

    pub(super) async fn sample(&self, slices: Vec<Slice>) -> Result<Vec<FileSample>> {
        let files = stream::iter(slices).map(|slice| {
            let source = RowSource::new(&self.origins[slice.planned.origin], &self.shape);
            let source = source
                .map(|all| all.narrowed(&self.shape.identity).with_column(ReadColumn::Position));
            let spacing = self.spacing;
            spawn(async move { sample_file(Arc::new(source?), slice, spacing).await })
        });
        files.buffered(self.threads).try_collect().await
    }
}

async fn sample_file(source: Arc<RowSource>, slice: Slice, spacing: u64) -> Result<FileSample> {
    let file = source.reader().open(FileRead::live(slice.planned.file.clone())).await?;
    let mut anchors = Vec::new();
    for (_, row_group) in file.row_groups() {
        let mut found = Vec::new();
        let mut batches = source.clone().converted(row_group).ready_chunks(4);
        while let Some(batches) = batches.next().await {
            found = compute(move || {
                batches
                    .into_iter()
                    .try_for_each(|batch| collect_anchors(&batch?, spacing, &mut found))?;
                Ok(found)
            })
            .await?;
        }
        anchors.push(found);
    }
    Ok(FileSample { slice, rows: file.num_rows(), deleted: file.listed_rows().clone(), anchors })
}

fn collect_anchors(batch: &RecordBatch, spacing: u64, found: &mut Vec<Anchor>) -> Result<()> {
    let (identity, positions) = batch.columns().split_at(batch.num_columns() - 1);
    let positions = positions[0].as_primitive::<Int64Type>().values();
    for (hash, position) in hash_rows(identity, batch.num_rows())?.into_iter().zip(positions) {
        // Equal rows tell nothing apart, and would swell the sample.
        if hash & (spacing - 1) == 0 && found.last().is_none_or(|last| last.hash != hash) {
            found.push(Anchor { hash, position: position.cast_unsigned() });
        }
    }
    Ok(())
}
