//! Joins of every kind. Both sides are kept, by key.
//!
//! Each side is split into the rows that went, stayed and came. The pairs that change are then
//! (came, new) + (went, old) + (stayed, changed), none of which joins an old row with a new one.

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
use super::{Filter, came, went};
use crate::graph::{Changes, Operator, Pass};
use crate::memory::{Layout, Sorted, align, net, sort};

const LEFT: usize = 0;
const RIGHT: usize = 1;

pub(crate) struct Join {
    pub(crate) sides: [Side; 2],
    /// Whether the output has the pairs, and so the columns of both sides.
    pub(crate) has_pairs: bool,
    /// What a pair must satisfy besides equal keys.
    pub(crate) filter: Option<Filter>,
    pub(crate) pair_schema: SchemaRef,
    pub(crate) schema: SchemaRef,
}

pub(crate) struct Side {
    pub(crate) layout: Layout,
    /// The columns after these are computed keys.
    pub(crate) width: usize,
    pub(crate) alone: Status,
}

/// Which rows of a side are in the output on their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Never,
    Matched,
    Unmatched,
    /// All, with a column that says whether they are matched.
    Marked,
}

/// One side's rows of some keys. Rows of a key that cannot affect the output are not read.
struct Rows {
    old: ZSet,
    changes: ZSet,
    went: ZSet,
    stayed: ZSet,
    came: ZSet,
    new: ZSet,
}

impl Rows {
    fn new(schema: &SchemaRef, changes: &[ZSet], stored: &[ZSet]) -> Result<Self> {
        let (changes, old) = (ZSet::concat(schema, changes)?, net(schema, stored)?);
        let (went, arrived) = (went(&changes)?, came(&changes)?);
        let stayed = came(&net(schema, &[old.clone(), went.clone()])?)?;
        let new = ZSet::concat(schema, &[stayed.clone(), arrived.clone()])?;
        Ok(Self { old, changes, went, stayed, came: arrived, new })
    }
}

impl Operator for Join {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let sorted = zip(inputs, &self.sides).map(|(changes, Side { layout, .. })| {
            sort(changes, &layout.schema, &layout.key, &pass.context)
        });
        let (parts, pass) = (align(sorted.collect()), pass.clone());
        parts.and_then(move |part| self.clone().step(part, pass.clone())).try_flatten().boxed()
    }

    fn layouts(&self) -> Vec<&Layout> {
        self.sides.iter().map(|side| &side.layout).collect()
    }
}

impl Join {
    async fn step(self: Arc<Self>, part: Vec<Vec<ZSet>>, pass: Arc<Pass>) -> Result<Changes> {
        let join = self.clone();
        let (changes, keyless) = compute(move || join.set_null_keys_apart(&part)).await?;
        let mut streams = Vec::from_iter(changes.iter().cloned().map(Sorted::into_stream));
        for (side, other) in [(LEFT, RIGHT), (RIGHT, LEFT)] {
            // A side's own changes can alter whether the other's rows are matched.
            let own = Some(side).filter(|_| self.sides[other].alone != Status::Never);
            let keys = own.into_iter().chain([other]).map(|side| {
                let changes = &changes[side].set;
                (self.sides[side].layout.key.of(changes.rows()), changes.len())
            });
            let memory = pass.memory.of(&self.sides[side].layout);
            streams.push(memory.select(keys.collect()).await?);
            memory.append(changes[side].set.clone()).await?;
        }
        // One changed row may have any number of partners, so the part is cut again.
        let joined = align(streams).and_then(move |part| {
            let join = self.clone();
            compute(move || Ok(pump(join.joined(&part)?, 2)))
        });
        Ok(futures::stream::iter(keyless).map(Ok).chain(joined.try_flatten()).boxed())
    }

    /// Each side's changes that can have partners, and the output for the others.
    fn set_null_keys_apart(&self, part: &[Vec<ZSet>]) -> Result<(Vec<Sorted>, Vec<ZSet>)> {
        let (mut keyed, mut output) = (Vec::new(), Vec::new());
        for (side, (pieces, Side { layout, .. })) in zip(part, &self.sides).enumerate() {
            let changes = net(&layout.schema, pieces)?;
            let can_match = layout.key.can_match(changes.rows());
            keyed.push(Sorted::new(changes.filter(&can_match)?, &layout.key)?);
            let lonely = changes.filter(&!&can_match)?;
            output.extend(self.alone(side, &lonely, &BooleanBuffer::new_unset(lonely.len()))?);
        }
        Ok((keyed, output))
    }

