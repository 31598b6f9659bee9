//! Finding the commits that rewrote a table under other physical names.
//!
//! Across such a *replacement*, columns match by logical name.

use std::sync::Arc;

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{Result, Schema};
use prodelta_log::actions::{CommitInfo, FileKind};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;

use super::commits::{Commit, read_commits};
use crate::columns::{
    Counterparts, Derivation, Matching, Origin, SchemaHistory, is_aligned, share_a_log,
};

/// What a commit that changes the table's configuration does to its files.
#[derive(Debug, Clone, Copy)]
enum Operation {
    /// Brings back the files of an earlier version, under their old physical names.
    Restore {
        removes_files: bool,
    },
    /// Brings over the files of a branch, under the branch's physical names.
    MergeBranch,
    Other {
        removes_files: bool,
    },
}

impl Operation {
    fn of(commit: &Commit) -> Self {
        let removes_files = commit.actions.files_of(FileKind::Remove).next().is_some();
        match commit.actions.commit_info.as_ref().and_then(CommitInfo::operation) {
            Some("RESTORE" | "REVERT") => Self::Restore { removes_files },
            Some("MERGE BRANCH" | "CHERRY-PICK") => Self::MergeBranch,
            _ => Self::Other { removes_files },
        }
    }
}

/// The history of the columns over `commits`. `origins` are those that `read_commits` appended.
pub(super) fn schema_history(commits: &[Commit], origins: &[Origin]) -> SchemaHistory {
    let updates = commits.iter().filter(|commit| commit.origins.old != commit.origins.new);
    let versions = origins.iter().map(|origin| origin.config.clone()).collect();
    derive(versions, updates.map(Operation::of))
}

/// Relates each of `versions` to an earlier one, given the `operations` between them.
fn derive(
    versions: Vec<Arc<TableConfiguration>>,
    operations: impl IntoIterator<Item = Operation>,
) -> SchemaHistory {
    let mut derivations = Vec::new();
    for (previous, operation) in operations.into_iter().enumerate() {
        let after = &versions[previous + 1];
        let parent = match operation {
            Operation::Restore { .. } => parent_of_restore(&versions, &derivations),
            _ => previous,
        };
        let before = &versions[parent];
        let regains_mapping =
            before.mapping() == ColumnMapping::None && after.mapping() != ColumnMapping::None;
        let matching = match operation {
            Operation::Other { removes_files } if removes_files || is_made_anew(before, after) => {
                Matching::LogicalName
            }
            Operation::Restore { .. } | Operation::MergeBranch
                if share_no_column(before, after) =>
            {
                Matching::LogicalName
            }
            // The restore undoes a removal of column mapping that came before `versions`. Any
            // other restore must keep a dropped column apart from a later one of the same name.
            Operation::Restore { removes_files: true } if regains_mapping => {
                Matching::PhysicalThenLogical
            }
            _ => Matching::PhysicalName,
        };
        derivations.push(Derivation { parent, matching });
    }
    SchemaHistory { versions, derivations }
}

/// The version whose physical names a restore continues. The restore follows `derivations`.
///
/// That is the previous version, unless the restore jumps back over a rewrite of the table.
fn parent_of_restore(versions: &[Arc<TableConfiguration>], derivations: &[Derivation]) -> usize {
    let previous = derivations.len();
    let after = &versions[previous + 1];
    // A restored version that is not among `versions` is older, so the first is nearest to it.
    let restored = versions[..=previous].iter().rposition(|it| have_same_names(it, after));
    let restored = restored.unwrap_or(0);
    let is_plain =
        |at: usize| derivations[at] == Derivation { parent: at, matching: Matching::PhysicalName };
    if (restored..previous).all(is_plain) { previous } else { restored }
}

/// `old`, aligned with `new` if the table was rewritten under other physical names between them.
pub async fn aligned_with(old: Snapshot, new: &Snapshot) -> Result<Snapshot> {
    if is_aligned(old.config()) || !may_need_alignment(old.config(), new.config()) {
        return Ok(old);
    }
    let aligned = if old.version() > new.version() {
        history_between(new, &old).await?.aligned_with(0)?.pop()
    } else {
        history_between(&old, new).await?.aligned_with_last()?.into_iter().next()
    };
    Ok(match aligned.filter(|config| is_aligned(config)) {
        Some(config) => old.read_as(config),
        None => old,
    })
}

/// `old`, aligned so that its columns match those of `new` by their logical names alone.
pub fn aligned_by_name(old: Snapshot, new: &Snapshot) -> Result<Snapshot> {
    let versions = vec![old.config().clone(), new.config().clone()];
    let derivations = vec![Derivation { parent: 0, matching: Matching::LogicalName }];
    let aligned = SchemaHistory { versions, derivations }.aligned_with_last()?.swap_remove(0);
    Ok(old.read_as(aligned))
}

