//! Joins of every kind. The rows of both sides are kept in the view's state, by join key.
//!
//! This module brings the changed and the stored rows of each range of keys together, and
//! `join_output` pairs them. The rows of a key that do not fit in memory pass through files.

use std::iter::zip;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_zset::{ZSet, group_rows};

use super::join_output::SideRows;
use super::sides::{Side, Sides};
use super::{Filter, overlapped};
use crate::graph::{Changes, Operator, Pass};
use crate::state::{
    ArrangementLayout, Blocks, Pile, PileWriter, Sorted, align_or_spill, net_if_useful, sort,
};

pub(crate) struct Join {
    pub(crate) sides: Sides<JoinInput>,
    /// Whether the output has the matching pairs, as in inner and outer joins but not in semi, anti
    /// and mark joins.
    pub(crate) has_pairs: bool,
    /// What a pair must satisfy besides equal keys.
    pub(crate) filter: Option<Filter>,
    pub(crate) pair_schema: SchemaRef,
    pub(crate) schema: SchemaRef,
}

pub(crate) struct JoinInput {
    pub(crate) layout: ArrangementLayout,
    /// The number of the input's own columns. Computed keys follow them.
    pub(crate) width: usize,
    pub(crate) alone: RowsAlone,
}

/// Which rows of a side are output without a partner's columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowsAlone {
    Never,
    Matched,
    Unmatched,
    /// Every row, with a boolean column that says whether it has a partner.
    Marked,
}

/// Some changes of one side, ready to be stored and joined.
struct Arrival {
    /// The rows whose key can match.
    keyed: Sorted,
    blocks: Blocks,
    /// The output for the other rows.
    keyless: Option<ZSet>,
}

impl Operator for Join {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let sorted = zip(inputs, self.layouts())
            .map(|(changes, layout)| sort(changes, &layout.schema, &layout.key, &pass.context));
        let (parts, shared) = (align_or_spill(sorted.collect(), &pass.context), pass.clone());
        // Threads prepare the steps, which then run in turn, as they append to the state.
        let steps = pass.context.runtime.map(parts, move |part| {
            let (join, pass) = (self.clone(), shared.clone());
            let Some(held) = Pile::all_held(&part) else {
                return Ok(join.hot_step(part, pass).boxed());
            };
            let arrivals =
                Sides::try_from_fn(|side| join.arrival(side, held[side as usize], &pass))?;
            Ok(join.step(arrivals, pass).boxed())
        });
        overlapped(steps.and_then(|step| step).boxed(), pass)
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.sides.left.layout, &self.sides.right.layout]
    }
}

impl Join {
    fn arrival(&self, side: Side, pieces: &[ZSet], pass: &Pass) -> Result<Arrival> {
        let layout = &self.sides[side].layout;
        let changes = net_if_useful(&layout.schema, pieces)?;
        let can_match = layout.key.can_match(changes.rows());
        let null_keyed = changes.filter(&!&can_match)?;
        let keyless = self.alone(side, &null_keyed, &BooleanBuffer::new_unset(null_keyed.len()))?;
        let keyed = Sorted::new(changes.filter(&can_match)?, &layout.key)?;
        Ok(Arrival { blocks: pass.state.of(layout).encode(&keyed)?, keyed, keyless })
    }

    async fn step(
        self: Arc<Self>,
        Sides { left, right }: Sides<Arrival>,
        pass: Arc<Pass>,
    ) -> Result<Changes> {
        pass.state.of(&self.sides.left.layout).append_blocks(left.blocks).await?;
        pass.state.of(&self.sides.right.layout).append_blocks(right.blocks).await?;
        let keyless = stream::iter([left.keyless, right.keyless].into_iter().flatten().map(Ok));
        let sets = Sides { left: left.keyed.set.clone(), right: right.keyed.set.clone() };
        let joined = if pass.old_sources.is_none() {
            let sides = Sides::try_from_fn(|side| SideRows::of_changes(&sets[side]))?;
            pass.context.runtime.pump(self.output(&sides), 2)
        } else {
            let changes = vec![left.keyed.into_stream(), right.keyed.into_stream()];
            self.with_stored(changes, &sets, pass).await?
        };
        Ok(keyless.chain(joined).boxed())
    }

    /// Like [`Self::step`], for the spilled changes of one slot.
    async fn hot_step(self: Arc<Self>, part: Vec<Pile>, pass: Arc<Pass>) -> Result<Changes> {
        let (mut changes, mut keys, mut keyless) = (Vec::new(), Vec::new(), PileWriter::default());
        for (side, pile) in zip(Side::BOTH, part) {
            let (layout, mut keyed) = (self.sides[side].layout.clone(), PileWriter::default());
            let (join, shared, mut samples) = (self.clone(), pass.clone(), Vec::new());
            let arrivals = pile.batches().map(move |set| join.arrival(side, &[set?], &shared));
            let mut arrivals = pump(arrivals, 1);
            while let Some(arrival) = arrivals.try_next().await? {
                pass.state.of(&layout).append_blocks(arrival.blocks).await?;
                if let Some(output) = arrival.keyless {
                    keyless.push(output).await?;
                }
                keyed.push(arrival.keyed.set.clone()).await?;
                samples.push(arrival.keyed.set);
                let layout = layout.clone();
                samples = vec![compute(move || one_of_each_key(&samples, &layout)).await?];
            }
            keys.push(ZSet::concat(&layout.schema, &samples)?);
            let batches = keyed.finish().batches().map(move |set| Sorted::new(set?, &layout.key));
            changes.push(pump(batches, 1));
        }
        let keys = Sides { left: keys.remove(0), right: keys.remove(0) };
        let joined = self.with_stored(changes, &keys, pass).await?;
        Ok(pump(keyless.finish().batches(), 1).chain(joined).boxed())
    }

    /// Joins the left and right `changes` with the stored rows. `keys` are rows with all their keys.
    async fn with_stored(
        self: Arc<Self>,
        mut changes: Vec<TryStream<Sorted>>,
        keys: &Sides<ZSet>,
        pass: Arc<Pass>,
    ) -> Result<Changes> {
        for side in Side::BOTH {
            let other = side.other();
            // Read this side's stored rows for the keys that changed on the other side. If the
            // other side outputs rows alone, also read them for the keys that changed here: these
            // changes may give a row its first partner, or take its last.
            let own = Some(side).filter(|_| self.sides[other].alone != RowsAlone::Never);
            let wanted = own.into_iter().chain([other]);
            let wanted = wanted
                .map(|side| (self.sides[side].layout.key.of(keys[side].rows()), keys[side].len()));
            changes.push(pass.state.of(&self.sides[side].layout).select(wanted.collect()).await?);
        }
        // One changed row may have any number of stored partners, so cut the range of keys again to
        // bound memory.
        let joined = align_or_spill(changes, &pass.context).and_then(move |part| {
            let (join, context) = (self.clone(), pass.context.clone());
            async move {
                let rows = |side: Side| {
                    let piles = [part[side as usize].clone(), part[side as usize + 2].clone()];
                    SideRows::new(piles, &join.sides[side].layout.schema, &context)
                };
                let (left, right) = futures::try_join!(rows(Side::Left), rows(Side::Right))?;
                Ok(context.runtime.pump(join.output(&Sides { left, right }), 2))
            }
        });
        Ok(joined.try_flatten().boxed())
    }
}

fn one_of_each_key(sets: &[ZSet], layout: &ArrangementLayout) -> Result<ZSet> {
    let all = ZSet::concat(&layout.schema, sets)?;
    all.take(group_rows(&layout.key.of(all.rows()), all.len())?.first_rows)
}
