//! Operators without state: the change of each row passes through on its own.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, RecordBatch, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options, filter, filter_record_batch};
use arrow::datatypes::{DataType, SchemaRef, UInt32Type};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::PhysicalExpr;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::tasks::{deferred, pump};
use prodelta_core::{Error, Result};
use prodelta_sql::{from_datafusion, normalised};
use prodelta_zset::ZSet;
use tokio::sync::OnceCell;

use super::only;
use crate::graph::{Changes, Operator, Pass};
use crate::state::{Pile, PileWriter, stable_hashes};

pub(crate) struct Filter(pub(crate) Arc<dyn PhysicalExpr>);

pub(crate) struct Project {
    pub(crate) columns: Vec<Arc<dyn PhysicalExpr>>,
    pub(crate) schema: SchemaRef,
}

/// Adds a column with a hash bucket of the whole row, below [`Self::COUNT`].
pub(crate) struct Bucket(pub(crate) SchemaRef);

pub(crate) struct Union;

/// Rows that never change.
pub(crate) struct Constant(pub(crate) RecordBatch);

/// Runs its input once and spills the result, so that several nodes can read it.
#[derive(Default)]
pub(crate) struct Shared(OnceCell<Pile>);

impl Filter {
    /// Which of `rows` pass the filter.
    ///
    /// Each term of an `AND` sees only the rows that passed the earlier terms. A term that raises
    /// an error is tried again after the others, as the optimizer may have put `10 / n > 1` before
    /// `n <> 0`.
    pub(super) fn passes(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut terms = VecDeque::from(split_conjunction(&self.0));
        let (total, mut rows, mut failures) = (rows.num_rows(), rows.clone(), 0);
        let mut positions: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..total as u32));
        while let Some(term) = terms.pop_front().filter(|_| !positions.is_empty()) {
            match evaluate(term, &rows, &DataType::Boolean) {
                Ok(mask) => {
                    (positions, failures) = (filter(&positions, mask.as_boolean())?, 0);
                    if !terms.is_empty() {
                        rows = filter_record_batch(&rows, mask.as_boolean())?;
                    }
                }
                Err(error) if failures == terms.len() => return Err(error),
                Err(_) => {
                    failures += 1;
                    terms.push_back(term);
                }
            }
        }
        let mut passed = BooleanBufferBuilder::new(total);
        passed.append_n(total, false);
        let positions = positions.as_primitive::<UInt32Type>().values().iter();
        positions.for_each(|&row| passed.set_bit(row as usize, true));
        Ok(passed.finish())
    }
}

impl Operator for Filter {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| set.filter(&self.passes(set.rows())?))
    }
}

impl Operator for Project {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| {
            let columns = self.columns.iter().zip(self.schema.fields());
            let columns =
                columns.map(|(expr, field)| evaluate(expr, set.rows(), field.data_type()));
            set.with_columns(&self.schema, columns.collect::<Result<_>>()?)
        })
    }
}

impl Bucket {
    pub(crate) const COUNT: u64 = 256;
}

impl Operator for Bucket {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        each(inputs, pass, move |set| {
            let mut columns = set.rows().columns().to_vec();
            let hashes = stable_hashes(&columns, set.len())?.into_iter();
            let buckets = hashes.map(|hash| (hash % Self::COUNT).cast_signed());
            columns.push(Arc::new(Int64Array::from_iter_values(buckets)));
            set.with_columns(&self.0, columns)
        })
    }
}

impl Operator for Union {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, _: &Arc<Pass>) -> Changes {
        stream::iter(inputs).flatten().boxed()
    }
}

impl Operator for Constant {
    fn start(self: Arc<Self>, _: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let rows = pass.old_sources.is_none().then(|| Ok(ZSet::from_rows(self.0.clone(), 1)));
        stream::iter(rows).boxed()
    }
}

impl Operator for Shared {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, _: &Arc<Pass>) -> Changes {
        let store = async || {
            let (mut changes, mut pile) = (only(inputs), PileWriter::default());
            while let Some(set) = changes.try_next().await? {
                pile.push(set).await?;
            }
            Ok::<_, Error>(pile.finish())
        };
        deferred(async move { Ok(pump(self.0.get_or_try_init(store).await?.batches(), 1)) })
    }
}

/// Applies `map` to each non-empty batch of the only input, in parallel.
pub(super) fn each(
    inputs: Vec<Changes>,
    pass: &Pass,
    map: impl Fn(ZSet) -> Result<ZSet> + Send + Sync + 'static,
) -> Changes {
    let filled = only(inputs).try_filter(|set| future::ready(!set.is_empty()));
    pass.context.runtime.map(filled, map)
}

fn evaluate(expr: &Arc<dyn PhysicalExpr>, rows: &RecordBatch, to: &DataType) -> Result<ArrayRef> {
    let values = expr.evaluate(rows).and_then(|values| values.into_array(rows.num_rows()));
    as_column(&values.map_err(from_datafusion)?, to)
}

/// What DataFusion has computed, as a column of a node.
pub(super) fn as_column(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    normalised(&converted(values, to)?)
}

/// Casts `values`, and fails if one does not fit.
pub(super) fn converted(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(Error::from)
}
