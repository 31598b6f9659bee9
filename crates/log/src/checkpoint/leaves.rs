//! Which Parquet columns of a checkpoint a job needs. The rest are never read.

use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

/// The fields of a file action that every job reads.
const ALWAYS: [&str; 8] = [
    "path",
    "partitionValues",
    "size",
    "deletionVector",
    "baseRowId",
    "defaultRowCommitVersion",
    "modificationTime",
    "deletionTimestamp",
];
const ONLY_FOR_WRITING: [&str; 4] = ["dataChange", "stats", "tags", "clusteringProvider"];

/// How much of each file action a job needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Detail {
    /// Enough to read the file.
    NoStatistics,
    /// Also the row count, and the statistics of these columns, given as physical paths.
    Statistics(Vec<Vec<String>>),
    /// Enough to write the action again.
    Everything,
}

impl Detail {
    /// Enough for both jobs.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everything, _) | (_, Self::Everything) => Self::Everything,
            (Self::NoStatistics, detail) | (detail, Self::NoStatistics) => detail,
            (Self::Statistics(ours), Self::Statistics(theirs)) => {
                Self::Statistics([ours, theirs].concat())
            }
        }
    }
}

/// The Parquet columns of one kind of action in one row group.
pub(super) struct ActionLeaves<'a> {
    pub(super) group: &'a RowGroupMetaData,
    pub(super) action: &'a str,
}

impl ActionLeaves<'_> {
    /// All of the action's leaves.
    pub(super) fn all(&self) -> Vec<usize> {
        self.below(&[])
    }

    /// The leaves of `field`, or none if it is null in every row.
    pub(super) fn of(&self, field: &str) -> Vec<usize> {
        let leaves = self.below(&[field]);
        let unused = leaves.iter().all(|&leaf| is_all_null(self.group.column(leaf)));
        if unused { Vec::new() } else { leaves }
    }

    /// The leaves to read of a file action, or none if the row group has no such action.
    pub(super) fn of_files(&self, detail: &Detail) -> Vec<usize> {
        if self.of("path").is_empty() {
            return Vec::new();
        }
        let mut leaves: Vec<usize> = ALWAYS.iter().flat_map(|field| self.of(field)).collect();
        match detail {
            Detail::NoStatistics => {}
            Detail::Statistics(columns) => {
                leaves.extend(self.parsed_statistics(columns));
                if !self.every_file_has(&["stats_parsed", "numRecords"]) {
                    leaves.extend(self.of("stats"));
                }
            }
            Detail::Everything => {
                leaves.extend(ONLY_FOR_WRITING.iter().flat_map(|field| self.of(field)));
                if !self.every_file_has(&["stats"]) {
                    leaves.extend(self.of("stats_parsed"));
                }
            }
        }
        leaves
    }

    fn parsed_statistics(&self, columns: &[Vec<String>]) -> Vec<usize> {
        let mut leaves = self.of("stats_parsed");
        leaves.retain(|&leaf| match self.path_of(leaf) {
            [_action, _stats_parsed, _count_or_flag] => true,
            [_action, _stats_parsed, _min_max_or_nulls, column @ ..] => {
                columns.iter().any(|wanted| wanted == column)
            }
            _ => false,
        });
        leaves
    }

    fn every_file_has(&self, field: &[&str]) -> bool {
        let nulls = |field| null_count(self.group.column(*self.below(field).first()?));
        nulls(field).is_some_and(|missing| Some(missing) == nulls(&["path"]))
    }

    fn below(&self, field: &[&str]) -> Vec<usize> {
        let is_below = |&leaf: &usize| match self.path_of(leaf) {
            [action, rest @ ..] => {
                action == self.action && rest.get(..field.len()).is_some_and(|start| start == field)
            }
            [] => false,
        };
        (0..self.group.num_columns()).filter(is_below).collect()
    }

    fn path_of(&self, leaf: usize) -> &[String] {
        self.group.column(leaf).column_path().parts()
    }
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

fn is_all_null(chunk: &ColumnChunkMetaData) -> bool {
    null_count(chunk).is_some_and(|nulls| nulls.cast_signed() == chunk.num_values())
}
