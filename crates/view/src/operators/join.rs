//! Joins of every kind. The rows of both sides are kept in the view's state, by join key.
//!
//! Each side's rows are split into removed, unchanged and added ones. The change of the joined
//! pairs is then `added ⋈ new + removed ⋈ old + unchanged ⋈ changes`, with the left side first in
//! each term. No term pairs a row that is only old with one that is only new, so the join's filter
//! never sees a pair that a recomputation would not.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::{compute, pump};
use prodelta_core::{Error, Result};
use prodelta_zset::ZSet;

use super::matching::Partners;
use super::sides::{Side, Sides};
use super::{Filter, added_rows, removed_rows};
use crate::graph::{Changes, Operator, Pass};
use crate::state::{ArrangementLayout, Sorted, align, net, sort};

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

/// One side's rows within a range of keys. Rows whose key cannot affect the output are not read.
struct SideRows {
    old: ZSet,
    changes: ZSet,
    removed: ZSet,
    unchanged: ZSet,
    added: ZSet,
    new: ZSet,
}

impl SideRows {
    fn new(schema: &SchemaRef, changes: &[ZSet], stored: &[ZSet]) -> Result<Self> {
        let (changes, old) = (ZSet::concat(schema, changes)?, net(schema, stored)?);
        let (removed, added) = (removed_rows(&changes)?, added_rows(&changes)?);
        let unchanged = added_rows(&net(schema, &[old.clone(), removed.clone()])?)?;
        let new = ZSet::concat(schema, &[unchanged.clone(), added.clone()])?;
        Ok(Self { old, changes, removed, unchanged, added, new })
    }
}

impl Operator for Join {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let sorted = zip(inputs, self.layouts())
            .map(|(changes, layout)| sort(changes, &layout.schema, &layout.key, &pass.context));
        let (parts, pass) = (align(sorted.collect()), pass.clone());
        parts.and_then(move |part| self.clone().step(part, pass.clone())).try_flatten().boxed()
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.sides.left.layout, &self.sides.right.layout]
    }
}

impl Join {
    async fn step(self: Arc<Self>, part: Vec<Vec<ZSet>>, pass: Arc<Pass>) -> Result<Changes> {
        let join = self.clone();
        let (changes, keyless) = compute(move || join.set_null_keys_apart(&part)).await?;
        let mut streams = Vec::from(Side::BOTH.map(|side| changes[side].clone().into_stream()));
        for side in Side::BOTH {
            let other = side.other();
            // Read this side's stored rows for the keys that changed on the other side. If the
            // other side outputs rows alone, also read them for the keys that changed here: these
            // changes may give a row its first partner, or take its last.
            let own = Some(side).filter(|_| self.sides[other].alone != RowsAlone::Never);
            let keys = own.into_iter().chain([other]).map(|side| {
                let changes = &changes[side].set;
                (self.sides[side].layout.key.of(changes.rows()), changes.len())
            });
            let state = pass.state.of(&self.sides[side].layout);
            streams.push(state.select(keys.collect()).await?);
            state.append(changes[side].set.clone()).await?;
        }
        // One changed row may have any number of stored partners, so cut the range of keys again to
        // bound memory.
        let joined = align(streams).and_then(move |part| {
            let join = self.clone();
            compute(move || Ok(pump(join.joined(&part)?, 2)))
        });
        Ok(futures::stream::iter(keyless).map(Ok).chain(joined.try_flatten()).boxed())
    }

    /// Splits off the rows whose null key can match nothing. Returns each side's other changes, and
    /// the output for the rows split off.
    fn set_null_keys_apart(&self, part: &[Vec<ZSet>]) -> Result<(Sides<Sorted>, Vec<ZSet>)> {
        let mut output = Vec::new();
        let mut keyed = |side: Side, pieces: &[ZSet]| {
            let layout = &self.sides[side].layout;
            let changes = net(&layout.schema, pieces)?;
            let can_match = layout.key.can_match(changes.rows());

            let null_keyed = changes.filter(&!&can_match)?;
            output.extend(self.alone(
                side,
                &null_keyed,
                &BooleanBuffer::new_unset(null_keyed.len()),
            )?);
            Sorted::new(changes.filter(&can_match)?, &layout.key)
        };
        let changes =
            Sides { left: keyed(Side::Left, &part[0])?, right: keyed(Side::Right, &part[1])? };
        Ok((changes, output))
    }

