//! Reading a [`Table`] on several machines.

pub use prodelta_cdf::{Shuffle, ShuffleReceiver, WorkItem};

use crate::{Result, RowStream, Table};

impl Table {
    /// The rows of one part of a scan or a feed of this table, which may have been planned elsewhere.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, _| {
    /// use prodelta::WorkItem;
    ///
    /// let scan = table.snapshot().await?.scan().filter("amount > 10");
    /// let mut count = 0;
    /// for item in WorkItem::of_scan(scan, 128 << 20).await? {
    ///     let sent = item.to_bytes()?;
    ///     let rows = table.run_work_item(WorkItem::from_bytes(&sent)?).await?;
    ///     count += rows.into_batches().await?.iter().map(|rows| rows.num_rows()).sum::<usize>();
    /// }
    /// assert_eq!(count, 2);
    /// # Ok(()) });
    /// ```
    pub async fn run_work_item(&self, item: WorkItem) -> Result<RowStream> {
        prodelta_cdf::run_work_item(item, &self.handle).await
    }

    /// The changes in `parcels`, which are rows of a [`Shuffle`]'s senders, sorted by `bucket`.
    ///
    /// All the parcels of a bucket must go to one call, each exactly once. That is not checked.
    pub fn run_receiver(&self, receiver: ShuffleReceiver, parcels: RowStream) -> Result<RowStream> {
        prodelta_cdf::run_receiver(receiver, &self.handle, parcels)
    }
}
