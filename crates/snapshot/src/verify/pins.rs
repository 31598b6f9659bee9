//! Whether branches, tags and merge bases still have their files.

use std::collections::HashSet;

use prodelta_log::storage::{Location, Storage};
use prodelta_log::{Error, Result};

use super::Verification;
use crate::Snapshot;
use crate::family::{Family, MAIN, Status, missing_files};

/// Checks one branch or, from the main table, all that is pinned.
pub(super) async fn check(table: &Storage, report: &mut Verification) -> Result<()> {
    let (family, ours) = (Family::of(table), Family::name_of(table));
    let Some(census) = report.note(family.census().await)? else { return Ok(()) };
    let concerns_us = |log: &str| ours == MAIN || ours == log;
    let mut seen = HashSet::new();
    for head in census.heads.iter().filter(|head| head.name != MAIN && concerns_us(&head.name)) {
        check_files(&head.state, &format!("branch `{}`", head.name), &mut seen, report).await?;
    }
    for pin in census.needed().into_iter().filter(|pin| concerns_us(&pin.home)) {
        // A deep branch that is half made or half deleted lacks files, and nobody can use it.
        if census.owner(pin).is_some_and(|owner| owner.status != Status::Ready) {
            continue;
        }
        let base = || format!("the merge base {}", pin.state);
        let what = census.owner(pin).map_or_else(base, ToString::to_string);
        if let Some(Some(state)) = report.note(family.still_pinned(pin).await)? {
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
