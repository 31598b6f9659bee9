//! Lowering `ROLLUP`, `CUBE` and `GROUPING SETS`, as a union of one grouping for each set.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, lit};
use prodelta_core::Result;
use prodelta_sql::from_datafusion;

use super::builder::{Builder, Value, project, shared};
use super::lower::union_of;
use super::obstacles::cannot_maintain;
use crate::graph::Node;

const MAX_SETS: usize = 64;

impl Builder<'_> {
    /// The output has each key, DataFusion's ID of the set, and the aggregates.
    pub(super) fn grouping_sets(
        &mut self,
        step: &Aggregate,
        grouping: &GroupingSet,
    ) -> Result<Arc<Node>> {
        let (all, scope) = (grouping.distinct_expr(), step.input.schema());
        let sets = listed_sets(grouping).filter(|_| all.len() < 32);
        let sets = sets.ok_or_else(|| {
            cannot_maintain(format!("more than {MAX_SETS} grouping sets, or 31 keys"))
        })?;
        // An ID has a bit for each key that the set lacks, the first key's highest.
        let lacking = |set: &[&Expr]| {
            all.iter().fold(0, |bits, key| bits << 1 | u64::from(!set.contains(key)))
        };
        let (input, mut parts) = (shared(self.lower(&step.input)?), Vec::new());
        for (number, set) in sets.iter().enumerate() {
            let keys = Vec::from_iter(all.iter().copied().filter(|key| set.contains(key)));
            let grouped = self.grouped(input.clone(), self.values(keys.clone(), scope)?, step)?;
            let mut columns = Vec::new();
            for (key, field) in all.iter().zip(step.schema.fields()) {
                columns.push(match keys.iter().position(|own| own == key) {
                    Some(at) => Value::column(&grouped, at),
                    None => self.value(
                        &lit(ScalarValue::try_new_null(field.data_type())
                            .map_err(from_datafusion)?),
                        scope,
                    )?,
                });
            }
            // The bits above those count the earlier sets with the same keys.
            let repeats =
                sets[..number].iter().filter(|other| lacking(other) == lacking(set)).count();
            columns.push(self.value(&lit((repeats as u64) << all.len() | lacking(set)), scope)?);
            columns.extend((keys.len()..grouped.width()).map(|at| Value::column(&grouped, at)));
            parts.push(project(grouped, columns));
        }
        Ok(union_of(parts, &step.schema))
    }
}

/// `None` if they are too many.
fn listed_sets(grouping: &GroupingSet) -> Option<Vec<Vec<&Expr>>> {
    let sets: Vec<Vec<&Expr>> = match grouping {
        GroupingSet::GroupingSets(sets) => sets.iter().map(Vec::from_iter).collect(),
        GroupingSet::Rollup(keys) => {
            (0..=keys.len()).map(|end| Vec::from_iter(&keys[..end])).collect()
        }
        GroupingSet::Cube(keys) if keys.len() > MAX_SETS.ilog2() as usize => return None,
        GroupingSet::Cube(keys) => keys.iter().fold(vec![Vec::new()], |sets, key| {
            sets.into_iter().flat_map(|set| [[&set[..], &[key]].concat(), set]).collect()
        }),
    };
    (sets.len() <= MAX_SETS).then_some(sets)
}
