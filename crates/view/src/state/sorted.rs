//! Streams of rows in the order of their slots, and bringing several of them together.

use std::collections::VecDeque;

use arrow::buffer::ScalarBuffer;
use arrow::datatypes::SchemaRef;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Context, Result};
use prodelta_zset::{ZSet, retained_bytes};

use super::{Key, Pile, PileWriter, sort};

/// A part ends at the first slot after this many rows or bytes.
const PART_ROWS: usize = 32_768;
const PART_BYTES: usize = 8 << 20;
/// The rows of one slot may take this share of the memory limit.
const SLOTS_PER_LIMIT: usize = 16;

/// Rows with their slots, ascending.
#[derive(Debug, Clone)]
pub(crate) struct Sorted {
    pub(crate) set: ZSet,
    pub(crate) slots: ScalarBuffer<i64>,
}

impl Sorted {
    pub(crate) fn new(set: ZSet, key: &Key) -> Result<Self> {
        let slots = key.slots(set.rows())?;
        if slots.is_sorted() {
            return Ok(Self { set, slots: slots.into() });
        }
        let mut order: Vec<(i64, u32)> = slots.into_iter().zip(0..).collect();
        order.sort_unstable();
        let (slots, rows): (Vec<i64>, _) = order.into_iter().unzip();
        Ok(Self { set: set.take(rows)?, slots: slots.into() })
    }

    pub(crate) fn slice(&self, start: usize, length: usize) -> Self {
        Self { set: self.set.slice(start, length), slots: self.slots.slice(start, length) }
    }

    /// The rows in slices of at most `rows`.
    pub(crate) fn chunks(self, rows: usize) -> impl Iterator<Item = Self> {
        let total = self.set.len();
        (0..total).step_by(rows).map(move |start| self.slice(start, rows.min(total - start)))
    }

    /// The stream of just these rows.
    pub(crate) fn into_stream(self) -> TryStream<Self> {
        stream::iter(self.chunks(usize::MAX)).map(Ok).boxed()
    }
}

struct Cursor {
    /// The unread part of the stream, or `None` once it has ended.
    rest: Option<TryStream<Sorted>>,
    /// The batches that are read and not yet passed on, each with the estimated bytes of one row.
    buffered: VecDeque<(Sorted, usize)>,
    /// The last slot read. Later rows have none below it.
    reached: i64,
}

impl Cursor {
    async fn advance(&mut self) -> Result<()> {
        let Some(rest) = &mut self.rest else { return Ok(()) };
        match rest.try_next().await? {
            None => self.rest = None,
            Some(rows) => {
                let Some(&last) = rows.slots.last() else { return Ok(()) };
                let row_bytes = retained_bytes(rows.set.rows()) / rows.set.len();
                self.reached = last;
                // Cap the estimate: a small slice reports the memory of the whole batch that it
                // points into.
                self.buffered.push_back((rows, row_bytes.min(PART_BYTES / 1024)));
            }
        }
        Ok(())
    }

    /// Moves the rows whose slot `is_due` to `part`, and gives their number and bytes.
    fn give(&mut self, is_due: impl Fn(&i64) -> bool, part: &mut Vec<ZSet>) -> (usize, usize) {
        let (mut rows, mut bytes) = (0, 0);
        while let Some((first, row_bytes)) = self.buffered.front_mut() {
            let (due, total) = (first.slots.partition_point(&is_due), first.set.len());
            part.extend((due > 0).then(|| first.set.slice(0, due)));
            (rows, bytes) = (rows + due, bytes + due * *row_bytes);
            if due < total {
                *first = first.slice(due, total - due);
                break;
            }
            self.buffered.pop_front();
        }
        (rows, bytes)
    }

    fn buffered_bytes(&self) -> usize {
        self.buffered.iter().map(|(rows, row_bytes)| rows.set.len() * row_bytes).sum()
    }

    /// Moves all rows of `slot`, which is the lowest that is left, to a file.
    async fn spill(&mut self, slot: i64) -> Result<Pile> {
        let mut pile = PileWriter::default();
        loop {
            let mut pieces = Vec::new();
            self.give(|&other| other == slot, &mut pieces);
            for piece in pieces {
                pile.push(piece).await?;
            }
            if self.rest.is_none() || self.reached > slot {
                return Ok(pile.finish());
            }
            self.advance().await?;
        }
    }
}

/// Cuts sorted `streams` at the same slots, into *parts* of bounded size. A part has a list of
/// batches for each stream, and the rows of one slot are never split between parts.
pub(crate) fn align(streams: Vec<TryStream<Sorted>>) -> TryStream<Vec<Vec<ZSet>>> {
    in_memory(cut(streams, |slot, frontier| slot < frontier, usize::MAX))
}

