//! Refusing to add a key that the target has already.
//!
//! The comparisons see only changed rows, so they miss a duplicate of a row that neither side
//! touched.

use std::mem::take;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use futures::TryStreamExt;
use prodelta_core::{Error, Result};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use prodelta_write::find_any_key;
use prodelta_zset::{compact, describe_row, retained_bytes};

use super::config::read_as_merged;
use super::report::RowFindings;

/// Fails if the target has the key of a row that the merge inserts. Keys are looked up in groups
/// that fit the memory budget.
pub(super) async fn require_new_keys(
    found: &RowFindings,
    target: &Snapshot,
    merged: &TableConfiguration,
    key: &[usize],
) -> Result<()> {
    if key.is_empty() || found.counts.added == 0 {
        return Ok(());
    }
    let target = read_as_merged(target, merged)?;
    let mut memory = target.storage().runtime().budget().reserve(0);
    let (mut changes, mut waiting) = (found.changes(), Vec::new());
    while let Some(changes) = changes.try_next().await? {
        if changes.inserted.num_rows() > 0 {
            let keys = compact(&changes.inserted.project(key)?)?;
            // The keys are in memory twice while they are concatenated, and their index is as large
            // again.
            let bytes = 4 * retained_bytes(&keys);
            waiting.push(keys);
            if !memory.try_grow(bytes) {
                require_absent(&target, key, take(&mut waiting)).await?;
                memory.shrink(memory.bytes());
            }
        }
    }
    require_absent(&target, key, waiting).await
}

async fn require_absent(target: &Snapshot, key: &[usize], keys: Vec<RecordBatch>) -> Result<()> {
    let Some(first) = keys.first() else { return Ok(()) };
    let keys = concat_batches(first.schema_ref(), &keys)?;
    let Some(row) = find_any_key(target, key, keys.clone()).await? else { return Ok(()) };
    let key = describe_row(&keys, &Vec::from_iter(0..key.len()), row as usize);
    Err(Error::invalid(format!("the key is not unique: the source adds a second row with {key}"))
        .with_hint("Delete one of the two in the source, or add columns to the key."))
}
