//! Following a table's changes as commits arrive.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use prodelta_core::tasks::{compute, pause};
use prodelta_core::{Error, Result, Version};
use prodelta_refs::Ref;
use prodelta_snapshot::{HistoryEntry, RowStream, Snapshot};

use crate::change_plan::{ChangePlan, CommitChanges};
use crate::changes::{Changes, Until};
use crate::cursor::Cursor;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

type Deliveries = Box<dyn Iterator<Item = Delivery> + Send + Sync>;

/// Says where a [`Subscription`] starts. Without a cursor, that is the feed's `since`.
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `start` is called"]
pub struct Subscribe {
    changes: Changes,
    cursor: Option<Cursor>,
    file: Option<PathBuf>,
    snapshot: bool,
    interval: Duration,
}

/// Hands out a table's changes in order, one commit at a time. If they are net, each delivery
/// has all that happened since the last.
///
/// Reading never moves the stored cursor; only [`acknowledge`](Self::acknowledge) does. So after a
/// crash, what was not acknowledged comes again.
pub struct Subscription {
    changes: Changes,
    file: Option<PathBuf>,
    interval: Duration,
    /// The state that the planned deliveries lead to.
    planned: Cursor,
    schema: SchemaRef,
    pending: Deliveries,
    acknowledged: Option<Version>,
}

/// The next changes of a [`Subscription`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The commit that made them. `None` for a net change.
    pub commit: Option<HistoryEntry>,
    /// The rows, which may be none. Their columns follow the table's as those change.
    pub rows: RowStream,
    /// The position after them.
    pub cursor: Cursor,
}

impl Changes {
    /// Starts to follow these changes as commits arrive.
    pub fn subscribe(self) -> Subscribe {
        Subscribe::new(self)
    }
}

impl Subscribe {
    fn new(changes: Changes) -> Self {
        Self { changes, cursor: None, file: None, snapshot: false, interval: DEFAULT_INTERVAL }
    }

    /// Keeps the cursor in the local file at `path`, and resumes from it if it exists.
    pub fn cursor_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.file = Some(path.into());
        self
    }

    /// Resumes from a cursor that the caller kept. It takes precedence over a file's.
    pub fn resume(mut self, cursor: Cursor) -> Self {
        self.cursor = Some(cursor);
        self
    }

    /// Without a cursor, starts with the table's present rows as inserts, in place of a `since`.
    pub fn snapshot(mut self) -> Self {
        self.snapshot = true;
        self
    }

    /// How long to wait between looks for new commits. The default is a second.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Checks the cursor against the table, and plans the changes that are there already.
    pub async fn start(self) -> Result<Subscription> {
        let Self { changes, mut cursor, file, snapshot, interval } = self;
        if snapshot && changes.since != Ref::empty() {
            return Err(Error::invalid(
                "a subscription starts at `since` or with a snapshot, not both",
            ));
        }
        let changes = changes.in_last_log().await?;
        let mut acknowledged = None;
        if let Some(path) = file.clone() {
            let stored = compute(move || Cursor::check_storable(&path).and(Cursor::load(&path)));
            let stored = stored.await?;
            if cursor.is_none() {
                acknowledged = stored.as_ref().map(Cursor::version);
                cursor = stored;
            }
        }
        let until = changes.last_state().await?;
        let last = end_of(&until)?.clone();
        let since = match &cursor {
            Some(cursor) => cursor.check(&last).await.map(|()| Some(cursor.version()))?,
            None if snapshot => None,
            None => changes.first_version(&until).await?,
        };
        let planned = Cursor::at(&last, last.version()).await?;
        let start = match (&cursor, since) {
            (None, Some(since)) if since <= last.version() => Some(Cursor::at(&last, since).await?),
            _ => None,
        };
        let plan = match cursor.is_none() && snapshot {
            true => changes.plan_rows_of(last).await?,
            false => changes.plan_between(since, last, None).await?,
        };
        let (schema, pending) = (plan.schema(), deliveries(&plan, &planned));
        let mut subscription =
            Subscription { changes, file, interval, planned, schema, pending, acknowledged };
        // Store the start at once: a `since` such as "latest" must mean the same version after a
        // restart.
        if let Some(start) = start {
            subscription.acknowledge(&start).await?;
        }
        Ok(subscription)
    }
}

impl Subscription {
    /// The columns of the changes that were last planned.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next delivery, or `None` if there is none yet.
    pub async fn poll(&mut self) -> Result<Option<Delivery>> {
        if let Some(delivery) = self.pending.next() {
            return Ok(Some(delivery));
        }
        let until = self.changes.last_state().await?;
        let last = end_of(&until)?;
        self.planned.check(last).await?;
        if last.version() > self.planned.version() {
            let planned = Cursor::at(last, last.version()).await?;
            let plan =
                self.changes.plan_between(Some(self.planned.version()), last.clone(), None).await?;
            (self.schema, self.pending) = (plan.schema(), deliveries(&plan, &planned));
            self.planned = planned;
        }
        Ok(self.pending.next())
    }

    /// Waits for the next delivery. Gives `None` only once the feed's `until` is reached.
    ///
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Delivery>> {
        loop {
            let delivery = self.poll().await?;
            if delivery.is_some() || self.changes.ends_by(self.planned.version()).await? {
                return Ok(delivery);
            }
            pause(self.interval).await;
        }
    }

    /// Records in the cursor file that everything up to `cursor` has been dealt with.
    /// The stored cursor never moves back.
    pub async fn acknowledge(&mut self, cursor: &Cursor) -> Result<()> {
        if cursor.table_id() != self.planned.table_id() || cursor.version() > self.planned.version()
        {
            return Err(Error::invalid("the cursor does not come from this subscription"));
        }
        if Some(cursor.version()) > self.acknowledged {
            if let Some(path) = self.file.clone() {
                let cursor = cursor.clone();
                compute(move || cursor.store(&path)).await?;
            }
            self.acknowledged = Some(cursor.version());
        }
        Ok(())
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("planned", &self.planned).finish_non_exhaustive()
    }
}

/// The deliveries of `plan`, whose last leads to `end`.
fn deliveries(plan: &ChangePlan, end: &Cursor) -> Deliveries {
    let count = if plan.since() == Some(plan.until()) { 0 } else { usize::MAX };
    let (digests, end) = (plan.digests.clone(), end.clone());
    Box::new(plan.commits().take(count).map(move |CommitChanges { commit, rows }| {
        let version = commit.as_ref().map(|commit| commit.version);
        let cursor = match version.filter(|version| *version != end.version()) {
            Some(version) => Cursor::new(end.table_id(), version, digests.get(&version).copied()),
            None => end.clone(),
        };
        Delivery { commit, rows, cursor }
    }))
}

fn end_of(until: &Until) -> Result<&Snapshot> {
    match until {
        Until::State(state) => Ok(state),
        Until::Empty(_) => Err(Error::invalid("a subscription cannot end with the empty state")),
    }
}
