//! Summing commits into one step.

use prodelta_core::Result;
use prodelta_log::actions::{CommitInfo, FileKind};
use prodelta_snapshot::skipping::FileFilter;

use super::commits::Commit;
use super::file_set_diff::{FileSetDiff, Side};
use super::step::{Basis, PlannedFile, Step};
use crate::columns::{Origin, Pairing, RowSource, Shape};

const ROW_IDS_PRESERVED: &str = "delta.rowTracking.preserved";

/// Whether to read a commit's change data files, where it has them, in place of its data files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ChangeData {
    Use,
    Ignore,
}

/// What `commits`, which follow each other, did together.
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
        // Adds alone only restate files that are live already.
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

    /// The added or change data files that may hold rows of interest.
    fn files(&self, kind: FileKind, origins: &[Origin], shape: &Shape) -> Result<Vec<PlannedFile>> {
        let origin = self.origins.new;
        // An add that is left out could no longer cancel the remove of the same file.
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

/// Spark takes such a commit at its word, although it may have rewritten files.
fn is_idle_merge(info: &CommitInfo) -> bool {
    let counts = ["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
    info.operation() == Some("MERGE") && counts.iter().all(|name| info.metric(name) == "0")
}
