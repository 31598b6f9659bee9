//! Cancelling copied rows that have lost their order. The others are found by their positions, and
//! read again.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::Result;
use prodelta_snapshot::read::{ReadColumn, Rows};
use prodelta_zset::Sieve;
use roaring::RoaringTreemap;

use super::sample::FileSample;
use crate::columns::RowSource;
use crate::plan::{Prepared, Sides, Slice};
use crate::run::inputs::Inputs;
use crate::run::survey::survey;

/// A row's ID in the sieve has its file's number above its position.
const POSITION_BITS: u32 = 40;
/// About how much larger rows are in a sieve than in their files.
const GROWTH: u64 = 3;

/// The whole files of one side, each with its number of rows.
pub(super) struct Files(Vec<(Slice, u64)>);

impl Files {
    pub(super) fn of(samples: &[FileSample]) -> Self {
        Self(samples.iter().map(|file| (file.slice.clone(), file.rows)).collect())
    }
}

/// The rows of `files` that do not cancel. `None` if there are too many for a sieve.
pub(super) async fn run(
    files: Sides<Files>,
    inputs: &Inputs,
    Prepared { runtime, budget, .. }: &Prepared,
) -> Result<Option<Sides<Vec<Slice>>>> {
    let (old_count, width) = (files.old.0.len(), inputs.shape.schema.fields().len() as u64);
    let (files, rows): (Vec<_>, Vec<_>) = files.old.0.into_iter().chain(files.new.0).unzip();
    let sizes = files.iter().zip(&rows).map(|(file, rows)| {
        file.planned.file.size.saturating_mul(GROWTH).max(rows.saturating_mul(GROWTH * width + 16))
    });
    let bytes = usize::try_from(sizes.fold(0, u64::saturating_add)).unwrap_or(usize::MAX);
    let have_ids = files.len() < 1 << (u64::BITS - POSITION_BITS)
        && rows.iter().all(|it| *it < 1 << POSITION_BITS);
    let sieve = Sieve::new(bytes, (old_count as u64) << POSITION_BITS, runtime.threads(), budget);
    let Some(sieve) = sieve.filter(|_| have_ids).map(Arc::new) else { return Ok(None) };

    let source = |origin: usize| {
        Ok(RowSource::new(&inputs.origins[origin], &inputs.shape)?
            .with_column(ReadColumn::Position))
    };
    let pusher = sieve.clone();
    let push = move |file: usize, rows: RecordBatch, _: &mut ()| {
        let (columns, positions) = rows.columns().split_at(rows.num_columns() - 1);
        let positions = positions[0].as_primitive::<Int64Type>().values().iter();
        let ids = positions.map(|at| (file as u64) << POSITION_BITS | at.cast_unsigned());
        pusher.push(columns, &Vec::from_iter(ids))
    };
    survey(&files, source, runtime, push).await?;

    let left = Arc::new(Mutex::new(vec![RoaringTreemap::new(); files.len()]));
    let (buckets, shared) = (stream::iter(0..sieve.buckets()).map(Ok), left.clone());
    let drained = runtime.map(buckets, move |bucket| {
        sieve.drain(bucket, |ids| {
            let mut left = shared.lock().unwrap_or_else(PoisonError::into_inner);
            for id in ids {
                left[(id >> POSITION_BITS) as usize].insert(id & ((1 << POSITION_BITS) - 1));
            }
        })
    });
    drained.try_for_each(future::ok).await?;

    let left = std::mem::take(&mut *left.lock().unwrap_or_else(PoisonError::into_inner));
    let mut slices = files.into_iter().zip(left).map(|(Slice { planned, .. }, rows)| {
        (!rows.is_empty()).then(|| Slice { planned, rows: Rows::Only(Arc::new(rows)) })
    });
    let old = slices.by_ref().take(old_count).flatten().collect();
    Ok(Some(Sides { old, new: slices.flatten().collect() }))
}
