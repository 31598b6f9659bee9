//! Splitting the steps whose old and new rows must meet.

use std::num::NonZeroU32;

use prodelta_log::{Error, Result};
use prodelta_snapshot::{HeldTable, RowStream};
use serde::{Deserialize, Serialize};

use super::feed_part::FeedPart;
use super::{FORMAT_VERSION, WorkItem, to_json};
use crate::ChangePlan;
use crate::cursor::parse_versioned;
use crate::plan::Step;
use crate::run::parcels::{self, Buckets};

/// A [`ChangePlan`] for an engine that can shuffle rows by a key, as Spark can.
///
/// The changes are the rows of `items`, and what `receiver` makes of the rows of `senders`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Shuffle {
    /// The parts that give changes by themselves.
    pub items: Vec<WorkItem>,
    /// The parts that give parcels, as rows of an Int64 `bucket` and a Binary `parcel`.
    pub senders: Vec<WorkItem>,
    /// What turns parcels into changes. Any number of workers may each run a copy.
    pub receiver: ShuffleReceiver,
}

/// The last stage of a [`Shuffle`], for `Table::run_receiver` on any machine.
#[derive(Debug, Clone)]
pub struct ShuffleReceiver(Stored);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stored {
    version: u32,
    feed: FeedPart,
    /// The steps that senders read, without their files.
    steps: Vec<Step>,
}

impl ChangePlan {
    /// Splits the plan into parts of about `size` bytes of files, also where old and new rows must
    /// be paired. The rows of one commit, or of a net change, go into at most `buckets` buckets.
    pub fn shuffle(&self, size: u64, buckets: u32) -> Result<Shuffle> {
        let (mut items, mut senders, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (_, step) in self.steps.iter() {
            let parts = if step.rows_stand_alone() { Vec::new() } else { step.split(size) };
            // One item finds the rows that were only copied far more cheaply than a shuffle does.
            if parts.len() < 2 || step.bytes() <= size {
                items.extend(self.items_of(step, size));
                continue;
            }
            let wanted = step.bytes().div_ceil(size.max(1)).min(buckets.into()) as u32;
            let buckets = Buckets::new(steps.len(), NonZeroU32::new(wanted))?;
            senders.extend(parts.into_iter().map(|part| self.item(part, Some(buckets))));
            let stamp = step.stamp.clone();
            steps.push(Step { stamp, ..Step::new(step.pairing, step.basis, Vec::new()) });
        }
        let feed = FeedPart::without_files(&self.feed);
        let receiver = ShuffleReceiver(Stored { version: FORMAT_VERSION, feed, steps });
        Ok(Shuffle { items, senders, receiver })
    }
}

impl ShuffleReceiver {
    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        to_json(&self.0)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: Stored = parse_versioned(bytes, "receiver", FORMAT_VERSION)?;
        match stored.steps.iter().all(|step| stored.feed.can_run(step)) {
            true => Ok(Self(stored)),
            false => Err(Error::corrupt("the receiver is damaged: its parts do not fit together")),
        }
    }

    #[doc(hidden)]
    pub fn run(self, table: &HeldTable, parcels: RowStream) -> Result<RowStream> {
        let feed = self.0.feed.into_feed(table)?;
        Ok(RowStream::new(feed.schema.clone(), parcels::receive(feed, self.0.steps, parcels)))
    }
}