/// The history of the columns from `earlier` to `later`.
async fn history_between(earlier: &Snapshot, later: &Snapshot) -> Result<SchemaHistory> {
    let (first, one_log) = (earlier.version() + 1, share_a_log(earlier.storage(), later.storage()));
    if one_log && earlier.version() < later.version() {
        let (segment, mut origins) = (later.segment_from(first).await?, Vec::new());
        match read_commits(first, Some(earlier), later, &segment, &mut origins).await {
            Ok(commits) => return Ok(schema_history(&commits, &origins)),
            Err(error) if error.is_from_storage() => return Err(error),
            // The commits are gone or unreadable, so infer a rewrite from the two states alone.
            Err(_) => {}
        }
    }
    let (before, after) = (earlier.config(), later.config());
    let replaced = share_no_column(before, after) || (one_log && is_made_anew(before, after));
    let matching = if replaced { Matching::LogicalName } else { Matching::PhysicalName };
    let derivations = vec![Derivation { parent: 0, matching }];
    Ok(SchemaHistory { versions: vec![before.clone(), after.clone()], derivations })
}

/// Whether both have the same fields, under the same logical and physical names.
fn have_same_names(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    let (a, b) = ((a.schema(), a.mapping()), (b.schema(), b.mapping()));
    !has_stray_field(a, b) && !has_stray_field(b, a)
}

/// Whether the table got a new ID, or lost its column mapping.
fn is_made_anew(before: &TableConfiguration, after: &TableConfiguration) -> bool {
    before.metadata().id != after.metadata().id
        || (before.mapping() != ColumnMapping::None && after.mapping() == ColumnMapping::None)
}

fn share_no_column(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    let theirs = Counterparts::of(b);
    a.schema().fields.iter().all(|field| theirs.position(field, a.mapping()).is_none())
}

/// False if physical names alone match the columns, which spares most comparisons from reading the
/// commits.
fn may_need_alignment(a: &TableConfiguration, b: &TableConfiguration) -> bool {
    let (a, b) = ((a.schema(), a.mapping()), (b.schema(), b.mapping()));
    has_stray_field(a, b) && has_stray_field(b, a)
}

/// Whether some field of `own`, at any depth, is not in `other` under both of its names.
fn has_stray_field(own: (&Schema, ColumnMapping), other: (&Schema, ColumnMapping)) -> bool {
    let theirs = Counterparts::new(other.0, other.1);
    own.0.fields.iter().any(|field| {
        theirs.field(field, own.1).is_none_or(|found| {
            let mut inner = field.data_type.structs().into_iter().zip(found.data_type.structs());
            found.name != field.name
                || inner.any(|(a, b)| has_stray_field((a, own.1), (b, other.1)))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    const ALTER: Operation = Operation::Other { removes_files: false };
    const REWRITE: Operation = Operation::Other { removes_files: true };
    const RESTORE: Operation = Operation::Restore { removes_files: true };

    /// For each version, the name of the column that matches the last column of `versions[target]`.
    fn followed(versions: &[&str], operations: &[Operation], target: usize) -> String {
        let versions = versions.iter().map(|columns| config(columns)).collect();
        let aligned = derive(versions, operations.iter().copied()).aligned_with(target).unwrap();
        let field = (aligned[target].schema().fields.last().unwrap(), aligned[target].mapping());
        let names = aligned.iter().map(|version| {
            let found = Counterparts::of(version).position(field.0, field.1);
            found.map_or("-", |at| &version.schema().fields[at].name)
        });
        names.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_column_is_followed_through_renames_rewrites_and_restores() {
        let (first, renamed, unmapped) = ("id=id, a=a", "id=id, b=a", "id, b");
        let cases: [(&[&str], &[Operation], &str); 9] = [
            (&[first, renamed], &[ALTER], "a b"),
            (&[first, renamed, unmapped], &[ALTER, REWRITE], "a b b"),
            (&["a=c1", "a=c2"], &[REWRITE], "a a"),
            (&[first, renamed, unmapped, renamed], &[ALTER, REWRITE, RESTORE], "a b b b"),
            (&[first, renamed, unmapped, first], &[ALTER, REWRITE, RESTORE], "a b b a"),
            (&[renamed, unmapped, renamed, unmapped], &[REWRITE, RESTORE, RESTORE], "b b b b"),
            (&[renamed, unmapped, "id, b, c", renamed], &[REWRITE, ALTER, RESTORE], "b b b b"),
            // The restored version is older than the first.
            (&[renamed, unmapped, first], &[REWRITE, RESTORE], "b b a"),
            (&[unmapped, renamed], &[RESTORE], "b b"),
        ];
        for (versions, operations, expected) in cases {
            for target in [0, operations.len()] {
                assert_eq!(
                    followed(versions, operations, target),
                    expected,
                    "{versions:?} {target}"
                );
            }
        }
    }

    #[test]
    fn a_column_is_not_confused_with_another_of_its_name() {
        let (old, dropped, new) = ("id=c1, a=c2", "id=c1", "id=c1, a=c3");
        let cases: [(&[&str], &[Operation], &str); 5] = [
            (&[old, dropped, new], &[ALTER, ALTER], "- - a"),
            (&[old, dropped, new, old], &[ALTER, ALTER, RESTORE], "a - - a"),
            (&[new, old], &[RESTORE], "- a"),
            (&["id, a", "id=id, a=c3"], &[Operation::MergeBranch], "- a"),
            // The physical name `a` belongs to `b` before the rewrite, and to `a` after it.
            (&["b=a, a=c2", "b, a"], &[REWRITE], "a a"),
        ];
        for (versions, operations, expected) in cases {
            assert_eq!(followed(versions, operations, operations.len()), expected, "{versions:?}");
        }
    }
}
