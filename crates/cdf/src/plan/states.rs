//! Subtracting the file lists of two states.

use std::collections::HashMap;

use arrow::buffer::BooleanBuffer;
use futures::TryStreamExt;
use prodelta_core::Result;
use prodelta_core::tasks::TryStream;
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_snapshot::Snapshot;

use super::file_set_diff::{FileSetDiff, Side};
use super::step::{FileDelta, PlannedFile};
use crate::columns::{Origin, RowSource, Shape, share_a_log};

/// A snapshot, and the position of its origin in the plan.
#[derive(Debug, Clone)]
pub(super) struct State {
    pub(super) snapshot: Snapshot,
    pub(super) origin: usize,
}

/// Two states, of which either may be empty.
pub(super) struct States<'a> {
    pub(super) origins: &'a [Origin],
    pub(super) shape: &'a Shape,
    pub(super) old: Option<&'a State>,
    pub(super) new: Option<&'a State>,
}

impl States<'_> {
    /// Every file of both.
    pub(super) async fn all_files(&self) -> Result<Vec<FileDelta>> {
        let (old, new) = futures::try_join!(self.files_of(self.old), self.files_of(self.new))?;
        let removed = old.into_iter().map(FileDelta::Removed);
        Ok(removed.chain(new.into_iter().map(FileDelta::Added)).collect())
    }

    /// The files that they do not share, or share with different deletion vectors.
    pub(super) async fn differing_files(&self) -> Result<Vec<FileDelta>> {
        let (Some(old), Some(new)) = (self.old, self.new) else { return self.all_files().await };
        let by_row_ids = self.shape.row_id.is_some();
        // Within one log, equal paths mean the same file. So most files cancel here, in columnar
        // form, and only the rest are built as actions.
        let one_log = share_a_log(old.snapshot.storage(), new.snapshot.storage());
        let old_lists: Vec<_> = self.lists(old)?.try_collect().await?;
        let mut unmatched = HashMap::new();
        for (number, (list, rows)) in old_lists.iter().enumerate() {
            unmatched.extend(rows.set_indices().map(|row| (list.key(row), (number, row))));
        }
        let mut matched: Vec<_> =
            old_lists.iter().map(|(list, _)| vec![false; list.len()]).collect();

        let mut diff = FileSetDiff::new(self.origins, by_row_ids);
        let mut lists = self.lists(new)?;
        while let Some((list, rows)) = lists.try_next().await? {
            for row in rows.set_indices() {
                let same_ids = |&&(number, at): &&(usize, usize)| {
                    !by_row_ids || old_lists[number].0.base_row_id(at) == list.base_row_id(row)
                };
                let found = unmatched.get(&list.key(row)).filter(|_| one_log).filter(same_ids);
                match found {
                    Some(&(number, at)) => matched[number][at] = true,
                    None => diff.insert(Side::New, PlannedFile::new(new.origin, list.get(row)))?,
                }
            }
        }
        for ((list, rows), matched) in old_lists.iter().zip(matched) {
            for row in rows.set_indices().filter(|&row| !matched[row]) {
                diff.insert(Side::Old, PlannedFile::new(old.origin, list.get(row)))?;
            }
        }
        Ok(diff.finish())
    }

    async fn files_of(&self, state: Option<&State>) -> Result<Vec<PlannedFile>> {
        let mut files = Vec::new();
        let Some(state) = state else { return Ok(files) };
        let mut lists = self.lists(state)?;
        while let Some((list, rows)) = lists.try_next().await? {
            files.extend(
                rows.set_indices().map(|row| PlannedFile::new(state.origin, list.get(row))),
            );
        }
        Ok(files)
    }

    /// The live files of `state`, less those that the filter prunes.
    fn lists(&self, state: &State) -> Result<TryStream<(FileList, BooleanBuffer)>> {
        let filter = RowSource::new(&self.origins[state.origin], self.shape)?.file_filter();
        let detail = filter.as_ref().map_or(Detail::NoStatistics, |filter| filter.detail());
        Ok(state.snapshot.replay(FileKind::Add, detail, move |list, mut rows| {
            if let Some(filter) = &filter {
                rows = &rows & &filter.may_match(list)?;
            }
            Ok((list.clone(), rows))
        }))
    }
}
