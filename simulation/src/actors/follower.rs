//! Keeps a copy of the table from its change feed, and stores the cursor together with the copy.

use async_trait::async_trait;
use prodelta::arrow::array::{AsArray, RecordBatch};
use prodelta::{Cursor, Subscription};

use super::Actor;
use crate::model::Rows;
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::row_at;
use crate::{Verdict, promise};

pub(super) struct Follower {
    process: Process,
    is_net: bool,
    has_key: bool,
    /// Lost with each fault.
    subscription: Option<Subscription>,
    cursor: Option<Cursor>,
    copy: Rows,
}

#[async_trait(?Send)]
impl Actor for Follower {
    async fn work(&mut self) -> Verdict {
        self.process.dawdle().await;
        self.catch_up().await
    }

    async fn finish(&mut self) -> Verdict {
        self.catch_up().await
    }
}

impl Follower {
    pub(super) fn new(mut process: Process) -> Self {
        let (is_net, has_key) = (process.rng.u8(..4) == 0, process.rng.bool());
        Self { process, is_net, has_key, subscription: None, cursor: None, copy: Rows::new() }
    }

    async fn catch_up(&mut self) -> Verdict {
        let committed = self.process.world.oracle.lock().latest(MAIN);
        loop {
            match self.poll().await? {
                Some(Some((cursor, changes))) => self.apply(cursor, &changes)?,
                Some(None) => break,
                None => {}
            }
        }
        let reached = self.cursor.as_ref().map(Cursor::version);
        promise!(reached >= Some(committed), "the feed ends at {reached:?}, before {committed}");
        Ok(())
    }

    /// `None` after a fault, and `Some(None)` if there is nothing new.
    async fn poll(&mut self) -> Verdict<Option<Option<(Cursor, Vec<RecordBatch>)>>> {
        let Self { process, is_net, has_key, subscription, cursor, .. } = self;
        let polled = process.attempt(async |tables| {
            let mut feed = match subscription.take() {
                Some(feed) => feed,
                None => {
                    let changes = tables.main.changes();
                    let changes = if *has_key { changes.key(["id"]) } else { changes };
                    let from = if *is_net { changes.net() } else { changes }.subscribe();
                    cursor.iter().fold(from, |from, at| from.resume(at.clone())).start().await?
                }
            };
            let delivered = match feed.poll().await? {
                Some(delivery) => Some((delivery.cursor, delivery.rows.into_batches().await?)),
                None => None,
            };
            *subscription = Some(feed);
            Ok(delivered)
        });
        polled.await
    }

    fn apply(&mut self, cursor: Cursor, changes: &[RecordBatch]) -> Verdict {
        let (version, next) =
            (cursor.version(), self.cursor.as_ref().map_or(0, |c| c.version() + 1));
        let is_next = version == next || (self.is_net && version > next);
        promise!(is_next, "the feed gave version {version} in place of {next}");
        let mut arrivals = Vec::new();
        for batch in changes {
            for (at, kind) in batch["_change_type"].as_string_view().iter().enumerate() {
                let (id, row) = row_at(batch, at)?;
                if matches!(kind, Some("insert" | "update_postimage")) {
                    arrivals.push((id, row));
                    continue;
                }
                let was_there = self.copy.remove(&id) == Some(row);
                promise!(
                    was_there,
                    "the feed of {version} takes away {id} {row:?}, which is absent"
                );
            }
        }
        for (id, row) in arrivals {
            promise!(self.copy.insert(id, row).is_none(), "the feed of {version} repeats row {id}");
        }
        self.cursor = Some(cursor);
        self.process.count("deliveries");
        let checked = self.process.world.oracle.lock().check_rows(MAIN, version, &self.copy);
        checked.map_err(|violation| self.process.with_context(violation))
    }
}
