//! What changed in a [`Table`].

pub use prodelta_cdf::{
    Algorithm, ChangePlan, Changes, CommitChanges, Cursor, Delivery, FileChange, Identity, Images,
    PlanReport, RetypedColumn, Subscribe, Subscription, WorkItem,
};
pub use prodelta_zset::ZSet;

use crate::{Result, RowStream, Table};

impl Table {
    /// Starts a request for the rows that changed between two states.
    ///
    /// ```no_run
    /// # async fn example(table: prodelta::Table) -> prodelta::Result<()> {
    /// let feed = table.changes().since(7).net().key(["id"]).stream().await?;
    /// for batch in feed.into_batches().await? {
    ///     println!("{:?}", batch["_change_type"]);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn changes(&self) -> Changes {
        Changes::new(self.held.clone())
    }

    /// The rows of one part of a [`ChangePlan`] of this table, which may have been made elsewhere.
    pub async fn run_work_item(&self, item: WorkItem) -> Result<RowStream> {
        item.run(&self.held).await
    }
}
