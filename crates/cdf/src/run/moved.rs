//! Under row tracking, settling the rows that only moved without reading their values.
//!
//! Within one log, a row ID and a commit version fix a row's values. Versions are only tested for
//! equality, as a restore takes them backwards.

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

/// Row IDs, by the version that last changed the row.
#[derive(Debug, Default)]
struct Revisions(HashMap<i64, RoaringTreemap>);

/// `inputs`, which must be the difference of two states, less the rows that are on both sides.
pub(super) async fn without_moved_rows(mut inputs: Inputs) -> Result<Inputs> {
    let origins = inputs.origins.clone();
    let has_whole_file = |side: &[Slice]| side.iter().any(|slice| matches!(slice.rows, Rows::Live));
    let tracked = origins.iter().all(|origin| {
        origin.definition.tracks_rows() && share_a_log(origin.storage(), origins[0].storage())
    });
    // Rows that a deletion vector took away were deleted or updated, and not moved.
    if !tracked || !has_whole_file(&inputs.went) || !has_whole_file(&inputs.came) {
        return Ok(inputs);
    }
    let (new, _) = sift(&inputs.came, &origins, Revisions::default()).await?;
    let (old, went) = sift(&inputs.went, &origins, new).await?;
    let (_, came) = sift(&inputs.came, &origins, old).await?;
    (inputs.went, inputs.came) = (went, came);
    Ok(inputs)
}

/// The revisions in `slices`, and the slices of the rows whose revision is not in `other`.
async fn sift(
    slices: &[Slice],
    origins: &Arc<[Origin]>,
    other: Revisions,
) -> Result<(Revisions, Vec<Slice>)> {
    let reads: Vec<_> = slices
        .iter()
        .enumerate()
        .map(|(number, Slice { placed, rows })| {
            let origin = &origins[placed.origin];
            let (storage, definition) = (origin.storage(), &origin.definition);
            let columns = vec![ReadColumn::RowId, ReadColumn::RowVersion, ReadColumn::Position];
            let read = FileRead { file: placed.file.clone(), rows: rows.clone() };
            let batches = RowReader::new(storage, definition, columns, None).read_in_order(read);
            Ok(batches.map_ok(move |batch| (number, batch)).boxed())
        })
        .collect();
    let width = origins[0].storage().concurrency();
    let mut batches = concatenate(stream::iter(reads), width, 2);
    let mut sieve = Sieve {
        other,
        seen: Revisions::default(),
        left: vec![RoaringTreemap::new(); slices.len()],
    };
    while let Some((number, batch)) = batches.try_next().await? {
        sieve = compute(move || Ok(sieve.with(number, &batch))).await?;
    }
    let left = zip(slices, sieve.left).filter(|(_, rows)| !rows.is_empty());
    let left = left
        .map(|(slice, rows)| Slice { placed: slice.placed.clone(), rows: Rows::Only(rows.into()) });
    Ok((sieve.seen, left.collect()))
}

struct Sieve {
    other: Revisions,
    seen: Revisions,
    /// For each slice, the positions of the rows that `other` lacks.
    left: Vec<RoaringTreemap>,
}

impl Sieve {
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
            self.left[slice].extend(lacking.map(|(_, position)| position.cast_unsigned()));
        }
        self
    }
}
