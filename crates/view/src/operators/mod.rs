//! The operators of a graph. Each turns the changes of its inputs into those of its output.

mod accumulate;
mod collect;
mod float_sum;
mod join;
mod join_output;
mod linear;
mod matching;
mod order;
mod recompute;
mod regroup;
mod sides;
mod source;
mod sums;
mod top;
mod totals;
mod unnest;
mod window;

use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, concatenate, deferred};
use prodelta_zset::ZSet;

pub(crate) use self::accumulate::Accumulate;
pub(crate) use self::collect::{Collect, Collection};
pub(crate) use self::join::{Join, JoinInput, RowsAlone};
pub(crate) use self::linear::{Bucket, Constant, Filter, Project, Shared, Union};
pub(crate) use self::order::Order;
pub(crate) use self::recompute::Recompute;
pub(crate) use self::regroup::{GroupFunction, Regroup};
pub(crate) use self::sides::Sides;
pub(crate) use self::source::SourceScan;
pub(crate) use self::sums::Sums;
pub(crate) use self::top::{Ranking, Ties, Top};
pub(crate) use self::totals::Measure;
pub(crate) use self::unnest::Unnest;
pub(crate) use self::window::Windows;
use crate::graph::{Changes, Pass};
use crate::state::{ArrangementLayout, align, net, sort};

/// The input of an operator that has one.
fn only(inputs: Vec<Changes>) -> Changes {
    stream::iter(inputs).flatten().boxed()
}

/// Sorts and consolidates `changes`, which are rows of `layout`. All rows of one key come in one
/// batch.
fn by_key(changes: Changes, layout: &ArrangementLayout, pass: &Pass) -> TryStream<ZSet> {
    let schema = layout.schema.clone();
    let parts = align(vec![sort(changes, &schema, &layout.key, &pass.context)]);
    let parts = pass.context.runtime.map(parts, move |part| net(&schema, &part.concat()));
    parts.try_filter(|part| future::ready(!part.is_empty())).boxed()
}

/// The output of each of `steps` in turn, of which several run at once.
fn overlapped(steps: TryStream<Changes>, pass: &Pass) -> Changes {
    let width = pass.context.runtime.threads() + 1;
    deferred(async move { Ok(concatenate(steps, width, 2)) })
}

fn where_weight(set: &ZSet, is_kept: impl Fn(i64) -> bool) -> Result<ZSet> {
    let weights = set.weights();
    set.filter(&BooleanBuffer::collect_bool(weights.len(), |row| is_kept(weights[row])))
}

/// The rows of `changes` that have a positive weight.
pub(crate) fn added_rows(changes: &ZSet) -> Result<ZSet> {
    where_weight(changes, i64::is_positive)
}

/// The rows of `changes` that have a negative weight, which they keep.
pub(crate) fn removed_rows(changes: &ZSet) -> Result<ZSet> {
    where_weight(changes, i64::is_negative)
}

/// The change from `old` to `new`, without the rows that both have.
fn difference(old: &ZSet, new: &ZSet) -> Result<ZSet> {
    match old.is_empty() {
        true => Ok(new.clone()),
        false => net(new.rows().schema_ref(), &[old.negate(), new.clone()]),
    }
}
