//! Folding consecutive commits into one step.

use prodelta_core::Result;
use prodelta_log::actions::{CommitInfo, FileKind};
use prodelta_snapshot::skipping::FileFilter;

use super::commits::Commit;
use super::file_set_diff::{FileSetDiff, Side};
use super::step::{Basis, FileDelta, PlannedFile, Step};
use crate::columns::{Origin, Pairing, RowSource, Shape};

const ROW_IDS_PRESERVED: &str = "delta.rowTracking.preserved";

/// Whether to read a commit's change data files, where it has them, in place of its data files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ChangeData {
    Use,
    Ignore,
}

/// The combined effect of `commits`, which must be consecutive. A file that one adds and a later
/// one removes is not read.
pub(super) fn fold(
    commits: &[Commit],
    origins: &[Origin],
    shape: &Shape,
    change_data: ChangeData,
) -> Result<Step> {
    let by_row_ids = shape.row_id.is_some();
    let mut diff = FileSetDiff::new(origins, by_row_ids);
    let mut step = Step::new(shape.pairing, Basis::Files, Vec::new());
    for commit in commits {
        let info = commit.actions.commit_info.as_ref();
        // Change data files carry no row IDs.
        if change_data == ChangeData::Use && !by_row_ids && commit.has_change_data() {
            step.change_data.extend(commit.files(FileKind::Cdc, origins, shape)?);
            step.basis = Basis::Log;
            continue;
        }
        if shape.pairing == Pairing::Listed && info.is_some_and(is_idle_merge) {
            continue;
        }
        let keeps_ids = info.and_then(|info| info.tag(ROW_IDS_PRESERVED)) == Some("true");
        let removed = commit.removed.iter().cloned().map(|planned| (Side::Old, planned));
        let added = commit.files(FileKind::Add, origins, shape)?;
        let entries: Vec<_> =
            removed.chain(added.into_iter().map(|add| (Side::New, add))).collect();
        // Actions with `dataChange = false` are skipped, unless they rewrote files without
        // preserving row IDs that are compared. Such adds without a remove only restate live files.
        let may_renumber = commit.removed.iter().any(|planned| !planned.file.data_change);
        let skips = !by_row_ids || keeps_ids || !may_renumber;
        for (side, planned) in entries {
            if planned.file.data_change || !skips {
                diff.insert(side, planned)?;
            } else {
                step.basis = Basis::Log;
            }
        }
    }
    step.files = diff.finish();
    Ok(step)
}

impl Commit {
    pub(super) fn has_change_data(&self) -> bool {
        self.actions.files.iter().any(|list| list.rows_of(FileKind::Cdc).count_set_bits() > 0)
    }

    /// The difference of the files before and after the commit, even if it only compacts.
    pub(super) fn file_deltas(&self, origins: &[Origin]) -> Result<Vec<FileDelta>> {
        let mut diff = FileSetDiff::new(origins, false);
        for planned in &self.removed {
            diff.insert(Side::Old, planned.clone())?;
        }
        // Without a remove, an add that changes no data only restates a live file.
        let adds = self.actions.files_of(FileKind::Add);
        for add in adds.filter(|add| add.data_change || !self.removed.is_empty()) {
            diff.insert(Side::New, PlannedFile::new(self.origins.new, add))?;
        }
        Ok(diff.finish())
    }

    /// The commit's added or change data files, less those that the filter prunes.
    fn files(&self, kind: FileKind, origins: &[Origin], shape: &Shape) -> Result<Vec<PlannedFile>> {
        let origin = self.origins.new;
        // Adds are not pruned beside removes: a pruned add could not cancel the remove of the same
        // file.
        let prunes = kind == FileKind::Cdc || self.removed.is_empty();
        let filter: Option<FileFilter> = match prunes && shape.filter.is_some() {
            true => RowSource::new(&origins[origin], shape).ok().and_then(|s| s.file_filter()),
            false => None,
        };
        let mut files = Vec::new();
        for list in &self.actions.files {
            let mut rows = list.rows_of(kind);
            if let Some(filter) = &filter {
                rows = &rows & &filter.may_match(list)?;
            }
            files.extend(rows.set_indices().map(|row| PlannedFile::new(origin, list.get(row))));
        }
        Ok(files)
    }
}

/// Whether this is a `MERGE` whose metrics count no changed row. Spark's feed skips such a commit,
/// even if it rewrote files.
fn is_idle_merge(info: &CommitInfo) -> bool {
    let counts = ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
    info.operation() == Some("MERGE") && counts.iter().all(|name| info.metric(name) == "0")
}

#[cfg(test)]
mod tests {
    use prodelta_log::actions::Actions;
    use serde_json::json;

    use super::*;
    use crate::plan::Sides;
    use crate::testing::{describe, origins, shape};

    /// A commit with actions such as `add:a`. A trailing `!` means `dataChange = false`.
    fn commit(actions: &str) -> Commit {
        let lines = actions.split(' ').map(|action| {
            let (kind, path) = action.trim_end_matches('!').split_once(':').unwrap();
            let data_change = !action.ends_with('!');
            let file =
                json!({"path": path, "size": 1, "partitionValues": {}, "dataChange": data_change});
            format!("{}\n", json!({kind: file}))
        });
        let actions = Actions::parse(lines.collect::<String>().as_bytes()).unwrap();
        let removed =
            actions.files_of(FileKind::Remove).map(|it| PlannedFile::new(0, it)).collect();
        Commit { version: 1, actions, origins: Sides { old: 0, new: 0 }, removed }
    }

    fn folded(commits: &[&str], pairing: Pairing, change_data: ChangeData) -> Step {
        let commits: Vec<_> = commits.iter().map(|actions| commit(actions)).collect();
        fold(&commits, &origins(), &shape(pairing), change_data).unwrap()
    }

    #[test]
    fn files_between_the_states_and_compactions_are_not_read() {
        let compaction = "remove:a! add:b!";
        let cases: [(&[&str], _, _, _); 5] = [
            (&["add:a", "remove:a add:b"], Pairing::WholeRow, "+b", Basis::Files),
            (&["remove:a", "add:a"], Pairing::WholeRow, "", Basis::Files),
            (&[compaction, "add:c"], Pairing::WholeRow, "+c", Basis::Log),
            // This compaction does not say that it preserved row IDs.
            (&[compaction], Pairing::RowId, "-a +b", Basis::Files),
            (&["add:a!"], Pairing::RowId, "", Basis::Log),
        ];
        for (commits, pairing, files, basis) in cases {
            let step = folded(commits, pairing, ChangeData::Use);
            assert_eq!((&*describe(&step.files), step.basis), (files, basis), "{commits:?}");
        }
    }

    #[test]
    fn change_data_replaces_data_files_unless_row_ids_are_needed() {
        let cases = [
            (Pairing::WholeRow, ChangeData::Use, "", 1),
            (Pairing::WholeRow, ChangeData::Ignore, "-a +b", 0),
            (Pairing::RowId, ChangeData::Use, "-a +b", 0),
        ];
        for (pairing, change_data, files, change_files) in cases {
            let step = folded(&["remove:a add:b cdc:c!"], pairing, change_data);
            assert_eq!((&*describe(&step.files), step.change_data.len()), (files, change_files));
        }
    }
}
