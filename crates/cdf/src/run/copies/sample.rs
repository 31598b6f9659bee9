//! Sampling the *anchors* of a file: the rows by which old and new files are aligned.
//!
//! The hash of a row's identity decides whether it is an anchor, so both sides pick the same rows.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use prodelta_core::{Result, Runtime};
use prodelta_snapshot::read::ReadColumn;
use prodelta_zset::hash_rows;
use roaring::RoaringTreemap;

use crate::columns::{Origin, RowSource, Shape};
use crate::plan::Slice;
use crate::run::inputs::Inputs;
use crate::run::survey::survey;

/// At most one row in this many is an anchor, on average.
const MIN_SPACING: u64 = 256;
/// The spacing grows by one for this many bytes of files, which bounds the sample's size.
const BYTES_PER_SPACING: u64 = 16 << 20;

/// A sampled row: the hash of its identity, and its position in its file.
#[derive(Debug, Clone, Copy)]
pub(super) struct Anchor {
    pub(super) hash: u64,
    pub(super) position: u64,
}

/// The anchors of one file.
#[derive(Debug)]
pub(super) struct FileSample {
    /// All the live rows of a file.
    pub(super) slice: Slice,
    /// The rows in the file, deleted ones included.
    pub(super) rows: u64,
    pub(super) deleted: Arc<RoaringTreemap>,
    /// For each row group that the reader gives, its anchors in order.
    pub(super) anchors: Vec<Vec<Anchor>>,
}

pub(super) struct Sampler {
    origins: Arc<[Origin]>,
    shape: Arc<Shape>,
    /// One row in this many is an anchor. A power of two.
    spacing: u64,
    runtime: Runtime,
}

impl Sampler {
    /// A sampler for two sides, of which the larger has `bytes` of files.
    pub(super) fn new(inputs: &Inputs, bytes: u64, runtime: &Runtime) -> Self {
        let spacing = (bytes / BYTES_PER_SPACING).next_power_of_two().max(MIN_SPACING);
        Self {
            origins: inputs.origins.clone(),
            shape: inputs.shape.clone(),
            spacing,
            runtime: runtime.clone(),
        }
    }

    pub(super) async fn sample(&self, slices: Vec<Slice>) -> Result<Vec<FileSample>> {
        let source = |origin: usize| {
            let all = RowSource::new(&self.origins[origin], &self.shape)?;
            Ok(all.narrowed(&self.shape.identity).with_column(ReadColumn::Position))
        };
        let spacing = self.spacing;
        let collect = move |_, batch, found: &mut _| collect_anchors(&batch, spacing, found);
        let files = survey(&slices, source, &self.runtime, collect).await?;
        let samples = slices.into_iter().zip(files).map(|(slice, file)| FileSample {
            slice,
            rows: file.rows,
            deleted: file.listed,
            anchors: file.row_groups,
        });
        Ok(samples.collect())
    }
}

fn collect_anchors(batch: &RecordBatch, spacing: u64, found: &mut Vec<Anchor>) -> Result<()> {
    let (identity, positions) = batch.columns().split_at(batch.num_columns() - 1);
    let positions = positions[0].as_primitive::<Int64Type>().values();
    for (hash, position) in hash_rows(identity, batch.num_rows())?.into_iter().zip(positions) {
        // A run of equal identities gives one anchor. More would locate nothing, and swell the
        // sample.
        if hash & (spacing - 1) == 0 && found.last().is_none_or(|last| last.hash != hash) {
            found.push(Anchor { hash, position: position.cast_unsigned() });
        }
    }
    Ok(())
}
