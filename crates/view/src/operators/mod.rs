//! The operators of a graph. Each turns the changes of its inputs into those of its output.

mod collect;
mod float_sum;
mod join;
mod linear;
mod matching;
mod order;
mod sides;
mod source;
mod sums;
mod top;

use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_zset::ZSet;

pub(crate) use self::collect::{Collect, Collection};
pub(crate) use self::join::{Join, JoinInput, RowsAlone};
pub(crate) use self::linear::{Bucket, Constant, Filter, Project, Shared, Union};
pub(crate) use self::order::Order;
pub(crate) use self::sides::Sides;
pub(crate) use self::source::SourceScan;
pub(crate) use self::sums::{Measure, Sums};
pub(crate) use self::top::Top;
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
    let parts = parts.and_then(move |part| {
        let schema = schema.clone();
        compute(move || net(&schema, &part.concat()))
    });
    parts.try_filter(|part| future::ready(!part.is_empty())).boxed()
}

fn where_weight(set: &ZSet, is_kept: fn(i64) -> bool) -> Result<ZSet> {
    set.filter(&BooleanBuffer::collect_bool(set.len(), |row| is_kept(set.weights()[row])))
}

/// The rows of `changes` that have a positive weight.
pub(crate) fn added_rows(changes: &ZSet) -> Result<ZSet> {
    where_weight(changes, i64::is_positive)
}

/// The rows of `changes` that have a negative weight, which they keep.
pub(crate) fn removed_rows(changes: &ZSet) -> Result<ZSet> {
    where_weight(changes, i64::is_negative)
}

/// The consolidated change from `old` to `new`.
fn difference(old: &ZSet, new: &ZSet) -> Result<ZSet> {
    net(new.rows().schema_ref(), &[old.negate(), new.clone()])
}
