//! Cancelling the rows that a rewrite copied, as both sides stream past.
//!
//! A rewrite keeps long runs of rows in their order, though it may join, split and interleave
//! files. The `survey` reads the identity of every row and notes where a sample of them stand,
//! `row_groups` tells from that which stretches of old files each new row group was made of, and
//! `pass` reads those side by side.
//!
//! None of this decides an answer. Every row is read once, and is either dropped along with an
//! equal row of the other side, or passed on to be consolidated.

mod alignment;
mod merge_pass;
mod sample;
mod window;

use std::sync::Arc;

use futures::{StreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, ahead, compute, deferred, interleave};
use prodelta_snapshot::read::Rows;

use self::sample::Sampler;
use super::inputs::Inputs;
use super::labelled::Read;
use crate::plan::{Prepared, Slice};

/// Below this many bytes on a side, consolidating everything is quicker than a survey.
const MIN_BYTES: u64 = 256 << 10;
/// About what the decoders and batches of one sweep take.
const PASS_BYTES: usize = 48 << 20;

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
    let sampler = Sampler::new(&inputs, old_bytes.max(new_bytes), prepared.runtime.threads());
    let (old, new) = (sampler.sample(removed).await?, sampler.sample(added).await?);
    let alignment = compute(|| Ok(alignment::align(old, new))).await?;
    inputs.removed.extend(alignment.unmatched);

    let (origins, shape) = (inputs.origins.clone(), inputs.shape.clone());
    let passes = stream::iter(alignment.row_groups).map(move |group| {
        let (origins, shape) = (Arc::clone(&origins), Arc::clone(&shape));
        Ok(deferred(async move { Ok(ahead(merge_pass::run(group, &origins, shape)?, 1)) }))
    });
    let width = prepared.runtime.threads().min(prepared.budget.limit_bytes() / PASS_BYTES);
    Ok(interleave(passes, width).chain(inputs.all_at_once()?).boxed())
}
