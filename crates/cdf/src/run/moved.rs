//! Under row tracking, skipping the rows that only moved between files, without reading their
//! values.
//!
//! Within one log, a *revision* (a row ID and a row commit version) determines a row's values.
//! Versions are only tested for equality, since a restore can lower them.

use std::collections::HashMap;
use std::iter::zip;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use prodelta_core::{Result, Runtime};
use prodelta_snapshot::read::{ReadColumn, Rows};
use roaring::RoaringTreemap;

use super::inputs::Inputs;
use super::survey::survey;
use crate::columns::{RowSource, share_a_log};
use crate::plan::Slice;

/// A set of revisions: row IDs, by the version that last changed the row.
#[derive(Debug, Default)]
struct Revisions(HashMap<i64, RoaringTreemap>);

/// `inputs`, which must be the difference of two states, less the rows that are on both sides.
pub(super) async fn without_moved_rows(mut inputs: Inputs, runtime: &Runtime) -> Result<Inputs> {
    let origins = inputs.origins.clone();
    let has_whole_file = |side: &[Slice]| side.iter().any(|slice| matches!(slice.rows, Rows::Live));
    let tracked = origins.iter().all(|origin| {
        origin.config.tracks_rows() && share_a_log(origin.storage(), origins[0].storage())
    });
    // Rows that a deletion vector took away were deleted or updated, and not moved.
    if !tracked || !has_whole_file(&inputs.removed) || !has_whole_file(&inputs.added) {
        return Ok(inputs);
    }
    let (new, _) = subtract(&inputs.added, &inputs, Revisions::default(), runtime).await?;
    let (old, removed) = subtract(&inputs.removed, &inputs, new, runtime).await?;
    let (_, added) = subtract(&inputs.added, &inputs, old, runtime).await?;
    (inputs.removed, inputs.added) = (removed, added);
    Ok(inputs)
}

/// Returns all revisions in `slices`, and the slices of the rows whose revision is not in `other`.
async fn subtract(
    slices: &[Slice],
    inputs: &Inputs,
    other: Revisions,
    runtime: &Runtime,
) -> Result<(Revisions, Vec<Slice>)> {
    let columns = [ReadColumn::RowId, ReadColumn::RowVersion, ReadColumn::Position];
    let source =
        |origin: usize| Ok(RowSource::of_columns(&inputs.origins[origin], columns.clone()));
    let sift = move |_, batch, sifted: &mut Sifted| {
        sifted.add(&batch, &other);
        Ok(())
    };
    let (files, slices) = (survey(slices, source, runtime, sift).await?, slices.to_vec());
    let joined = move || {
        let (mut seen, mut left) = (Revisions::default(), Vec::new());
        for (Slice { planned, .. }, file) in zip(slices, files) {
            let mut rows = RoaringTreemap::new();
            for sifted in file.row_groups {
                rows |= sifted.remaining;
                for (version, ids) in sifted.seen.0 {
                    *seen.0.entry(version).or_default() |= ids;
                }
            }
            left.extend(
                (!rows.is_empty()).then(|| Slice { planned, rows: Rows::Only(rows.into()) }),
            );
        }
        Ok((seen, left))
    };
    runtime.compute(joined).await
}

/// What one row group has.
#[derive(Default)]
struct Sifted {
    seen: Revisions,
    /// The positions of the rows whose revision the other side lacks.
    remaining: RoaringTreemap,
}

impl Sifted {
    fn add(&mut self, batch: &RecordBatch, other: &Revisions) {
        let [ids, versions, positions] =
            [0, 1, 2].map(|column| batch.column(column).as_primitive::<Int64Type>().values());
        let mut start = 0;
        for run in versions.chunk_by(|a, b| a == b) {
            let rows = start..start + run.len();
            start = rows.end;
            let ids = ids[rows.clone()].iter().map(|id| id.cast_unsigned());
            self.seen.0.entry(run[0]).or_default().extend(ids.clone());
            let other = other.0.get(&run[0]);
            let lacking = zip(ids, &positions[rows])
                .filter(|(id, _)| other.is_none_or(|other| !other.contains(*id)));
            self.remaining.extend(lacking.map(|(_, position)| position.cast_unsigned()));
        }
    }
}