    /// `part` has the changes of both sides, and then their stored rows.
    fn joined(
        self: Arc<Self>,
        part: &[Vec<ZSet>],
    ) -> Result<impl Iterator<Item = Result<ZSet>> + Send + use<>> {
        let rows =
            |side: usize| Rows::new(&self.sides[side].layout.schema, &part[side], &part[2 + side]);
        let (left, right) = (rows(LEFT)?, rows(RIGHT)?);
        let mut alone = self.changes_alone(LEFT, &left, &right)?;
        alone.extend(self.changes_alone(RIGHT, &right, &left)?);
        let terms = [(left.came, right.new), (left.went, right.old), (left.stayed, right.changes)];
        let mut pairs = Vec::new();
        for (left, right) in terms.into_iter().filter(|_| self.has_pairs) {
            let join = self.clone();
            pairs.push(self.partners(LEFT, &left, &right)?.pairs().map(move |(lefts, rights)| {
                let pairs = join.paired(&left.take(lefts)?, &right.take(rights)?)?;
                join.filter
                    .iter()
                    .try_fold(pairs, |pairs, on| pairs.filter(&on.passes(pairs.rows())?))
            }));
        }
        Ok(alone.into_iter().map(Ok).chain(pairs.into_iter().flatten()))
    }

    fn changes_alone(&self, side: usize, ours: &Rows, theirs: &Rows) -> Result<Vec<ZSet>> {
        if self.sides[side].alone == Status::Never {
            return Ok(Vec::new());
        }
        let was = self.matched(side, &ours.stayed, &theirs.old)?;
        let is = self.matched(side, &ours.stayed, &theirs.new)?;
        let flipped = &was ^ &is;
        let is: BooleanBuffer = flipped.set_indices().map(|row| is.value(row)).collect();
        let flipped = ours.stayed.filter(&flipped)?;
        let terms = [
            self.alone(side, &ours.came, &self.matched(side, &ours.came, &theirs.new)?)?,
            self.alone(side, &ours.went, &self.matched(side, &ours.went, &theirs.old)?)?,
            self.alone(side, &flipped, &is)?,
            self.alone(side, &flipped.negate(), &!&is)?,
        ];
        Ok(terms.into_iter().flatten().collect())
    }

    /// What `rows` of `side` add to the output on their own.
    fn alone(&self, side: usize, rows: &ZSet, matched: &BooleanBuffer) -> Result<Option<ZSet>> {
        let Side { width, alone, .. } = self.sides[side];
        let rows = match alone {
            Status::Never => return Ok(None),
            Status::Matched => rows.filter(matched)?,
            Status::Unmatched => rows.filter(&!matched)?,
            Status::Marked => rows.clone(),
        };
        let fields = self.schema.fields().iter();
        let mut columns: Vec<ArrayRef> =
            fields.map(|f| new_null_array(f.data_type(), rows.len())).collect();
        let start = if side == RIGHT && self.has_pairs { self.sides[LEFT].width } else { 0 };
        columns[start..][..width].clone_from_slice(&rows.rows().columns()[..width]);
        if alone == Status::Marked {
            columns[width] = Arc::new(BooleanArray::from(matched.clone()));
        }
        rows.with_columns(&self.schema, columns).map(Some)
    }

    /// Which of `ours`, of `side`, have a partner among `theirs`.
    fn matched(&self, side: usize, ours: &ZSet, theirs: &ZSet) -> Result<BooleanBuffer> {
        let partners = self.partners(side, ours, theirs)?;
        let Some(filter) = &self.filter else {
            return Ok(BooleanBuffer::collect_bool(ours.len(), |row| !partners.of(row).is_empty()));
        };
        let mut matched = BooleanBufferBuilder::new(ours.len());
        matched.append_n(ours.len(), false);
        for (our_rows, their_rows) in partners.pairs() {
            let mut pair = [ours.take(our_rows.clone())?, theirs.take(their_rows)?];
            pair.rotate_left(side);
            let passes = filter.passes(self.paired(&pair[LEFT], &pair[RIGHT])?.rows())?;
            passes.set_indices().for_each(|pair| matched.set_bit(our_rows[pair] as usize, true));
        }
        Ok(matched.finish())
    }

    fn partners(&self, side: usize, ours: &ZSet, theirs: &ZSet) -> Result<Partners> {
        let key = |side: usize| &self.sides[side].layout.key;
        Partners::new((ours, key(side)), (theirs, key(1 - side)))
    }

    /// Two sets of one length, side by side.
    fn paired(&self, left: &ZSet, right: &ZSet) -> Result<ZSet> {
        let columns = zip([left, right], &self.sides);
        let columns = columns.flat_map(|(set, side)| &set.rows().columns()[..side.width]);
        let weights = zip(left.weights(), right.weights()).map(|(a, b)| a.checked_mul(*b));
        let weights = weights.collect::<Option<_>>();
        let weights = weights.ok_or_else(|| Error::invalid("a join has too many rows to count"))?;
        ZSet::new(assemble(&self.pair_schema, columns.cloned().collect(), left.len())?, weights)
    }
}