    /// The change of the output. `part` has the left and right changes, and then the left and right
    /// stored rows.
    fn joined(
        self: Arc<Self>,
        part: &[Vec<ZSet>],
    ) -> Result<impl Iterator<Item = Result<ZSet>> + Send + use<>> {
        let left = SideRows::new(&self.sides.left.layout.schema, &part[0], &part[2])?;
        let right = SideRows::new(&self.sides.right.layout.schema, &part[1], &part[3])?;
        let mut alone = self.changes_alone(Side::Left, &left, &right)?;
        alone.extend(self.changes_alone(Side::Right, &right, &left)?);
        let terms =
            [(left.added, right.new), (left.removed, right.old), (left.unchanged, right.changes)];
        let mut pairs = Vec::new();
        for (left, right) in terms.into_iter().filter(|_| self.has_pairs) {
            let join = self.clone();
            pairs.push(self.partners(Side::Left, &left, &right)?.pairs().map(
                move |(lefts, rights)| {
                    let pairs = join.paired(&left.take(lefts)?, &right.take(rights)?)?;
                    join.filter
                        .iter()
                        .try_fold(pairs, |pairs, on| pairs.filter(&on.passes(pairs.rows())?))
                },
            ));
        }
        Ok(alone.into_iter().map(Ok).chain(pairs.into_iter().flatten()))
    }

    fn changes_alone(&self, side: Side, ours: &SideRows, theirs: &SideRows) -> Result<Vec<ZSet>> {
        if self.sides[side].alone == RowsAlone::Never {
            return Ok(Vec::new());
        }
        let was = self.matched(side, &ours.unchanged, &theirs.old)?;
        let is = self.matched(side, &ours.unchanged, &theirs.new)?;
        let flipped = &was ^ &is;
        let is: BooleanBuffer = flipped.set_indices().map(|row| is.value(row)).collect();
        let flipped = ours.unchanged.filter(&flipped)?;
        let terms = [
            self.alone(side, &ours.added, &self.matched(side, &ours.added, &theirs.new)?)?,
            self.alone(side, &ours.removed, &self.matched(side, &ours.removed, &theirs.old)?)?,
            self.alone(side, &flipped, &is)?,
            self.alone(side, &flipped.negate(), &!&is)?,
        ];
        Ok(terms.into_iter().flatten().collect())
    }

    /// What `rows` of `side` add to the output without a partner's columns.
    fn alone(&self, side: Side, rows: &ZSet, matched: &BooleanBuffer) -> Result<Option<ZSet>> {
        let JoinInput { width, alone, .. } = self.sides[side];
        let rows = match alone {
            RowsAlone::Never => return Ok(None),
            RowsAlone::Matched => rows.filter(matched)?,
            RowsAlone::Unmatched => rows.filter(&!matched)?,
            RowsAlone::Marked => rows.clone(),
        };
        let fields = self.schema.fields().iter();
        let mut columns: Vec<ArrayRef> =
            fields.map(|f| new_null_array(f.data_type(), rows.len())).collect();
        let start = if side == Side::Right && self.has_pairs { self.sides.left.width } else { 0 };
        columns[start..][..width].clone_from_slice(&rows.rows().columns()[..width]);
        if alone == RowsAlone::Marked {
            columns[width] = Arc::new(BooleanArray::from(matched.clone()));
        }
        rows.with_columns(&self.schema, columns).map(Some)
    }

    /// Which of `ours`, of `side`, have a partner among `theirs`.
    fn matched(&self, side: Side, ours: &ZSet, theirs: &ZSet) -> Result<BooleanBuffer> {
        let partners = self.partners(side, ours, theirs)?;
        let Some(filter) = &self.filter else {
            return Ok(BooleanBuffer::collect_bool(ours.len(), |row| !partners.of(row).is_empty()));
        };
        let mut matched = BooleanBufferBuilder::new(ours.len());
        matched.append_n(ours.len(), false);
        for (our_rows, their_rows) in partners.pairs() {
            let (ours, theirs) = (ours.take(our_rows.clone())?, theirs.take(their_rows)?);
            let pairs = match side {
                Side::Left => self.paired(&ours, &theirs)?,
                Side::Right => self.paired(&theirs, &ours)?,
            };
            let passes = filter.passes(pairs.rows())?;
            passes.set_indices().for_each(|pair| matched.set_bit(our_rows[pair] as usize, true));
        }
        Ok(matched.finish())
    }

    fn partners(&self, side: Side, ours: &ZSet, theirs: &ZSet) -> Result<Partners> {
        let key = |side: Side| &self.sides[side].layout.key;
        Partners::new((ours, key(side)), (theirs, key(side.other())))
    }

    /// Pairs two sets of equal length row by row, and multiplies their weights.
    fn paired(&self, left: &ZSet, right: &ZSet) -> Result<ZSet> {
        let columns = [(left, &self.sides.left), (right, &self.sides.right)].into_iter();
        let columns = columns.flat_map(|(set, side)| &set.rows().columns()[..side.width]);
        let weights = zip(left.weights(), right.weights()).map(|(a, b)| a.checked_mul(*b));
        let weights = weights.collect::<Option<_>>();
        let weights = weights.ok_or_else(|| Error::invalid("a join has too many rows to count"))?;
        ZSet::new(assemble(&self.pair_schema, columns.cloned().collect(), left.len())?, weights)
    }
}
