//! Comparing two states of a [`Table`].

pub use prodelta_diff::{
    ColumnChanges, Diff, DiffCounts, DiffReport, DiffRows, DiffState, SchemaChange, TextStyle,
    TimelineStep,
};

use crate::{Ref, Table};

impl Table {
    /// Starts a comparison of two states, of which either may be the earlier.
    ///
    /// ```no_run
    /// # async fn example(table: prodelta::Table) -> prodelta::Result<()> {
    /// let report = table.diff(3, 7).key(["id"]).report().await?;
    /// println!("{} rows were modified", report.counts.modified);
    /// std::fs::write("diff.html", report.to_html())?;
    /// # Ok(()) }
    /// ```
    pub fn diff(&self, from: impl Into<Ref>, to: impl Into<Ref>) -> Diff {
        Diff::new(self.held.clone(), from.into(), to.into())
    }
}
