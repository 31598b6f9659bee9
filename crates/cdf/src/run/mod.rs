//! Reading a step, and reducing its rows to the changes.

mod copies;
mod feed;
mod inputs;
mod labelled;
mod moved;
mod net;
mod repeats;
pub(crate) mod shuffle;
mod survey;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, deferred};
use prodelta_core::{Result, Runtime};
use prodelta_zset::Paired;

pub(crate) use self::feed::{FEED_COLUMNS, Feed};
use self::inputs::Inputs;
use self::labelled::Labelled;
pub use self::repeats::RepeatedKeys;
pub(crate) use self::repeats::repeated_keys;
use crate::columns::Pairing;
use crate::plan::{Basis, Prepared, Step};

/// The changes of `step` that pass the filter, in the working columns. `finish` is applied to each
/// batch on a compute thread.
fn labelled<T: Send + 'static>(
    prepared: &Prepared,
    step: Step,
    finish: impl Fn(Labelled) -> Result<T> + Send + Sync + 'static,
) -> TryStream<T> {
    let prepared = prepared.clone();
    if step.pairing != Pairing::Listed {
        return of_pairs(paired(&prepared, step), &prepared.runtime, finish);
    }
    deferred(async move {
        let shape = prepared.shape(step.pairing)?;
        let rows = Inputs::of(step, &prepared, &shape).await?.one_after_another()?;
        Ok(prepared.runtime.map(rows, move |rows| finish(rows.label()?.filtered(&shape)?)))
    })
}

fn of_pairs<T: Send + 'static>(
    pairs: TryStream<Paired>,
    runtime: &Runtime,
    finish: impl Fn(Labelled) -> Result<T> + Send + Sync + 'static,
) -> TryStream<T> {
    let finished = runtime.map(pairs, move |pairs| {
        let parts = Labelled::of_pairs(pairs)?.into_iter();
        let parts: Vec<_> = parts.filter(|part| !part.changes.is_empty()).map(&finish).collect();
        Ok(stream::iter(parts))
    });
    finished.try_flatten().boxed()
}

/// The net changes of `step` that pass the filter, in the working columns.
pub(crate) fn paired(prepared: &Prepared, step: Step) -> TryStream<Paired> {
    let prepared = prepared.clone();
    deferred(async move {
        let shape = prepared.shape(step.pairing)?;
        let (stand_alone, basis, bytes) = (step.rows_stand_alone(), step.basis, step.bytes());
        let mut inputs = Inputs::of(step, &prepared, &shape).await?;
        if stand_alone {
            return Ok(net::one_sided(inputs.one_after_another()?, shape, &prepared.runtime));
        }
        if basis == Basis::Files {
            inputs = moved::without_moved_rows(inputs, &prepared.runtime).await?;
        }
        let rows = match basis {
            Basis::Full if !shape.unrelated => inputs.all_at_once()?,
            _ => copies::without_copies(inputs, &prepared).await?,
        };
        net::consolidated(rows, bytes, shape, &prepared).await
    })
}
