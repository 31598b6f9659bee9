//! Functions of a whole group. Its rows are kept, and it is computed anew when one of them changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::compute;
use prodelta_zset::ZSet;

use super::linear::as_column;
use super::{by_key, difference, only, overlapped};
use crate::graph::{Changes, Operator, Pass};
use crate::state::{ArrangementLayout, Key, Sorted, align, net};

pub(crate) struct Regroup {
    pub(crate) rows: ArrangementLayout,
    pub(crate) function: Box<dyn GroupFunction>,
    pub(crate) schema: SchemaRef,
}

pub(crate) trait GroupFunction: Send + Sync {
    /// The output for `rows`, which are one or more whole groups. It depends on nothing else.
    fn output(&self, rows: &ZSet, key: &Key, schema: &SchemaRef) -> Result<ZSet>;
}

impl Operator for Regroup {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let (parts, shared) = (by_key(only(inputs), &self.rows, pass), pass.clone());
        overlapped(
            parts.and_then(move |changes| self.clone().step(changes, shared.clone())).boxed(),
            pass,
        )
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.rows]
    }
}

impl Regroup {
    async fn step(self: Arc<Self>, changes: ZSet, pass: Arc<Pass>) -> Result<Changes> {
        let (state, key) = (pass.state.of(&self.rows), self.rows.key.clone());
        let stored = state.select(vec![(key.of(changes.rows()), changes.len())]).await?;
        state.append(changes.clone()).await?;
        let changes = compute(move || Sorted::new(changes, &key)).await?;
        let parts = align(vec![stored, changes.into_stream()]);
        Ok(pass.context.runtime.map(parts, move |part| {
            difference(&self.output(&part[0])?, &self.output(&part.concat())?)
        }))
    }

    fn output(&self, pieces: &[ZSet]) -> Result<ZSet> {
        match net(&self.rows.schema, pieces)? {
            none if none.is_empty() => Ok(ZSet::empty(self.schema.clone())),
            rows => self.function.output(&rows, &self.rows.key, &self.schema),
        }
    }
}

/// One row for each group: the `keys` of its row in `firsts`, and its value among `results`.
pub(super) fn aggregated(
    keys: &[ArrayRef],
    firsts: Vec<u32>,
    results: &ArrayRef,
    schema: &SchemaRef,
) -> Result<ZSet> {
    let mut columns = take_arrays(keys, &UInt32Array::from(firsts), None)?;
    columns.push(as_column(results, schema.field(keys.len()).data_type())?);
    Ok(ZSet::from_rows(assemble(schema, columns, results.len())?, 1))
}
