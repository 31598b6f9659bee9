//! Making sure that a merge by key inserts one row for each key.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use prodelta_core::{Error, MemoryBudget, Result};
use prodelta_zset::{Consolidator, describe_row};

use super::bind::Plan;

/// The keys of the rows inserted so far, from all parts of the source. They spill if need be.
#[derive(Debug)]
pub(super) struct NewKeys {
    budget: MemoryBudget,
    counts: Option<Consolidator>,
}

impl NewKeys {
    pub(super) fn new(budget: MemoryBudget) -> Self {
        Self { budget, counts: None }
    }

    /// Records the keys of the `unmatched` source rows that a clause inserts. May block on I/O.
    pub(super) fn add(&mut self, plan: &Plan, unmatched: &RecordBatch) -> Result<()> {
        let target_width = plan.condition.target_width;
        let inserts = plan.not_matched.any_condition().reindex(|column| column - target_width);
        let rows =
            filter_record_batch(unmatched, &BooleanArray::from(inserts.matches(unmatched)?))?;
        let keys = plan.condition.keys.iter().map(|key| {
            let name =
                key.source.columns().first().map_or("", |&at| rows.schema_ref().field(at).name());
            Ok((name, key.source.evaluate(&rows)?, true))
        });
        let keys = RecordBatch::try_from_iter_with_nullable(keys.collect::<Result<Vec<_>>>()?)?;
        let start = || Consolidator::new(keys.schema(), Vec::new(), self.budget.clone());
        let counts = self.counts.take().map_or_else(start, Ok)?;
        self.counts.insert(counts).push(keys, 1)
    }

    /// Fails if a key was inserted more than once. May block on I/O.
    pub(super) fn check_unique(self) -> Result<()> {
        for keys in self.counts.into_iter().flat_map(Consolidator::finish) {
            let keys = keys?;
            if let Some(row) = keys.weights().iter().position(|count| *count > 1) {
                let columns = Vec::from_iter(0..keys.rows().num_columns());
                let key = describe_row(keys.rows(), &columns, row);
                return Err(Error::invalid(format!("several source rows have the new key {key}"))
                    .with_hint("Keep one source row for each key, or add a column to the key."));
            }
        }
        Ok(())
    }
}
