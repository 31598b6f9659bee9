//! Reading a new row group beside the old rows that it was made of.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::Arc;
use std::vec;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, compute, deferred};
use prodelta_snapshot::read::{FileRead, ReadColumn, Rows};
use roaring::RoaringTreemap;

use super::routes::{Link, Route, Stretch};
use super::window::Window;
use crate::columns::{Origin, Shape, Source};
use crate::run::labelled::{Change, Read};

/// Each open stretch holds a decoder. Beyond this many, the one unused for longest is given up.
const MAX_OPEN: usize = 8;
/// The most batches of one stretch that are held.
const MAX_WINDOWS: usize = 6;
/// A run can go on past its last landmark. This many rows after it are kept at hand.
const ROWS_PAST_A_LANDMARK: u64 = 2048;

/// A stretch, as far as it has been read.
struct Lane {
    /// `None` once it has ended.
    unread: Option<TryStream<RecordBatch>>,
    windows: VecDeque<Window>,
    /// The position of the last landmark that the new side has reached.
    reached: u64,
    /// The landmarks that it has yet to reach.
    links_left: usize,
    /// Whether none were left at the start of the last round.
    idle: bool,
}

struct Sweep {
    shape: Arc<Shape>,
    new: TryStream<RecordBatch>,
    links: Peekable<vec::IntoIter<Link>>,
    /// By stretch, until it is opened.
    unopened: Vec<Option<Lane>>,
    /// With their stretches, the one used last at the end.
    open: Vec<(usize, Lane)>,
    /// Old rows that will meet no more new ones.
    given_up: Vec<TryStream<Read>>,
}

/// The rows of `route` that did not cancel.
pub(super) fn run(route: Route, origins: &[Origin], shape: Arc<Shape>) -> Result<TryStream<Read>> {
    let source = |origin: usize| {
        Source::new(&origins[origin], &shape)
            .map(|source| Arc::new(source.and(ReadColumn::Position)))
    };
    let Route { placed, row_group, stretches, links } = route;
    let mut unopened = Vec::new();
    for stretch in stretches {
        let unread = Some(read_stretch(source(stretch.placed.origin)?, stretch));
        unopened.push(Some(Lane {
            unread,
            windows: VecDeque::new(),
            reached: 0,
            links_left: 0,
            idle: false,
        }));
    }
    for link in &links {
        unopened[link.stretch].iter_mut().for_each(|lane| lane.links_left += 1);
    }
    let source = source(placed.origin)?;
    let new = deferred(async move {
        let file = source.reader().open(FileRead::live(placed.file)).await?;
        let batches =
            stream::iter(file.row_groups().into_iter().nth(row_group)).flat_map(|(_, rows)| rows);
        Ok(source.converted(batches.boxed()))
    });
    let links = links.into_iter().peekable();
    let sweep = Sweep { shape, new, links, unopened, open: Vec::new(), given_up: Vec::new() };
    let rounds = stream::try_unfold(Some(sweep), |sweep| async move {
        match sweep {
            Some(sweep) => sweep.round().await.map(Some),
            None => Ok(None),
        }
    });
    Ok(rounds.map_ok(|streams| stream::iter(streams).flatten()).try_flatten().boxed())
}

fn read_stretch(source: Arc<Source>, stretch: Stretch) -> TryStream<RecordBatch> {
    deferred(async move {
        let mut positions = RoaringTreemap::new();
        positions.insert_range(stretch.positions);
        let rows = Rows::Only(Arc::new(positions - &*stretch.deleted));
        let file = source.reader().open(FileRead { file: stretch.placed.file, rows }).await?;
        Ok(source.converted(file.batches()))
    })
}

impl Sweep {
    /// Settles one new batch. Gives the rows that are done with, and itself unless that was all.
    async fn round(mut self) -> Result<(Vec<TryStream<Read>>, Option<Self>)> {
        let Some(batch) = self.new.try_next().await? else {
            let lanes = self.open.into_iter().map(|(_, lane)| lane);
            let lanes = lanes.chain(self.unopened.into_iter().flatten());
            return Ok((lanes.map(Lane::into_rest).collect(), None));
        };
        let new = Window::new(batch);
        let ended: Vec<_> = self.open.extract_if(.., |(_, lane)| lane.is_used_up()).collect();
        self.given_up.extend(ended.into_iter().map(|(_, lane)| lane.into_rest()));
        while let Some(link) = self.links.next_if(|link| link.new_position < new.positions.end) {
            self.follow(link);
        }
        for (_, lane) in &mut self.open {
            lane.read_ahead().await?;
        }
        compute(move || {
            let rest = self.cancel(new)?;
            let mut done = std::mem::take(&mut self.given_up);
            done.push(stream::iter(rest).map(Ok).boxed());
            Ok((done, Some(self)))
        })
        .await
    }

    fn follow(&mut self, link: Link) {
        if let Some(lane) = self.unopened[link.stretch].take() {
            if self.open.len() == MAX_OPEN {
                self.given_up.push(self.open.remove(0).1.into_rest());
            }
            self.open.push((link.stretch, lane));
        }
        if let Some(at) = self.open.iter().rposition(|(stretch, _)| *stretch == link.stretch) {
            let lane = &mut self.open[at].1;
            (lane.reached, lane.links_left) = (link.old_position, lane.links_left - 1);
            self.open[at..].rotate_left(1);
        }
    }

    /// What is left of `new`, and of the old windows that it has passed.
    fn cancel(&mut self, mut new: Window) -> Result<Vec<Read>> {
        new.prepare(&self.shape.identity)?;
        let mut rest = Vec::new();
        for (_, lane) in &mut self.open {
            for old in &mut lane.windows {
                old.prepare(&self.shape.identity)?;
                new.cancel_with(old)?;
            }
            while let Some(old) = lane.windows.pop_front_if(|old| old.positions.end <= lane.reached)
            {
                rest.extend(old.into_rest()?.map(|rows| Read::Data(rows, Change::Delete)));
            }
        }
        rest.extend(new.into_rest()?.map(|rows| Read::Data(rows, Change::Insert)));
        Ok(rest)
    }
}

impl Lane {
    async fn read_ahead(&mut self) -> Result<()> {
        let wanted = self.reached + ROWS_PAST_A_LANDMARK;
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

    /// Whether the new side has gone a whole batch beyond the last landmark.
    fn is_used_up(&mut self) -> bool {
        let idle = self.links_left == 0;
        std::mem::replace(&mut self.idle, idle)
    }

    fn into_rest(self) -> TryStream<Read> {
        let held = stream::iter(self.windows).then(|window| compute(|| window.into_rest()));
        let unread = stream::iter(self.unread).flatten().map_ok(|mut rows| {
            rows.remove_column(rows.num_columns() - 1);
            rows
        });
        let rows = held.try_filter_map(futures::future::ok).chain(unread);
        rows.map_ok(|rows| Read::Data(rows, Change::Delete)).boxed()
    }
}
