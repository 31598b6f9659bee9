//! Giving an incremental refresh up once recomputing the view is cheaper.
//!
//! The sources' files do not tell the size of a change, as a rewrite copies many rows. So the
//! changed rows are counted as they are read.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use prodelta_core::{Error, Result};
use tokio::sync::Mutex;

use crate::sources::Snapshots;

/// A change of fewer rows is cheap either way.
const MIN_LARGE_ROWS: u64 = 8192;
/// A changed row costs about this many times what a row of a recomputation does.
const COST_PER_CHANGE: u64 = 2;

#[derive(Default)]
pub(crate) struct ChangeSize {
    counts: Mutex<Counts>,
    is_too_large: AtomicBool,
}

#[derive(Default)]
struct Counts {
    changed_rows: BTreeMap<String, u64>,
    /// The rows of all sources, once they have been asked for.
    all_rows: Option<u64>,
}

impl ChangeSize {
    /// Notes that the source `name` has at least `rows` changed ones. Fails if they are too many.
    pub(crate) async fn note(&self, name: &str, rows: u64, sources: &Snapshots) -> Result<()> {
        let mut counts = self.counts.lock().await;
        let known = counts.changed_rows.entry(name.to_owned()).or_default();
        *known = rows.max(*known);
        let changed: u64 = counts.changed_rows.values().sum();
        if changed < MIN_LARGE_ROWS {
            return Ok(());
        }
        let all = match counts.all_rows {
            Some(all) => all,
            None => *counts.all_rows.insert(count_rows(sources).await?),
        };
        if changed.saturating_mul(COST_PER_CHANGE) <= all {
            return Ok(());
        }
        self.is_too_large.store(true, Ordering::Relaxed);
        Err(Error::internal("the change is too large to be applied"))
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.is_too_large.load(Ordering::Relaxed)
    }
}

/// A source without statistics counts as endless.
async fn count_rows(sources: &Snapshots) -> Result<u64> {
    let mut rows = 0_u64;
    for source in sources.values() {
        rows = rows.saturating_add(source.summary().await?.num_rows.unwrap_or(u64::MAX));
    }
    Ok(rows)
}
