//! Comparing two states of a [`Table`].

pub use prodelta_diff::{
    ColumnChanges, Diff, DiffReport, DiffRows, DiffState, SchemaChange, TextStyle, TimelineStep,
};

use crate::{Ref, Table};

/// Tables of text for a terminal, laid out as diff reports and the command line do it.
///
/// A table's values may contain escape sequences, so front ends should print them through
/// [`printable`](terminal::printable) or a [`Grid`](terminal::Grid).
///
/// ```
/// use prodelta::terminal::{Align, Grid};
///
/// let mut out = Vec::new();
/// let mut grid = Grid::new([("id", Align::Number), ("note", Align::Text)], Some(80));
/// grid.push(&["7".to_owned(), "a\nb".to_owned()], &mut out)?;
/// grid.finish(&mut out)?;
/// assert_eq!(String::from_utf8_lossy(&out), "id  note\n──  ────\n 7  a\\nb\n");
/// # Ok::<_, std::io::Error>(())
/// ```
pub mod terminal {
    pub use prodelta_diff::terminal::{Align, Grid, printable, printable_lines};
}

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
