//! Cancelling the rows that a rewrite copied, as both sides stream past.
//!
//! To update one row without deletion vectors, a writer copies all the others into a new file.
//! Consolidating both files would cancel the copies, but would hash every value and could spill. A
//! rewrite keeps long runs of rows in order, though it may join, split and interleave files, so
//! most copies can be dropped by reading old and new rows side by side:
//!
//! 1. `sample` reads only the identity columns of both sides, and keeps the position of each row
//!    whose hash is a multiple of a spacing. Both sides thus pick the same rows, the *anchors*.
//! 2. `alignment` matches new anchors with old ones. Anchors that follow each other on both sides
//!    show which *row ranges* of old files each new row group was copied from.
//! 3. `merge_pass` reads each new row group beside its row ranges, with the anchors keeping them in
//!    step.
//! 4. `window` finds runs of equal identities in the batches at hand, compares them column by
//!    column, and drops the equal rows from both sides.
//!
//! If the rows have lost their order, as in a Z-order, `sieve` takes the place of the last two.
//!
//! A poor alignment costs time, and cannot change the answer. Each row is either dropped together
//! with an equal row of the other side, or passed on to be consolidated.

mod alignment;
mod leftovers;
mod merge_pass;
mod sample;
mod sieve;
mod window;

use futures::{StreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, ahead, compute, deferred, interleave};
use prodelta_snapshot::read::Rows;

use self::sample::Sampler;
use super::inputs::Inputs;
use super::labelled::Read;
use crate::plan::{Prepared, Sides, Slice};

/// Below this many bytes on either side, consolidating everything is quicker than sampling.
const MIN_BYTES: u64 = 256 << 10;
/// About the memory that the decoders and batches of one merge pass take.
const PASS_BYTES: usize = 48 << 20;
/// The batches of left-over rows that a pass makes before its thread has to stop.
const ROUNDS_AHEAD: usize = 8;

/// The rows of `inputs`, less most of those that are on both sides.
pub(super) async fn without_copies(
    mut inputs: Inputs,
    prepared: &Prepared,
) -> Result<TryStream<Read>> {
    let is_whole = |slice: &Slice| matches!(slice.rows, Rows::Live);
    let whole_bytes = |side: &[Slice]| {
        let sizes = side.iter().filter(|slice| is_whole(slice)).map(|s| s.planned.file.size);
        sizes.fold(0, u64::saturating_add)
    };
    let (old_bytes, new_bytes) = (whole_bytes(&inputs.removed), whole_bytes(&inputs.added));
    if old_bytes.min(new_bytes) < MIN_BYTES {
        return inputs.all_at_once();
    }
    let removed = inputs.removed.extract_if(.., |slice| is_whole(slice)).collect();
    let added = inputs.added.extract_if(.., |slice| is_whole(slice)).collect();
    let sampler = Sampler::new(&inputs, old_bytes.max(new_bytes), &prepared.runtime);
    let (old, new) = futures::try_join!(sampler.sample(removed), sampler.sample(added))?;
    let files = Sides { old: sieve::Files::of(&old), new: sieve::Files::of(&new) };
    let alignment = compute(|| Ok(alignment::align(old, new))).await?;
    if alignment.is_shuffled
        && let Some(left) = sieve::run(files, &inputs, prepared).await?
    {
        inputs.removed.extend(left.old);
        inputs.added.extend(left.new);
        return inputs.all_at_once();
    }
    inputs.removed.extend(alignment.unmatched);

    let (origins, shape) = (inputs.origins.clone(), inputs.shape.clone());
    let runtime = prepared.runtime.clone();
    let width = runtime.threads().min(prepared.budget.limit_bytes() / PASS_BYTES);
    // A pass is quickest on one thread. With fewer passes than threads, each decodes on others.
    let fills_threads = alignment.row_groups.len().min(width) >= runtime.threads();
    let passes = stream::iter(alignment.row_groups).map(move |group| {
        let pass = merge_pass::run(group, &origins, shape.clone())?;
        let runtime = runtime.clone();
        Ok(deferred(async move {
            Ok(if fills_threads {
                runtime.eagerly_ahead(pass, ROUNDS_AHEAD)
            } else {
                ahead(pass, 1)
            })
        }))
    });
    Ok(interleave(passes, width).chain(inputs.all_at_once()?).boxed())
}
