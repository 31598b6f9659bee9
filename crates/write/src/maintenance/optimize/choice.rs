//! Which files are worth rewriting. A second run right after the first finds none.

use std::collections::HashMap;

use prodelta_log::actions::DataFile;
use serde_json::Value;

use super::curve::Order;

/// Spark's tags for a *cube*: a set of files that were sorted together.
const CUBE_ID: &str = "ZCUBE_ID";
const CUBE_COLUMNS: &str = "ZCUBE_ZORDER_BY";
const CLUSTERING_PROVIDER: &str = "prodelta";
/// A cube as large as this many full files is not clustered again, which bounds the cost of a run.
const FILES_IN_SETTLED_CUBE: u64 = 32;
/// As in Spark, a file is rewritten once more than one row in this many is deleted.
const ROWS_PER_TOLERATED_DELETION: u64 = 20;

/// Which files are rewritten even if that gains little: `purge` and `full` widen the choice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RewriteScope {
    Usual,
    EveryVector,
    EveryFile,
}

pub(super) struct Choice<'a> {
    pub(super) target_size: u64,
    pub(super) reach: RewriteScope,
    pub(super) order: Option<&'a Order>,
}

impl Choice<'_> {
    /// Whether `file` is a candidate. [`Self::among`] then decides for its partition as a whole.
    pub(super) fn considers(&self, file: &DataFile) -> bool {
        let by_another =
            file.clustering_provider.as_ref().is_some_and(|p| p != CLUSTERING_PROVIDER);
        match self.order {
            // The protocol leaves such files to the engine that clustered them.
            Some(order) if order.is_clustering && by_another => {
                self.reach != RewriteScope::Usual && self.must_rewrite(file)
            }
            Some(_) => true,
            None => self.must_rewrite(file) || file.size < self.target_size - self.target_size / 4,
        }
    }

    /// Chooses the files to rewrite among one partition's candidates, oldest first.
    pub(super) fn among(&self, mut files: Vec<DataFile>) -> Vec<DataFile> {
        if self.order.is_some_and(|order| order.is_clustering) {
            let mut sizes = HashMap::<_, u64>::new();
            for file in &files {
                *sizes.entry(self.cube_of(file).map(str::to_owned)).or_default() += file.size;
            }
            let settled_size = self.target_size.saturating_mul(FILES_IN_SETTLED_CUBE);
            let is_settled = |cube: &str| sizes[&Some(cube.to_owned())] >= settled_size;
            files.retain(|file| {
                self.must_rewrite(file) || !self.cube_of(file).is_some_and(is_settled)
            });
        }
        let gains_nothing = match self.order {
            None => files.len() == 1,
            Some(_) => {
                let first = files.first().and_then(|file| self.cube_of(file));
                first.is_some() && files.iter().all(|file| self.cube_of(file) == first)
            }
        };
        if gains_nothing && !files.iter().any(|file| self.must_rewrite(file)) {
            return Vec::new();
        }
        files.sort_by_key(|file| (file.base_row_id, file.time_ms));
        files
    }

    fn must_rewrite(&self, file: &DataFile) -> bool {
        let tolerated = || file.num_records().unwrap_or(0) / ROWS_PER_TOLERATED_DELETION;
        match self.reach {
            RewriteScope::Usual => {
                file.deletion_vector.is_some() && file.num_deleted() > tolerated()
            }
            RewriteScope::EveryVector => file.deletion_vector.is_some(),
            RewriteScope::EveryFile => true,
        }
    }

    /// The cube ID of `file`, if it was sorted by the columns that are wanted now.
    fn cube_of<'f>(&self, file: &'f DataFile) -> Option<&'f str> {
        let tag = |key| file.tags.iter().find(|(name, _)| name == key)?.1.as_deref();
        tag(CUBE_ID).filter(|_| tag(CUBE_COLUMNS) == self.order.map(columns_tag).as_deref())
    }
}

/// Records that `files` were sorted together in `order`.
pub(super) fn mark_sorted(files: &mut [DataFile], order: &Order, cube_id: &str) {
    let tags = [(CUBE_ID, cube_id.to_owned()), (CUBE_COLUMNS, columns_tag(order))];
    for file in files {
        file.tags.extend(tags.iter().map(|(key, value)| ((*key).to_owned(), Some(value.clone()))));
        file.clustering_provider = order.is_clustering.then(|| CLUSTERING_PROVIDER.to_owned());
    }
}

fn columns_tag(order: &Order) -> String {
    Value::from(order.names.clone()).to_string()
}
