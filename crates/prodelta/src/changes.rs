//! What changed in a [`Table`].

pub use prodelta_cdf::{
    Algorithm, Blame, ChangePlan, Changes, CommitChanges, Cursor, Delivery, FileChange, Identity,
    Images, PlanReport, RetypedColumn, RowCounts, Subscribe, Subscription,
};
pub use prodelta_zset::ZSet;

use crate::Table;

impl Table {
    /// Starts a request for the rows that changed between two states.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, _| {
    /// use prodelta::arrow::array::AsArray;
    ///
    /// table.update().set("amount", "amount + 1").filter("id = 2").await?;
    /// table.delete("id = 2").await?;
    ///
    /// let feed = table.changes().since(0).net().key(["id"]).stream().await?;
    /// let batches = feed.into_batches().await?;
    /// assert_eq!(batches[0].num_rows(), 1);
    /// assert_eq!(batches[0]["_change_type"].as_string_view().value(0), "delete");
    /// # Ok(()) });
    /// ```
    ///
    /// To follow commits as they arrive, [subscribe](Changes::subscribe):
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, folder| {
    /// let subscribe = table.changes().subscribe().cursor_file(format!("{folder}/orders.cursor"));
    /// let mut feed = subscribe.start().await?;
    /// while let Some(delivery) = feed.poll().await? {
    ///     assert_eq!(delivery.rows.into_batches().await?[0].num_rows(), 3);
    ///     feed.acknowledge(&delivery.cursor).await?;
    /// }
    /// # Ok(()) });
    /// ```
    pub fn changes(&self) -> Changes {
        prodelta_cdf::changes(self.handle.clone())
    }

    /// Starts a request for the commit that last changed each live row.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, _| {
    /// use prodelta::arrow::array::AsArray;
    ///
    /// table.update().set("amount", "amount + 1").filter("id = 2").user("billing").await?;
    ///
    /// let rows = table.blame().filter("id = 2").stream().await?.into_batches().await?;
    /// assert_eq!(rows[0]["_commit_user"].as_string_view().value(0), "billing");
    /// # Ok(()) });
    /// ```
    pub fn blame(&self) -> Blame {
        prodelta_cdf::blame(self.handle.clone())
    }
}
