//! Summing up the keys that repeat.

use std::cmp::Reverse;

use futures::TryStreamExt;
use prodelta_core::Result;
use prodelta_core::tasks::TryStream;
use prodelta_zset::describe_row;

/// The keys that stand in more than one row of a side. Those of their rows that have no equal on
/// the other side count as added and deleted.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct RepeatedKeys {
    /// How many keys repeat on the old side.
    pub old: u64,
    /// How many repeat on the new side.
    pub new: u64,
    /// Up to five of those with the most rows.
    pub examples: Vec<RepeatedKey>,
}

/// A key that repeats.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepeatedKey {
    /// The key in words, such as `id = 7`.
    pub key: String,
    /// How many old rows have it.
    pub old_rows: u64,
    /// How many new rows have it.
    pub new_rows: u64,
}

impl RepeatedKeys {
    pub(crate) async fn of(mut found: TryStream<prodelta_cdf::RepeatedKeys>) -> Result<Self> {
        const EXAMPLES: usize = 5;
        let mut sum = Self::default();
        let most_rows_first = |(old, new): (u64, u64)| Reverse(old.max(new));
        while let Some(prodelta_cdf::RepeatedKeys { keys, counts }) = found.try_next().await? {
            sum.old += counts.iter().filter(|(old, _)| *old > 1).count() as u64;
            sum.new += counts.iter().filter(|(_, new)| *new > 1).count() as u64;
            let mut rows = Vec::from_iter(0..counts.len());
            rows.sort_by_key(|&row| most_rows_first(counts[row]));
            let columns = Vec::from_iter(0..keys.num_columns());
            sum.examples.extend(rows.into_iter().take(EXAMPLES).map(|row| {
                let (old_rows, new_rows) = counts[row];
                RepeatedKey { key: describe_row(&keys, &columns, row), old_rows, new_rows }
            }));
            sum.examples
                .sort_by_key(|it| (most_rows_first((it.old_rows, it.new_rows)), it.key.clone()));
            sum.examples.truncate(EXAMPLES);
        }
        Ok(sum)
    }
}
