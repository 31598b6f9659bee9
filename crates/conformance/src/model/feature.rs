//! What a case can put to the test.

use clap::ValueEnum;

use super::Dice;

/// Those in camel case are table features of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[value(rename_all = "camelCase")]
pub enum Feature {
    /// Only what every case has: appends, deletes, updates, merges, overwrites and compaction
    Basic,
    /// The extreme values of each primitive type
    #[value(name = "primitive-types")]
    PrimitiveTypes,
    /// Structs, arrays and maps within each other
    #[value(name = "nested-types")]
    NestedTypes,
    /// Partition columns of several types, with nulls and odd characters
    Partitions,
    /// Columns that older files lack
    #[value(name = "added-columns")]
    AddedColumns,
    /// Files that return after they were removed
    Restore,
    /// A classic checkpoint, without the commits before it
    Checkpoint,
    /// A log compaction file
    #[value(name = "log-compaction")]
    LogCompaction,
    /// Change data files, and commits without them
    ChangeDataFeed,
    /// Mode `name`, with renamed, dropped and added columns
    ColumnMapping,
    /// The same in mode `id`
    #[value(name = "columnMapping-id")]
    ColumnMappingById,
    /// Deleted and updated rows that are masked
    DeletionVectors,
    /// Files with hidden columns for row IDs
    RowTracking,
    /// Clustering columns, and the metadata domain that names them
    Clustering,
    /// Commits that are dated by the log
    InCommitTimestamp,
    /// Times without a zone
    TimestampNtz,
    /// Files with narrower types than the table's
    TypeWidening,
    /// Semi-structured values
    VariantType,
    /// A V2 checkpoint with a sidecar, without the commits before it
    V2Checkpoint,
}

impl Feature {
    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    pub fn name(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().to_owned())
    }

    /// Some of `features` that one table can have.
    pub fn mixture(features: &[Self], dice: &mut Dice<'_>) -> Vec<Self> {
        let mut chosen = Vec::<Self>::new();
        for &feature in features.iter().filter(|feature| **feature != Self::Basic) {
            if dice.one_in(3) && !chosen.iter().any(|&other| feature.excludes(other)) {
                chosen.push(feature);
            }
        }
        chosen
    }

    fn excludes(self, other: Self) -> bool {
        let pair = (self.min(other), self.max(other));
        matches!(
            pair,
            (Self::Partitions, Self::Clustering)
                | (Self::ColumnMapping, Self::ColumnMappingById)
                | (Self::Checkpoint, Self::V2Checkpoint)
                // The feed of a restore follows the files, of which the model knows nothing.
                | (Self::Restore, Self::ChangeDataFeed)
        )
    }

    pub(super) fn property(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::ChangeDataFeed => ("delta.enableChangeDataFeed", "true"),
            Self::ColumnMapping => ("delta.columnMapping.mode", "name"),
            Self::ColumnMappingById => ("delta.columnMapping.mode", "id"),
            Self::DeletionVectors => ("delta.enableDeletionVectors", "true"),
            Self::RowTracking => ("delta.enableRowTracking", "true"),
            Self::InCommitTimestamp => ("delta.enableInCommitTimestamps", "true"),
            Self::TypeWidening => ("delta.enableTypeWidening", "true"),
            Self::V2Checkpoint => ("delta.checkpointPolicy", "v2"),
            _ => return None,
        })
    }
}
