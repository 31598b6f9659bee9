//! Finding the commits that wrote a table anew, across which columns go by name.

use std::sync::Arc;

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{Result, Schema};
use prodelta_log::actions::{CommitInfo, FileKind};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;

use super::commits::{Commit, read_commits};
use crate::columns::{Origin, align, counterpart, is_aligned, share_a_log};

/// These bring files back, or over, under the physical names that they were written with.
const KEEP_PHYSICAL_NAMES: [&str; 2] = ["RESTORE", "MERGE BRANCH"];

pub(super) fn definitions(origins: &[Origin]) -> Vec<Arc<TableConfiguration>> {
    origins.iter().map(|origin| origin.definition.clone()).collect()
}

/// For each of the `commits` that changes the definition, whether it writes the table anew.
pub(super) fn replacements(commits: &[Commit], origins: &[Origin]) -> Vec<bool> {
    let redefining = commits.iter().filter(|commit| commit.origins[0] != commit.origins[1]);
    let judged = redefining.map(|Commit { actions, origins: around, .. }| {
        let [before, after] = around.map(|origin| &*origins[origin].definition);
        let removes = actions.files_of(FileKind::Remove).next().is_some();
        let operation = actions.commit_info.as_ref().and_then(CommitInfo::operation);
        match operation.is_some_and(|operation| KEEP_PHYSICAL_NAMES.contains(&operation)) {
            true => share_no_column(before, after),
            false => removes || is_made_anew(before, after),
        }
    });
    judged.collect()
}

/// `old`, aligned with `new` if the table was written anew between them.
pub async fn aligned_with(old: Snapshot, new: &Snapshot) -> Result<Snapshot> {
    let (ours, theirs) = (old.config(), new.config());
    if is_aligned(ours) || !may_need_alignment(ours, theirs) {
        return Ok(old);
    }
    let backwards = old.version() > new.version();
    let (earlier, later) = if backwards { (new, &old) } else { (&old, new) };
    let (mut versions, mut replacements) = history(earlier, later).await?;
    if backwards {
        versions.reverse();
        replacements.reverse();
    }
    let aligned = align(&versions, &replacements)?.swap_remove(0);
    Ok(if is_aligned(&aligned) { old.read_as(aligned) } else { old })
}

/// The definitions from `earlier` to `later`, and the [`replacements`] between them.
async fn history(
    earlier: &Snapshot,
    later: &Snapshot,
) -> Result<(Vec<Arc<TableConfiguration>>, Vec<bool>)> {
    let (first, one_log) = (earlier.version() + 1, share_a_log(earlier.storage(), later.storage()));
    if one_log && earlier.version() < later.version() {
        let (segment, mut origins) = (later.segment_from(first).await?, Vec::new());
        match read_commits(first, Some(earlier), later, &segment, &mut origins).await {
            Ok(commits) => return Ok((definitions(&origins), replacements(&commits, &origins))),
            Err(error) if error.is_from_storage() => return Err(error),
            // Without the commits, the two states must tell.
            Err(_) => {}
        }
    }
    let (before, after) = (earlier.config(), later.config());
    let replaced = share_no_column(before, after) || (one_log && is_made_anew(before, after));
    Ok((vec![before.clone(), after.clone()], vec![replaced]))
}

/// Whether the table got a new ID, or lost its column mapping.
fn is_made_anew(before: &TableConfiguration, after: &TableConfiguration) -> bool {
    before.metadata().id != after.metadata().id
        || (before.mapping() != ColumnMapping::None && after.mapping() == ColumnMapping::None)
}

fn share_no_column(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    let mut fields = a.schema().fields.iter();
    fields.all(|field| counterpart((field, a.mapping()), (b.schema(), b.mapping())).is_none())
}

/// False where physical names settle everything, which spares most comparisons the commits.
fn may_need_alignment(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    let (a, b) = ((a.schema(), a.mapping()), (b.schema(), b.mapping()));
    has_stray_field(a, b) && has_stray_field(b, a)
}

/// Whether some field of `own`, at any depth, is not in `other` under both of its names.
fn has_stray_field(own: (&Schema, ColumnMapping), other: (&Schema, ColumnMapping)) -> bool {
    own.0.fields.iter().any(|field| {
        let found = counterpart((field, own.1), other).map(|at| &other.0.fields[at]);
        found.is_none_or(|found| {
            let mut inner = field.data_type.structs().into_iter().zip(found.data_type.structs());
            found.name != field.name
                || inner.any(|(a, b)| has_stray_field((a, own.1), (b, other.1)))
        })
    })
}
