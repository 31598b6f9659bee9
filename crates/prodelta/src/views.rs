//! A [`Table`] that holds the result of a query, and keeps it up to date. It needs feature `sql`.

pub use prodelta_view::{
    CreateView, RefreshMode, RefreshView, Refreshed, SourceStatus, ViewStatus, ViewVerification,
};

use crate::{Result, Snapshot, Table};

/// The query of which `state` is the result, if the table is a view.
pub async fn view_query(state: &Snapshot) -> Result<Option<String>> {
    prodelta_view::query_of(state).await
}

impl Table {
    /// Creates this table as a view of the query `sql`.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |orders, folder| {
    /// let totals = prodelta::Table::new(format!("{folder}/totals"))?;
    /// let sql = "SELECT status, sum(amount) AS total FROM orders GROUP BY status";
    /// totals.create_view(sql).source("orders", &orders).await?;
    ///
    /// orders.delete("status = 'void'").await?;
    /// totals.refresh_view().await?;
    /// assert_eq!(totals.snapshot().await?.summary().await?.num_rows, Some(2));
    /// # Ok(()) });
    /// ```
    pub fn create_view(&self, sql: impl Into<String>) -> CreateView {
        prodelta_view::create_view(&self.handle, sql.into())
    }

    /// Applies what has changed in the view's sources, as one commit. The views among them are
    /// refreshed first.
    ///
    /// With a [cache](crate::TableOptions::cache), the view's state stays loaded between refreshes.
    pub fn refresh_view(&self) -> RefreshView {
        prodelta_view::refresh_view(&self.handle)
    }

    /// Whether each view that this one reads is up to date, and last whether this one is.
    pub async fn view_status(&self) -> Result<Vec<ViewStatus>> {
        prodelta_view::status(&self.handle).await
    }

    /// Compares the view with a recomputation, and checks its state.
    pub async fn verify_view(&self) -> Result<ViewVerification> {
        prodelta_view::verify(&self.handle).await
    }

    /// The view's query, its graph with what each operator keeps, and its sources, for people.
    pub async fn explain_view(&self) -> Result<String> {
        prodelta_view::explain(&self.handle).await
    }
}
