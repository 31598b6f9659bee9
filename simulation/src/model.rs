//! The plain model: a table is a map, and an edit is a few lines on it.

use std::collections::{BTreeMap, BTreeSet};

use prodelta::Version;

pub(crate) const PARTS: [&str; 2] = ["a", "b"];

/// The columns `part` and `n`.
pub(crate) type Row = (&'static str, i64);

/// By the column `id`.
pub(crate) type Rows = BTreeMap<i64, Row>;

#[derive(Debug, Clone)]
pub(crate) enum Edit {
    Append(Rows),
    Upsert(Rows),
    ReplacePart(&'static str, Rows),
    Delete(Filter),
    /// Multiplies `n` and adds to it, so that no two of these commute.
    Scramble(Filter, i64),
    Move(Filter, &'static str),
    /// Reads the sum of `n` where the filter holds, and gives it to the row with this ID. Two of
    /// these can each read what the other writes. It runs only within a transaction.
    Sum(Filter, i64),
    Transaction(Vec<Edit>),
    Optimize,
    SetProperty,
    Restore(Version),
    Merge {
        branch: String,
        version: Version,
        source_wins: bool,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Filter {
    Part(&'static str),
    /// Both the part, and a remainder of `id`.
    Some(&'static str, i64),
    /// A remainder of `n`, which other edits change.
    Value(i64),
}

impl Filter {
    pub(crate) fn sql(self) -> String {
        match self {
            Self::Part(part) => format!("part = '{part}'"),
            Self::Some(part, remainder) => format!("part = '{part}' AND id % 3 = {remainder}"),
            Self::Value(remainder) => format!("n % 3 = {remainder}"),
        }
    }

    fn matches(self, id: i64, (part, n): Row) -> bool {
        match self {
            Self::Part(wanted) => part == wanted,
            Self::Some(wanted, remainder) => part == wanted && id % 3 == remainder,
            Self::Value(remainder) => n % 3 == remainder,
        }
    }

    pub(crate) fn select(self, rows: &Rows) -> Rows {
        rows.iter()
            .map(|(&id, &row)| (id, row))
            .filter(|&(id, row)| self.matches(id, row))
            .collect()
    }

    pub(crate) fn map(self, rows: &Rows, change: impl Fn(Row) -> Option<Row>) -> Rows {
        let changed = |id, row| if self.matches(id, row) { change(row) } else { Some(row) };
        rows.iter().filter_map(|(&id, &row)| Some((id, changed(id, row)?))).collect()
    }
}

pub(crate) fn with(mut rows: Rows, more: &Rows) -> Rows {
    rows.extend(more);
    rows
}

/// The row that an [`Edit::Sum`] writes, given the rows that it read.
pub(crate) fn sum_of(rows: &Rows, id: i64) -> Rows {
    [(id, (PARTS[0], rows.values().map(|(_, n)| n).sum::<i64>() % 1000))].into()
}

/// Edits to different columns of a row combine. Any other clash goes whole to one side.
pub(crate) fn three_way(base: &Rows, source: &Rows, target: &Rows, source_wins: bool) -> Rows {
    fn changed<T: PartialEq>(base: T, source: T, target: T) -> Option<T> {
        match () {
            () if source == base || source == target => Some(target),
            () if target == base => Some(source),
            () => None,
        }
    }
    let merge = |id: i64| {
        let [base, source, target] = [base, source, target].map(|rows| rows.get(&id).copied());
        let by_column = || {
            let (base, source, target) = (base?, source?, target?);
            let part = changed(base.0, source.0, target.0)?;
            Some(Some((part, changed(base.1, source.1, target.1)?)))
        };
        let merged = changed(base, source, target).or_else(by_column);
        Some((id, merged.unwrap_or(if source_wins { source } else { target })?))
    };
    let ids: BTreeSet<i64> = source.keys().chain(target.keys()).copied().collect();
    ids.into_iter().filter_map(merge).collect()
}

pub(crate) const VIEW_SQL: &str =
    "SELECT min(id) AS id, part, sum(n) + count(*) AS n FROM t WHERE n % 5 > 0 GROUP BY part";

/// The result of [`VIEW_SQL`].
pub(crate) fn view_of(rows: &Rows) -> Rows {
    let group = |wanted: &'static str| {
        let members = || rows.iter().filter(|(_, (part, n))| *part == wanted && n % 5 > 0);
        Some((*members().next()?.0, (wanted, members().map(|(_, (_, n))| n + 1).sum())))
    };
    PARTS.into_iter().filter_map(group).collect()
}
