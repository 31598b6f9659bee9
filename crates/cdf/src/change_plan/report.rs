//! Describing a plan: its files, their changed rows and the retyped columns.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::{DataType, Error, Result, Version};
use prodelta_log::actions::FileKind;
use prodelta_log::checkpoint::Detail;
use prodelta_snapshot::read::Rows;
use roaring::RoaringTreemap;

use super::ChangePlan;
use crate::columns::Counterparts;
use crate::plan::{FileDelta, PlannedFile, Prepared, Sides, Slice, Step};

/// What the log and the deletion vectors say of a change.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PlanReport {
    /// The files to read, commit by commit.
    pub files: Vec<FileChange>,
    /// How many files of the later state need not be opened.
    pub files_kept: u64,
    /// The columns whose type was another in an earlier version.
    pub retyped_columns: Vec<RetypedColumn>,
}

/// The rows of one file that were removed or added. Some may turn out to be only copied.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FileChange {
    /// The commit, in a per-commit feed.
    pub version: Option<Version>,
    /// The file's path, as the log spells it.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// Whether the earlier state has the file.
    pub in_old: bool,
    /// Whether the later state has it. A change data file is in neither.
    pub in_new: bool,
    /// The positions of the removed rows. `None` if the log lacks the row count that this needs.
    pub went: Option<Vec<Range<u64>>>,
    /// The positions of the added rows, likewise.
    pub came: Option<Vec<Range<u64>>>,
    /// With row tracking, a row's ID is this plus its position, unless it was carried over from
    /// another file.
    pub base_row_id: Option<i64>,
}

/// A column whose old values are cast.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RetypedColumn {
    /// Its name in the feed.
    pub name: String,
    /// The type that it had.
    pub from: DataType,
    /// Its type in the feed.
    pub to: DataType,
}

impl ChangePlan {
    /// Lists the files and their rows. Deletion vectors are read, and no data file is.
    pub async fn report(&self) -> Result<PlanReport> {
        let mut files = Vec::new();
        for (_, step) in self.steps.iter() {
            files.extend(self.files_of(step).await.map_err(self.until.with_context())?);
        }
        let files_kept = self.count_files_outside(&files).await?;
        Ok(PlanReport { files, files_kept, retyped_columns: self.retyped_columns() })
    }

    async fn files_of(&self, step: &Step) -> Result<Vec<FileChange>> {
        let prepared = &self.feed.prepared;
        let version = step.stamp.as_ref().map(|stamp| stamp.version);
        let described = stream::iter(step.files.clone()).map(|delta: FileDelta| async move {
            let (in_old, in_new) = (delta.sides().old.is_some(), delta.sides().new.is_some());
            let file = FileChange::unread(version, delta.planned());
            let Sides { old, new } = delta.slices(prepared).await?;
            let (went, came) = (ranges(old, prepared).await?, ranges(new, prepared).await?);
            Ok::<_, Error>(FileChange { in_old, in_new, went, came, ..file })
        });
        let concurrency = self.until.storage().concurrency();
        let mut files: Vec<_> = described.buffered(concurrency).try_collect().await?;
        files.extend(step.change_data.iter().map(|planned| FileChange::unread(version, planned)));
        Ok(files)
    }

    async fn count_files_outside(&self, files: &[FileChange]) -> Result<u64> {
        let opened: Arc<HashSet<_>> = Arc::new(files.iter().map(|f| f.path.clone()).collect());
        let counts = self.until.replay(FileKind::Add, Detail::NoStatistics, move |list, rows| {
            Ok(rows.set_indices().filter(|&row| !opened.contains(list.path(row))).count() as u64)
        });
        counts.try_fold(0, |sum, count| async move { Ok(sum + count) }).await
    }

    fn retyped_columns(&self) -> Vec<RetypedColumn> {
        let (target, mut retyped) = (&self.feed.prepared.target.config, Vec::new());
        let origins = self.feed.prepared.origins.iter();
        let versions = Vec::from_iter(origins.map(|origin| Counterparts::of(&origin.config)));
        for field in &target.schema().fields {
            for old in versions.iter().filter_map(|version| version.field(field, target.mapping()))
            {
                let (from, to) = (old.data_type.clone(), field.data_type.clone());
                let differs = from.to_arrow() != to.to_arrow();
                let column = RetypedColumn { name: field.name.clone(), from, to };
                if differs && !retyped.contains(&column) {
                    retyped.push(column);
                }
            }
        }
        retyped
    }
}

impl FileChange {
    fn unread(version: Option<Version>, PlannedFile { file, .. }: &PlannedFile) -> Self {
        let (path, size, base_row_id) = (file.path.clone(), file.size, file.base_row_id);
        Self {
            version,
            path,
            size,
            in_old: false,
            in_new: false,
            went: None,
            came: None,
            base_row_id,
        }
    }
}

/// The positions of the rows of `slice`, or `None` if the file's row count is needed and unknown.
async fn ranges(slice: Option<Slice>, prepared: &Prepared) -> Result<Option<Vec<Range<u64>>>> {
    let Some(Slice { planned, rows }) = slice else { return Ok(Some(Vec::new())) };
    if let Rows::Only(positions) = rows {
        return Ok(Some(runs(&positions)));
    }
    let Some(count) = planned.rows else { return Ok(None) };
    let (mut live, mut start) = (Vec::new(), 0);
    for gap in runs(&planned.deleted_rows(prepared).await?).into_iter().chain(Some(count..count)) {
        live.extend(Some(start..gap.start).filter(|run| !run.is_empty()));
        start = gap.end;
    }
    Ok(Some(live))
}

/// `positions` as ranges of consecutive numbers.
fn runs(positions: &RoaringTreemap) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for position in positions {
        match runs.last_mut() {
            Some(run) if run.end == position => run.end = position.saturating_add(1),
            _ => runs.push(position..position.saturating_add(1)),
        }
    }
    runs
}
