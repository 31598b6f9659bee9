//! The change of a join's output within a range of keys.
//!
//! Each side's rows are split into removed, unchanged and added ones. The change of the joined
//! pairs is then `added ⋈ new + removed ⋈ old + unchanged ⋈ changes`, with the left side first in
//! each term. No term pairs a row that is only old with one that is only new, so the join's filter
//! never sees a pair that a recomputation would not. One batch of each side is in memory at a time.

use std::iter::{once, zip};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use prodelta_core::arrays::assemble;
use prodelta_core::{Context, Error, Result};
use prodelta_zset::ZSet;

use super::matching::Partners;
use super::sides::{Side, Sides};
use super::{Join, JoinInput, RowsAlone, added_rows, removed_rows};
use crate::state::{Pile, PileWriter, Sets, net, net_in_parts};

/// One side's rows. Those whose key cannot affect the output are left out.
#[derive(Clone)]
pub(super) struct SideRows {
    /// These have negative weights.
    removed: Pile,
    unchanged: Pile,
    added: Pile,
}

impl SideRows {
    /// The rows of a side that has none stored.
    pub(super) fn of_changes(changes: &ZSet) -> Result<Self> {
        let (removed, added) = (Pile::of(removed_rows(changes)?), Pile::of(added_rows(changes)?));
        Ok(Self { removed, unchanged: Pile::Held(Vec::new()), added })
    }

    /// `piles` are the changes and the stored rows. If one is spilled, so is the result.
    pub(super) async fn new(
        piles: [Pile; 2],
        schema: &SchemaRef,
        context: &Context,
    ) -> Result<Self> {
        let (parts, schema) = (net_in_parts(&piles, schema, context), schema.clone());
        let mut parts = context.runtime.map(parts, move |part| {
            let (removed, old) = (removed_rows(&part[0])?, part[1].clone());
            let kept =
                if removed.is_empty() { old } else { net(&schema, &[old, removed.clone()])? };
            Ok([removed, added_rows(&kept)?, added_rows(&part[0])?])
        });
        let mut writers: [PileWriter; 3] = Default::default();
        while let Some(sets) = parts.try_next().await? {
            if Pile::all_held(&piles).is_some() {
                let [removed, unchanged, added] = sets.map(Pile::of);
                return Ok(Self { removed, unchanged, added });
            }
            for (writer, set) in zip(&mut writers, sets) {
                writer.push(set).await?;
            }
        }
        let [removed, unchanged, added] = writers.map(PileWriter::finish);
        Ok(Self { removed, unchanged, added })
    }
}

impl Join {
    pub(super) fn output(self: &Arc<Self>, sides: &Sides<SideRows>) -> Sets {
        let Sides { left, right } = sides;
        let terms = [
            (&left.added, &right.unchanged, false),
            (&left.added, &right.added, false),
            (&left.removed, &right.unchanged, false),
            // As a part of the old rows, the right ones count positively.
            (&left.removed, &right.removed, true),
            (&left.unchanged, &right.added, false),
            (&left.unchanged, &right.removed, false),
        ];
        let terms = terms.into_iter().filter(|_| self.has_pairs);
        let pairs = terms.map(|(left, right, is_negated)| self.pairs(left, right, is_negated));
        let alone =
            Side::BOTH.into_iter().filter(|&side| self.sides[side].alone != RowsAlone::Never);
        let alone =
            alone.flat_map(|side| self.changes_alone(side, &sides[side], &sides[side.other()]));
        Box::new(Vec::from_iter(alone.chain(pairs)).into_iter().flatten())
    }

    fn pairs(self: &Arc<Self>, left: &Pile, right: &Pile, is_negated: bool) -> Sets {
        let (join, right) = (self.clone(), right.clone());
        each_batch(left, move |left| {
            let (join, left) = (join.clone(), if is_negated { left.negate() } else { left });
            Ok(each_batch(&right, move |right| {
                let (join, left) = (join.clone(), left.clone());
                let partners = join.partners(Side::Left, &left, &right)?;
                Ok(Box::new(partners.pairs().map(move |(lefts, rights)| {
                    let pairs = join.paired(&picked(&left, lefts)?, &picked(&right, rights)?)?;
                    join.filter
                        .iter()
                        .try_fold(pairs, |pairs, on| pairs.filter(&on.passes(pairs.rows())?))
                })))
            }))
        })
    }

    fn changes_alone(
        self: &Arc<Self>,
        side: Side,
        ours: &SideRows,
        theirs: &SideRows,
    ) -> [Sets; 3] {
        let changed = |ours: &Pile, their_changes: &Pile| {
            let (join, theirs) = (self.clone(), [theirs.unchanged.clone(), their_changes.clone()]);
            each_batch(ours, move |rows| {
                let matched =
                    join.matched(side, &rows, BooleanBuffer::new_unset(rows.len()), &theirs[0])?;
                let matched = join.matched(side, &rows, matched, &theirs[1])?;
                Ok(Box::new(join.alone(side, &rows, &matched).transpose().into_iter()))
            })
        };
        let (join, SideRows { removed, unchanged, added }) = (self.clone(), theirs.clone());
        let flips = each_batch(&ours.unchanged, move |rows| {
            let stays =
                join.matched(side, &rows, BooleanBuffer::new_unset(rows.len()), &unchanged)?;
            let was = join.matched(side, &rows, stays.clone(), &removed)?;
            let is = join.matched(side, &rows, stays, &added)?;
            let flipped = &was ^ &is;
            let is: BooleanBuffer = flipped.set_indices().map(|row| is.value(row)).collect();
            let flipped = rows.filter(&flipped)?;
            let terms =
                [join.alone(side, &flipped, &is), join.alone(side, &flipped.negate(), &!&is)];
            Ok(Box::new(terms.into_iter().filter_map(Result::transpose)))
        });
        [changed(&ours.added, &theirs.added), changed(&ours.removed, &theirs.removed), flips]
    }

    /// What `rows` of `side` add to the output without a partner's columns.
    pub(super) fn alone(
        &self,
        side: Side,
        rows: &ZSet,
        matched: &BooleanBuffer,
    ) -> Result<Option<ZSet>> {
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

    /// Which of `ours`, of `side`, are `known` to have a partner or have one among `theirs`.
    fn matched(
        &self,
        side: Side,
        ours: &ZSet,
        mut known: BooleanBuffer,
        theirs: &Pile,
    ) -> Result<BooleanBuffer> {
        let mut batches = theirs.batches();
        while known.count_set_bits() < known.len()
            && let Some(theirs) = batches.next().transpose()?
        {
            known = &known | &self.matched_in(side, ours, &theirs)?;
        }
        Ok(known)
    }

    fn matched_in(&self, side: Side, ours: &ZSet, theirs: &ZSet) -> Result<BooleanBuffer> {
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

fn each_batch(pile: &Pile, map: impl Fn(ZSet) -> Result<Sets> + Send + 'static) -> Sets {
    let mapped = pile.batches().map(move |set| map(set?));
    Box::new(mapped.flat_map(|sets| sets.unwrap_or_else(|error| Box::new(once(Err(error))))))
}

/// These `rows` of `set`, without a copy if they follow each other.
fn picked(set: &ZSet, rows: Vec<u32>) -> Result<ZSet> {
    match rows.is_sorted_by(|row, next| row + 1 == *next) {
        true => Ok(set.slice(rows[0] as usize, rows.len())),
        false => set.take(rows),
    }
}
