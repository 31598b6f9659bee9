//! Finding the lake's commits in a table's own log.

use futures::TryStreamExt;
use prodelta_core::{Error, Result, Version};
use prodelta_log::commits::read_each_commit;
use prodelta_refs::lake::Marker;
use prodelta_snapshot::Snapshot;

/// The newest state up to `state` that has no part of a lake commit after `number`. `None` if such
/// a commit created the table.
pub(crate) async fn up_to(
    mut state: Snapshot,
    lake: &str,
    number: u64,
) -> Result<Option<Snapshot>> {
    while Marker::of(Some(&state), lake).await?.number > number {
        match before(&state, marking_version(&state, lake).await?).await? {
            Some(earlier) => state = earlier,
            None => return Ok(None),
        }
    }
    Ok(Some(state))
}

/// The state before `version` in the log of `state`, unless that is version 0.
pub(crate) async fn before(state: &Snapshot, version: Version) -> Result<Option<Snapshot>> {
    match version.checked_sub(1) {
        Some(previous) => Snapshot::load(state.log(), Some(previous)).await.map(Some),
        None => Ok(None),
    }
}

/// The version whose commit set the marker that `state` has.
pub(crate) async fn marking_version(state: &Snapshot, lake: &str) -> Result<Version> {
    let (app_id, mut end, mut window) = (Marker::app_id(lake), state.version() + 1, 1);
    // It is nearly always the last, so few commits are asked for at first.
    while end > 0 {
        let start = end.saturating_sub(window);
        let mut commits = read_each_commit(state.log(), (start..end).rev(), None);
        while let Some((version, actions)) =
            commits.try_next().await.map_err(state.with_context())?
        {
            if actions.transactions.contains_key(&app_id) {
                return Ok(version);
            }
        }
        (end, window) = (start, window.saturating_mul(4));
    }
    Err(state.with_context()(Error::corrupt("no commit has set the lake's marker")))
}
