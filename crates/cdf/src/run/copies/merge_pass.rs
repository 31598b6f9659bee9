//! Reading a new row group beside the old row ranges that it was copied from.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::mem::{replace, take};
use std::sync::Arc;
use std::vec;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute, deferred};
use prodelta_snapshot::read::{FileRead, OpenFile, ReadColumn, Rows};
use roaring::RoaringTreemap;

use super::alignment::{AnchorPair, RowGroupAlignment, RowRange};
use super::leftovers::Leftovers;
use super::window::Window;
use crate::columns::{Origin, RowSource, Shape};
use crate::plan::Sides;
use crate::run::labelled::{Change, Read};

/// Each open range holds a decoder. Beyond this many, the least recently used is abandoned.
const MAX_OPEN: usize = 8;
/// Half of a usual batch, so that the windows of both sides stay in the cache together.
const WINDOW_ROWS: usize = 4096;
/// The most batches of one range that are buffered.
const MAX_WINDOWS: usize = 12;
/// Copied rows continue past the last anchor reached, so this many old rows after it are read
/// ahead.
const ROWS_PAST_AN_ANCHOR: u64 = 2048;

/// An old row range, as far as it has been read.
struct RangeReader {
    /// The batches that follow `windows`. `None` once the range has ended.
    unread: Option<TryStream<RecordBatch>>,
    windows: VecDeque<Window>,
    /// The old position of the last anchor that the new side has reached.
    reached: u64,
    /// How many of the range's anchors the new side has yet to reach.
    pairs_left: usize,
    /// Whether `pairs_left` was 0 at the start of the last round.
    idle: bool,
}

/// The state of one pass. Each round takes one batch of the new row group.
struct MergePass {
    shape: Arc<Shape>,
    new: TryStream<RecordBatch>,
    pairs: Peekable<vec::IntoIter<AnchorPair>>,
    /// The new position of the last anchor reached.
    reached: u64,
    /// The reader of each range, until its first anchor is reached.
    unopened: Vec<Option<RangeReader>>,
    /// The open readers with their ranges' indexes, the most recently used last.
    open: Vec<(usize, RangeReader)>,
    /// Old rows that will be compared no further, and go on to consolidation.
    abandoned: Vec<TryStream<Read>>,
    leftovers: Sides<Leftovers>,
}

/// The rows of `group` that did not cancel.
pub(super) fn run(
    group: RowGroupAlignment,
    origins: &[Origin],
    shape: Arc<Shape>,
) -> Result<TryStream<Read>> {
    let source = |origin: usize| {
        RowSource::new(&origins[origin], &shape)
            .map(|source| Arc::new(source.with_column(ReadColumn::Position)))
    };
    let RowGroupAlignment { planned, row_group, ranges, pairs } = group;
    let mut unopened = Vec::new();
    for range in ranges {
        let unread = Some(read_range(source(range.planned.origin)?, range));
        unopened.push(Some(RangeReader {
            unread,
            windows: VecDeque::new(),
            reached: 0,
            pairs_left: 0,
            idle: false,
        }));
    }
    for pair in &pairs {
        unopened[pair.range].iter_mut().for_each(|reader| reader.pairs_left += 1);
    }
    let source = source(planned.origin)?;
    let new = deferred(async move {
        let file = open(&source, FileRead::live(planned.file)).await?;
        let batches =
            stream::iter(file.row_groups().into_iter().nth(row_group)).flat_map(|(_, rows)| rows);
        Ok(source.converted(batches.boxed()))
    });
    let pairs = pairs.into_iter().peekable();
    let leftovers =
        Sides { old: Leftovers::new(Change::Delete), new: Leftovers::new(Change::Insert) };
    let (reached, open, abandoned) = Default::default();
    let pass = MergePass { shape, new, pairs, reached, unopened, open, abandoned, leftovers };
    let rounds = stream::try_unfold(Some(pass), |pass| async move {
        match pass {
            Some(pass) => pass.round().await.map(Some),
            None => Ok(None),
        }
    });
    Ok(rounds.map_ok(|streams| stream::iter(streams).flatten()).try_flatten().boxed())
}

fn read_range(source: Arc<RowSource>, range: RowRange) -> TryStream<RecordBatch> {
    deferred(async move {
        let mut positions = RoaringTreemap::new();
        positions.insert_range(range.positions);
        let rows = Rows::Only(Arc::new(positions - &*range.deleted));
        let file = open(&source, FileRead { file: range.planned.file, rows }).await?;
        Ok(source.converted(file.batches()))
    })
}

async fn open(source: &RowSource, read: FileRead) -> Result<OpenFile> {
    source.reader().max_batch_rows(WINDOW_ROWS).open(read).await
}

