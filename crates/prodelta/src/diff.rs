//! Comparing two states of a [`Table`].

pub use prodelta_diff::{
    ColumnChanges, Diff, DiffReport, DiffRows, DiffState, SchemaChange, TextStyle, TimelineStep,
};

use crate::{Ref, Table};

impl Table {
    /// Starts a comparison of two states, of which either may be the earlier.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, folder| {
    /// table.update().set("status", "'paid'").filter("id = 3").await?;
    ///
    /// let report = table.diff(0, 1).key(["id"]).report().await?;
    /// assert_eq!((report.counts.modified, report.unchanged), (1, 2));
    /// std::fs::write(format!("{folder}/diff.html"), report.to_html())?;
    /// # Ok(()) });
    /// ```
    pub fn diff(&self, from: impl Into<Ref>, to: impl Into<Ref>) -> Diff {
        prodelta_diff::diff(self.handle.clone(), from.into(), to.into())
    }
}
