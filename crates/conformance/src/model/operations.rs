//! The model's steps, as operations for a writer.

use prodelta::{Result, Version};

use super::Feature;
use super::state::{Rows, State};
use super::step::Step;
use crate::operation::Operation;

pub(super) fn creation(state: &State, features: &[Feature]) -> Result<Operation> {
    // Checkpoints are made only where a case is about them.
    let interval = ("delta.checkpointInterval", "1000");
    let properties = features.iter().filter_map(|feature| feature.property()).chain([interval]);
    let clustered = state.columns.first().filter(|_| features.contains(&Feature::Clustering));
    Ok(Operation::Create {
        rows: state.all_rows()?,
        partition_by: state.partition_columns(),
        cluster_by: clustered.iter().map(|column| column.name.clone()).collect(),
        properties: properties.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
    })
}

impl Step {
    /// `state` is the one before the step. `version_of` gives the table's version for the number
    /// of an earlier state.
    pub(super) fn operation(
        &self,
        state: &State,
        version_of: impl Fn(Version) -> Version,
    ) -> Result<Operation> {
        let batch = |rows: &Rows| state.batch(rows.iter(), Vec::new());
        Ok(match self.clone() {
            Self::Append(rows) => Operation::Append { rows: batch(&rows)? },
            Self::Upsert(rows) => Operation::Upsert { rows: batch(&rows)? },
            Self::Overwrite(rows) => Operation::Overwrite { rows: batch(&rows)? },
            Self::Delete(keys) => Operation::Delete { keys },
            Self::Clear(column, keys) => Operation::SetNull { column: column.name, keys },
            Self::Optimize => Operation::Optimize,
            Self::Restore(number) => Operation::Restore { version: version_of(number) },
            Self::Add(new) => Operation::AddColumn { column: new.name, data_type: new.data_type },
            Self::Drop(column) => Operation::DropColumn { column: column.name },
            Self::Rename(column, to) => Operation::RenameColumn { column: column.name, to },
            Self::Widen(column) => {
                let data_type = column.widened()?.data_type;
                Operation::WidenColumn { column: column.name, data_type }
            }
        })
    }
}
