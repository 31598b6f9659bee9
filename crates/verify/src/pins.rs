//! Whether branches, tags and merge bases still have their files.

use std::collections::HashSet;

use prodelta_core::storage::Location;
use prodelta_core::{Error, Result};
use prodelta_log::DeltaLog;
use prodelta_refs::{MAIN, RefStatus, RefStore, missing_files};
use prodelta_snapshot::Snapshot;

use super::Verification;

/// Checks the files of one branch and its pins or, for the main table, those of every branch and
/// pin.
pub(super) async fn check(table: &DeltaLog, report: &mut Verification) -> Result<()> {
    let (refs, ours) = (RefStore::of(table), RefStore::name_of(table.storage()));
    let Some(roots) = report.note(refs.roots().await)? else { return Ok(()) };
    let concerns_us = |log: &str| ours == MAIN || ours == log;
    let mut seen = HashSet::new();
    for head in roots.heads.iter().filter(|head| head.name != MAIN && concerns_us(&head.name)) {
        check_files(&head.state, &format!("branch `{}`", head.name), &mut seen, report).await?;
    }
    for pin in roots.needed().into_iter().filter(|pin| concerns_us(&pin.home)) {
        // A deep branch that is half made or half deleted lacks files, and nobody can use it.
        if roots.owner(pin).is_some_and(|owner| owner.status != RefStatus::Ready) {
            continue;
        }
        let base = || format!("the merge base {}", pin.state);
        let what = roots.owner(pin).map_or_else(base, ToString::to_string);
        if let Some(Some(state)) = report.note(refs.still_pinned(pin).await)? {
            check_files(&state, &what, &mut seen, report).await?;
        }
    }
    Ok(())
}

async fn check_files(
    state: &Snapshot,
    what: &str,
    seen: &mut HashSet<Location>,
    report: &mut Verification,
) -> Result<()> {
    let missing = report.note(missing_files(state, seen).await)?.unwrap_or_default();
    report.problems.extend(missing.iter().map(|file| {
        Error::not_found(format!("a file that {what} needs is missing")).with_file(file).with_hint(
            "Another engine's vacuum breaks shallow branches and tags. Restore the file from a backup.",
        )
    }));
    Ok(())
}