/// Like [`align`], but a *hot* slot, one with too many rows for memory, is a spilled part of its own.
pub(crate) fn align_or_spill(
    streams: Vec<TryStream<Sorted>>,
    context: &Context,
) -> TryStream<Vec<Pile>> {
    cut(streams, |slot, frontier| slot < frontier, context.runtime.memory_limit() / SLOTS_PER_LIMIT)
}

/// The rows of `piles` in parts of bounded size, each pile consolidated. Equal rows share a part.
pub(crate) fn net_in_parts(
    piles: &[Pile],
    schema: &SchemaRef,
    context: &Context,
) -> TryStream<Vec<ZSet>> {
    let (schema, whole_row) = (schema.clone(), Key::new(0..schema.fields().len()));
    let sorted = |pile: &Pile| sort(pump(pile.batches(), 1), &schema, &whole_row, context);
    let parts = match Pile::all_held(piles) {
        Some(held) => stream::iter([Ok(held.into_iter().map(Vec::from).collect())]).boxed(),
        None => align(piles.iter().map(sorted).collect()),
    };
    context.runtime.map(parts, move |part| part.iter().map(|pieces| net(&schema, pieces)).collect())
}

fn in_memory(parts: TryStream<Vec<Pile>>) -> TryStream<Vec<Vec<ZSet>>> {
    parts.map(|part| part?.iter().map(|pile| pile.batches().collect()).collect()).boxed()
}

/// One sorted stream of the rows of all `streams`. Equal rows that meet are consolidated.
pub(crate) fn merge(
    mut streams: Vec<TryStream<Sorted>>,
    schema: &SchemaRef,
    key: &Key,
) -> TryStream<Sorted> {
    if streams.len() == 1 {
        return streams.remove(0);
    }
    let (schema, key) = (schema.clone(), key.clone());
    let merged = in_memory(cut(streams, |slot, frontier| slot <= frontier, usize::MAX)).and_then(
        move |part| {
            let (schema, key) = (schema.clone(), key.clone());
            compute(move || Sorted::new(net(&schema, &part.concat())?, &key))
        },
    );
    merged.boxed()
}

/// The consolidated sum of `pieces`.
pub(crate) fn net(schema: &SchemaRef, pieces: &[ZSet]) -> Result<ZSet> {
    ZSet::concat(schema, pieces)?.consolidate()
}

/// The sum of `pieces`, consolidated only if some may cancel or a sample shows that many repeat.
pub(crate) fn net_if_useful(schema: &SchemaRef, pieces: &[ZSet]) -> Result<ZSet> {
    const SAMPLE_ROWS: usize = 512;
    let all = ZSet::concat(schema, pieces)?;
    let is_useless = all.len() > SAMPLE_ROWS
        && all.weights().iter().all(|weight| weight.is_positive())
        && all.slice(0, SAMPLE_ROWS).consolidate()?.len() > SAMPLE_ROWS * 3 / 4;
    if is_useless { Ok(all) } else { all.consolidate() }
}

fn cut(
    streams: Vec<TryStream<Sorted>>,
    is_due: fn(i64, i64) -> bool,
    max_slot_bytes: usize,
) -> TryStream<Vec<Pile>> {
    let start = |rest| Cursor { rest: Some(rest), buffered: VecDeque::new(), reached: i64::MIN };
    let cursors: Vec<Cursor> = streams.into_iter().map(start).collect();
    let parts = stream::try_unfold(cursors, move |mut cursors| async move {
        let (mut part, mut rows, mut bytes) = (vec![Vec::new(); cursors.len()], 0, 0);
        while rows < PART_ROWS && bytes < PART_BYTES {
            let open = cursors.iter_mut().filter(|cursor| cursor.rest.is_some());
            let Some(hindmost) = open.min_by_key(|cursor| cursor.reached) else { break };
            hindmost.advance().await?;
            let open = cursors.iter().filter(|cursor| cursor.rest.is_some());
            let frontier = open.map(|cursor| cursor.reached).min();
            let is_due = |&slot: &i64| frontier.is_none_or(|frontier| is_due(slot, frontier));
            for (cursor, pieces) in cursors.iter_mut().zip(&mut part) {
                let given = cursor.give(is_due, pieces);
                (rows, bytes) = (rows + given.0, bytes + given.1);
            }
            // Whatever a cursor at the frontier still has is of that one slot.
            let is_hot = |slot: &i64| {
                cursors.iter().any(|it| it.reached == *slot && it.buffered_bytes() > max_slot_bytes)
            };
            match frontier.filter(is_hot) {
                Some(_) if rows > 0 => break,
                Some(slot) => {
                    let piles = try_join_all(cursors.iter_mut().map(|it| it.spill(slot))).await?;
                    return Ok(Some((piles, cursors)));
                }
                None => {}
            }
        }
        Ok((rows > 0).then(|| (part.into_iter().map(Pile::Held).collect(), cursors)))
    });
    parts.boxed()
}
