//! Under row tracking, skipping the rows that only moved between files, without reading their
//! values.
//!
//! Within one log, a *revision* (a row ID and a row commit version) determines a row's values.
//! Versions are only tested for equality, since a restore can lower them.

use std::collections::HashMap;
use std::iter::zip;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{compute, concatenate};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, Rows};
use roaring::RoaringTreemap;

use super::inputs::Inputs;
use crate::columns::{Origin, share_a_log};
use crate::plan::Slice;

/// A set of revisions: row IDs, by the version that last changed the row.
#[derive(Debug, Default)]
struct Revisions(HashMap<i64, RoaringTreemap>);

/// `inputs`, which must be the difference of two states, less the rows that are on both sides.
pub(super) async fn without_moved_rows(mut inputs: Inputs) -> Result<Inputs> {
    let origins = inputs.origins.clone();
    let has_whole_file = |side: &[Slice]| side.iter().any(|slice| matches!(slice.rows, Rows::Live));
    let tracked = origins.iter().all(|origin| {
        origin.config.tracks_rows() && share_a_log(origin.storage(), origins[0].storage())
    });
    // Rows that a deletion vector took away were deleted or updated, and not moved.
    if !tracked || !has_whole_file(&inputs.removed) || !has_whole_file(&inputs.added) {
        return Ok(inputs);
    }
    let (new, _) = subtract(&inputs.added, &origins, Revisions::default()).await?;
    let (old, removed) = subtract(&inputs.removed, &origins, new).await?;
    let (_, added) = subtract(&inputs.added, &origins, old).await?;
    (inputs.removed, inputs.added) = (removed, added);
    Ok(inputs)
}

/// Returns all revisions in `slices`, and the slices of the rows whose revision is not in `other`.
async fn subtract(
    slices: &[Slice],
    origins: &Arc<[Origin]>,
    other: Revisions,
) -> Result<(Revisions, Vec<Slice>)> {
    let reads: Vec<_> = slices
        .iter()
        .enumerate()
        .map(|(number, Slice { planned, rows })| {
            let origin = &origins[planned.origin];
            let (storage, config) = (origin.storage(), &origin.config);
            let columns = vec![ReadColumn::RowId, ReadColumn::RowVersion, ReadColumn::Position];
            let read = FileRead { file: planned.file.clone(), rows: rows.clone() };
            let batches = RowReader::new(storage, config, columns, None).read_in_order(read);
            Ok(batches.map_ok(move |batch| (number, batch)).boxed())
        })
        .collect();
    let width = origins[0].storage().concurrency();
    let mut batches = concatenate(stream::iter(reads), width, 2);
    let mut filter = RevisionFilter {
        other,
        seen: Revisions::default(),
        remaining: vec![RoaringTreemap::new(); slices.len()],
    };
    while let Some((number, batch)) = batches.try_next().await? {
        filter = compute(move || Ok(filter.with(number, &batch))).await?;
    }
    let remaining = zip(slices, filter.remaining).filter(|(_, rows)| !rows.is_empty());
    let remaining = remaining.map(|(slice, rows)| Slice {
        planned: slice.planned.clone(),
        rows: Rows::Only(rows.into()),
    });
    Ok((filter.seen, remaining.collect()))
}

struct RevisionFilter {
    other: Revisions,
    seen: Revisions,
    /// For each slice, the positions of the rows that `other` lacks.
    remaining: Vec<RoaringTreemap>,
}

impl RevisionFilter {
    fn with(mut self, slice: usize, batch: &RecordBatch) -> Self {
        let [ids, versions, positions] =
            [0, 1, 2].map(|column| batch.column(column).as_primitive::<Int64Type>().values());
        let mut start = 0;
        for run in versions.chunk_by(|a, b| a == b) {
            let rows = start..start + run.len();
            start = rows.end;
            let ids = ids[rows.clone()].iter().map(|id| id.cast_unsigned());
            self.seen.0.entry(run[0]).or_default().extend(ids.clone());
            let other = self.other.0.get(&run[0]);
            let lacking = zip(ids, &positions[rows])
                .filter(|(id, _)| other.is_none_or(|other| !other.contains(*id)));
            self.remaining[slice].extend(lacking.map(|(_, position)| position.cast_unsigned()));
        }
        self
    }
}
