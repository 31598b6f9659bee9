//! The first rows of each group: `LIMIT`, `min`, `max`, `first_value`, and a filter on a rank.
//!
//! The first rows of a group are its *leaders*. The state has all rows, and a second copy of the
//! leaders. A new row only competes with the leaders, so the other rows are read only when a leader
//! is removed.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::Result;
use prodelta_core::tasks::compute;
use prodelta_zset::{ZSet, group_rows};

use super::matching::Partners;
use super::{Order, added_rows, by_key, difference, only, removed_rows};
use crate::graph::{Changes, Operator, Pass};
use crate::state::{ArrangementLayout, Key, Sorted, align, net};

pub(crate) struct Top {
    pub(crate) all: ArrangementLayout,
    /// The rows of each group whose rank is below the end of the ranks that are output.
    pub(crate) leaders: ArrangementLayout,
    pub(crate) ranking: Ranking,
}

#[derive(Clone)]
pub(crate) struct Ranking {
    pub(crate) order: Order,
    pub(crate) ties: Ties,
    /// The ranks that are output, counted from 0.
    pub(crate) ranks: Range<i64>,
}

/// The ranks of rows that are equal in the order's columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ties {
    /// As in `row_number`.
    Broken,
    /// As in `rank`.
    Shared,
    /// As in `dense_rank`.
    SharedWithoutGaps,
}

impl Ranking {
    pub(crate) fn new(order: Order, ranks: Range<i64>) -> Self {
        Self { order, ties: Ties::Broken, ranks }
    }
}

impl Operator for Top {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let (parts, pass) = (by_key(only(inputs), &self.all, pass), pass.clone());
        parts.and_then(move |changes| self.clone().step(changes, pass.clone())).boxed()
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.all, &self.leaders]
    }
}

impl Top {
    async fn step(self: Arc<Self>, changes: ZSet, pass: Arc<Pass>) -> Result<ZSet> {
        let (all, leaders) = (pass.state.of(&self.all), pass.state.of(&self.leaders));
        let old = leaders.look_up(changes.rows()).await?;
        let (top, old_leaders, changed) = (self.clone(), old.clone(), changes.clone());
        let (settled, unsettled) = compute(move || top.settle(&old_leaders, &changed)).await?;
        let keys = vec![(self.all.key.of(unsettled.set.rows()), unsettled.set.len())];
        let mut parts = align(vec![all.select(keys).await?, unsettled.into_stream()]);
        let mut new = vec![settled];
        while let Some(part) = parts.try_next().await? {
            let top = self.clone();
            new.push(compute(move || top.leaders_of(&part.concat())).await?);
        }
        let finished = compute(move || {
            let new = ZSet::concat(&self.all.schema, &new)?;
            let shown = |rows| self.ranked(rows, self.ranking.ranks.clone());
            Ok((difference(&old, &new)?, difference(&shown(&old)?, &shown(&new)?)?))
        });
        let (kept, output) = finished.await?;
        futures::try_join!(all.append(changes), leaders.append(kept)).map(|_| output)
    }

    /// Finds the new leaders of the groups that lost none. Also returns the changes of the other
    /// groups, whose stored rows must be read.
    fn settle(&self, old: &ZSet, changes: &ZSet) -> Result<(ZSet, Sorted)> {
        let (key, whole_row) = (&self.all.key, &Key::new(0..self.all.schema.fields().len()));
        let among = |ours: &ZSet, theirs: &ZSet, key| {
            let partners = Partners::new((ours, key), (theirs, key));
            partners.map(|found| {
                BooleanBuffer::collect_bool(ours.len(), |row| !found.of(row).is_empty())
            })
        };
        let removed_leaders = old.filter(&among(old, &removed_rows(changes)?, whole_row)?)?;
        let is_unsettled = among(changes, &removed_leaders, key)?;
        let candidates = [
            old.filter(&!&among(old, &removed_leaders, key)?)?,
            added_rows(&changes.filter(&!&is_unsettled)?)?,
        ];
        Ok((self.leaders_of(&candidates)?, Sorted::new(changes.filter(&is_unsettled)?, key)?))
    }

    fn leaders_of(&self, pieces: &[ZSet]) -> Result<ZSet> {
        self.ranked(&net(&self.all.schema, pieces)?, 0..self.ranking.ranks.end)
    }

    /// The rows whose rank in their group lies in `ranks`. A row of weight N counts as N rows.
    fn ranked(&self, rows: &ZSet, ranks: Range<i64>) -> Result<ZSet> {
        let (Ranking { order, ties, .. }, mut chosen, mut copies) =
            (&self.ranking, Vec::new(), Vec::new());
        let by = Key::new(order.0.iter().map(|(column, _)| *column)).of(rows.rows());
        let peers = (*ties != Ties::Broken).then(|| group_rows(&by, rows.len())).transpose()?;
        let tie = |a: &u32, b: &u32| {
            peers.as_ref().is_some_and(|it| it.group_of[*a as usize] == it.group_of[*b as usize])
        };
        for group in order.groups(rows, &self.all.key)? {
            let mut rank = 0_i64;
            for peers in group.chunk_by(tie) {
                let first = rank;
                for &row in peers {
                    let weight = rows.weights()[row as usize];
                    rank = if *ties == Ties::SharedWithoutGaps {
                        first + 1
                    } else {
                        rank.saturating_add(weight)
                    };
                    let count = match ties {
                        Ties::Broken => rank.min(ranks.end) - first.max(ranks.start),
                        _ => weight * i64::from(ranks.contains(&first)),
                    };
                    if count > 0 {
                        chosen.push(row);
                        copies.push(count);
                    }
                }
            }
        }
        ZSet::new(rows.take(chosen)?.rows().clone(), copies)
    }
}
