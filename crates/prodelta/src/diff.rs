//! Comparing two states of a [`Table`], or two tables.

pub use prodelta_diff::{
    ColumnChanges, Diff, DiffReport, DiffRows, DiffSide, DiffState, RepeatedKey, RepeatedKeys,
    SchemaChange, TextStyle, TimelineStep,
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

/// Starts a comparison of two tables, or of a table and other rows, with `left` as the old side.
///
/// Columns match by name, and numbers and times meet in a [common type](crate::DataType::common_type).
/// Nothing is written to either table, and files that both share are not read.
///
/// ```
/// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
/// # doc::run(async |table, folder| {
/// let dev = prodelta::Table::new(format!("{folder}/dev"))?;
/// dev.append(table.snapshot().await?.scan().stream().await?).await?;
/// dev.update().set("amount", "amount + id").await?;
///
/// let compared = prodelta::compare(table.snapshot().await?, dev.snapshot().await?).key(["id"]);
/// let report = compared.tolerance(2.0).report().await?;
/// assert_eq!((report.counts.modified, report.unchanged), (1, 2));
/// # Ok(()) });
/// ```
pub fn compare(left: impl Into<DiffSide>, right: impl Into<DiffSide>) -> Diff {
    prodelta_diff::compare(left.into(), right.into())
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
