//! Cancelling the rows that a rewrite copied, as both sides stream past.
//!
//! A rewrite keeps long runs of rows in their order, though it may join, split and interleave
//! files. The `survey` reads the identity of every row and notes where a sample of them stand,
//! `routes` tells from that which stretches of old files each new row group was made of, and
//! `sweep` reads those side by side.
//!
//! None of this decides an answer. Every row is read once, and is either dropped along with an
//! equal row of the other side, or passed on to be consolidated.

mod routes;
mod survey;
mod sweep;
mod window;

use std::sync::Arc;

use futures::{StreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, ahead, compute, deferred, interleave};
use prodelta_snapshot::read::Rows;

use self::survey::Survey;
use super::inputs::Inputs;
use super::labelled::Read;
use crate::plan::{Prepared, Slice};

/// Below this many bytes on a side, consolidating everything is quicker than a survey.
const MIN_BYTES: u64 = 256 << 10;
/// About what the decoders and batches of one sweep take.
const SWEEP_BYTES: usize = 48 << 20;

/// The rows of `inputs`, less most of those that are on both sides.
pub(super) async fn without_copies(
    mut inputs: Inputs,
    prepared: &Prepared,
) -> Result<TryStream<Read>> {
    let is_whole = |slice: &Slice| matches!(slice.rows, Rows::Live);
    let bytes = [&inputs.went, &inputs.came].map(|side| {
        let sizes = side.iter().filter(|slice| is_whole(slice)).map(|s| s.placed.file.size);
        sizes.fold(0, u64::saturating_add)
    });
    if bytes.iter().any(|&bytes| bytes < MIN_BYTES) {
        return inputs.all_at_once();
    }
    let [went, came] = [&mut inputs.went, &mut inputs.came]
        .map(|side| side.extract_if(.., |slice| is_whole(slice)).collect::<Vec<_>>());
    let survey = Survey::new(&inputs, bytes[0].max(bytes[1]), prepared.runtime.threads());
    let (old, new) = (survey.of(went).await?, survey.of(came).await?);
    let routes = compute(|| Ok(routes::find(old, new))).await?;
    inputs.went.extend(routes.unvisited);

    let (origins, shape) = (inputs.origins.clone(), inputs.shape.clone());
    let sweeps = stream::iter(routes.routes).map(move |route| {
        let (origins, shape) = (Arc::clone(&origins), Arc::clone(&shape));
        Ok(deferred(async move { Ok(ahead(sweep::run(route, &origins, shape)?, 1)) }))
    });
    let width = prepared.runtime.threads().min(prepared.budget.limit_bytes() / SWEEP_BYTES);
    Ok(interleave(sweeps, width).chain(inputs.all_at_once()?).boxed())
}
