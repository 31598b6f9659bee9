//! Splitting the steps whose old and new rows must be paired, by way of a shuffle.

use std::num::NonZeroU32;

use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result};
use prodelta_refs::TableHandle;
use prodelta_snapshot::RowStream;
use serde::{Deserialize, Serialize};

use super::WorkItem;
use super::feed_part::FeedPart;
use crate::change_plan::ChangePlan;
use crate::plan::Step;
use crate::run::shuffle::{self, Buckets};

const FORMAT: Format = Format { name: "the receiver", field: "version", versions: 1..=2 };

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
            // A small step stays in one item, which cancels copied rows far more cheaply than a
            // shuffle does.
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
        let receiver = ShuffleReceiver(Stored { feed, steps });
        Ok(Shuffle { items, senders, receiver })
    }
}

/// Implements `Table::run_receiver`.
pub fn run_receiver(
    receiver: ShuffleReceiver,
    table: &TableHandle,
    parcels: RowStream,
) -> Result<RowStream> {
    let feed = receiver.0.feed.into_feed(table)?;
    Ok(RowStream::new(feed.schema.clone(), shuffle::receive(feed, receiver.0.steps, parcels)))
}

impl ShuffleReceiver {
    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        FORMAT.to_json(&self.0).map(String::into_bytes)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: Stored = FORMAT.from_json(bytes)?;
        match stored.steps.iter().all(|step| stored.feed.can_run(step)) {
            true => Ok(Self(stored)),
            false => Err(Error::corrupt("the receiver is damaged: its parts do not fit together")),
        }
    }
}