impl MergePass {
    /// Cancels one new batch against the old rows. Returns the rows that are left over, and the
    /// pass itself unless the row group has ended.
    async fn round(mut self) -> Result<(Vec<TryStream<Read>>, Option<Self>)> {
        let Some(batch) = self.new.try_next().await? else {
            return Ok((self.into_rest(), None));
        };
        let new = Window::new(batch);
        let ended: Vec<_> = self.open.extract_if(.., |(_, reader)| reader.is_used_up()).collect();
        self.abandoned.extend(ended.into_iter().map(|(_, reader)| reader.into_rest()));
        while let Some(pair) = self.pairs.next_if(|pair| pair.new_position < new.positions.end) {
            self.follow(pair);
        }
        // The new rows after the last anchor most likely continue its range.
        let mut ahead = ROWS_PAST_AN_ANCHOR.max(new.positions.end - self.reached);
        for (_, reader) in self.open.iter_mut().rev() {
            reader.read_ahead(replace(&mut ahead, ROWS_PAST_AN_ANCHOR)).await?;
        }
        compute(move || {
            let rest = self.cancel(new)?;
            let mut done = take(&mut self.abandoned);
            done.push(stream::iter(rest).map(Ok).boxed());
            Ok((done, Some(self)))
        })
        .await
    }

    /// Advances the range of `pair` to its anchor, opening the range if need be.
    fn follow(&mut self, pair: AnchorPair) {
        self.reached = pair.new_position;
        if let Some(reader) = self.unopened[pair.range].take() {
            if self.open.len() == MAX_OPEN {
                self.abandoned.push(self.open.remove(0).1.into_rest());
            }
            self.open.push((pair.range, reader));
        }
        if let Some(at) = self.open.iter().rposition(|(range, _)| *range == pair.range) {
            let reader = &mut self.open[at].1;
            (reader.reached, reader.pairs_left) = (pair.old_position, reader.pairs_left - 1);
            // Move it to the end, as the most recently used.
            let used = self.open.remove(at);
            self.open.push(used);
        }
    }

    /// Cancels equal rows. What is left of `new`, and of the old windows that lie before the last
    /// anchor reached, joins the leftovers. Returns the batches of those that are full.
    fn cancel(&mut self, mut new: Window) -> Result<Vec<Read>> {
        new.prepare(&self.shape.identity)?;
        let mut rest = Vec::new();
        for (_, reader) in &mut self.open {
            for old in &mut reader.windows {
                old.prepare(&self.shape.identity)?;
                new.cancel_with(old)?;
            }
            while let Some(old) =
                reader.windows.pop_front_if(|old| old.positions.end <= reader.reached)
            {
                if let Some(rows) = old.into_rest()? {
                    rest.extend(self.leftovers.old.push(rows)?);
                }
            }
        }
        if let Some(rows) = new.into_rest()? {
            rest.extend(self.leftovers.new.push(rows)?);
        }
        Ok(rest)
    }

    /// All that has not cancelled and was not returned yet, once the row group has ended.
    fn into_rest(self) -> Vec<TryStream<Read>> {
        let Sides { mut old, mut new } = self.leftovers;
        let waiting = [old.flush(), new.flush()].into_iter().filter_map(Result::transpose);
        let readers = self.open.into_iter().map(|(_, reader)| reader);
        let readers = readers.chain(self.unopened.into_iter().flatten());
        readers.map(RangeReader::into_rest).chain([stream::iter(waiting).boxed()]).collect()
    }
}

impl RangeReader {
    /// Buffers the batches up to `rows` after the last anchor reached.
    async fn read_ahead(&mut self, rows: u64) -> Result<()> {
        let wanted = self.reached + rows;
        while let Some(unread) = &mut self.unread
            && self.windows.len() < MAX_WINDOWS
            && self.windows.back().is_none_or(|last| last.positions.end < wanted)
        {
            match unread.try_next().await? {
                Some(batch) => self.windows.push_back(Window::new(batch)),
                None => self.unread = None,
            }
        }
        Ok(())
    }

    /// Whether the new side has gone a whole batch beyond the range's last anchor. Call it once in
    /// each round.
    fn is_used_up(&mut self) -> bool {
        let idle = self.pairs_left == 0;
        replace(&mut self.idle, idle)
    }

    /// The rows of the range that have not cancelled, read or not, as deletes.
    fn into_rest(self) -> TryStream<Read> {
        let buffered = stream::iter(self.windows).then(|window| compute(|| window.into_rest()));
        let unread = stream::iter(self.unread).flatten().map_ok(|mut rows| {
            rows.remove_column(rows.num_columns() - 1);
            rows
        });
        let rows = buffered.try_filter_map(futures::future::ok).chain(unread);
        rows.map_ok(|rows| Read::Data(rows, Change::Delete)).boxed()
    }
}
