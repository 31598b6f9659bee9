//! What a caller can ask of a feed.

use prodelta_expr::Expr;
use serde::{Deserialize, Serialize};

/// Which rows of an update a feed shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Images {
    /// The row before and the row after.
    #[default]
    Both,
    /// Only the row after.
    After,
    /// Only the row before.
    Before,
    /// As [`After`](Self::After), with only the columns of the identity.
    Keys,
}

/// How changes are found. All give the same answer, at different costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Algorithm {
    /// Whichever reads the fewest bytes, among those whose files still exist.
    #[default]
    Auto,
    /// Reads both states whole.
    Full,
    /// Reads the rows that only one state has, by its files and deletion vectors.
    Files,
    /// Sums the commits between the states. It skips compactions and uses change data files.
    Log,
}

/// What pairs an old row with a new one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Identity {
    /// The values of these columns.
    Key(Vec<String>),
    /// The IDs of row tracking.
    RowId,
    /// Nothing: rows are only inserted and deleted.
    WholeRow,
}

/// The choices that decide which rows and columns come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) key: Option<Vec<String>>,
    /// Ignores the table property `prodelta.key`.
    #[serde(skip)]
    pub(crate) keyless: bool,
    /// Whether the states may be of unrelated tables. Columns then match by name and meet in a
    /// common type, and a key may repeat.
    #[serde(skip)]
    pub(crate) unrelated: bool,
    pub(crate) row_ids: bool,
    pub(crate) columns: Option<Vec<String>>,
    #[serde(with = "prodelta_snapshot::filter_as_sql")]
    pub(crate) filter: Option<Expr>,
    pub(crate) images: Images,
    pub(crate) audit: bool,
}

impl Request {
    pub(crate) fn add_filter(&mut self, predicate: Expr) {
        self.filter = self.filter.take().into_iter().chain([predicate]).reduce(Expr::and);
    }
}

pub(crate) fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Option<Vec<String>> {
    Some(names.into_iter().map(Into::into).collect())
}
